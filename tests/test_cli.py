import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import made_up_run

import grokmetrics as gm
from grokmetrics.cli import main

pytest.importorskip("plotly")


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    made_up_run(4000).save("run.csv")
    torch.manual_seed(0)
    torch.save({"model": gm.OneLayerTransformer(23).state_dict()}, "model.pt")

    def run(command):
        code = main(command.split())
        return code, *capsys.readouterr()

    return run


def test_report_on_a_log_and_a_sweep(cli):
    with ThreadPoolExecutor() as threads:
        gm.sweep(
            made_up_run,
            gm.grid(groks_at=[2000, None]),
            directory="sweep",
            executor=threads,
            progress=False,
        )
    Path("theirs.csv").write_text("Step;acc;val\n0;1;0,5\n70;100;99\n")
    code, out, _ = cli("report run.csv sweep --json -o all.html")
    assert (code, [run["generalized"] for run in json.loads(out)["runs"]]) == (
        0,
        [5000, 2500, None],
    )
    assert "groks_at=2000" in Path("all.html").read_text()
    assert (
        "Generalized by step 70"
        in cli("report theirs.csv --column acc=train_accuracy --column val=test_accuracy")[1]
    )


def test_logs_of_different_tools_share_a_report(cli):
    Path("metrics.csv").write_text("step,train_acc,top1\n0,0.1,0.1\n70,1,0.99\n")
    out = cli("report run.csv metrics.csv --column top1=test_accuracy --json")[1]
    assert [run["generalized"] for run in json.loads(out)["runs"]] == [5000, 70]


def test_inspect(cli):
    weights = torch.load("model.pt", weights_only=True)["model"]
    ranking = json.loads(cli("inspect model.pt --json")[1])["ranking"]
    assert {each["name"] for each in ranking} >= {"embed.weight", "readout.weight"}
    command = "inspect model.pt --table embed.weight --modulus 23 --axis 0 --offset 0"
    result = json.loads(cli(f"{command} --json")[1])
    assert result["weight_norm"] == pytest.approx(
        torch.cat([w.flatten() for w in weights.values()]).double().norm().item()
    )
    assert result["wave_share"] == gm.wave_share(weights["embed.weight"][:23])
    assert f"chance gives {gm.chance_wave_share(23, 128):.3f}" in cli(command)[1]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("report missing.csv", "missing.csv"),
        ("report model.pt", "Pass a .csv"),
        ("report run.csv -o run.csv", ".html"),
        ("report run.csv --column val", "OLD=NEW"),
        ("report run.csv --column top1=val", "the log has"),
        ("report run.csv --budget 0", "budget is 0"),
        ("report .", "no TensorBoard"),
        ("inspect run.csv", "damaged"),
        ("inspect model.pt --table embed.weight", "--modulus"),
        ("inspect model.pt --table embd --modulus 23", "'embed.weight'"),
        ("inspect model.pt --table embed.weight --modulus 23", "--axis 0 --offset 0"),
    ],
)
def test_errors_take_one_line(cli, command, message):
    code, out, error = cli(command)
    assert (code, out, error.count("\n")) == (1, "", 1)
    assert message in error


def test_each_seed_of_an_npz_is_a_run(cli):
    np.savez("a.npz", steps=[0, 10, 20], train_acc=np.ones((2, 3)), val_acc=[[0, 1, 1], [0, 0, 1]])
    runs = json.loads(cli("report a.npz --json")[1])["runs"]
    assert {run["name"]: run["generalized"] for run in runs} == {
        "a.npz: run 0": 10,
        "a.npz: run 1": 20,
    }


def test_inspect_names_the_buffers_that_it_leaves_out(cli):
    torch.save({"w": torch.ones(3, 3), "attn.IGNORE": torch.tensor(-1e5)}, "lens.pt")
    out = cli("inspect lens.pt")[1]
    assert out.startswith("Norm 3,")
    assert "Left out as buffers: attn.IGNORE" in out
