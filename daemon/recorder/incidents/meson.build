sources += files('folder.c', 'late-stacks.c', 'list.c', 'pending.c', 'save.c', 'saver-process.c')
