"""Traces of planted runs, whose story is known, and of real ones."""

import gc
import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import zoo
from helpers import as_sentences, same_weights, small_mlp
from torch import nn

import grokmetrics as gm
from grokmetrics import measures
from grokmetrics.tracing._onsets import onset

P = 31
TASK = gm.modular_addition(P, train_fraction=0.5)
STEPS = range(0, 1001, 100)
PLANTED = {4: (200, None), 6: (400, None), 13: (600, None), 7: (100, 500)}  # from, until


class Clock(nn.Module):
    """Multiplies the operands' complex features, and reads them against each answer's."""

    def __init__(self, width=32):
        super().__init__()
        self.embed, self.read = nn.Embedding(P, 2 * width), nn.Parameter(torch.zeros(P, 2 * width))

    def forward(self, pairs):
        a, b = torch.view_as_complex(self.embed(pairs).unflatten(2, (-1, 2))).unbind(1)
        return torch.view_as_real(a * b).flatten(1) @ self.read.T


def planted(step, waves=PLANTED):
    """Noise, and a column for each wave that is alive. The noise hides them until step 800."""
    torch.manual_seed(0)
    model = Clock().requires_grad_(False)
    model.embed.weight *= 0.25
    model.read += (3 if step < 800 else 0.01) * torch.randn(P, 64)
    for column, (frequency, (start, end)) in enumerate(waves.items()):
        angles = 2 * torch.pi * frequency * torch.arange(P) / P
        wave = torch.stack([angles.cos(), angles.sin()], 1) * (start <= step < (end or np.inf))
        model.embed.weight[:, 2 * column : 2 * column + 2] = wave
        model.read[:, 2 * column : 2 * column + 2] = 2 * wave
    return model


def saved(folder, models):
    for step, model in models.items():
        torch.save(model.state_dict(), folder / f"step_{step}.pt")
    return folder


def traced(folder, steps=STEPS, **options):
    saved(folder, {step: planted(step, **options) for step in steps})
    return gm.trace(folder, Clock(), TASK, progress=False)


def test_planted_onsets_are_recovered(tmp_path):
    found, starts = traced(tmp_path), {4: 200, 6: 400, 13: 600}
    assert found.onsets == found.table_onsets == found.answer_onsets == starts
    assert (found.died, found.generalized, found.reference) == ({7: 100}, 800, 1000)
    assert found.signs["table"] == found.signs["restricted loss"] == 200
    assert found.phases == [
        ("memorization", 0, 200),
        ("circuit formation", 200, 600),
        ("cleanup", 600, 800),
    ]
    story = " ".join(found.sentences)
    for part in (
        "4 by step 200; 6 by step 400; 13 by step 600",
        "the table by 600 steps",
        "hindsight",
    ):
        assert part in story


def test_the_head_start_has_the_chance_that_counting_gives(tmp_path):
    found = traced(tmp_path, [0, 1000])
    power = np.abs(np.fft.rfft(planted(0).embed.weight.numpy(), axis=0)[1:]) ** 2
    ranks = (-power.sum(1)).argsort().argsort() + 1
    assert found.first_ranks == {each: ranks[each - 1] for each in (4, 6, 13)}
    sums = np.array([sum(each) for each in itertools.combinations(range(1, 16), 3)])
    assert found.first_ranks_chance == pytest.approx(
        (sums <= sum(found.first_ranks.values())).mean()
    )


def test_few_uneven_and_late_checkpoints_say_only_what_they_show(tmp_path):
    found = traced(tmp_path, [250, 260, 900])
    assert found.onsets == {4: 250, 6: 900, 13: 900}
    assert (found.first_ranks, found.died) == ({}, {7: 250})
    story = " ".join(found.sentences)
    for part in ("4 from the first checkpoint", "a checkpoint at step 0", "up to 640 steps apart"):
        assert part in story


def test_a_run_that_never_groks_gets_no_onset_though_waves_form(tmp_path):
    found = traced(tmp_path, range(0, 701, 100))
    assert found.history["similarity"][-1, 4] > 0.3
    assert (found.onsets, found.phases, found.signs, found.key_components) == ({}, [], {}, [])
    assert "nothing is given an onset" in " ".join(found.sentences)


def test_checkpoints_that_diverge_or_ungrok_at_the_end_leave_the_story_as_it_was(tmp_path):
    broken = planted(0)
    broken.embed.weight.fill_(torch.nan)
    saved(tmp_path, {450: broken, 1100: planted(0), 1200: broken})
    found = traced(tmp_path)
    assert (found.onsets, found.reference) == ({4: 200, 6: 400, 13: 600}, 1000)
    assert "not finite at step 450 and 1,200" in " ".join(found.sentences)


@pytest.mark.parametrize(
    ("holds", "step"), [("0011", 2), ("0100111", 4), ("0011101", 2), ("1111", 0), ("0110", None)]
)
def test_one_odd_checkpoint_does_not_move_an_onset(holds, step):
    assert onset(np.arange(len(holds)), np.array([each == "1" for each in holds])) == step


def test_damaged_checkpoints_and_another_models_are_named(tmp_path):
    def deep(layers):
        return gm.Transformer(P, layers=layers, embed_dim=8, hidden_dim=8)

    with pytest.raises(ValueError, match="checkpoints holds 1"):
        gm.trace(saved(tmp_path, {0: deep(2)}), deep(2), TASK)
    for other, message in [
        (deep(3), "which the model lacks"),
        (deep(1), "lacks the model's"),
        (gm.Transformer(P, embed_dim=12, hidden_dim=8), "does not fit"),
    ]:
        with pytest.raises(ValueError, match=f"step_5.pt .*{message}"):
            gm.trace(saved(tmp_path, {5: other}), deep(2), TASK, progress=False)
    (tmp_path / "step_5.pt").write_bytes((tmp_path / "step_0.pt").read_bytes()[:500])
    with pytest.raises(ValueError, match="step_5.pt"):
        gm.trace(tmp_path, deep(2), TASK, progress=False)


def test_it_holds_one_checkpoint_and_leaves_the_model_alone(tmp_path, monkeypatch):
    def counting(*args, **kwargs):
        tensors = (each for each in gc.get_objects() if type(each) is torch.Tensor)
        counts.append(sum(each.shape == (P, 64) for each in tensors))
        return load(*args, **kwargs)

    saved(tmp_path, {step: planted(step) for step in (0, 300, 900)})
    counts, load, model = [], torch.load, planted(0)
    monkeypatch.setattr(torch, "load", counting)
    state = torch.get_rng_state()
    gm.trace(tmp_path, model, TASK, progress=False)
    assert len(counts) > 3 and len(set(counts)) == 1  # noqa: PT018
    assert torch.equal(torch.get_rng_state(), state)
    assert same_weights(model, planted(0))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pre-norm encoder, positions first, divide", "own softmax, S5"])
def test_on_other_peoples_transformers_it_agrees_with_the_measures(name, tmp_path):
    (early, task), (late, _) = (zoo.trained(name, stage) for stage in ("memorizing", "grokked"))
    found = gm.trace(saved(tmp_path, {10: early, 20: late}), early, task, progress=False)
    keys, history = gm.diagnose(late, task).key_components, found.history
    assert found.key_components == keys
    assert set(found.onsets) <= set(keys)
    assert keys[0] in found.answer_onsets
    for row, model in enumerate((early, late)):
        assert history["test_loss"][row] == pytest.approx(
            F.cross_entropy(zoo.logits(model, task.test.inputs), task.test.labels).item(), rel=1e-3
        )
        assert history["restricted_loss"][row] == measures.restricted_loss(model, task, keys).loss
        unmirrored = gm.Task(task.train, task.unmirrored_test, basis=task.basis)
        similarity = measures.logit_similarity(model, unmirrored).similarity
        assert history["similarity"][row] == pytest.approx(similarity, abs=1e-5)


def test_without_a_group_it_follows_each_layers_probe(tmp_path):
    name = "fused, two hops"
    (early, task), (late, _) = (zoo.trained(name, stage) for stage in ("memorizing", "grokked"))
    found = gm.trace(saved(tmp_path, {10: early, 20: late, 30: late}), early, task, progress=False)
    scores = [
        [each.accuracy for each in gm.diagnose(m, task).probes.values()] for m in (early, late)
    ]
    assert found.history["probe_score"][:2].tolist() == scores
    assert found.layer_onsets[found.layers[-1]] == 20
    assert found.layers[0] not in found.layer_onsets
    assert f"from {scores[0][-1]:.2f} to {scores[1][-1]:.2f}" in " ".join(found.sentences)
    assert len(gm.plot.trace(found).axes) == 2


def test_the_figure_draws_each_key_components_share_with_its_onset(tmp_path):
    found = traced(tmp_path)
    accuracy, table, *others = gm.plot.trace(found).axes
    assert (len(others), len(accuracy.patches)) == (2, len(found.phases))
    labels = [text.get_text() for text in table.get_legend().texts]
    assert labels == [f"frequency {each}" for each in (*found.key_components, 7)]
    dots = {tuple(line.get_xydata()[0]) for line in table.lines if line.get_marker() == "o"}
    shares = found.history["table_share"]
    assert dots == {(step, shares[step // 100, each]) for each, step in found.onsets.items()}

    ax = gm.plot.history(found.history, ["table_share"])
    assert (len(ax.lines), len(ax.get_legend().texts)) == (16, 6)
    with pytest.raises(ValueError, match="in 2 runs"):
        gm.plot.history([found.history] * 2, ["table_share"])


def test_the_progress_measures_take_a_task_in_any_layout():
    class Reads(nn.Module):
        def forward(self, tokens):
            return nn.functional.pad(model(tokens[:, [0, 2]] - 2), (2, 0))

    task, model = gm.modular_task("divide", 11), small_mlp()
    logits, options = measures.pair_logits(model, 11), {"basis": "log", "difference": True}
    for measure, usual in ((measures.restricted_loss, "test"), (measures.excluded_loss, "train")):
        expected = measure(logits, [2], *getattr(task, usual), **options)
        assert measure(Reads(), as_sentences(task), [2]) == pytest.approx(expected)
        assert measure(model, task, frequencies=[2], on=usual) == pytest.approx(expected)
    late = planted(1000)
    assert measures.excluded_loss(late, TASK) == measures.excluded_loss(late, TASK, [4, 6, 13])
