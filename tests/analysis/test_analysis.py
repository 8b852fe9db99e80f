import numpy as np
import pytest
from helpers import history_of, made_up_run

import grokmetrics as gm
from grokmetrics.analysis import GrokkingTimes
from grokmetrics.measures import AblationCurve


def accuracies(test, train=1.0):
    return history_of(range(0, 100 * len(test), 100), train_accuracy=train, test_accuracy=test)


@pytest.mark.parametrize(
    ("sustain", "step"), [(1, 100), (2, 300), (3, 600), ("end", 600), (4, None)]
)
def test_first_and_sustained_crossings(sustain, step):
    history = accuracies([0, 1, 0.9, 1, 1, 0.9, 1, np.float32(0.95), 1])
    assert gm.grokking_times(history, sustain=sustain).generalized == step


@pytest.mark.parametrize(
    ("history", "expected", "status"),
    [
        (accuracies([0, 0], train=0.5), (None, None, None, None), "never memorized"),
        (accuracies([0, 0.2]), (0, None, None, None), "not generalized yet"),
        (accuracies([0, np.nan, 1, 0.8], train=[0, 1, 1, 1]), (100, 200, 100, None), "generalized"),
        (accuracies([0, 1, 0.1]), (0, 100, 100, 200), "collapsed"),
    ],
)
def test_outcomes(history, expected, status):
    times = gm.grokking_times(history)
    assert (times.memorized, times.generalized, times.delay, times.collapsed) == expected
    assert times.status == status


@pytest.mark.parametrize("analyze", [gm.grokking_times, gm.stopping_advice, gm.find_events])
def test_percent_is_never_taken_for_a_fraction(analyze):
    with pytest.raises(ValueError, match="fractions"):
        analyze(accuracies([0, 1.7]))


def test_kaplan_meier_matches_the_leukaemia_trial():
    # Freireich et al. (1963), 6-MP arm: median 23 weeks, with a log-log interval from 13.
    events, censored = (
        [6, 6, 6, 7, 10, 13, 16, 22, 23],
        [6, 9, 10, 11, 17, 19, 20, 25, 32, 32, 34, 35],
    )
    times = [GrokkingTimes(0, t, None, t) for t in events] + [
        GrokkingTimes(0, None, None, t) for t in censored
    ]
    summary = gm.summarize_times(times)
    assert (summary.median, summary.low, summary.high, summary.censored) == (23, 13, None, 12)


def test_unfinished_runs_are_censored_not_dropped():
    fast, dead = made_up_run(2000), made_up_run()
    assert gm.summarize_times([fast, dead, dead]).median is None
    assert gm.summarize_times([dead]).median is None
    assert gm.summarize_times([fast]).median == gm.grokking_times(fast).generalized


def first_stop(history, budget=10_000):
    return next(
        (s for s in history.steps if gm.stopping_advice(history.until(s), budget=budget).stop), None
    )


@pytest.mark.parametrize("every", [10, 100, 500])
def test_advice_holds_for_any_interval(every):
    assert 500 <= first_stop(made_up_run(every=every)) <= 1000
    grokking = made_up_run(6000, every=every)
    assert first_stop(grokking) >= gm.grokking_times(grokking).generalized


STEPS = np.arange(0, 3001, 100)


@pytest.mark.parametrize(
    ("columns", "verdict"),
    [
        ({"weight_norm": 90 - STEPS / 200}, "too early"),
        ({"weight_norm": 90, "train_accuracy": STEPS / 9000}, "too early"),
        ({"weight_norm": 90}, "hopeless"),
        ({"train_loss": 1}, "too early"),
        ({"test_accuracy": STEPS / 4000}, "keep going"),
        ({"test_accuracy": 0.95 + STEPS / 1e5}, "keep going"),
        ({"test_accuracy": 0.97}, "done"),
        ({"weight_norm": np.nan}, "diverged"),
        ({"weight_norm": np.where(STEPS % 200, 90 - STEPS / 200, np.nan)}, "too early"),
        ({"weight_norm": 90, "test_loss": np.where(STEPS % 3000, np.nan, 9)}, "too early"),
    ],
)
def test_advice_uses_the_columns_that_are_there(columns, verdict):
    advice = gm.stopping_advice(history_of(STEPS, **columns), budget=10_000)
    assert (advice.verdict, advice.stop) == (verdict, verdict in ("done", "hopeless", "diverged"))


def test_advice_at_either_end():
    assert "Too early" in gm.stopping_advice(gm.History()).reason
    assert "spent" in gm.stopping_advice(made_up_run(9000), budget=10_000).reason


@pytest.mark.parametrize(
    ("needed", "random", "full", "verdict"),
    [
        (4, 15, 1, "rule"),
        (8, 15, 1, "mixed"),
        (4, 4, 1, "mixed"),
        (15, 16, 1, "table"),
        (4, 15, 0.5, "undetermined"),
    ],
)
def test_table_or_rule(needed, random, full, verdict):
    k = np.arange(21)
    curve = AblationCurve(*(full * c for c in (k >= needed, k < needed, k >= random, k < random)))
    result = gm.table_or_rule(curve)
    assert (result.verdict, result.waves_needed) == (verdict, needed)


def spans(history):
    return [(event.kind, event.start, event.end) for event in gm.find_events(history).events]


def test_phases():
    run = made_up_run(4000)
    assert spans(run) == [
        ("memorization", 0, 100),
        ("circuit formation", 100, 4000),
        ("cleanup", 4000, 5000),
    ]
    assert spans(run.until(3500))[1:] == [("circuit formation", 100, None)]
    assert spans(made_up_run()) == [("memorization", 0, 100)]
    assert spans(accuracies([0, 1], train=[0, 1])) == [("memorization", 0, 100)]


def spiky(every=1):
    steps = np.arange(5001)
    loss = 4 * np.exp(-steps / 30) + 1e-8
    loss[1210:1240], loss[1220], loss[4990:] = 3, 1e-7, 2
    return history_of(
        steps[::every], train_loss=loss[::every], weight_norm=80 + steps[::every] / 50
    )


def test_slingshots_and_inflation():
    assert spans(spiky())[1:] == [
        ("norm inflation", 90, 4910),
        ("slingshot", 1210, 1240),
        ("slingshot", 4990, None),
    ]
    assert "coarse" not in str(gm.find_events(spiky()))
    assert "every 100 steps, too coarse" in str(gm.find_events(spiky(100)))


def test_mini_batch_noise_is_no_slingshot():
    noise = 0.005 * np.random.default_rng(0).lognormal(size=5000)
    assert not gm.find_events(history_of(range(5000), train_loss=noise)).of("slingshot")


def test_ungrokking_is_a_lasting_fall_with_the_training_set_fitted():
    assert spans(accuracies([1, 1, 0.7, 0.2, 0.1])) == [("ungrokking", 100, 300)]
    assert not spans(accuracies([1, 0.1, 1]))
    assert not spans(accuracies([1, 0.1], train=[1, 0.1]))


def answers(runs):
    return [answer.answer for answer in gm.four_questions(runs)]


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
