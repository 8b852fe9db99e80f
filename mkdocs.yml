site_name: grokmetrics
site_description: Grokking diagnostics for PyTorch
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: {icon: material/weather-night, name: Switch to dark mode}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: {icon: material/weather-sunny, name: Switch to light mode}
nav:
  - Home: index.md
  - Install: install.md
  - Tutorial: tutorial.md
  - Guides:
      - Will my run grok, and when?: forecast.md
      - What should I change?: remedies.md
      - What did it learn?: diagnosis.md
      - What did my transformer learn?: transformers.md
      - How did it get there?: trace.md
      - Is this optimizer faster?: optimizers.md
      - How do I track my own loop?: tracking.md
      - How do I train on a task?: training.md
      - How do I run many seeds?: sweeps.md
      - How do I share the results?: sharing.md
      - Why was my checkpoint refused?: stored-work.md
  - Recipes:
      - Lightning: recipes/lightning.md
      - Hugging Face Trainer: recipes/huggingface.md
      - accelerate: recipes/accelerate.md
      - TensorBoard and W&B: recipes/loggers.md
      - Compile, DDP and FSDP2: recipes/distributed.md
      - Embedding layouts: recipes/layouts.md
      - Saved checkpoints: recipes/checkpoints.md
      - Other tools' logs: recipes/logs.md
  - Results:
      - An example report: report.html
      - How good is the forecast?: forecast-scores.md
      - The paper's claims: claims.md
      - Other experiments: experiments.md
      - Speed: speed.md
  - Reference:
      - Measures: measures.md
      - API: reference.md
  - Contributing: contributing.md
exclude_docs: "*.py\n__pycache__/"
hooks: [docs/hooks.py]
markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - pymdownx.arithmatex: {generic: true}
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            docstring_section_style: list
            filters: ["!^_", "!^on_"]
extra_css: [extra.css]
