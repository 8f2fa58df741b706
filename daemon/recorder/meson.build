subdir('file')
subdir('ticks')
sources += files('block-kinds.c')
subdir('stacks')
