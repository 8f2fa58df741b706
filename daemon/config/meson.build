sources += files(
  'apply-statements.c', 'config.c', 'daemon-keys.c', 'diagnostics.c', 'headings.c', 'host-keys.c',
  'http-keys.c', 'include.c', 'ini-lines.c', 'ini-syntax.c', 'ini-value.c', 'key-lookup.c', 'key.c',
  'listen.c', 'load.c', 'loader.c', 'located-value.c', 'presets.c', 'section-keys.c',
)
sources += files('recorder-keys.c')
sources += files('settings.c')
