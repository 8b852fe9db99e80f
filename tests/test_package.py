import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def python(code, **options):
    return subprocess.check_output([sys.executable, "-c", code], text=True, **options)


def test_import_loads_nothing_heavy_and_a_missing_extra_names_its_command():
    code = """
import sys, torch
before = set(sys.modules)
import grokmetrics as gm
new = {name.split(".")[0] for name in set(sys.modules) - before if not name.startswith("_")}
print(sorted(new - sys.stdlib_module_names))
sys.modules["matplotlib"] = None
try:
    gm.plot
except ModuleNotFoundError as error:
    print(error)
"""
    loaded, message = python(code).splitlines()
    assert loaded in ("['grokmetrics']", "['grokmetrics', 'numpy']")
    assert message.endswith('pip install ".[plot]"')


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_trains_tracks_and_reports(source, tmp_path):
    if source == "wheel":
        subprocess.run(
            [sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, ROOT], check=True
        )
        requirement = next(tmp_path.glob("*.whl"))
    else:
        requirement = f"git+{ROOT.as_uri()}"
    target = tmp_path / "site"
    install = [
        "install",
        "-q",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        target,
        requirement,
    ]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    code = """
import torch, grokmetrics as gm
model = gm.EmbeddingMLP(11)
history = gm.train(model, torch.optim.AdamW(model.parameters()), gm.modular_addition(11), steps=100)
history.save("run.csv")
print(gm.__file__, history["train_accuracy"][-1], "wave_share" in history)
"""
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(target)}}
    assert python(code, **options).split() == [
        str(target / "grokmetrics/__init__.py"),
        "1.0",
        "True",
    ]
    subprocess.run([target / "bin/grokmetrics", "report", "run.csv"], check=True, **options)
    assert "Drag through training" in (tmp_path / "report.html").read_text()
    assert (target / "grokmetrics/py.typed").exists()
