client_deps = [proto_dep, threads_dep, dependency('openssl', version: '>=3'), cc.find_library('dl')]
client_archive = static_library(
  'client',
  files(
    'attempt.c',
    'boundary.c',
    'collect.c',
    'connect.c',
    'connection.c',
    'copy.c',
    'crew.c',
    'deadline.c',
    'driver.c',
    'endpoint.c',
    'exchange.c',
    'feed.c',
    'job.c',
    'keeper.c',
    'outbox.c',
    'ports.c',
    'question.c',
    'range.c',
    'region.c',
    'resident.c',
    'result.c',
    'ring.c',
    'socket.c',
    'spread.c',
    'stripe.c',
    'tls.c',
    'walk.c',
  ),
  dependencies: client_deps,
)

# For programs of this tree, which link the library statically.
client_dep = declare_dependency(link_with: client_archive, dependencies: common_dep)
