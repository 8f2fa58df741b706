sources += files('stack-keys.c', 'trace-keys.c', 'trace.c')
sources += files(
  'aggregation-keys.c', 'aggregation-ops.c', 'counter.c', 'cpu-busy-ops.c',
  'culprit-ops.c', 'derived.c', 'histogram.c', 'kinds.c',
  'latency.c', 'metrics.c', 'profile.c',
)
sources += files('bucket-keys.c')
sources += files('trigger-operands.c', 'trigger.c')
