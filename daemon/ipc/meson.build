sources += files(
  'packet.c', 'profiler-message.c', 'secrets.c', 'server-message.c', 'snapshot-reader.c',
  'snapshot-writer.c',
)
sources += files('chart-rules.c')
sources += files('profiler-client.c')
sources += files('trigger-message.c')
