"""Whether a run is worth continuing."""

import math
from typing import NamedTuple

import numpy as np

from grokmetrics._support import checks
from grokmetrics.analysis._series import Series, if_present, reaches
from grokmetrics.history import History

# Chosen on the calibration half of the corpus in examples/calibration.
_WAIT = 0.1  # the share of the budget that passes before any stop
_WINDOW = 1 / 3  # the share of the run so far over which a pace is taken
_BARS = {  # the change, projected to the budget, that counts as movement
    "wave_share": 0.15,  # log ratio, as are the loss's and the norm's
    "test_loss": -0.15,
    "test_accuracy": 0.05,
    "train_accuracy": 0.05,
    "weight_norm": -0.1,
}
_OPEN_BUDGET = 50_000


class Advice(NamedTuple):
    """`stop`, and the `reason` in a sentence."""

    stop: bool
    reason: str


def stopping_advice(history: History, *, budget: int | None = None) -> Advice:
    """Keep going or stop, from whether anything inside the network still moves.

    After a tenth of the budget, each column's pace over the last third of the run is extended to
    the budget. The run goes on if the wave share would rise or the test loss fall by about
    15%, or an accuracy gain 5 points. Past 50% test accuracy a tenth of that will do, and
    past 95% only test accuracy counts.
    Where the share or the test loss is not logged, a norm that would fall by 10% counts too.
    With neither share nor norm, the wait is half the budget.

    Args:
        history: The rows so far, with any of the standard columns.
        budget: The last step that you would pay for. None stands for 50,000 steps or five times
            the run so far, whichever is more.

    Examples:
        >>> flat = History({"step": 100 * i, "wave_share": 0.2, "test_loss": 9} for i in range(30))
        >>> stopping_advice(flat.until(500), budget=10_000).reason
        'Too early to tell: wait until step 1,000.'
        >>> stopping_advice(flat, budget=10_000).stop
        True
    """
    signals = {name: if_present(history, name) for name in _BARS}
    if budget is not None:
        checks.integer("budget", budget, 1)
    if not history:
        return Advice(False, "Too early to tell: there are no rows yet.")
    now = history.row(-1)["step"]
    if _has_diverged(history):
        return Advice(True, f"Stop: the run has diverged, and is not finite at step {now:,}.")
    if budget is not None and now >= budget:
        return Advice(True, f"Stop: the budget of {budget:,} steps is spent.")
    horizon = max(_OPEN_BUDGET, 5 * now) if budget is None else budget

    signals = {name: series for name, series in signals.items() if len(series[0])}
    if signals.keys() <= {"train_accuracy"}:
        return Advice(
            False,
            "Too early to tell: there is no number under wave_share, weight_norm, test_loss or "
            "test_accuracy.",
        )
    has_both = "wave_share" in signals and "test_loss" in signals
    sees_inside = "wave_share" in signals or "weight_norm" in signals
    if has_both:
        signals.pop("weight_norm", None)  # decay shrinks it in doomed runs too
    wait = round((_WAIT if sees_inside else 0.5) * (budget or _OPEN_BUDGET))
    accuracy = signals["test_accuracy"][1][-1] if "test_accuracy" in signals else 0.0
    has_generalized = bool(reaches(np.array(accuracy), 0.95))
    if now < wait and not has_generalized:
        return Advice(False, f"Too early to tell: wait until step {wait:,}.")
    if has_generalized:  # sharper waves and a lower loss are no longer worth paying for
        signals = {"test_accuracy": signals["test_accuracy"]}
    leniency = 0.1 if accuracy >= 0.5 else 1
    changes = {name: _projected(name, series, horizon) for name, series in signals.items()}
    for name, change in changes.items():
        if change is not None and change / _BARS[name] >= leniency:
            return Advice(False, f"Keep going: {_describe(name, change)} by step {horizon:,}.")
    if sparse := [name for name, change in changes.items() if change is None]:
        return Advice(False, f"Too early to tell: {sparse[0]} has too few recent rows.")
    if has_generalized:
        return Advice(True, f"Stop: test accuracy has reached {accuracy:.1%} and levelled off.")
    watched = ", ".join(name.replace("_", " ") for name in signals)
    if signals.keys().isdisjoint(("test_loss", "test_accuracy")):
        watched += "; judged without a test_loss or test_accuracy column"
    return Advice(
        True, f"Stop: nothing improves fast enough to matter by step {horizon:,} ({watched})."
    )


def _has_diverged(history: History) -> bool:
    for name in ("weight_norm", "train_loss"):
        finite = np.isfinite(history.series(name)[1] if name in history else [0.0])
        # NaN followed by numbers is a gap, as in rows that came through pandas.
        if not finite[-1] and (finite[:-1] >= finite[1:]).all():
            return True
    return False


def _projected(name: str, series: Series, horizon: int) -> float | None:
    """The change from the last row to the horizon at the recent pace, or None if unknown."""
    steps, values = series
    start = steps[-1] * (1 - _WINDOW)
    if len(steps) < 2 or steps[-2] < steps[-1] / 2 or steps[0] > start:
        return None
    # On a fixed grid, so that the logging interval does not matter.
    grid = np.linspace(start, steps[-1], 64)
    curve = np.interp(grid, steps, values)
    if not name.endswith("accuracy"):
        curve = np.log(curve.clip(1e-30, 1e30))
    pace = (curve[32:].mean() - curve[:32].mean()) / (grid[32] - grid[0])
    change = float(pace * (horizon - steps[-1]))
    return min(change, 1 - float(values[-1])) if name.endswith("accuracy") else change


def _describe(name: str, change: float) -> str:
    if name.endswith("accuracy"):
        amount = f"gain {100 * change:.1f} points"
    elif change > math.log(2):
        amount = "more than double"
    else:
        amount = f"{'rise' if change > 0 else 'fall'} by {min(abs(math.expm1(change)), 0.99):.0%}"
    return f"at its recent pace, the {name.replace('_', ' ')} would {amount}"
