# The guests get static builds of these from lab/images.py. This one is for warnings and clang-tidy.
foreach program : ['agent', 'doze', 'knock', 'ping-pong', 'rival', 'spin']
  executable(program, 'programs' / program + '.c')
endforeach

# A guest takes too long to boot for a second run under the sanitizers.
if get_option('b_sanitize') == 'none'
  foreach topic : ['probe_arguments', 'traces',
                   'lab', 'cgroups', 'pmu', 'kernels', 'package', 'profiles', 'bpf', 'cookbook',
                   'contention', 'hardware_check', 'perf_metrics',
                   'offcpu',
                   'kernel_table',
                   'recorder',
                   'tracing_recipes',
                   'fields']
    test(topic, python, args: ['-B', '-m', 'pytest', files('test_' + topic + '.py')],
         suite: 'guest', env: system_environment, depends: pmud,
         timeout: topic == 'package' ? 1800 : 900, priority: topic == 'package' ? 1 : -1)
  endforeach
  test('kubernetes', python, args: ['-B', '-m', 'pytest', files('test_kubernetes.py')],
       suite: 'guest', env: system_environment, depends: pmud, timeout: 7200, priority: -1)
endif
