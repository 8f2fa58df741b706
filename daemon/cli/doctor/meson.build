sources += files('config.c', 'container.c', 'container-context.c', 'diagnosis.c', 'doctor.c',
                 'expectations.c', 'findings.c', 'hardware.c', 'host.c', 'load-cpus.c',
                 'load-memory.c', 'load-rounds.c', 'loads.c', 'machine.c', 'measurement.c', 'pmu.c',
                 'port.c', 'powercap.c', 'preset-run.c', has_bpf ? 'bpf.c' : 'bpf-fallback.c')
sources += files('elf-report.c', 'process.c', 'runtimes.c')
sources += files('recorder.c')
