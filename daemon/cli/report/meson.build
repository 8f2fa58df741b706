sources += files('options.c', 'stacks.c', 'summary.c', 'table.c', 'times.c')
