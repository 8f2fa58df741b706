sources += files('folder.c', 'list.c', 'pending.c', 'save.c', 'saver-process.c')
