"""The four questions for a claim of grokking."""

import numpy as np
import pytest
from helpers import FITTED, STEPS, from_corners, history_of, made_up_run

import grokmetrics as gm


def instability(history):
    return gm.four_questions([history])[3].answer


def answers(runs):
    return [answer.answer for answer in gm.four_questions(runs)]


def test_instability_is_unknown_where_the_loss_log_ends_early():
    test = [(4000, 0), (5000, 1)]
    rows = from_corners(
        np.arange(0, 6000, 5),
        train_accuracy=[(0, 0), (100, 1)],
        test_accuracy=test,
        train_loss=[(0, 4), (100, 0.01)],
    )
    cut = ({n: v for n, v in r.items() if n != "train_loss" or r["step"] <= 325} for r in rows)
    assert (instability(rows), instability(gm.History(cut))) == ("no", "unknown")


def test_a_spike_above_a_high_floor_shows_in_the_accuracy():
    history = from_corners(
        np.arange(0, 6000, 5),
        train_accuracy=[(0, 0), (100, 1), (2000, 1), (2010, 0.3), (2050, 1)],
        train_loss=[(0, 4), (100, 0.78), (2000, 0.78), (2010, 3.5), (2050, 0.78)],
        test_accuracy=[(4000, 0), (5000, 1)],
    )
    assert instability(history) == "yes"


@pytest.mark.parametrize("column", ["train_loss", "train_accuracy"])
def test_modest_spikes_are_instability(column):
    steps = np.arange(0, 5001, 10)
    is_spike = (steps % 500 == 0) & (steps <= 2500)
    train = {
        "train_loss": np.where(is_spike, 2.6, 0.034),
        "train_accuracy": np.where(is_spike, 0.34, 1),
    }
    history = history_of(steps, **{column: train[column]}, test_accuracy=(steps >= 4000) * 1.0)
    assert len(gm.find_events(history).of("slingshot")) == 5
    assert gm.four_questions(history)[3].answer == "yes"


@pytest.mark.parametrize(
    ("control", "count", "answer"),
    [
        ({"train_accuracy": FITTED, "test_accuracy": 0.94 * STEPS / 10_000}, 2, "unknown"),
        ({"train_accuracy": 0.1, "test_accuracy": 0}, 2, "unknown"),
        ({"train_accuracy": FITTED, "test_accuracy": 0}, 1, "unknown"),
        ({"train_accuracy": FITTED, "test_accuracy": 0}, 2, "yes"),
    ],
)
def test_only_several_stuck_controls_show_that_a_limit_is_needed(control, count, answer):
    controls = [
        gm.Run({"decay": 0, "seed": seed}, history_of(STEPS, **control)) for seed in range(count)
    ]
    assert (
        gm.four_questions([gm.Run({"decay": 1, "seed": 0}, made_up_run(4000)), *controls])[0].answer
        == answer
    )


def test_one_run_names_the_runs_that_would_answer():
    questions = gm.four_questions(made_up_run(4000))
    assert [(q.answer, bool(q.next_run)) for q in questions] == [
        ("unknown", True),
        ("yes", False),
        ("unknown", True),
        ("unknown", True),
    ]
    assert "over 5,000 steps" in questions[0].next_run


def test_a_sweep_answers_all_four():
    def run(decay, fraction, groks_at, **options):
        return gm.Run(
            {"decay": decay, "fraction": fraction}, made_up_run(groks_at, every=10, **options)
        )

    main = run(1, 0.4, 4000)
    assert answers([main, *[run(0, 0.4, None)] * 2, run(1, 0.6, 1000), run(1, 0.2, None)]) == [
        "yes",
        "yes",
        "yes",
        "no",
    ]
    assert answers([main, run(0, 0.4, 3000), run(1, 0.6, 7000)])[::2] == ["no", "no"]
    # A control that is too short, or that differs in something else, shows nothing.
    assert answers([main, run(0, 0.4, None, steps=2000), run(0, 0.2, None)])[::2] == ["unknown"] * 2
    assert answers([main, run(1, 0.2, None, steps=2000)])[2] == "unknown"
