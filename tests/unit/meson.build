cmocka_dep = dependency('cmocka', version: '>=1.1.5')

# tests/system/project/test_unit.py runs each of these.
unit_tests = {
  'engine': [engine_dep],
  'scheduler': [engine_dep],
  'cpu': [cpu_dep, declare_dependency(link_args: '-Wl,--wrap=aligned_alloc')],
  'checkpoints': [cpu_dep],
  'planner': [chain_dep],
  'derivatives': [chain_dep],
  'frame': [proto_dep],
}

foreach name, dependencies : unit_tests
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: dependencies + [cmocka_dep]))
endforeach
