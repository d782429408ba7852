site_name: Outfold
site_description: Model stacking for tabular data
theme:
  name: readthedocs
  highlightjs: false
nav:
  - Quick start: index.md
  - Train a model:
      - From a file: command-line.md
      - From a frame, in a set time: auto.md
      - From predictions that you have: blend.md
      - From your own candidate models: search.md
      - A stack that you name: stackers.md
      - A graph of steps: graphs.md
      - Coming from other libraries: switching.md
  - Fit it to your problem:
      - Metrics, quantiles and constraints: metrics.md
      - New customers, later rows: groups-and-time.md
      - Copies, counters and changed columns: real-tables.md
      - Messy files: reading-files.md
      - Long runs and clusters: long-runs.md
  - Trust it:
      - Leaks and honest scores: honest-scores.md
      - Explain a prediction: explain.md
      - The report: report.md
  - Ship it:
      - A small model, ONNX and MLflow: ship.md
      - Save and load: model-file.md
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
