# meson's own CUDA language misses changes to headers and cannot link the runtime statically, so each .cu is a
# custom target.
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
if not nvcc.found()
  subdir_done()
endif

# nvcc knows where its Toolkit is, even when it is reached through a link or a wrapper.
toolkit_settings = run_command(nvcc, '--dryrun', '-c', files('fit.cu'), check: true).stderr()
toolkit = toolkit_settings.split('#$ TOP=')[1].split('\n')[0]
toolkit_libraries = [toolkit / 'lib64', toolkit / 'lib']

cuda_toolkit_dep = declare_dependency(
  compile_args: ['-isystem', toolkit / 'include'],
  dependencies: [
    cc.find_library('cudart_static', dirs: toolkit_libraries, static: true),
    cc.find_library('cufft', dirs: toolkit_libraries),
    cc.find_library('dl'),
    cc.find_library('rt'),
    threads_dep,
  ],
)

nvcc_command = [
  nvcc,
  '-std=c++17',
  '-O2',
  '--extended-lambda',
  '-I' + meson.project_source_root(),
  '-Xcompiler=-fPIC,-fvisibility=hidden,-fno-exceptions,-fno-threadsafe-statics,-Wall,-Wextra',
]
if get_option('werror')
  nvcc_command += ['-Werror=all-warnings', '-Xcompiler=-Werror']
endif
if get_option('debug')
  nvcc_command += '-lineinfo'
endif
# Machine code runs only within its major version, so each architecture's PTX goes along for those up to the next.
foreach architecture : get_option('gpu_architectures')
  nvcc_command += '-gencode=arch=compute_@0@,code=[sm_@0@,compute_@0@]'.format(architecture)
endforeach
nvcc_command += ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@']

cuda_objects = []
foreach stem : [
  'fused',
  'across',
  'center',
  'copy_kernel',
  'elementwise',
  'escape',
  'fft',
  'fit',
  'layout',
  'map',
  'matmul',
  'reduce',
  'unwrap',
]
  cuda_objects += custom_target(
    input: stem + '.cu',
    output: stem + '.o',
    depfile: stem + '.d',
    command: nvcc_command,
  )
endforeach

cuda_library = static_library(
  'cuda_device',
  files(
    'attach.c',
    'batch.c',
    'blas.c',
    'copy.c',
    'device.c',
    'memory.c',
    'program.c',
    'stream.c',
    'transform.c',
    'workspace.c',
  ),
  cuda_objects,
  dependencies: [chain_dep, cuda_toolkit_dep],
)
