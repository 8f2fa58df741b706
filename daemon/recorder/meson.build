subdir('file')
sources += files('block-kinds.c')
subdir('stacks')
