"""Runs each page's Python blocks, in order, as one script."""

import importlib.util
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import grokmetrics as gm

ROOT = Path(__file__).parents[1]
# A block after "<!-- not run -->" needs a cluster or a GPU. The rest are run as they stand.
BLOCK = re.compile(
    r"(?<!<!-- not run -->\n)^( *)```python[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL
)
PAGES = [
    p
    for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if BLOCK.search(p.read_text())
]
PAGES_IN_CI = ("README", "tracking", "training", "sharing", "logs")


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(p, id=p.stem, marks=[pytest.mark.full_length] * (p.stem not in PAGES_IN_CI))
        for p in PAGES
    ],
)
def test_snippets_run(page, tmp_path):
    code = "\n".join(textwrap.dedent(block) for _, block in BLOCK.findall(page.read_text()))
    for module in re.findall(r"^(?:import|from) (\w+)", code, re.MULTILINE):
        if not importlib.util.find_spec(module):
            pytest.skip(f"needs {module}")
    (tmp_path / "page.py").write_text(code)
    command = [sys.executable, "page.py"]
    if "init_process_group" in code:
        loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        command[1:1] = ["-m", "torch.distributed.run", "--nproc-per-node=2", *loopback]
    result = subprocess.run(command, cwd=tmp_path, text=True, capture_output=True, timeout=300)
    assert result.returncode == 0, result.stderr[-3000:]


def test_the_reference_covers_every_public_name():
    reference = (ROOT / "docs/reference.md").read_text()
    missing = {name for name in gm.__all__ if not re.search(rf"\b{name}\b", reference)}
    assert missing - set(gm.measures.__all__) - set(gm.analysis.__all__) == {"__version__"}


def test_the_readmes_ledger_is_the_generated_one():
    def verdicts(page):
        return re.findall(
            r"^\| (C\d|P19-1)\b.*\*\*([a-z ]+)\*\*", (ROOT / page).read_text(), re.MULTILINE
        )

    assert verdicts("README.md") == verdicts("docs/claims.md") != []
