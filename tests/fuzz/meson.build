fuzz_sources = files(
  'confine.c', 'formats.c', 'fuzz.c', 'hosts.c',
  'fuzz-config.c', 'fuzz-event.c', 'fuzz-filter-types.c',
  'fuzz-kernel.c', 'fuzz-metric.c', 'fuzz-profile.c', 'fuzz-sections.c',
  'fuzz-server.c', 'fuzz-snapshot.c', 'fuzz-syntax.c', 'fuzz-unwind.c',
  'fuzz-usdt.c',
)
fuzz_sources += files('fuzz-lines.c')
fuzz_sources += files('fuzz-recording.c')

if get_option('fuzz')
  # The shared files find this folder's criterion.h.
  executable('fuzz', fuzz_sources,
    '../fixtures/tree.c', '../sim/bpf-counters-simulator.c',
    '../sim/bpf-programs.c', '../sim/bpf-simulator.c',
    '../sim/harness.c', '../sim/mock-profiler.c', '../sim/ring-simulator.c',
    '../sim/perf-simulator.c', '../sim/pmu-simulator.c',
    '../sim/simulator.c', '../unit/ipc/sample.c',
    c_args: '-DFIXTURES_DIR="@0@/../fixtures"'.format(meson.current_source_dir()),
    link_args: ['-fsanitize=fuzzer',
                '-Wl,--wrap=loader_add_include,--wrap=probe_resolve,--wrap=vendor_table_load',
                '-Wl,--wrap=vendor_table_locate,--wrap=profile_routes_serve'],
    dependencies: core)
else
  # Never built. It tells clang-tidy how to compile them.
  static_library('fuzz', fuzz_sources, dependencies: core, build_by_default: false,
                 c_args: '-DFIXTURES_DIR=""')
endif
