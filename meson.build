project(
  'rowpipe',
  'c',
  version: '0.2.0',
  license: 'Apache-2.0',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'buildtype=release', 'warning_level=2'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DRP_RELEASE="@0@"'.format(meson.project_version()),
  '-fvisibility=hidden',
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wmissing-prototypes',
  '-Wvla',
  '-Wno-missing-field-initializers', # zero is the default of a field that a table leaves out
  '-Wno-unused-parameter', # most functions here fill a table or serve as a callback
  language: 'c',
)

root = include_directories('.')
math_dep = cc.find_library('m')
threads_dep = dependency('threads')

# A library's lowest version, here and in each folder, is no newer than Ubuntu 22.04's.
subdir('common')
subdir('proto')
subdir('client/lib')

# The wheel carries the library alone, and so needs none of what follows.
if get_option('wheel')
  shared_module('rowpipe', link_whole: client_archive, link_args: '-Wl,--exclude-libs=libprotobuf-c.a', dependencies: client_deps)
  subdir_done()
endif

popt_dep = dependency('popt', version: '>=1.18')
jansson_dep = dependency('jansson', version: '>=2.13.1')
subdir('kernels/chain')

# The daemon looks for the CUDA module beside itself, so both are installed in a folder of their own.
daemon_dir = get_option('prefix') / 'lib/rowpipe'

# What users run is linked here, so that it lands at the top of the build folder.

# CPU device
subdir('kernels/cpu')
executable('bare-read', 'bench/bare_read.c', include_directories: root, dependencies: dependency('threads'))

# CUDA device
subdir('kernels/cuda')
if has_cuda
  cuda_exports = meson.current_source_dir() / 'kernels/cuda/exports.map'
  shared_module(
    'rowpipe-cuda',
    name_prefix: '',
    link_whole: cuda_library,
    link_args: ['-Wl,--no-undefined', '-Wl,--version-script=' + cuda_exports],
    link_depends: cuda_exports,
    dependencies: [chain_dep, cuda_toolkit_dep],
    install: true,
    install_dir: daemon_dir,
    install_rpath: ':'.join(toolkit['library']),
  )
  executable(
    'rowpipe-nvrtc',
    'kernels/cuda/nvrtc/nvrtc_main.c',
    embedded_sources,
    include_directories: root,
    c_args: toolkit_includes,
    build_rpath: ':'.join(toolkit['library']),
    install: true,
    install_dir: daemon_dir,
    install_rpath: ':'.join(toolkit['library']),
  )
  executable(
    'gpu-limits',
    'bench/gpu_limits.c',
    custom_target(input: 'kernels/cuda/read_once.cu', output: 'read_once.o', depfile: 'read_once.d', command: nvcc_command),
    link_with: cuda_library,
    dependencies: [chain_dep, cuda_toolkit_dep, jansson_dep],
  )
  executable(
    'compile-chain',
    'tests/unit/compile_chain.c',
    link_with: cuda_library,
    dependencies: [chain_dep, cuda_toolkit_dep],
  )
  executable('bare-launch', 'bench/bare_launch.c', link_with: cuda_library, dependencies: [chain_dep, cuda_toolkit_dep])
endif

# daemon
subdir('daemon')
rowpiped = executable(
  'rowpiped',
  link_whole: daemon_archive,
  dependencies: daemon_deps,
  install: true,
  install_dir: daemon_dir,
)
install_symlink('rowpiped', pointing_to: '../lib/rowpipe/rowpiped', install_dir: get_option('bindir'))
subdir('config')

# For the tests alone: the same daemon, with a device that fails on a signal.
executable(
  'rowpiped-faulty',
  'tests/faults/faulty_device.c',
  'tests/faults/stand_in_memory.c',
  link_whole: daemon_archive,
  link_args: '-Wl,--wrap=rp_devices_open',
  dependencies: daemon_deps,
)
shared_module('stand-in-driver', 'tests/faults/stand_in_driver.c', name_prefix: '', link_args: '-Wl,-soname,libcuda.so.1')

# library
librowpipe = shared_library('rowpipe', link_whole: client_archive, dependencies: client_deps, soversion: 0, install: true)
install_headers('client/lib/rowpipe.h')
install_data('proto/rowpipe.proto', 'proto/openapi.yaml')
# Named by its flags, since given the target meson would ask users for the libraries that it hides.
import('pkgconfig').generate(
  name: 'rowpipe',
  description: 'The client of rowpiped, which applies a chain of operations to every row of a matrix',
  libraries: ['-L${libdir}', '-lrowpipe'],
)
executable(
  'example-band',
  'examples/band.c',
  include_directories: 'client/lib',
  link_with: librowpipe,
  dependencies: math_dep,
)

# command line
subdir('client/cli')
rowpipe = executable('rowpipe', cli_sources, dependencies: cli_deps, install: true)

# manual pages
subdir('packaging')

# tests
subdir('tests/unit')
subdir('tests/fuzz')

