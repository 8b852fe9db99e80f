"""Runs the pages' snippets, and rewrites each output block and picture that follows one."""

import contextlib
import io
import re
import shutil
import sys
import tempfile
from pathlib import Path

import torch

ROOT = Path(__file__).parents[1]
SNIPPET = re.compile(
    r"(?<!<!-- not run -->\n)(```python[^\n]*\n(.*?)```\n)(\n```text\n.*?```\n)?", re.DOTALL
)


def refreshed(text: str) -> str:
    scope = {"__name__": "__main__"}

    def run(found: re.Match) -> str:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(found[2], scope)
        return found[1] + (f"\n```text\n{printed.getvalue()}```\n" if found[3] else "")

    return SNIPPET.sub(run, text)


if __name__ == "__main__":
    torch.set_num_threads(1)
    pages = [Path(name).resolve() for name in sys.argv[1:]] or [
        ROOT / "README.md",
        *ROOT.glob("docs/*.md"),
    ]
    for page in (page for page in pages if "```text" in page.read_text()):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            page.write_text(text := refreshed(page.read_text()))
            for picture in Path().glob("*.png"):
                if f"figures/{picture.name}" in text:
                    shutil.copy(picture, ROOT / "docs/figures")
