unit_dir = 'lib/systemd/system'
configure_file(
  input: 'rowpiped.service.in',
  output: 'rowpiped.service',
  configuration: {'BINDIR': get_option('prefix') / get_option('bindir')},
  install_dir: unit_dir,
)
install_data('rowpiped.socket', 'rowpiped-http.socket', install_dir: unit_dir)
install_data('sysusers.conf', rename: 'rowpipe.conf', install_dir: 'lib/sysusers.d')

# Examples, kept out of /etc so that installing again never overwrites a configuration.
install_data('rowpiped.ini', 'presets.ini', 'haproxy.cfg')
