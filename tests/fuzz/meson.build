# These link only with clang, in the build that `./dev fuzz` makes. Each has a folder in seeds/.
fuzzers = {
  'frame': proto_dep,
  'chain': chain_dep,
  'chunk': declare_dependency(sources: files('../../client/cli/formats/hdf5/codecs.c'), dependencies: [codec_deps, common_dep]),
  'member': declare_dependency(sources: files('../../client/cli/formats/members.c'), dependencies: common_dep),
  'npy': common_dep,
  'index': declare_dependency(sources: files('../../client/cli/array/index.c'), dependencies: common_dep),
  'ome': declare_dependency(
    sources: files('../../client/cli/formats/tiff/ome.c', '../../client/cli/formats/tiff/series.c'),
    dependencies: [common_dep, expat_dep, math_dep],
  ),
  'table': declare_dependency(
    sources: files(
      '../../client/cli/formats/table/blocks.c',
      '../../client/cli/formats/table/cells.c',
      '../../client/cli/formats/table/cell_counts.c',
      '../../client/cli/formats/table/hints.c',
      '../../client/cli/formats/table/layout.c',
      '../../client/cli/formats/table/number.c',
      '../../client/cli/formats/table/parser.c',
      '../../client/cli/formats/table/rows.c',
      '../../client/cli/formats/table/sections.c',
      '../../client/cli/io/threads.c',
    ),
    dependencies: [common_dep, math_dep],
  ),
}

foreach name, dependency : fuzzers
  executable('fuzz-' + name, name + '.c', dependencies: dependency, link_args: '-fsanitize=fuzzer', build_by_default: false)
endforeach
