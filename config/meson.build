default_config = files('pmud.ini')
presets = files(
  'presets/block.ini',
  'presets/block_latency.ini',
  'presets/branches.ini',
  'presets/cache.ini',
  'presets/containers.ini',
  'presets/contention.ini',
  'presets/cpu.ini',
  'presets/kvm.ini',
  'presets/locks.ini',
  'presets/memory.ini',
  'presets/memory_bandwidth.ini',
  'presets/network.ini',
  'presets/node_exporter.ini',
  'presets/packets.ini',
  'presets/power.ini',
  'presets/processes.ini',
  'presets/runqueue.ini',
  'presets/schedstats.ini',
  'presets/scheduler.ini',
  'presets/services.ini',
  'presets/syscall_latency.ini',
  'presets/syscalls.ini',
  'presets/tcp.ini',
  'presets/topdown.ini',
  'presets/use.ini',
)

sources += custom_target('embedded-config',
  input: [default_config, presets],
  output: 'embedded-config.c',
  command: [find_program('embed.py'), '@OUTPUT@', '@INPUT@'],
)

# Copies to read and to start from. pmud itself uses those that are compiled in.
install_data(default_config, install_dir: get_option('datadir') / 'pmud')
install_data('examples/flight-recorder.ini', install_dir: get_option('datadir') / 'pmud' / 'examples')
install_data(presets, install_dir: get_option('datadir') / 'pmud' / 'presets')
