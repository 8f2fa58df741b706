sources += files(
  'callchain.c', 'elf-identity.c', 'elf-symbols.c',
  'ingest.c', 'intern.c', 'kallsyms.c', 'perf-map.c', 'profiler.c',
  'request.c', 'retained-pods.c', 'stack-store.c', 'symbolizer.c', 'symtab.c',
)
sources += files('request-filter.c', 'trace-store.c', 'traces.c')
sources += files('demangler-child.c')
sources += files('packet-queue.c', 'reader-child.c', 'unwind-tables.c')
sources += files('request-job.c')
sources += files('filter-hint.c')
subdir('formats')
subdir('lines')

# Distributions ship libiberty only as an archive.
libiberty = cc.find_library('iberty', required: get_option('libiberty'),
  has_headers: cc.has_header('libiberty/demangle.h') ? 'libiberty/demangle.h' : 'demangle.h')
libraries += libiberty
sources += files(libiberty.found() ? 'demangle.c' : 'demangle-fallback.c')

# It is loaded when a program needs it, so only its headers are used here.
liblzma = dependency('liblzma', required: get_option('liblzma'))
sources += files(liblzma.found() ? 'debugdata.c' : 'debugdata-fallback.c')
if liblzma.found()
  libraries += liblzma.partial_dependency(compile_args: true, includes: true)
endif
sources += files('late-names.c')
sources += files('trace-names.c')
subdir('batch')
