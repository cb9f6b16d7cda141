# The pages quote the programs' help. A sanitized program may need more than this to start, and is never installed.
lowdown = find_program('lowdown', required: get_option('manual'))
if not lowdown.found() or get_option('b_sanitize') != 'none'
  subdir_done()
endif

foreach page, sources : {
  'rowpipe.1': files('../docs/cli.md', '../docs/files.md', '../docs/formats.md'),
  'rowpiped.ini.5': files('../config/rowpiped.ini'),
  'rowpipe-chains.7': files('../docs/chains.md', '../docs/steps.md', '../docs/accuracy.md', '../docs/fits.md'),
  'rowpipe-cookbook.7': files('../docs/cookbook.md'),
  'rowpipe-tomography.7': files('../docs/tomography.md'),
  'rowpiped.8': files('../docs/configuration.md', '../docs/operations.md', '../docs/http.md'),
}
  custom_target(
    output: page,
    command: [find_program('manual.py'), lowdown, meson.project_version(), rowpipe, rowpiped, '@OUTPUT@'],
    depend_files: sources,
    install: true,
    install_dir: get_option('mandir') / 'man' + page.split('.')[-1],
  )
endforeach
