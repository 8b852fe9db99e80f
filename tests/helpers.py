"""Plain PyTorch oracles, and made-up runs."""

import numpy as np
import torch
from torch import nn

import grokmetrics as gm
from grokmetrics.analysis import GrokkingTimes

STEPS = np.arange(0, 10_001, 100)
FITTED = np.where(STEPS >= 100, 1.0, 0)


def plain_mlp(model):
    """The concatenating form of an EmbeddingMLP, with copies of its weights."""
    (modulus, width), hidden = model.embed.weight.shape, model.hidden.out_features
    plain = nn.Sequential(
        nn.Embedding(modulus, width),
        nn.Flatten(),
        nn.Linear(2 * width, hidden),
        nn.ReLU(),
        nn.Linear(hidden, modulus),
    ).to(model.embed.weight)
    plain.load_state_dict(dict(zip(plain.state_dict(), model.state_dict().values(), strict=True)))
    return plain


def small_mlp(modulus=11, seed=0):
    torch.manual_seed(seed)
    return gm.EmbeddingMLP(modulus, embed_dim=8, hidden_dim=16)


def same_weights(one, other):
    pairs = zip(one.state_dict().values(), other.state_dict().values(), strict=True)
    return all(torch.equal(a, b) for a, b in pairs)


def history_of(steps, **columns):
    columns = {name: np.broadcast_to(values, len(steps)) for name, values in columns.items()}
    return gm.History(
        {"step": step, **{name: values[i] for name, values in columns.items()}}
        for i, step in enumerate(steps)
    )


def made_up_run(groks_at=None, *, steps=10_000, every=100):
    """Memorizes at step 100. Test accuracy then passes 50% at `groks_at`, or never moves."""
    step = np.arange(0, steps + 1, every)
    progress = np.zeros(len(step)) if groks_at is None else np.minimum(step / groks_at, 2)
    test = 1 / (1 + np.exp(-12 * (progress - 1)))
    return history_of(
        step,
        train_accuracy=(step >= 100) * 1.0,
        train_loss=np.where(step >= 100, 1e-6, 4.0),
        test_accuracy=test,
        test_loss=10 * (1 - test) + 1e-3,
        weight_norm=88 - 15 * progress,
        wave_share=0.2 + 0.1 * progress,
    )


def answers_of(task):
    table = torch.full((task.modulus, task.modulus), -1)
    for inputs, labels in (task.train, task.test):
        table[inputs.unbind(1)] = labels
    return table


def as_sentences(task):
    """ "a op b =", where "op" is token 0, "=" is token 1, and the numbers follow."""

    def spelled(pairs, labels):
        a, b = pairs.T + 2
        return torch.stack([a, a * 0, b, a * 0 + 1], 1), labels + 2

    return gm.Task(spelled(*task.train), spelled(*task.test))


def from_corners(steps=STEPS, **curves):
    """Each curve is a list of corners (step, value)."""
    columns = {name: np.interp(steps, *zip(*each, strict=True)) for name, each in curves.items()}
    return gm.History(
        {"step": int(step), **{name: float(v[i]) for name, v in columns.items()}}
        for i, step in enumerate(steps)
    )


def accuracies(test, train=1.0):
    return history_of(range(0, 100 * len(test), 100), train_accuracy=train, test_accuracy=test)


def said(history, **options):
    return " ".join(gm.Report(history, **options).findings["run"])


def timed(steps, end=np.inf):
    return [GrokkingTimes(0, int(s) if s <= end else None, None, int(min(s, end))) for s in steps]
