sources += files(
  'beneath.c', 'blocking-call.c', 'buffer.c', 'cpuset.c', 'error.c', 'expression.c', 'file-stamp.c',
  'file.c', 'idmap.c', 'labels.c', 'library.c', 'location.c', 'log.c', 'map.c', 'memory.c',
  'resource-usage.c', 'rfc3339.c', 'strlist.c', 'text.c', 'thread.c', 'units.c', 'write-queue.c',
)
sources += files('buffer-file.c')
sources += files('condition.c')
sources += files('size-hint.c')
