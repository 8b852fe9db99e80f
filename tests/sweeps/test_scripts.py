"""Scripts as researchers write them, each in a process of its own."""

import json
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import grokmetrics as gm

HELPERS = """
from numpy.random import permutation
from random import gauss

def noisy_order(count):
    return permutation(count), gauss(0, 1)
"""
STUDY = """
import argparse, json, os, random
from os import environ
from pathlib import Path
from random import shuffle

import numpy as np, torch, grokmetrics as gm
from scipy.stats import norm
from torch import default_generator, nn
from torch.backends import cudnn

from helpers import noisy_order

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--seeds", type=int, default=2)
parser.add_argument("--steps", type=int, default=4)
args = parser.parse_args()

class Config:
    def __init__(self, **values): self.values = values
    def __getattr__(self, name): return self.values[name]

config, SCALES = Config(width=4), np.load(Path(__file__).parent / "scales.npz")

def seed_everything(seed):
    os.environ["PYTHONHASHSEED"] = str(seed)
    random.seed(seed), np.random.seed(seed), torch.manual_seed(seed)
    torch.cuda.manual_seed_all(seed)
    torch.backends.cudnn.deterministic = True

def run(seed, steps=4, **options):
    seed_everything(seed)
    pairs = [(a, b) for a in range(5) for b in range(5)]
    shuffle(pairs)
    order, noise = noisy_order(25)
    inputs = torch.tensor(pairs)[order]
    task = gm.Task(*((part, part.sum(1) % 5) for part in inputs.split(15)))
    model = nn.Sequential(gm.EmbeddingMLP(5, embed_dim=config.width), nn.Dropout(0.1))
    optimizer = torch.optim.Adam(model.parameters(), args.lr * float(SCALES["lr"]))
    history = gm.train(model, optimizer, task, steps=steps, every=2, progress=False, **options)
    draws = [noise, norm.rvs(), torch.rand((), generator=default_generator).item()]
    flags = [
        torch.is_deterministic_algorithms_warn_only_enabled(), cudnn.benchmark, "HOME" in environ,
        torch.backends.cuda.matmul.fp32_precision == "tf32",
    ]
    history.append(steps, draws=draws, flags=flags)
    return history

if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.use_deterministic_algorithms(True, warn_only=True)
    cudnn.benchmark = True
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    swept = gm.sweep(run, gm.grid(seed=range(args.seeds)), directory="sweep", workers=1)
    runs = {
        "swept": swept.histories,
        "direct": [run(seed) for seed in range(args.seeds)],
        "resumed": [run(0, args.steps, checkpoint="run.pt")],
        "whole": [run(0, args.steps)],
    }
    print(json.dumps({name: list(map(list, histories)) for name, histories in runs.items()}))
"""


@pytest.mark.full_length
def test_a_study_sweeps_to_what_direct_calls_give_and_resumes_in_a_new_process(
    tmp_path, monkeypatch
):
    (tmp_path / "helpers.py").write_text(HELPERS), (tmp_path / "study.py").write_text(STUDY)
    np.savez(tmp_path / "scales.npz", lr=2)

    def study(job, *arguments):
        monkeypatch.setenv("SLURM_JOB_ID", job)
        command = [sys.executable, "study.py", *arguments]
        return subprocess.run(command, cwd=tmp_path, text=True, capture_output=True)

    for job, arguments in (("1", []), ("2", ["--seeds", "3", "--steps", "8"])):
        result = study(job, *arguments)
        assert result.returncode == 0, result.stderr
        runs = json.loads(result.stdout)
        assert runs["swept"] == runs["direct"], result.stderr
        assert runs["resumed"] == runs["whole"]
    assert len({json.dumps(rows) for rows in runs["swept"]}) == 3
    assert runs["swept"][0][-1]["flags"][:2] == [1, 1]
    assert "Resumed run.pt at step 4" in result.stderr
    assert "2/3" in result.stderr  # the bar begins with the two that are stored
    assert "args.lr was 0.01 and is 0.02" in study("3", "--lr", "0.02").stderr


@pytest.mark.slow
def test_a_run_that_cannot_be_sent_says_why():
    lock = threading.Lock()

    def run():
        with lock:
            return gm.History()

    with pytest.warns(UserWarning, match="cannot pickle '_thread.lock'"):
        gm.sweep(run, [{}], workers=1, progress=False)


@pytest.mark.full_length
def test_the_docs_give_each_gpu_one_worker(tmp_path):
    page = (Path(__file__).parents[2] / "docs/sweeps.md").read_text()
    snippet = re.search(r"## On several GPUs.*?```python\n(.*?)```", page, re.DOTALL)[1]
    script = """
import os, pathlib, time, torch, grokmetrics as gm
torch.cuda.device_count = lambda: 2
def run(seed):
    pathlib.Path(f"{os.getpid()}.pid").touch()
    while len(list(pathlib.Path().glob("*.pid"))) < 2:
        time.sleep(0.05)
    return gm.History([{"step": int(os.environ["CUDA_VISIBLE_DEVICES"]), "pid": os.getpid()}])
settings = gm.grid(seed=range(4))
"""
    check = "\nprint(sorted(gpu for gpu, _ in {(r['step'], r['pid']) for r in results.table()}))"
    (tmp_path / "a.py").write_text(script + snippet + check)
    output = subprocess.check_output([sys.executable, "a.py"], cwd=tmp_path, text=True, timeout=200)
    assert output == "[0, 1]\n"


LAZY_SCRIPT = """
lazy import torch
lazy import config
lazy from config import RATE
import grokmetrics as gm

def run(seed):
    return gm.History([{"step": 0, "y": torch.tensor(RATE + config.DECAY)}])

if __name__ == "__main__":
    print(gm.sweep(run, gm.grid(seed=[0]), directory="sweep", progress=False).table()[0]["y"])
"""


@pytest.mark.full_length
def test_a_scripts_lazy_imports_are_sent_and_described(tmp_path):
    def run(script, config):
        (tmp_path / "study.py").write_text(script)
        (tmp_path / "config.py").write_text(config)
        command = [sys.executable, "-B", "study.py"]
        return subprocess.run(command, cwd=tmp_path, text=True, capture_output=True)

    for script in (LAZY_SCRIPT, LAZY_SCRIPT.replace("lazy ", "")):
        assert run(script, "RATE, DECAY = 1, 2").stdout == "3.0\n"
    refusal = run(LAZY_SCRIPT, "RATE, DECAY = 4, 5").stderr
    assert "RATE was 1 and is 4" in refusal
    assert "config.DECAY was 2 and is 5" in refusal
