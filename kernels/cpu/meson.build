tile_sources = files(
  'fits/curve_fit.c',
  'planes/level.c',
  'planes/peak2.c',
  'planes/planes.c',
  'planes/poisson.c',
  'planes/stencil.c',
  'planes/total.c',
  'planes/unwrap2.c',
  'rows/absorb.c',
  'rows/arithmetic.c',
  'rows/burst.c',
  'rows/columns.c',
  'rows/convolve.c',
  'rows/escape.c',
  'rows/filter.c',
  'rows/in_double.c',
  'rows/line_fit.c',
  'rows/matmul.c',
  'rows/medfilt.c',
  'rows/median.c',
  'rows/partial_sums.c',
  'rows/phase.c',
  'rows/phasefit.c',
  'rows/phasor.c',
  'rows/points.c',
  'rows/polynomial.c',
  'rows/reduce.c',
  'rows/resample.c',
  'rows/transform.c',
  'rows/welch.c',
  'rows/window.c',
  'tile/fft.c',
  'tile/load.c',
  'tile/operand.c',
  'tile/store.c',
  'tomography/back_projection.c',
  'tomography/fbp.c',
  'tomography/find_center.c',
  'tomography/ramp.c',
  'tomography/render.c',
  'variant.c',
)
double_sources = files('fits/curve_solver.c', 'fits/curve_sweep.c', 'rows/lut.c', 'rows/map.c')

# Each has vectors of its own width: GCC splits wider ones badly. isa.c asks the processor for the same features.
isas = []
vector_math_dep = []
if host_machine.cpu_family() == 'x86_64'
  vector_math_dep = cc.find_library('mvec')
  # These are unity builds, which name their sources by full paths; an assert would carry one into the program.
  avx2 = ['-mavx2', '-mfma', '-ffp-contract=fast', '-fmacro-prefix-map=@0@/='.format(meson.project_build_root())]
  avx512 = avx2 + ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl']
  isas += [['avx2', {'f32': 8, 'f64': 4}, avx2], ['avx512', {'f32': 16, 'f64': 8}, avx512]]
endif
isas += [['baseline', {'f32': 4, 'f64': 2}, []], ['scalar', {'f32': 1, 'f64': 1}, []]]

variants = []
built = []
foreach isa : isas
  if isa[0] not in get_option('instruction_sets') + ['scalar']
    continue
  endif
  built += '-DRP_BUILT_' + isa[0].to_upper()
  foreach precision, lanes : isa[1]
    variants += static_library(
      '@0@_@1@'.format(isa[0], precision),
      tile_sources,
      lanes == 1 ? files('tile/fft_plan.c') : files('tile/fft_grid.c'),
      precision == 'f64' ? double_sources : [],
      c_args: isa[2] + [
        '-DRP_ISA=' + isa[0],
        '-DRP_LANES=@0@'.format(lanes),
        '-DRP_DOUBLE_PRECISION=@0@'.format((precision == 'f64').to_int()),
        '-fno-math-errno',
        '-fno-tree-vectorize', # the source is vectors already
      ],
      include_directories: root,
      # immintrin.h takes longer to read than most of these files take to compile.
      override_options: isa[0].startswith('avx') ? ['unity=on', 'unity_size=100'] : [],
    )
  endforeach
endforeach

cpu_dep = declare_dependency(
  dependencies: [chain_dep, vector_math_dep],
  link_with: static_library(
    'cpu',
    files(
      'base/checkpoint.c',
      'base/program.c',
      'device/batch.c',
      'device/device.c',
      'device/gathering.c',
      'device/grain_queue.c',
      'device/interleaved.c',
      'device/passes.c',
      'device/pool.c',
      'device/scratch.c',
      'device/subtotals.c',
      'device/work.c',
      'isa.c',
    ),
    c_args: built,
    link_whole: variants,
    dependencies: chain_dep,
  ),
)
