"""Whatever is edited between two runs on stored work, the second is a fresh run or is refused."""

import linecache
import os
import runpy
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import grokmetrics as gm

FILES = {
    "helpers.py": """
import dataclasses, enum, functools, typing, torch
from torch import nn

GAIN = 1.0
class Size(typing.NamedTuple):
    width: int
    def hidden(self): return self.width * 2
@dataclasses.dataclass
class Options:
    betas: list = dataclasses.field(default_factory=lambda: [0.9, 0.98])
    @classmethod
    def usual(cls): return cls(betas=cls().betas[::1])
    @property
    def eps(self): return 1e-8
class Mode(enum.Enum):
    SMOOTH = 0.0
class Net(nn.Module):
    def __init__(self, size, dropout):
        super().__init__()
        self.embed, self.drop = nn.Embedding(7, size.width), nn.Dropout(dropout)
        self.layers = nn.Sequential(*[kind() for kind in [nn.ReLU, nn.GELU, nn.ReLU]])
        self.hidden, self.out = nn.Linear(size.width, size.hidden()), nn.Linear(size.hidden(), 7)
        self._temperature = 1.0
        self._initialize()
    @torch.no_grad()
    def _initialize(self): self.out.bias.mul_(1.5)
    def forward(self, pairs):
        hidden = self.layers(self.hidden(torch.relu(self.embed(pairs).sum(1))))
        return scaled(self.out(self.drop(hidden))) / self._temperature
@functools.cache
def warm_up(): return 4
@torch.enable_grad()
def scaled(logits): return logits * GAIN
""",
    "late.py": "from deeper import FRACTION\ndef fraction(): return FRACTION",
    "deeper.py": "FRACTION = 0.5",
    "noise.txt": "0.0",
    "script.py": """
import os, sys, torch, grokmetrics as gm, helpers
from concurrent.futures import ThreadPoolExecutor
from torch.optim import lr_scheduler as lrs

DECAY, SEEDS = 0.5, 1
os.environ["SMOOTHING"] = "0.1"
sys.argv[1:] = ["0.01"]

def run(seed, **options):
    import late
    class Settings:
        decay = DECAY
    torch.manual_seed(seed + 0)
    noise = float(open("noise.txt").read())
    data = gm.modular_addition(7, train_fraction=late.fraction(), seed=0, label_noise=noise)
    model = helpers.Net(helpers.Size(4), dropout=0.1)
    model.train()
    model.embed.requires_grad_(True)
    torch.manual_seed(100)
    usual = helpers.Options.usual()
    adam = torch.optim.Adam(model.parameters(), float(sys.argv[1]), tuple(usual.betas), usual.eps)
    optimizer = gm.DecoupledDecay(adam, Settings.decay)
    def clip(*_):
        model.out.weight.data.clamp_(max=9.0)
    optimizer.register_step_pre_hook(clip)
    scheduler = lrs.SequentialLR(optimizer, [
        lrs.LambdaLR(optimizer, lambda step: min(1, (step + 1) / helpers.warm_up())),
        lrs.OneCycleLR(optimizer, 0.01, 20, pct_start=0.3, cycle_momentum=False),
    ], milestones=[3])
    smoothing = float(os.environ["SMOOTHING"]) + helpers.Mode.SMOOTH.value
    loss = torch.nn.CrossEntropyLoss(label_smoothing=smoothing)
    tracker = gm.Tracker(model, every=2, measures={"out": lambda m: m.out.weight.sum()})
    options |= dict(scheduler=scheduler, loss=loss, tracker=tracker, progress=False)
    return gm.train(model, optimizer, data, steps=6, batch_size=10, seed=0, **options)

if KIND == "checkpoint":
    result = [run(0, checkpoint=STORE)]
else:
    with ThreadPoolExecutor(1) as thread:
        settings = gm.grid(seed=range(SEEDS))
        result = gm.sweep(run, settings, directory=STORE, executor=thread, progress=False).histories
""",
}
EDITS = {
    "dropout": ("dropout=0.1", "dropout=0.5"),
    "forward": ("torch.relu", "torch.tanh"),
    "repeated layer": ("nn.GELU, nn.ReLU]", "nn.GELU, nn.GELU]"),
    "private attribute": ("_temperature = 1.0", "_temperature = 2.0"),
    "decorated private method": ("mul_(1.5)", "mul_(2.5)"),
    "frozen layer": ("requires_grad_(True)", "requires_grad_(False)"),
    "eval mode": ("model.train()", "model.eval()"),
    "named tuple's method": ("width * 2", "width * 3"),
    "helper's global": ("GAIN = 1.0", "GAIN = 2.0"),
    "decorated helper": ("logits * GAIN", "logits + GAIN * logits"),
    "seed": ("seed + 0", "seed + 1"),
    "dropout's seed": ("manual_seed(100)", "manual_seed(101)"),
    "batch order": ("batch_size=10, seed=0", "batch_size=10, seed=1"),
    "batch size": ("batch_size=10", "batch_size=11"),
    "split": ("seed=0, label", "seed=1, label"),
    "module imported in the body": ("return FRACTION", "return FRACTION + 0.1"),
    "what that module imports": ("FRACTION = 0.5", "FRACTION = 0.7"),
    "data file": ("^0.0", "0.5"),
    "default factory": ("[0.9, 0.98]", "[0.5, 0.98]"),
    "class method": ("[::1]", "[::-1]"),
    "property": ("1e-8", "1e-2"),
    "enum": ("SMOOTH = 0.0", "SMOOTH = 0.3"),
    "global in a nested class": ("SEEDS = 0.5", "SEEDS = 2.5"),
    "optimizer": ("optim.Adam(", "optim.NAdam("),
    "wrapper": ("DecoupledDecay", "L2Penalty"),
    "hook": ("9.0", "0.01"),
    "environment": ('"0.1"', '"0.4"'),
    "arguments": ('"0.01"', '"0.03"'),
    "warm-up": ("return 4", "return 9"),
    "pct_start": ("pct_start=0.3", "pct_start=0.1"),
    "milestone": ("[3]", "[1]"),
    "every": ("every=2", "every=3"),
    "measure": ("weight.sum()", "weight.mean()"),
    "default dtype": ("\nDECAY,", "\ntorch.set_default_dtype(torch.float64)\nDECAY,"),
}
HARMLESS = {
    "comments": ("class Net(nn.Module):", '# moved\n\nclass Net(nn.Module):\n    """A net."""'),
    "layout": ("torch.manual_seed(100)", "torch.manual_seed(\n        100  # a seed\n    )"),
    "more seeds": (", 1\nos.environ", ", 2\nos.environ"),
    "an unused helper": ("@functools.cache", "def plot(): return 1\n@functools.cache"),
}


def write(folder, edits):
    folder.mkdir(exist_ok=True)
    for name, text in FILES.items():
        for old, new in edits:
            text = ("^" + text).replace(old, new).removeprefix("^")
        (folder / name).write_text(text)


def result_of(folder, edits, kind, store):
    write(folder, edits)
    with pytest.MonkeyPatch.context() as patch, chdir(folder):
        patch.syspath_prepend(folder), patch.setenv("SMOOTHING", "")
        patch.setattr(sys, "argv", ["script.py"]), patch.setattr(sys, "dont_write_bytecode", True)
        try:
            scope = {"KIND": kind, "STORE": store}
            return runpy.run_path(str(folder / "script.py"), scope, "__main__")["result"]
        finally:
            torch.set_default_dtype(torch.float32)
            for module in ("helpers", "late", "deeper"):
                sys.modules.pop(module, None)


@pytest.fixture(scope="module", params=["checkpoint", "sweep"])
def stored(request, tmp_path_factory):
    """A function from edits to the second call's result or refusal, and a fresh run's result."""
    # A folder of this name is the user's, however much it sounds like a library's.
    folder, kind = tmp_path_factory.mktemp("python-packages"), request.param
    with pytest.MonkeyPatch.context() as patch:
        patch.delitem(sys.modules, "helpers", raising=False)  # the tests have one of their own
        first = result_of(folder, [], kind, "first/store")

        def second_call(edits):
            shutil.rmtree(folder / "second", ignore_errors=True)
            shutil.copytree(folder / "first", folder / "second")
            fresh = result_of(folder, edits, kind, None)
            try:
                return result_of(folder, edits, kind, "second/store"), fresh, first
            except ValueError as error:
                return str(error), fresh, first

        yield second_call


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_each_edit_changes_the_run_and_is_refused(stored, edit):
    second, fresh, first = stored([edit])
    assert fresh != first
    assert " was " in second


@pytest.mark.parametrize("edit", HARMLESS.values(), ids=HARMLESS)
def test_a_harmless_edit_is_not_refused(stored, edit):
    second, fresh, _ = stored([edit])
    assert second == fresh


@pytest.mark.full_length
@settings(max_examples=20)
@given(names=st.sets(st.sampled_from([*EDITS, *HARMLESS]), max_size=3))
def test_any_edits_give_a_fresh_run_or_a_refusal(stored, names):
    second, fresh, _ = stored([(EDITS | HARMLESS)[name] for name in sorted(names)])
    assert second == fresh or "another" in second


@pytest.mark.full_length
def test_another_process_describes_it_alike(tmp_path):
    write(tmp_path, [])
    code = "import runpy; [runpy.run_path('script.py', dict(KIND=k, STORE=k), '__main__') for k in ('checkpoint', 'sweep')]"  # noqa: E501
    for hash_seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)


@pytest.mark.parametrize(
    "field", ["float = 1", "list = pydantic.Field(default_factory=lambda: [1])"]
)
def test_a_pydantic_default_counts(tmp_path, field):
    pytest.importorskip("pydantic")

    def sweep(field):
        scope = {"__name__": "__main__", "gm": gm}
        source = f"import pydantic\nclass Config(pydantic.BaseModel):\n    lr: {field}\n"
        exec(source + "def run(): return gm.History([dict(step=0, lr=Config().lr)])", scope)
        with ThreadPoolExecutor(1) as thread:
            return gm.sweep(scope["run"], [{}], directory=Path(tmp_path), executor=thread)

    assert sweep(field).histories == sweep(field).histories
    with pytest.raises(ValueError, match="Config was"):
        sweep(field.replace("1", "2"))


SWEPT = {
    "a function's attribute": "def run(): return H(run.lr)\nrun.lr = 1",
    "globals()": "def small(): return 1\ndef run(): return H(globals()['sm' + 'all']())",
    "an option": "import argparse\nargs = argparse.Namespace(lr=1, seeds=7)\n"
    "def run(): return H(args.lr)",
    "singledispatch": "import functools\nf = functools.singledispatch(lambda x: 0)\n"
    "f.register(int, lambda x: 1)\ndef run(): return H(f(0))",
    "a decorator's argument": "import torch\nAMP = 1 % 2 > 0\n"
    "@torch.autocast('cpu', enabled=AMP)\ndef run(): return H(torch.is_autocast_enabled('cpu'))",
    "a read-only mapping": "import types\nC = types.MappingProxyType({'lr': 1})\n"
    "def run(): return H(C['lr'])",
    "a config that raises KeyError": "class C(dict):\n __getattr__ = dict.__getitem__\n"
    "c = C(lr=1)\ndef run(): return H(c.lr)",
    "a config that wraps a dict": "class C:\n def __init__(s, **d): s.d = d\n"
    " def __getattr__(s, k): return s.d[k]\nc = C(lr=1)\ndef run(): return H(c.lr)",
    "a config that forbids pickling": "class C:\n def __reduce__(s): raise KeyError\n"
    "c = C(); c.lr = 1\ndef run(): return H(c.lr)",
    "an archive": "import io, numpy as np\nf = io.BytesIO(); np.savez(f, x=1); f.seek(0)\n"
    "D = np.load(f)\ndef run(): return H(D['x'])",
    "a global that a comprehension shadows": "k = 1\n"
    "def run(): return H(sum([k for k in (7, 8)]) + k)",
    "a decorated __call__": "import torch\nclass A:\n @torch.no_grad()\n"
    " def __call__(s): return 1\n"
    "def run(): return H(A()())",
}


def sweep_of(source, folder, setting=None):
    scope = {"__name__": "__main__", "H": lambda y: gm.History([{"step": 0, "y": y}])}
    cell = f"<cell {hash(source)}>"  # kept as a notebook keeps it
    linecache.cache[cell] = len(source), None, source.splitlines(keepends=True), cell
    exec(compile(source, cell, "exec"), scope)
    with ThreadPoolExecutor(1) as thread:
        return gm.sweep(scope["run"], [setting or {}], directory=folder, executor=thread).histories


@pytest.mark.parametrize("source", SWEPT.values(), ids=SWEPT)
def test_roundabout_reads_count(tmp_path, source):
    assert sweep_of(source, tmp_path) == sweep_of(source.replace("seeds=7", "seeds=8"), tmp_path)
    with pytest.raises(ValueError, match="another function"):
        sweep_of(source.replace("1", "2"), tmp_path)


def test_a_file_that_is_read_counts_and_one_that_is_written_does_not(tmp_path):
    (config := tmp_path / "config").write_text("1"), (log := tmp_path / "a.log").touch()
    source = f"""
from pathlib import Path
def run(config):
    Path({str(log)!r}).write_text("done")
    return H(float(Path(config).read_text()))"""
    arguments = source, tmp_path / "sweep", {"config": str(config)}
    assert sweep_of(*arguments) == sweep_of(*arguments)
    config.write_text("2")
    with pytest.raises(ValueError, match="config was"):
        sweep_of(*arguments)


@pytest.mark.parametrize(
    "path",
    ['DATA / "x.txt"', 'DATA.parent / "data" / "x.txt"', 'f"{DATA}/x.txt"', 'ROOT / "data/x.txt"'],
)
def test_a_file_whose_path_is_joined_from_pieces_counts(tmp_path, path):
    (tmp_path / "data").mkdir(), (tmp_path / "data/x.txt").write_text("1")
    source = f"import pathlib\nROOT = pathlib.Path({str(tmp_path)!r})\nDATA = ROOT / 'data'\n"
    source += f"def run(): return H(float(pathlib.Path({path}).read_text()))"
    assert sweep_of(source, tmp_path / "sweep") == sweep_of(source, tmp_path / "sweep")
    (tmp_path / "data/x.txt").write_text("2")
    with pytest.raises(ValueError, match="x.txt was"):
        sweep_of(source, tmp_path / "sweep")


def test_only_the_environment_variables_that_are_read_count(tmp_path, monkeypatch):
    source = "from os import environ\ndef run():\n environ['SET_HERE'] = '5'\n"
    source += " return H(int(environ['LR']))"
    for name in ("LR", "SLURM_JOB_ID", "SET_HERE"):
        monkeypatch.setenv(name, "1")
    first = sweep_of(source, tmp_path)
    monkeypatch.setenv("SLURM_JOB_ID", "2")
    assert sweep_of(source, tmp_path) == first
    monkeypatch.setenv("LR", "2")
    with pytest.raises(ValueError, match="LR"):
        sweep_of(source, tmp_path)


def test_a_comment_above_a_dataclass_is_harmless(tmp_path):
    source = "import dataclasses\n@dataclasses.dataclass\nclass C:\n lr: float = 1\n"
    source += "def run(): return H(C().lr)"
    assert sweep_of(source, tmp_path) == sweep_of(f"# moved\n\n{source}", tmp_path)


def test_a_measure_with_a_comprehension_counts(tmp_path):
    def run(measure):
        torch.manual_seed(0)
        model = gm.EmbeddingMLP(5, embed_dim=2, hidden_dim=2)
        options = {"tracker": gm.Tracker(model, measures={"m": measure}), "progress": False}
        optimizer, task = torch.optim.SGD(model.parameters()), gm.modular_addition(5)
        gm.train(model, optimizer, task, steps=1, checkpoint=tmp_path / "run.pt", **options)

    run(lambda model: [weight.max().item() for weight in [model.embed.weight]])
    with pytest.raises(ValueError, match="the measure m was"):
        run(lambda model: [weight.min().item() for weight in [model.embed.weight]])


def test_what_cannot_be_described_runs_and_is_never_taken_for_the_same(tmp_path):
    source = "DEEP = []\nfor _ in range(10**5): DEEP = [DEEP, 0]\ndef run(): return H(len(DEEP))"
    assert sweep_of(source, tmp_path)[0]["y"] == 2
    with pytest.raises(ValueError, match="DEEP was"):
        sweep_of(source, tmp_path)


def test_nothing_is_described_where_nothing_is_stored_or_sent():
    source = (
        "class C:\n def __reduce__(s): raise SystemExit\nc = C()\ndef run(): return H(c is None)"
    )
    assert sweep_of(source, None)[0]["y"] == 0


@pytest.mark.full_length
def test_a_hugging_face_model_resumes_in_another_process(tmp_path):
    pytest.importorskip("transformers")
    code = """
import torch, transformers as T, grokmetrics as gm
torch.manual_seed(0)
model = T.GPT2LMHeadModel(T.GPT2Config(vocab_size=7, n_layer=1, n_embd=8, n_head=2))
optimizer = torch.optim.Adam(model.parameters())
gm.train(model, optimizer, gm.modular_addition(7), steps=2, position=-1, checkpoint="run.pt")
"""
    for _ in range(2):
        subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
