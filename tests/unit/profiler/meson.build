unit_sources = files(
  'profiles.c', 'test-addresses.c', 'test-elf-symbols.c', 'test-formats.c', 'test-stack-store.c', 'test-table-budgets.c',
  'test-demangler-child.c', 'test-perf-map.c',
)
unit_sources += files('test-frame-caches.c', 'test-packet-queue.c', 'test-reader-child.c')
if can_unwind
  unit_sources += files('test-unwind-tables.c')
  unit_sources += files('test-arm64-frames.c')
endif
