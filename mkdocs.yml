site_name: Outfold
site_description: Model stacking for tabular data
theme:
  name: readthedocs
  highlightjs: false
nav:
  - Quick start: index.md
  - Ways in:
      - Command line: command-line.md
      - AutoStack: auto.md
      - Blend your predictions: blend.md
      - Search: search.md
      - Stackers: stackers.md
      - Graphs: graphs.md
  - Topics:
      - Metrics, quantiles and constraints: metrics.md
      - Leaks and honest scores: honest-scores.md
      - Copies, counters and changed columns: real-tables.md
      - Groups and time: groups-and-time.md
      - Reading files: reading-files.md
      - The report: report.md
      - The model file: model-file.md
      - Long runs and clusters: long-runs.md
      - Coming from other libraries: switching.md
  - Limits: limits.md
  - Benchmarks: benchmarks.md
  - API reference: api.md
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            inherited_members: true
            merge_init_into_class: true
            heading_level: 3
            docstring_options:
              warnings: false
