sources += files('batch.c', 'copy.c', 'decode.c', 'dump.c', 'encode.c')
