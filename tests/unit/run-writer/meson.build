unit_sources = sqlite.found() and zstd.found() ? files('../ipc/sample.c', 'test-run-writer.c') : []
