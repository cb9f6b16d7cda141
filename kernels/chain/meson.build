chain_dep = declare_dependency(
  dependencies: common_dep,
  link_with: static_library(
    'chain',
    files(
      'cost.c',
      'fusion.c',
      'map.c',
      'notes.c',
      'operand.c',
      'operation.c',
      'plan.c',
      'planner.c',
      'preset.c',
      'preset_list.c',
      'rules_burst.c',
      'rules_columns.c',
      'rules_elements.c',
      'rules_rows.c',
      'split.c',
    ),
    dependencies: common_dep,
  ),
)
