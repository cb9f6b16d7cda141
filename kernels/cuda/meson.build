# meson's own CUDA language misses changes to headers and cannot link the runtime statically, so each .cu is a
# custom target.
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
has_cuda = false
if not nvcc.found()
  subdir_done()
endif

nvcc_flags = [
  '-std=c++17',
  '-O2',
  '--extended-lambda',
  '-Xcompiler=-fPIC,-fvisibility=hidden,-fno-exceptions,-fno-threadsafe-statics,-Wall,-Wextra',
]

# A Toolkit that cannot build the device counts as none, unless the device was asked for.
survey = run_command(find_program('toolkit.py'), nvcc, ','.join(get_option('gpu_architectures')), nvcc_flags, check: false)
if survey.returncode() != 0
  if get_option('cuda').enabled()
    error(survey.stderr().strip())
  endif
  warning('building for the CPU alone:', survey.stderr().strip())
  subdir_done()
endif
has_cuda = true

toolkit = {'architecture': [], 'include': [], 'library': []}
foreach line : survey.stdout().strip().split('\n')
  fact = line.split('\t')
  toolkit += {fact[0]: toolkit[fact[0]] + fact[1]}
endforeach
gpu_architectures = ','.join(toolkit['architecture'])
message('GPU architectures:', gpu_architectures)

toolkit_includes = []
foreach folder : toolkit['include']
  toolkit_includes += '-isystem' + folder
endforeach
cuda_toolkit_dep = declare_dependency(
  compile_args: toolkit_includes,
  dependencies: [
    cc.find_library('cudart_static', dirs: toolkit['library'], static: true),
    cc.find_library('cufft', dirs: toolkit['library']),
    cc.find_library('dl'),
    cc.find_library('rt'),
    threads_dep,
  ],
)

nvcc_command = [nvcc, nvcc_flags, '-I' + meson.project_source_root()]
if get_option('werror')
  nvcc_command += ['-Werror=all-warnings', '-Xcompiler=-Werror']
endif
if get_option('debug')
  nvcc_command += '-lineinfo'
endif
# Machine code runs only within its major version, so each architecture's PTX goes along for those up to the next.
foreach architecture : toolkit['architecture']
  nvcc_command += '-gencode=arch=compute_@0@,code=[sm_@0@,compute_@0@]'.format(architecture)
endforeach
nvcc_command += ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@']

# The compiler's choice of which products to fuse could differ between a kernel's two builds, or between a step's
# sweeps, so in these it fuses none. The first takes by far the longest to compile.
unfused_sources = ['tile/tile.cu', 'tile/long_rows.cu', 'fits/curve_fit.cu']
kernel_sources = unfused_sources + [
  'device/copy_kernel.cu',
  'fused/fused.cu',
  'planes/level.cu',
  'planes/peak2.cu',
  'planes/unwrap2.cu',
  'rows/escape.cu',
  'rows/matmul.cu',
  'rows/medfilt.cu',
  'rows/welch.cu',
  'tile/describe.cu',
  'tomography/back_projection.cu',
  'tomography/fbp.cu',
  'tomography/find_center.cu',
  'tomography/ramp.cu',
  'tomography/render.cu',
]
cuda_objects = []
foreach source : kernel_sources
  cuda_objects += custom_target(
    input: source,
    output: '@BASENAME@.o',
    depfile: '@BASENAME@.d',
    command: nvcc_command + (source in unfused_sources ? ['-fmad=false'] : []),
  )
endforeach

embedded_sources = custom_target(
  output: 'kernel_sources.c',
  depfile: 'kernel_sources.d',
  command: [
    find_program('nvrtc/embed.py'),
    meson.project_source_root(),
    '@OUTPUT@',
    '@DEPFILE@',
    'kernels/cuda/nvrtc/freestanding.cuh',
    'kernels/cuda/tile/tile_kernel.cuh',
    'kernels/cuda/fits/curve_kernel.cuh',
  ],
)

cuda_library = static_library(
  'cuda_device',
  files(
    'base/blas.c',
    'base/checkpoint.c',
    'base/memory.c',
    'base/radices.c',
    'base/transform.c',
    'device/attach.c',
    'device/batch.c',
    'device/compute.c',
    'device/copy.c',
    'device/device.c',
    'device/operands.c',
    'device/prepare.c',
    'device/program.c',
    'device/stages.c',
    'device/store.c',
    'device/stream.c',
    'device/tables.c',
    'device/workspace.c',
    'nvrtc/compiled.c',
    'nvrtc/compiler.c',
    'tile/recurrence.c',
  ),
  cuda_objects,
  c_args: '-DRP_GPU_ARCHITECTURES="@0@"'.format(gpu_architectures),
  dependencies: [chain_dep, cuda_toolkit_dep],
)
