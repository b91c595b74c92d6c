- id: layout-snapshot
  name: layout snapshot --check
  description: A changed layout cannot be committed under a version that is frozen.
  entry: layout snapshot --check
  language: python
  pass_filenames: false
  always_run: true
