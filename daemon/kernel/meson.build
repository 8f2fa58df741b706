sources += files(
  'cgroup-index.c', 'cgroup-selector.c', 'cgroup-tree.c', 'cgroup.c', 'container-names.c',
  'container-naming.c', 'cpuid.c', 'explanation.c', 'host-watch.c', 'linux.c', 'modules.c',
  'perf-rights.c', 'pmu.c', 'proc-stat.c', 'topology.c', 'tracefs-copy-writer.c', 'tracefs-copy.c',
  'tracefs.c', 'guest-exclusion.c', 'tsc.c',
  'bpf-ring.c',
)

libbpf = dependency('libbpf', version: '>= 1.0', required: get_option('libbpf'))
clang = find_program('clang', native: true, required: get_option('libbpf'))
has_bpf = libbpf.found() and clang.found()
sources += files(has_bpf ? 'bpf.c' : 'bpf-fallback.c')
if has_bpf
  sources += files('bpf-features.c')
  libraries += libbpf.partial_dependency(compile_args: true, includes: true)

  # The programs see the target's UAPI headers, and nothing of the kernel that builds them.
  target_headers = meson.get_external_property('sys_root', '') + '/usr/include'
  bpf_clang = [
    clang.full_path(), '-target', host_machine.endian() == 'little' ? 'bpfel' : 'bpfeb',
    '-DTARGET_' + host_machine.cpu_family().to_upper(), '-nostdlibinc',
    '-I', meson.project_source_root() / 'daemon',
    '-idirafter', target_headers / host_machine.cpu_family() + '-linux-gnu',
    '-idirafter', target_headers,
    '-idirafter', libbpf.get_variable(pkgconfig: 'includedir', default_value: target_headers),
  ]
  # Use it as `sources += bpf_objects.process('NAME.bpf.c')`. Later versions of the instruction set
  # than v2 need later kernels than pmud does.
  bpf_objects = generator(find_program('embed-bpf.py'),
    output: '@BASENAME@-image.c',
    depfile: '@BASENAME@.d',
    arguments: ['@INPUT@', '@OUTPUT@', '@DEPFILE@'] + bpf_clang + [
      '-mcpu=v2', '-std=gnu11', '-O2', '-g', '-Wall', '-fno-stack-protector',
      '-fdebug-compilation-dir=.', '-ffile-prefix-map=' + meson.project_source_root() + '=.',
    ] + (get_option('werror') ? ['-Werror'] : []),
  )
endif
