"""When things appear, from the rows that were measured."""

from typing import Any

import numpy as np
lazy from scipy.stats import mannwhitneyu

from grokmetrics.bases import Basis
from grokmetrics.history import Floats, History, Steps
from grokmetrics.measures.internal import is_shown
from grokmetrics.tracing._record import Phase

_STANDS_OUT = 2  # times the typical component's power


def onset(steps: Steps, holds: np.ndarray) -> int | None:
    """The step from which something holds to the end.

    It is the switch from no to yes that the fewest rows contradict, so that neither a spike of the
    loss nor an early flicker moves it. Of two that are as good, it is the later.
    """
    if not holds[-1]:
        return None
    wrong_before = np.cumsum(holds) - holds
    wrong_after = np.cumsum(~holds[::-1])[::-1]
    wrong = wrong_before + wrong_after
    return int(steps[np.flatnonzero(wrong == wrong.min())[-1]])


def _each_onset(steps: Steps, holds: np.ndarray, columns: list[int]) -> dict[int, int]:
    found = {each: onset(steps, holds[:, each]) for each in columns}
    return {each: step for each, step in found.items() if step is not None}


def table_findings(history: History, basis: Basis, keys: list[int], width: int) -> dict[str, Any]:
    """Power is taken for each dimension, since a larger component has more by chance."""
    others = [each for each in basis.components if each not in keys]
    if not others:
        return {}
    steps, dimensions = history.steps, np.array(basis.dimensions)
    power = history["table_share"] / dimensions
    typical = np.median(power[:, others], 1, keepdims=True)
    # In a narrow table, chance alone would reach the usual bar.
    bar = np.maximum(_STANDS_OUT, 1 + 6 * np.sqrt(2 / (dimensions * width)))
    stands_out = power > bar * np.maximum(typical, 1e-9)
    # Late on, the others are all near nothing, and their ratios mean little.
    matters = stands_out & (power >= 0.1 * power.max(1, keepdims=True))
    peaks = np.where(matters, power, 0).argmax(0)
    died = {
        each: int(steps[peaks[each]])
        for each in others
        if matters[:, each].any()
        and not matters[-1, each]
        and power[-1, each] < power[peaks[each], each] / 2
    }
    found: dict[str, Any] = {"table_onsets": _each_onset(steps, stands_out, keys), "died": died}
    return found | (_head_start(power[0], keys, others) if steps[0] == 0 else {})


def _head_start(power: Floats, keys: list[int], others: list[int]) -> dict[str, Any]:
    everyone = power[keys + others]
    if not np.isfinite(everyone).all() or len(set(everyone)) < len(everyone):
        return {}  # a table that starts flat has no ranks
    chance = mannwhitneyu(power[keys], power[others], alternative="greater").pvalue
    ranks = {each: int((everyone >= power[each]).sum()) for each in keys}
    return {"first_ranks": ranks, "first_ranks_chance": float(chance)}


def answer_onsets(history: History, keys: list[int]) -> dict[int, int]:
    shown = is_shown(history["similarity"], history["similarity_error"])
    return _each_onset(history.steps, shown, keys)


def loss_signs(history: History) -> dict[str, int]:
    """When the key components came to do better alone, and to be missed more, than others."""
    signs = {}
    for name, way in (("restricted", -1), ("excluded", 1)):
        own, control = history[f"{name}_loss"], history[f"{name}_control_loss"]
        bar = np.maximum(3 * history[f"{name}_loss_spread"], 0.1 * np.maximum(own, control))
        if (step := onset(history.steps, way * (own - control) > bar.clip(0.01))) is not None:
            signs[f"{name} loss"] = step
    return signs


def phases(history: History, signs: dict[str, int], generalized: int) -> list[Phase]:
    """The circuit forms from when both losses leave their controls, until it would do by itself."""
    if not signs.keys() >= {"restricted loss", "excluded loss"}:
        return []
    forming = min(max(signs["restricted loss"], signs["excluded loss"]), generalized)
    before = history.until(generalized)
    gains = before["restricted_control_loss"] - before["restricted_loss"]
    is_built = before["restricted_loss"] <= before["restricted_loss"][-1] + 0.1 * gains[-1]
    built = onset(before.steps, is_built)
    cleaning = generalized if built is None else max(built, forming)
    found = [
        Phase("memorization", int(history.steps[0]), forming),
        Phase("circuit formation", forming, cleaning),
        Phase("cleanup", cleaning, generalized),
    ]
    return [each for each in found if each.start < each.end]


def layer_onsets(history: History, layers: list[str]) -> dict[str, int]:
    """Only of layers that gain, since a random layer can already hold much of the answer."""
    scores = history["probe_score"]
    floor = np.maximum(scores[0], history["probe_control"][0])
    gains = scores[-1] - floor
    holds = (scores >= floor + gains / 2) & (gains >= np.maximum(0.1 * (1 - floor), 0.05))
    found = _each_onset(history.steps, holds, list(range(len(layers))))
    return {layers[index]: step for index, step in found.items()}
