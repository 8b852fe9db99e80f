"""Every example, shortened."""

import ast
import gzip
import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import grokmetrics as gm

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(command, folder, **environment):
    script, *arguments = command.split()
    command = [sys.executable, EXAMPLES / script, *arguments]
    result = subprocess.run(
        command, cwd=folder, text=True, capture_output=True, env=os.environ | environment
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def long(*values):
    return pytest.param(*values, marks=pytest.mark.full_length)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "needs", "prints", "saves"),
    [
        ("quickstart.py --steps 100", None, "Memorized at step 100", "quickstart.png"),
        ("own_loop.py --steps 100", None, "wave_share", "own_loop.csv"),
        long("multiplication.py --steps 2", None, "log basis", "multiplication.png"),
        long("clock_or_pizza.py --steps 2 --seeds 1", None, "undetermined", None),
        long("transformer.py --steps 2 --device cpu", None, "key frequencies", "transformer.png"),
        long("division.py --steps 2", None, "in attention 1", "division_attention.png"),
        long("digits.py --steps 4 --seeds 1", "sklearn", "local_complexity", "digits.png"),
        long("optimizers.py --steps 2 --seeds 1", None, "Grokfast", "optimizers.png"),
        long("delay.py --steps 10 --seeds 1", None, "too few pairs", "delay.png"),
        long("leading_signs.py --steps 2 --seeds 1", None, "The sharpness has doubled", None),
        long("a5.py --steps 20", None, "No component is key", "a5.png"),
        long("parity.py --steps 32", None, "No input is key", "parity.png"),
        long("regression.py --steps 20", None, "the mean would give", "regression.png"),
        long("neurons.py --steps 1", None, "Neurons with", "neurons.png"),
        long("lens.py --steps 1", "transformer_lens", "drop [", None),
    ],
)
def test_example(command, needs, prints, saves, tmp_path):
    if needs and not importlib.util.find_spec(needs):
        pytest.skip(f"needs {needs}")
    assert prints in run(command, tmp_path)
    assert saves is None or (tmp_path / "results" / saves).stat().st_size > 0


@pytest.mark.full_length
def test_every_claim_runs_and_a_quick_run_gets_no_verdict(tmp_path):
    output = run("claims/run_all.py --quick", tmp_path)
    assert re.findall(r"^(C\d|P19-1):", output, re.MULTILINE) == [
        *(f"C{n}" for n in range(1, 9)),
        "P19-1",
    ]
    assert "Verdict" not in output
    assert len(list(tmp_path.glob("results/claims/*.png"))) == 9
    stored = set(tmp_path.rglob("run-*.json"))
    assert "nothing is judged" in run("claims/c3_ablation.py --quick", tmp_path)
    assert "decay 3" in run("claims/paper_only.py --quick", tmp_path)
    assert set(tmp_path.rglob("run-*.json")) == stored


@pytest.mark.full_length
def test_the_corpus_trains_and_is_scored(tmp_path):
    run("../scripts/train_corpus.py --runs 3 --steps 2 --out runs", tmp_path)
    assert "Table or rule" in run("../scripts/score_forecast.py --corpus runs", tmp_path)


@pytest.mark.full_length
def test_remedies_are_scored(tmp_path):
    assert "hopeless runs: 0" in run(
        "../scripts/score_remedies.py --runs 1 --budget 25 --part tuning", tmp_path
    )


@pytest.mark.full_length
def test_the_forecast_can_be_refitted(tmp_path):
    stored = Path(__file__).parents[1] / "scripts/runs/calibration.jsonl.gz"
    some = gzip.decompress(stored.read_bytes()).splitlines(keepends=True)[::6]
    (tmp_path / stored.name).write_bytes(gzip.compress(b"".join(some)))
    run("../scripts/fit_forecast.py --corpus . --out new.npz --updates 30", tmp_path)
    shipped = np.load(Path(gm.__file__).parent / "analysis/_future/forecast.npz")
    refitted = np.load(tmp_path / "new.npz")
    assert {n: v.shape for n, v in refitted.items()} == {n: v.shape for n, v in shipped.items()}
    assert all(np.isfinite(values).all() for values in refitted.values())


@pytest.mark.full_length
def test_gpt2s_number_tokens_have_period_ten(tmp_path):
    pytest.importorskip("transformers")
    assert {"10", "5"} <= set(
        run("gpt2_numbers.py", tmp_path).splitlines()[-1].split(": ")[1].split(", ")
    )


@pytest.mark.full_length
def test_the_quickstart_follows_the_paper(tmp_path):
    run("quickstart.py", tmp_path)
    history = gm.History.load(tmp_path / "results/quickstart.csv")
    assert history["test_accuracy"][[20, 50, 80]] == pytest.approx([0.002, 0.375, 0.94], abs=0.05)
    assert history["weight_norm"][[20, 50, 80]] == pytest.approx([66.5, 61.3, 58.2], abs=0.5)
    # By step 8,000 the order of float32 sums, and so the processor, moves the share by about 0.02.
    assert history["wave_share"][[20, 50]] == pytest.approx([0.22, 0.27], abs=0.02)


def test_the_stored_runs_open_and_only_the_run_without_decay_has_slingshots():
    runs = gm.SweepResults.load(EXAMPLES / "claims/paper_runs")
    assert {
        run.settings["decay"] for run in runs if gm.find_events(run.history).of("slingshot")
    } == {0}
    assert [answer.answer for answer in gm.four_questions(runs)[:3]] == [
        "unknown",
        "yes",
        "yes",
    ]  # one control


@pytest.mark.slow
@pytest.mark.parametrize("budget", [None, 60_000])
def test_advice_keeps_the_slow_run(budget):
    history = gm.SweepResults.load(EXAMPLES / "claims/paper_runs").where(fraction=0.3)[0].history
    steps = range(0, gm.grokking_times(history).generalized, 100)
    assert not any(gm.stopping_advice(history.until(step), budget=budget).stop for step in steps)


def test_examples_use_public_names_only():
    for script in EXAMPLES.rglob("*.py"):
        for node in ast.walk(ast.parse(script.read_text())):
            if isinstance(node, ast.ImportFrom):
                assert "._" not in node.module, script
            if isinstance(node, ast.Attribute) and node.attr not in (
                "_fields",
                "_asdict",
                "__name__",
                "__init__",
            ):
                assert not node.attr.startswith("_"), script
