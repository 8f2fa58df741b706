sources += files('incident.c', 'increases.c', 'options.c', 'series.c', 'stacks.c',
                 'summary.c', 'table.c', 'times.c')
