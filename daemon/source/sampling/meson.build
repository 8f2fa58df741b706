sources += files(
  'backend.c',
  'cgroup-paths.c',
  'host-namespaces.c',
  'jit-map.c',
  'mapped-file.c',
  'offcpu-copies.c',
  'perf-ring.c',
  'profiler-socket.c',
  'ring-reader.c',
  'sampled-pods.c',
  'sampling-event.c',
  'session-open.c',
  'session.c',
  'sideband.c',
  'stack-builder.c', 'stack-copies.c', 'user-stack.c',
  'symbol-files.c',
  'table-budget.c', 'task-table.c', 'vdso.c', 'live-thread.c',
  'trace-rings.c', 'trace-samples.c',
)
if has_bpf
  sources += [files('offcpu.c'), bpf_objects.process('offcpu.bpf.c')]
else
  sources += files('offcpu-fallback.c')
endif
sources += files('address-map.c')
sources += files('process-tree.c')
