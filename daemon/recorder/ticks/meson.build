sources += files(
  'catalog.c', 'column.c', 'defined-snapshot.c', 'definitions.c', 'export-csv.c',
  'export-openmetrics.c', 'export-samples.c', 'fields.c', 'reader.c', 'rewrite.c', 'spool.c',
  'writer.c',
)
