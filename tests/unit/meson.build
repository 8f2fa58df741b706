# One program a module. Each folder sets unit_sources.
foreach module : ['common', 'config', 'event', 'expose', 'ipc', 'profiler', 'recorded-stacks', 'recording-file', 'run-writer', 'server', 'ticks']
  subdir(module)
  if unit_sources.length() > 0
    test(module, executable('test-' + module, unit_sources, dependencies: [core, criterion, fixtures]),
         suite: 'unit', timeout: 120)
  endif
endforeach
