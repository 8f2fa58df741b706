sources += files('options.c', 'output.c', 'settings.c')
