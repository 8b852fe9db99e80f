site_name: grokmetrics
site_description: Grokking diagnostics for PyTorch
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
nav:
  - Tour: index.md
  - Guides:
      - Track your own loop: tracking.md
      - Measures: measures.md
      - Training and optimizers: training.md
      - Sweeps: sweeps.md
      - Stored work: stored-work.md
      - Answers: answers.md
      - Report and command line: sharing.md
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
      - The paper's claims: claims.md
      - Other experiments: experiments.md
      - Speed: speed.md
  - API reference: reference.md
  - Contributing: contributing.md
exclude_docs: "*.py\n__pycache__/"
hooks: [docs/build_report.py]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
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
