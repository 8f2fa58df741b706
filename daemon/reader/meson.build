sources += files('answer.c', 'damage.c', 'reader.c', 'stacks.c', 'summary.c')
