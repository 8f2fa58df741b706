unit_sources = sqlite.found() and zstd.found() ? files(
  'recordings.c', 'test-damage.c', 'test-export.c', 'test-limits.c', 'test-writer.c',
) : []
