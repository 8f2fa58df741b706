# kernel comes first, since it finds out whether there is BPF.
foreach folder : ['kernel', 'auth', 'cli', 'collector', 'config', 'elf', 'event', 'expose', 'ipc',
                  'metric', 'plan', 'process', 'profiler', 'recorder', 'section', 'server', 'source',
                  'store', 'unwind']
  subdir(folder)
endforeach
subdir('reader')
