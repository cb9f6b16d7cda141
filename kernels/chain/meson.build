chain_dep = declare_dependency(
  dependencies: common_dep,
  link_with: static_library(
    'chain',
    files('fusion.c', 'operation.c', 'planner.c', 'rules.c', 'table.c', 'window.c'),
    dependencies: common_dep,
  ),
)
