client_archive = static_library(
  'client',
  files(
    'attempt.c',
    'boundary.c',
    'collect.c',
    'connection.c',
    'copy.c',
    'exchange.c',
    'feed.c',
    'job.c',
    'keeper.c',
    'outbox.c',
    'ports.c',
    'question.c',
    'region.c',
    'result.c',
    'socket.c',
    'walk.c',
  ),
  dependencies: proto_dep,
)

# For programs of this tree, which link the library statically.
client_dep = declare_dependency(link_with: client_archive, dependencies: common_dep)
