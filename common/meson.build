common_dep = declare_dependency(
  include_directories: root,
  dependencies: [math_dep, threads_dep],
  link_with: static_library(
    'common',
    files(
      'address.c', 'array.c', 'budget.c', 'error.c', 'items.c', 'notes.c', 'npy.c',
      'span.c', 'spin.c', 'text.c', 'token.c',
    ),
    include_directories: root,
  ),
)
