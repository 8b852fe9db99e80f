import importlib
import inspect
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
assert 'grokmetrics.history' not in sys.modules
from grokmetrics import *
assert gm.analysis.Criterion is Criterion and not hasattr(gm, 'nothing')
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
@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.full_length)])
def test_an_installed_copy_answers_the_four_questions_and_reports(source, tmp_path):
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
torch.set_num_threads(1)
torch.manual_seed(0)
model, task = gm.EmbeddingMLP(31), gm.modular_addition(31, train_fraction=0.7)
optimizer = torch.optim.Adam(model.parameters(), 3e-3, (0.9, 0.98), weight_decay=1e-4)
torch.save(model.state_dict(), "step_0.pt")
remedy = gm.find_remedy(model, optimizer, task, budget=1500)
history = gm.train(model, optimizer, task, steps=800, every=10)
torch.save(model.state_dict(), "step_800.pt")
story = gm.trace(".", model, task)
assert remedy.score > 0.9 and story.key_components
gm.Report(history, remedy=remedy, trace=story).html()
history.save("run.csv")
done = gm.grokking_times(history).generalized
foreseen = gm.forecast(history.until(done * 2 // 3)).step
print(gm.__file__, gm.diagnose(model, task).verdict, foreseen / done)
"""
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(target)}}
    file, verdict, forecast_over_truth = python(code, **options).split()
    assert (file, verdict) == (str(target / "grokmetrics/__init__.py"), "generalizes")
    assert 0.5 < float(forecast_over_truth) < 2
    subprocess.run([target / "bin/grokmetrics", "report", "run.csv"], check=True, **options)
    assert "Drag through training" in (tmp_path / "report.html").read_text()
    assert (target / "grokmetrics/py.typed").exists()


@pytest.mark.parametrize(
    "name", ["measures", "analysis", "diagnosis", "tasks", "sweeps", "branching", "tracing"]
)
def test_a_public_package_exports_only_what_it_lists(name):
    package = importlib.import_module(f"grokmetrics.{name}")
    found = {n for n, v in vars(package).items() if n[0] != "_" and not inspect.ismodule(v)}
    assert found == set(package.__all__)
