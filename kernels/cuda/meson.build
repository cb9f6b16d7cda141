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

kernel_stems = [
  'tile',
  'long_rows',
  'back_projection',
  'copy_kernel',
  'curve_fit',
  'describe',
  'escape',
  'fbp',
  'find_center',
  'fused',
  'level',
  'matmul',
  'medfilt',
  'peak2',
  'ramp',
  'render',
  'unwrap2',
  'welch',
]
cuda_objects = []
foreach stem : kernel_stems
  cuda_objects += custom_target(
    input: stem + '.cu',
    output: stem + '.o',
    depfile: stem + '.d',
    # The compiler's choice of which products to fuse could differ between a kernel's two builds, or between
    # a step's sweeps.
    command: nvcc_command + (stem in ['tile', 'long_rows', 'curve_fit'] ? ['-fmad=false'] : []),
  )
endforeach

embedded_sources = custom_target(
  output: 'kernel_sources.c',
  depfile: 'kernel_sources.d',
  command: [
    find_program('embed.py'),
    meson.project_source_root(),
    '@OUTPUT@',
    '@DEPFILE@',
    'kernels/cuda/freestanding.cuh',
    'kernels/cuda/tile_kernel.cuh',
    'kernels/cuda/curve_kernel.cuh',
  ],
)

cuda_library = static_library(
  'cuda_device',
  files(
    'attach.c',
    'batch.c',
    'blas.c',
    'checkpoint.c',
    'compiled.c',
    'compiler.c',
    'compute.c',
    'copy.c',
    'device.c',
    'memory.c',
    'operands.c',
    'prepare.c',
    'program.c',
    'radices.c',
    'recurrence.c',
    'stages.c',
    'store.c',
    'stream.c',
    'tables.c',
    'transform.c',
    'workspace.c',
  ),
  cuda_objects,
  c_args: '-DRP_GPU_ARCHITECTURES="@0@"'.format(gpu_architectures),
  dependencies: [chain_dep, cuda_toolkit_dep],
)
