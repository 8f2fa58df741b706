sources += files(
  'family.c', 'formula.c', 'health.c', 'histogram.c', 'history-layout.c', 'history-tick.c',
  'layout.c', 'limits.c', 'measure.c', 'pending-series.c', 'publish.c', 'saved-totals.c',
  'store.c', 'window.c',
)
sources += files('recorder-health.c')
sources += files('trigger-sums.c', 'trigger.c')
