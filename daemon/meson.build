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
      'base/config.c',
      'base/line_writer.c',
      'base/log.c',
      'base/mailbox.c',
      'base/workers.c',
      'engine/client/client.c',
      'engine/client/operand.c',
      'engine/client/region.c',
      'engine/core/engine.c',
      'engine/core/probe.c',
      'engine/core/trace.c',
      'engine/job/admission.c',
      'engine/job/chunk.c',
      'engine/job/halo.c',
      'engine/job/intake.c',
      'engine/job/job.c',
      'engine/job/lifecycle.c',
      'engine/job/sizing.c',
      'engine/job/teardown.c',
      'engine/job/total.c',
      'engine/memory/convert.c',
      'engine/memory/plan_cache.c',
      'engine/memory/pool.c',
      'engine/scheduling/cost_model.c',
      'engine/scheduling/device_choice.c',
      'engine/scheduling/device_set.c',
      'engine/scheduling/scheduler.c',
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
    'http/linger.c',
    'http/metrics.c',
    'http/pages.c',
    'http/part.c',
    'http/query.c',
    'http/request.c',
    'http/result.c',
    'http/runner.c',
    'http/server.c',
    'http/spool.c',
    'http/upload.c',
    'main.c',
    'net/auth.c',
    'net/channel.c',
    'net/connection.c',
    'net/descriptors.c',
    'net/endpoint.c',
    'net/eviction.c',
    'net/io_thread.c',
    'net/listener.c',
    'net/outbox.c',
    'net/replies.c',
    'net/requests.c',
    'net/socket_file.c',
    'net/timeouts.c',
    'restart.c',
    'server.c',
    'snapshot.c',
  ),
  dependencies: daemon_deps,
)
