uv_dep = dependency('libuv')

engine_dep = declare_dependency(
  dependencies: [chain_dep, uv_dep],
  link_with: static_library(
    'engine',
    files(
      'config.c',
      'engine/admission.c',
      'engine/cache.c',
      'engine/chunk.c',
      'engine/client.c',
      'engine/engine.c',
      'engine/job.c',
      'engine/mailbox.c',
      'engine/pool.c',
      'engine/region.c',
      'engine/scheduler.c',
      'engine/trace.c',
      'log.c',
    ),
    dependencies: [chain_dep, uv_dep, dependency('inih')],
  ),
)

daemon_sources = files(
  'devices.c',
  'main.c',
  'net/connection.c',
  'net/endpoint.c',
  'net/io_thread.c',
  'net/listener.c',
  'net/outbox.c',
  'net/replies.c',
  'net/requests.c',
  'server.c',
)
