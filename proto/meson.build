protobuf_dep = dependency('libprotobuf-c', version: '>=1.3.3', static: get_option('wheel'))

# The descriptor set lets the tests speak the wire from Python with any release of protobuf.
generated = custom_target(
  'rowpipe.pb-c',
  input: 'rowpipe.proto',
  output: ['rowpipe.pb-c.c', 'rowpipe.pb-c.h', 'rowpipe.desc'],
  command: [
    find_program('protoc'),
    '--proto_path=' + meson.current_source_dir(),
    '--c_out=@OUTDIR@',
    '--descriptor_set_out=@OUTPUT2@',
    '@PLAINNAME@',
  ],
)

proto_dep = declare_dependency(
  sources: generated[1],
  dependencies: [common_dep, protobuf_dep],
  link_with: static_library(
    'proto',
    ['frame.c', generated[0], generated[1]],
    dependencies: [common_dep, protobuf_dep],
  ),
)
