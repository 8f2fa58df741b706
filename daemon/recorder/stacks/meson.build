sources += files(
  'answer.c', 'block-kind.c', 'blocks.c', 'merge.c', 'profile-answer.c', 'range-scan.c',
  'stack-sums.c', 'task-filter.c', 'trace-answer.c', 'trim.c',
)
