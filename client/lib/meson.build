client_deps = [proto_dep, dependency('openssl', version: '>=3'), cc.find_library('dl')]
client_archive = static_library(
  'client',
  files(
    'attempt.c',
    'boundary.c',
    'collect.c',
    'connection.c',
    'copy.c',
    'deadline.c',
    'driver.c',
    'exchange.c',
    'feed.c',
    'job.c',
    'keeper.c',
    'outbox.c',
    'ports.c',
    'question.c',
    'region.c',
    'resident.c',
    'result.c',
    'socket.c',
    'tls.c',
    'walk.c',
  ),
  dependencies: client_deps,
)

# For programs of this tree, which link the library statically.
client_dep = declare_dependency(link_with: client_archive, dependencies: common_dep)
