# Both libraries are loaded when a recording is first opened, so only their headers are used here.
sqlite = dependency('sqlite3', version: '>= 3.31', required: get_option('sqlite'))
zstd = dependency('libzstd', version: '>= 1.4', required: get_option('zstd'))
