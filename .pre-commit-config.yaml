# These use the tools of `pip install -e ".[dev]"`, and so the same versions as the tests.
repos:
  - repo: local
    hooks:
      - {id: ruff-check, name: ruff check, entry: ruff check --fix, language: system, types: [python]}
      - {id: ruff-format, name: ruff format, entry: ruff format, language: system, types: [python]}
      - {id: mypy, name: mypy, entry: mypy, language: system, files: ^src/, pass_filenames: false}
      - {id: imports, name: import layers, entry: lint-imports, language: system, files: ^src/, pass_filenames: false}
