# The daemon needs no file, so it carries the presets that ship.
presets = import('fs').read('../../config/presets.ini')
configure_file(
  output: 'shipped_presets.h',
  configuration: {'RP_SHIPPED_PRESETS': '"' + presets.replace('"', '\\"').replace('\n', '\\n') + '"'},
)
