uv_dep = dependency('libuv', version: '>=1.43')

# The daemon needs no file, so it carries the presets that ship.
presets = import('fs').read('../config/presets.ini')
configure_file(
  output: 'shipped_presets.h',
  configuration: {'RP_SHIPPED_PRESETS': '"' + presets.replace('"', '\\"').replace('\n', '\\n') + '"'},
)

engine_dep = declare_dependency(
  dependencies: [chain_dep, uv_dep],
  link_with: static_library(
    'engine',
    files(
      'config.c',
      'engine/across.c',
      'engine/admission.c',
      'engine/cache.c',
      'engine/choice.c',
      'engine/chunk.c',
      'engine/client.c',
      'engine/convert.c',
      'engine/devices.c',
      'engine/engine.c',
      'engine/intake.c',
      'engine/job.c',
      'engine/mailbox.c',
      'engine/operand.c',
      'engine/pace.c',
      'engine/pool.c',
      'engine/probe.c',
      'engine/region.c',
      'engine/scheduler.c',
      'engine/sizing.c',
      'engine/trace.c',
      'engine/workers.c',
      'line_writer.c',
      'log.c',
    ),
    dependencies: [chain_dep, uv_dep, jansson_dep, dependency('inih')], # whose release 53 states no version
  ),
)

daemon_deps = [
  engine_dep,
  cpu_dep,
  proto_dep,
  popt_dep,
  jansson_dep,
  dependency('openssl', version: '>=3'),
  dependency('libmicrohttpd', version: '>=0.9.75'),
  dependency('libsystemd', version: '>=249'),
  cc.find_library('dl', required: false),
]

daemon_archive = static_library(
  'daemon',
  files(
    'devices.c',
    'http/access.c',
    'http/answer.c',
    'http/connections.c',
    'http/feed.c',
    'http/form.c',
    'http/http.c',
    'http/linger.c',
    'http/metrics.c',
    'http/pages.c',
    'http/part.c',
    'http/query.c',
    'http/request.c',
    'http/result.c',
    'http/runner.c',
    'http/spool.c',
    'http/upload.c',
    'main.c',
    'net/channel.c',
    'net/connection.c',
    'net/descriptors.c',
    'net/endpoint.c',
    'net/gate.c',
    'net/io_thread.c',
    'net/listener.c',
    'net/outbox.c',
    'net/patience.c',
    'net/replies.c',
    'net/requests.c',
    'net/socket_file.c',
    'restart.c',
    'server.c',
    'snapshot.c',
  ),
  dependencies: daemon_deps,
)
