demo = executable('demo', 'demo.c', c_args: ['-O0', '-fno-omit-frame-pointer'])
burst = executable('burst', 'burst.c', c_args: ['-O0', '-fno-omit-frame-pointer'])

# The C behind these runs under the sanitizers in the other suites.
if get_option('b_sanitize') == 'none'
  foreach topic : ['annotation', 'flame_graph', 'incident', 'metric_tree', 'page', 'recording',
                   'slow_calls', 'trigger', 'workloads']
    test(topic, python, args: ['-B', '-m', 'pytest', files('test_' + topic + '.py')],
         suite: 'browser', env: system_environment, timeout: 600,
         depends: [pmud, load, burst, demo, encode_profile, traced, write_recording])
  endforeach
endif
