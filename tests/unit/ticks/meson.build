unit_sources = files('host.c', 'test-column.c', 'test-export.c', 'test-round-trip.c')
