sources += files(
  'catalog.c', 'column.c', 'defined-snapshot.c', 'definitions.c', 'fields.c', 'reader.c',
  'rewrite.c', 'writer.c',
)
