chain_dep = declare_dependency(
  dependencies: common_dep,
  link_with: static_library(
    'chain',
    files(
      'fusion.c',
      'map.c',
      'notes.c',
      'operand.c',
      'operation.c',
      'planner.c',
      'preset.c',
      'rules_columns.c',
      'rules_elements.c',
      'rules_rows.c',
      'split.c',
      'table.c',
      'window.c',
    ),
    dependencies: common_dep,
  ),
)
