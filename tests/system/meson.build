load = executable('load', 'load.c')
mispredict = executable('mispredict', 'mispredict.c', override_options: ['b_sanitize=none'])
encode_profile = executable('encode-profile', 'encode-profile.c', '../unit/profiler/profiles.c',
                            dependencies: core)
print_symbols = executable('print-symbols', 'print-symbols.c', dependencies: core)
profiled = executable('profiled', 'profiled.c', dependencies: dependency('threads'),
                      c_args: ['-fno-omit-frame-pointer', '-fno-stack-protector'],
                      link_args: '-Wl,--build-id',
                      override_options: ['optimization=0', 'b_sanitize=none', 'debug=false'])
traced = executable('traced', 'traced.c', dependencies: dependency('threads'),
                    c_args: '-fomit-frame-pointer',
                    override_options: ['optimization=1', 'b_sanitize=none'])
fake_pmu = shared_module('fake-pmu', 'fake-pmu.c', name_prefix: '',
                         dependencies: meson.get_compiler('c').find_library('dl', required: false),
                         override_options: ['b_sanitize=none'])
shifted_clock = shared_module('shifted-clock', 'shifted-clock.c', name_prefix: '',
                              override_options: ['b_sanitize=none'])
# The tests build their own. This one is for warnings and clang-tidy.
executable('call-tree', 'call-tree.c', dependencies: [dependency('threads'), cc.find_library('dl')])
executable('inlined', 'inlined.c')
print_lines = executable('print-lines', 'print-lines.c', dependencies: core)
executable('waits', 'waits.c', dependencies: dependency('threads'))
write_recording = executable('write-recording', 'write-recording.c', dependencies: core)
subdir('probed')

system_environment = {'PMUD_BUILD_DIR': meson.project_build_root()}
test('counts', executable('test-counts', 'test-counts.c', 'daemon.c', dependencies: [core, criterion]),
     suite: 'system', env: system_environment, depends: [pmud, load], timeout: 600)

topics = [
  'access', 'cli', 'connections', 'cpu_busy', 'degradation', 'doctor', 'events', 'exposition',
  'history', 'http', 'messages', 'perf_metrics', 'pprof', 'privileges', 'probes',
  'pprof_clients', 'profile_filters', 'profiles',
  'reload', 'service', 'start', 'stat', 'stat_flags', 'stat_metrics', 'symbols', 'top', 'tracefs',
  'doctor_hardware', 'perf_maps',
]
if can_unwind
  topics += ['unwinding']
  topics += ['real_programs', 'doctor_pid']
  topics += ['annotations', 'line_sources', 'lines']
  topics += ['profile_summaries']
endif
if can_unwind and has_bpf
  topics += ['offcpu_stacks']
endif
if has_bpf
  topics += ['blocking', 'profile_limits']
  topics += ['probe_arguments', 'probe_mistakes']
  if can_unwind
    topics += ['traces', 'trace_command', 'exemplars']
  endif
  topics += ['breakdowns', 'budgets', 'family_names', 'latencies', 'losses', 'totals']
  topics += ['backends', 'filter_property', 'filters', 'processes']
  topics += ['fields']
  topics += ['slo_latencies']
  topics += ['triggers']
endif
if sqlite.found() and zstd.found()
  topics += ['recorder']
  topics += ['recording_faults']
  topics += ['recording_samples']
  if can_unwind and has_bpf
    topics += ['report']
    topics += ['incident_report']
  endif
endif
if sqlite.found() and zstd.found() and has_bpf
  topics += ['record_command', 'recording_routes']
  topics += ['recorded_series']
  topics += ['recording_format']
  topics += ['overview']
endif
# These test other files than the C, or take long for code that the simulator's tests also run.
if not get_option('b_sanitize').contains('address')
  topics += ['symbol_sources']
  topics += ['bpf_counters', 'cgroups', 'containers', 'dashboard', 'docs', 'install', 'layout', 'manual', 'minimal', 'oracle',
             'metric_tables', 'pmu', 'presets', 'prometheus', 'rules', 'ticks']
  if has_bpf and can_unwind
    topics += ['kernel_table']
  endif
  if has_bpf
    topics += ['contention', 'interface']
    topics += ['cookbook', 'examples']
    topics += ['task_fields', 'tracing_recipes']
    topics += ['chart', 'doctor_container', 'image']
  endif
endif

# The distribution's Python, since another one on PATH would not see its packages.
python = find_program('/usr/bin/python3', 'python3')
foreach topic : topics
  # The pinned events of 'pmu' would take the hardware counters from other tests, and the mappings
  # of 'profile_limits' would fill the tables of their profiles. Other tests' waits would take the
  # room for copied stacks from 'offcpu_stacks'.
  is_parallel = topic not in ['offcpu_stacks', 'pmu', 'profile_limits']
  test(topic, python, args: ['-B', '-m', 'pytest', files('test_' + topic + '.py')],
       suite: 'system', env: system_environment, is_parallel: is_parallel,
       timeout: topic == 'filter_property' ? 2400 : 600,
       depends: [write_recording, shifted_clock, pmud, load, fake_pmu, mispredict, encode_profile, print_lines, print_symbols, profiled, traced, probed, serve_scenario])
endforeach
