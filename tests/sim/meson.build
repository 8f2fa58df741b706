harness = declare_dependency(
  link_with: static_library('harness', 'bpf-counters-simulator.c',
                            'bpf-programs.c', 'bpf-simulator.c', 'harness.c',
                            'mock-profiler.c', 'perf-simulator.c', 'pmu-simulator.c',
                            'ring-simulator.c', 'simulator.c',
                            dependencies: [core, criterion, fixtures]),
  dependencies: [core, criterion, fixtures],
)

test('engine', executable('test-engine',
  'test-cgroups.c',
  'test-counting.c',
  'test-cpu-busy.c',
  'test-derived.c',
  'test-guests.c',
  'test-history.c',
  'test-doctor.c',
  'test-multiplexing.c',
  'test-open-errors.c',
  'test-perf-metrics.c',
  'test-placement.c',
  'test-profiles.c',
  'test-reconcile.c',
  'test-stuck-counters.c',
  'test-totals.c',
  'test-warnings.c',
  'test-worker.c',
  dependencies: harness), suite: 'sim', timeout: 300)

if has_bpf
  test('bpf', executable('test-bpf', 'test-bpf.c', 'test-bpf-counters.c',
                         'test-new-keys.c', 'test-processes.c', dependencies: harness),
       suite: 'sim', timeout: 300)
  test('chaos', executable('test-chaos', 'test-chaos.c', dependencies: harness), suite: 'sim',
       timeout: 600)
endif

test('doctor-hardware', executable('test-doctor-hardware', 'test-doctor-hardware.c',
  'test-doctor-loads.c', dependencies: harness), suite: 'sim', timeout: 300)

# It replaces the table of section kinds, so it is a program of its own.
test('section-kind', executable('test-section-kind', 'example-section-kind.c', 'test-section-kind.c',
  dependencies: harness), suite: 'sim', timeout: 300)

# It replaces malloc(), so it is a program of its own.
test('allocation', executable('test-allocation', 'test-allocation.c', dependencies: harness), suite: 'sim',
     timeout: 300)

test('presets', executable('test-presets',
  'test-presets.c', 'test-section-selection.c', 'test-topdown.c',
  dependencies: harness), suite: 'sim', timeout: 300)

# A tool of tests/system/test_metric_tables.py.
serve_scenario = executable('serve-scenario', 'serve-scenario.c', dependencies: harness)

if has_bpf
  test('triggers', executable('test-triggers', 'test-triggers.c', dependencies: harness),
       suite: 'sim', timeout: 300)
endif
