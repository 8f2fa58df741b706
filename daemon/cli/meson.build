sources += files('check.c', 'command-table.c', 'command.c', 'copy-tracepoints.c', 'daemon.c',
                 'dispatch.c', 'doctor.c', 'explain-event.c', 'explain-metric.c', 'explain.c',
                 'list.c', 'lookup-options.c', 'reload.c', 'stat.c', 'stat-options.c', 'top.c')
subdir('doctor')
subdir('stat')
subdir('top')
sources += files('trace.c', 'trace-options.c')
subdir('trace')
sources += files('recording-path.c')
sources += files('report.c')
subdir('report')
sources += files('record.c', 'view.c')
subdir('record')
