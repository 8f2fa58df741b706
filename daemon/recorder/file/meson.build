sources += files(
  'block-index.c', 'contents.c', 'damage.c', 'export.c', 'recording.c', 'retention.c',
  'rolling-file.c', 'rows.c', 'tables.c', 'writer.c',
)

# Both libraries are loaded when a recording is first opened, so only their headers are used here.
sqlite = dependency('sqlite3', version: '>= 3.31', required: get_option('sqlite'))
sources += sqlite.found() ? files('database.c', 'fd-paths.c') : files('database-fallback.c')
if sqlite.found()
  libraries += sqlite.partial_dependency(compile_args: true, includes: true)
endif

zstd = dependency('libzstd', version: '>= 1.4', required: get_option('zstd'))
sources += files(zstd.found() ? 'compression.c' : 'compression-fallback.c')
if zstd.found()
  libraries += zstd.partial_dependency(compile_args: true, includes: true)
endif
