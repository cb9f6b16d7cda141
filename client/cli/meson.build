cli_sources = files(
  'array/apart.c',
  'array/contents.c',
  'array/flat_reader.c',
  'array/flat_writer.c',
  'array/format.c',
  'array/reorder.c',
  'array/runs.c',
  'array/store.c',
  'command/arguments.c',
  'command/daemon.c',
  'command/failures.c',
  'command/operands.c',
  'command/outputs.c',
  'command/print.c',
  'command/progress.c',
  'explain.c',
  'formats/hdf5/decoder.c',
  'formats/hdf5/file.c',
  'formats/hdf5/objects.c',
  'formats/hdf5/reader.c',
  'formats/hdf5/writer.c',
  'formats/mat/check.c',
  'formats/mat/reader.c',
  'formats/mat/writer.c',
  'formats/npy.c',
  'formats/npz.c',
  'formats/raw.c',
  'formats/reader.c',
  'formats/registry.c',
  'formats/table/cell_counts.c',
  'formats/table/cells.c',
  'formats/table/hints.c',
  'formats/table/layout.c',
  'formats/table/number.c',
  'formats/table/reader.c',
  'formats/table/table.c',
  'formats/table/writer.c',
  'formats/tiff/file.c',
  'formats/tiff/frames.c',
  'formats/tiff/metadata.c',
  'formats/tiff/names.c',
  'formats/tiff/page.c',
  'formats/tiff/reader.c',
  'formats/tiff/writer.c',
  'formats/wav.c',
  'formats/writer.c',
  'gen/fringes.c',
  'gen/gen.c',
  'gen/samples.c',
  'info.c',
  'io/file.c',
  'io/fingerprint.c',
  'io/mapping.c',
  'io/sink.c',
  'io/source.c',
  'load/comparison.c',
  'load/histogram.c',
  'load/load.c',
  'load/traffic.c',
  'main.c',
  'ops.c',
  'picture/canvas.c',
  'picture/colour.c',
  'picture/figure.c',
  'picture/line.c',
  'picture/map.c',
  'picture/paper.c',
  'picture/png.c',
  'picture/scale.c',
  'picture/steps.c',
  'picture/ticks.c',
  'run/coordinates.c',
  'run/destinations.c',
  'run/job.c',
  'run/live_feed.c',
  'run/live_job.c',
  'run/live_results.c',
  'run/median.c',
  'run/report.c',
  'run/run.c',
  'run/summary.c',
  'run/values.c',
  'status.c',
)

# Debian's shared HDF5 loads curl and thirty libraries more for a driver that is never used here, which nearly doubles
# the time to start. Its archive brings only what is called. matio goes the same way, since it must use the same HDF5.
hdf5_and_matio = [dependency('matio', version: '>=1.5.21'), dependency('hdf5', version: '>=1.10.7', method: 'pkg-config')]
matio_archive = cc.find_library('matio', static: true, required: get_option('static_hdf5'))
hdf5_archive = cc.find_library('hdf5_serial', static: true, required: get_option('static_hdf5'))
if matio_archive.found() and hdf5_archive.found()
  hdf5_and_matio = [
    declare_dependency(dependencies: hdf5_and_matio).partial_dependency(compile_args: true, includes: true),
    matio_archive,
    hdf5_archive,
    cc.find_library('curl', required: false), # dropped by the linker unless this release of HDF5 calls it
    cc.find_library('sz'),
    math_dep,
  ]
endif

# Older packages of libdeflate have no file for pkg-config.
deflate_dep = dependency('libdeflate', version: '>=1.10', required: false)
if not deflate_dep.found()
  deflate_dep = cc.find_library('deflate')
endif

cli_deps = [
  client_dep,
  common_dep,
  hdf5_and_matio,
  jansson_dep,
  popt_dep,
  dependency('cairo', version: '>=1.16'),
  dependency('fontconfig', version: '>=2.13.1'),
  deflate_dep,
  dependency('libtiff-4', version: '>=4.3'),
  dependency('libzip', version: '>=1.7.3'),
  dependency('sndfile', version: '>=1.0.31'),
  dependency('zlib', version: '>=1.2.11'),
]

install_data('completion.bash', rename: 'rowpipe', install_dir: get_option('datadir') / 'bash-completion/completions')
