import functools
import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import grokmetrics as gm


def notebook(source):
    """The `run` that a notebook cell defines: it cannot be imported, and has no file."""
    scope = {"__name__": "__main__"}
    exec(f"import os, time, torch, grokmetrics as gm\n{source}", scope)
    return scope["run"]


TRAINING = """
def run(width, seed):  # and forgets to seed
    if width == 0:
        os._exit(1)
    model = gm.EmbeddingMLP(11, embed_dim=width, hidden_dim=8)
    optimizer = torch.optim.Adam(model.parameters())
    history = gm.train(model, optimizer, gm.modular_addition(11), steps=3)
    history.append(3, threads=torch.get_num_threads())
    return history
"""


def in_threads(run, settings, **options):
    with ThreadPoolExecutor(2) as threads:
        return gm.sweep(run, settings, executor=threads, progress=False, **options)


@pytest.mark.full_length
def test_results_do_not_depend_on_workers_and_a_crash_costs_no_other_run(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    run, state = notebook(TRAINING), torch.get_rng_state()
    alone = gm.sweep(run, gm.grid(width=[4], seed=[0, 1]), workers=1, progress=False)
    with pytest.warns(UserWarning, match="2 of 5 runs failed") as caught:
        results = gm.sweep(
            run,
            [
                {"width": 0, "seed": 0},
                *gm.grid(width=[-1], seed=[0]),
                *gm.grid(width=[4], seed=[0, 1, 2]),
            ],
        )
    assert results.histories[:2] == alone.histories
    assert alone[0].history != alone[1].history
    assert alone[0].history["threads"][-1] == 1
    assert [failure.settings["width"] for failure in results.failures] == [0, -1]
    assert "{'width': -1, 'seed': 0}: ValueError: embed_dim is -1" in str(caught[0].message)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.full_length
@pytest.mark.filterwarnings("ignore")
def test_a_dask_cluster_gives_the_same_results(tmp_path):
    distributed = pytest.importorskip("distributed")
    run, settings = notebook(TRAINING), gm.grid(width=[4], seed=[0, 1, 2])
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        results = gm.sweep(run, settings, directory=tmp_path, executor=client.get_executor())
    assert results.histories == gm.sweep(run, settings, workers=1).histories
    assert len(gm.SweepResults.load(tmp_path)) == 3


@pytest.mark.slow
def test_a_killed_sweep_keeps_its_finished_runs_and_does_the_rest(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("""
import os, time, grokmetrics as gm
def run(x):
    print(x, flush=True)
    while x == 2 and os.path.exists("stall"):
        time.sleep(0.1)
    return gm.History([{"step": 0, "x": x}])
results = gm.sweep(run, gm.grid(x=range(4)), directory="out", workers=1)
print([row["final_x"] for row in results.table()])
""")
    command = [sys.executable, script]
    (tmp_path / "stall").touch()
    process = subprocess.Popen(command, cwd=tmp_path, start_new_session=True)
    deadline = time.monotonic() + 120
    while len(list(tmp_path.glob("out/run-*"))) < 2 and time.monotonic() < deadline:
        time.sleep(0.1)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    (tmp_path / "stall").unlink()
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert output.splitlines() == ["2", "3", "[0.0, 1.0, 2.0, 3.0]"]


def test_only_missing_and_failed_runs_are_repeated(tmp_path):
    calls = []

    def run(x, shape=(1, 2)):
        calls.append(x)
        if not (tmp_path / "mended").exists():
            assert x != 2
        return gm.History([{"step": 1, "y": x * 2}])

    with pytest.warns(UserWarning, match="'x': 2"):
        in_threads(run, gm.grid(x=[1, 2], shape=[(3, 4)]), directory=tmp_path)
    (tmp_path / "mended").touch()
    calls.clear()
    results = in_threads(run, gm.grid(shape=[(3, 4)], x=np.arange(1, 4)), directory=tmp_path)
    assert sorted(calls) == [2, 3]
    assert [row["y"] for row in results.table()] == [2, 4, 6]
    loaded = gm.SweepResults.load(tmp_path).where(shape=(3, 4), x=3)
    assert loaded.histories == [results[2].history]
    assert loaded[0].versions["torch"] == torch.__version__


CELL = """
RATE, CONFIG, DATA = 1, {"depth": 2}, torch.utils.data.TensorDataset(torch.ones(3))
class Model:
    def size(self): return 3
def helper(): return 4
def make(scale):
    def run(x, extra=5):
        values = [RATE, CONFIG["depth"], Model().size(), helper(), extra, scale, DATA[0][0], 7]
        return gm.History([{"step": x, "y": sum(v for v in values)}])
    return run
run = make(6)
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [("= 1,", "= 9,"), (": 2}", ": 9}"), ("return 3", "return 9"), ("return 4", "return 9"),
     ("=5", "=9"), ("make(6)", "make(9)"), (" 7]", " 9]"), ("ones", "zeros"), ("sum(v", "max(v")],
)  # fmt: skip
def test_another_functions_results_are_never_reused(tmp_path, old, new):
    first = in_threads(notebook(CELL), [{"x": 0}], directory=tmp_path)
    commented = notebook("# moved down\n\n" + CELL)
    assert in_threads(commented, [{"x": 0}], directory=tmp_path).histories == first.histories
    for settings in ([{"x": 0}], [{"x": 1}]):
        with pytest.raises(ValueError, match="another function") as caught:
            in_threads(notebook(CELL.replace(old, new)), settings, directory=tmp_path)
    version = str(caught.value).split("'")[-2]
    adopted = in_threads(
        notebook(CELL.replace(old, new)), [{"x": 0}], directory=tmp_path, version=version
    )
    assert adopted.histories == first.histories


@pytest.mark.parametrize("call", ["project.zoo.size()", "getattr(project.zoo, 'size')()"])
def test_the_users_own_modules_count(call, tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/zoo.py").write_text("def size(): return 1")
    monkeypatch.syspath_prepend(tmp_path)
    source = f"import project.zoo\ndef run(): return gm.History([dict(step={call})])"
    in_threads(run := notebook(source), [{}], directory=tmp_path)
    del sys.modules["project"]
    exec("def size(): return 2", vars(zoo := sys.modules.pop("project.zoo")))
    monkeypatch.setitem(sys.modules, "project", run.__globals__["project"])
    monkeypatch.setitem(sys.modules, "project.zoo", zoo)
    with pytest.raises(ValueError, match="another function"):
        in_threads(run, [{}], directory=tmp_path)


def test_a_partials_arguments_count(tmp_path):
    in_threads(functools.partial(notebook(CELL), extra=1), [{"x": 0}], directory=tmp_path)
    with pytest.raises(ValueError, match="another function"):
        in_threads(functools.partial(notebook(CELL), extra=2), [{"x": 0}], directory=tmp_path)


def test_an_interrupted_run_is_not_saved_as_finished(tmp_path):
    def interrupt(logits, labels):
        raise KeyboardInterrupt

    def run():
        model = gm.EmbeddingMLP(5)
        return gm.train(
            model,
            torch.optim.SGD(model.parameters()),
            gm.modular_addition(5),
            steps=9,
            loss=interrupt,
        )

    with pytest.raises(KeyboardInterrupt):
        in_threads(run, [{}], directory=tmp_path)
    assert not list(tmp_path.iterdir())


def test_bad_input(tmp_path):
    run = notebook(CELL)
    for call, message in [
        (lambda: gm.grid(loss="mse"), r"\['mse'\]"),
        (lambda: in_threads(run, {"x": [1]}), "list of dicts"),
        (lambda: in_threads(run, [{"x": 1, "z": 1}]), "'z'"),
        (lambda: in_threads(run, [{"x": len}], directory=tmp_path), "cannot be stored"),
        (lambda: in_threads(run, [{"x": 1}]).where(z=1), "'x'"),
        (lambda: gm.SweepResults.load(tmp_path), "holds no run"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()
    with pytest.warns(UserWarning, match="Return a History"):
        in_threads(lambda: None, [{}])


def test_damaged_and_newer_files_are_named(tmp_path):
    for text, message in (("{", "damaged"), (json.dumps({"format": 3}), "Upgrade")):
        Path(tmp_path, "run-0.json").write_text(text)
        with pytest.raises(ValueError, match=f"run-0.json.*{message}"):
            gm.SweepResults.load(tmp_path)


def test_one_and_one_point_zero_are_one_run(tmp_path):
    calls = []

    def run(decay, shape):
        calls.append(decay)
        return gm.History([{"step": 1}])

    in_threads(run, [{"decay": 1, "shape": [2]}], directory=tmp_path)
    results = in_threads(run, gm.grid(shape=[(2.0,)], decay=[1.0, 2, 2.0]), directory=tmp_path)
    assert calls == [1, 2]
    assert (len(results), len(gm.SweepResults.load(tmp_path))) == (3, 2)


def test_threads_give_what_direct_calls_give():
    def run(seed):
        torch.manual_seed(seed)
        time.sleep(0.02)
        return gm.History([{"step": 0, "draw": torch.rand(())}])

    assert in_threads(run, gm.grid(seed=range(4))).histories == [run(seed) for seed in range(4)]


def test_of_two_functions_that_start_at_once_one_is_refused(tmp_path):
    both_started = threading.Barrier(2, timeout=60)

    class Waiting(ThreadPoolExecutor):
        def submit(self, *args):
            both_started.wait()
            return super().submit(*args)

    def start(x):
        with Waiting() as executor:
            run = notebook(f"def run(x): return gm.History([dict(step={x})])")
            gm.sweep(run, [{"x": x}], directory=tmp_path, executor=executor, progress=False)

    with ThreadPoolExecutor(2) as threads:
        errors = [each.exception() for each in [threads.submit(start, x) for x in (1, 2)]]
    assert ["another function" in str(error) for error in errors].count(True) == 1
    assert len(gm.SweepResults.load(tmp_path)) == 1


def test_a_folder_whose_runs_all_failed_takes_the_mended_function(tmp_path):
    with pytest.warns(UserWarning, match="failed"):
        in_threads(notebook("def run(): return 1 / 0"), [{}], directory=tmp_path)
    assert in_threads(notebook("def run(): return gm.History()"), [{}], directory=tmp_path)


def test_no_text_of_a_variable_is_stored(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    source = (
        "KEY = 'hunter2'\ndef run(): return gm.History([dict(step=len(KEY + os.getenv('TOKEN')))])"
    )
    in_threads(notebook(source), [{}], directory=tmp_path)
    assert not any("hunter2" in path.read_text() for path in tmp_path.iterdir())


@pytest.mark.full_length
def test_workers_run_as_a_direct_call_would_or_refuse(tmp_path):
    (tmp_path / "config.py").write_text(
        "import threading\nLR, LOCK, CACHE = 0.001, threading.Lock(), {}\n"
        "class Net:\n    width = 1\ndef depth(): return 1\n"
    )
    (tmp_path / "script.py").write_text("""
import pytest, torch, grokmetrics as gm, config
def run(seed):
    import config as again
    with config.LOCK:
        config.CACHE[seed] = len(config.CACHE)
    loader = torch.utils.data.DataLoader(torch.ones(2), num_workers=1)
    values = [config.LR, again.LR, torch.ones(1).itemsize, sum(loader).item(), config.CACHE[seed]]
    return gm.History([{"step": 0, "values": values + [config.Net.width, config.depth()]}])
if __name__ == "__main__":
    config.LR = 0.5
    torch.set_default_dtype(torch.float64)
    results = gm.sweep(run, gm.grid(seed=[0, 1]), workers=1)
    assert results.histories == [run(0)] * 2
    config.Net.width = 2
    with pytest.raises(ValueError, match="another config.Net"):
        gm.sweep(run, [{"seed": 0}])
    config.Net.width = 1
    text = open("config.py").read()
    open("config.py", "w").write(text.replace("return 1", "return 10"))
    with pytest.raises(ValueError, match="another config.depth"):
        gm.sweep(run, [{"seed": 0}])
""")
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True, timeout=200)
