project('pmud', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 0.56',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'],
)

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', language: 'c')
add_project_arguments(cc.get_supported_arguments(
  '-Wshadow', '-Wformat=2', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wundef', '-Wvla',
  '-Wwrite-strings', '-Wpointer-arith', '-Wimplicit-fallthrough', '-Wno-missing-field-initializers',
  '-fstack-protector-strong',
), language: 'c')

build_info = configuration_data()
build_info.set_quoted('PMUD_VERSION', meson.project_version())
build_info.set_quoted('PMUD_DATA_DIR', get_option('prefix') / get_option('datadir') / 'pmud')

includes = include_directories('.', 'daemon')
libraries = [
  dependency('libmicrohttpd', version: '>= 0.9.71'),
  dependency('libsystemd', version: '>= 245'),
  dependency('jansson', version: '>= 2.12'),
  dependency('inih'),
  # libdeflate ships a pkg-config file only from 1.9 on.
  cc.find_library('deflate', has_headers: 'libdeflate.h'),
  dependency('threads'),
  cc.find_library('dl'),
  cc.find_library('m'),
]

# Each folder adds its own files.
sources = []
subdir('common')
subdir('config')
subdir('daemon')
subdir('systemd')
subdir('packaging')

sources += configure_file(output: 'build-info.h', configuration: build_info)
core = declare_dependency(
  link_with: static_library('pmud', sources, include_directories: includes, dependencies: libraries,
                            c_args: get_option('fuzz') ? ['-fsanitize=fuzzer-no-link'] : []),
  include_directories: includes,
  dependencies: libraries,
)
pmud = executable('pmud', 'daemon/main.c', dependencies: core, install: true)

criterion = dependency('criterion', required: get_option('tests'))
if criterion.found()
  subdir('tests')
endif

# Each row is what a user gets, whether it is built, what it needs, and the options that turn it off.
foreach row : [
  ['breakdowns, histograms, latencies, traces', has_bpf, 'libbpf 1.0 and clang', ['libbpf']],
  ['stacks without frame pointers, source lines', can_unwind, 'libdw 0.178', ['libdw']],
  ['C++ and Rust names', libiberty.found(), 'libiberty', ['libiberty']],
  ['names from .gnu_debugdata', liblzma.found(), 'liblzma', ['liblzma']],
  ['instructions in annotations', capstone.found(), 'Capstone 4', ['capstone']],
  ['recordings', sqlite.found() and zstd.found(), 'SQLite 3.31 and zstd 1.4', ['sqlite', 'zstd']],
  ['charts on the page', has_dygraphs, 'dygraphs in -Ddygraphs_dir', ['dygraphs']],
  ['TLS', gnutls.found(), 'GnuTLS 3.6.5', ['gnutls']],
  ['passwords', libcrypt.found(), 'libxcrypt 4.3', ['libcrypt']],
  ['pmud top', libcurl.found(), 'libcurl 7.66', ['libcurl']],
  ['event names from libpfm4', has_libpfm, 'libpfm4', ['libpfm']],
]
  state = row[1] ? 'on' : 'off: needs ' + row[2]
  foreach option : row[3]
    if get_option(option).disabled()
      state = 'off: the option ' + option + ' is disabled'
    endif
  endforeach
  summary(row[0], state, section: 'Features')
endforeach
