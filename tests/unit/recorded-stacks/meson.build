unit_sources = sqlite.found() and zstd.found() ? files(
  'recorded.c', 'test-answers.c', 'test-bad-batches.c', 'test-catching-up.c',
) : []
