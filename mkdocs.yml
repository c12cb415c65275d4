site_name: dllogic
theme: {name: readthedocs, highlightjs: false}
markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.highlight: {noclasses: true}
validation: {anchors: warn}
nav:
  - index.md
  - tutorial.md
  - language.md
  - logics.md
  - samplers.md
  - training.md
  - text.md
  - verification.md
  - bounds.md
  - files.md
  - vnnlib.md
  - cli.md
  - vehicle.md
  - api.md
  - architecture.md
  - benchmarks.md
