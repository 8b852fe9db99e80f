"""A trace in sentences."""

import numpy as np

from grokmetrics._support.words import listed
from grokmetrics.analysis.internal import headline
from grokmetrics.bases import Basis
from grokmetrics.history import History
from grokmetrics.tracing._record import Trace

_SIGNS = {  # in words, and the column that shows it
    "table": ("the table", "table_share"),
    "answers": ("the answers", "similarity"),
    "restricted loss": ("the restricted loss", "restricted_loss"),
    "excluded loss": ("the excluded loss", "excluded_loss"),
}


def story(found: Trace) -> list[str]:
    told = [headline(found.history, found.criterion)]
    if found.generalized is None:
        told.append("It has not generalized at any checkpoint, so nothing is given an onset.")
        return [*told, *filter(None, [_layers(found)]), *found.left_out]
    if (basis := found.basis) is not None and found.key_components:
        told += [_keys(found, basis), _died(found, basis), _head_start(found, basis)]
        told += [_phases(found, basis), _leads(found)]
    elif basis is not None:
        told.append(f"At step {found.reference:,}, no {basis.noun()} is key, so none is followed.")
    return [*filter(None, [*told, _layers(found), _limits(found)]), *found.left_out]


def _when(found: Trace, step: int | None) -> str:
    if step is None:
        return "never"
    return "from the first checkpoint" if step == found.history.steps[0] else f"by step {step:,}"


def _keys(found: Trace, basis: Basis) -> str:
    keys, sentences = found.key_components, []
    for onsets, column, verb in (
        (found.table_onsets, "table_share", "stands out in the table"),
        (found.answer_onsets, "similarity", "shows in the held-out answers"),
    ):
        if column not in found.history:
            continue
        steps = sorted({*onsets.values()})
        groups = [[k for k in keys if onsets.get(k) == step] for step in (*steps, None)]
        clauses = [
            f"{listed(group)} {_when(found, step)}"
            for group, step in zip(groups, (*steps, None), strict=True)
            if group
        ]
        sentences.append(f"When each {verb} for good: {'; '.join(clauses)}.")
    named = f"{basis.noun(len(keys))} {listed(map(basis.describe, keys))}"
    return " ".join([f"At step {found.reference:,} it uses the {named}.", *sentences])


def _died(found: Trace, basis: Basis) -> str:
    if not found.died:
        return f"No other {basis.noun()} stood out in the table and faded." * bool(
            found.table_onsets
        )
    peaks = [f"{each} (peak at step {step:,})" for each, step in found.died.items()]
    return f"The {basis.noun(len(peaks))} {listed(peaks)} stood out in the table, and faded."


def _head_start(found: Trace, basis: Basis) -> str:
    if found.first_ranks_chance is None:
        is_missing = "table_share" in found.history and found.history.steps[0] > 0
        return "Whether the winners were ahead from the start takes a checkpoint at step 0." * bool(
            is_missing
        )
    verdict = "were already ahead" if found.first_ranks_chance <= 0.05 else "were not clearly ahead"
    return (
        f"In the untrained table the winners {verdict}: by power they ranked "
        f"{listed(sorted(found.first_ranks.values()))} of {len(basis.components)}, and ranks that "
        f"high have a chance of {found.first_ranks_chance:.2g}."
    )


def _phases(found: Trace, basis: Basis) -> str:
    history = found.history
    if "restricted_loss" not in history:
        return ""
    crowded = 2 * len(found.key_components) > len(basis.components)
    why = " Over half of the components are key, so the controls hold key ones too." * crowded
    if not found.phases:
        return f"The restricted and the excluded loss show no lasting phases.{why}"
    spans = listed(f"{name} from step {start:,} to {end:,}" for name, start, end in found.phases)
    last = found.phases[-1]
    row = history.until(last.start if last.name == "cleanup" else last.end).row(-1)
    kept, dropped = (
        f"{row[f'{name}_loss']:.3g} (with others instead: {row[f'{name}_control_loss']:.3g})"
        for name in ("restricted", "excluded")
    )
    return (
        f"The restricted and the excluded loss show {spans}. At step {row['step']:,}, the test "
        f"loss with only the key components is {kept}, and the training loss without them "
        f"{dropped}.{why}"
    )


def _leads(found: Trace) -> str:
    test = found.criterion.curves(found.history)[1]
    if test is None or found.generalized is None or found.generalized == found.history.steps[0]:
        return ""
    clauses = []
    for name, step in sorted(found.signs.items(), key=lambda sign: sign[1]):
        score = test.show(float(np.interp(step, test.steps, test.values)))
        lead = found.generalized - step
        clauses.append(
            f"{_SIGNS[name][0]} by {lead:,} steps ({test.words} {score})" if lead > 0 else ""
        )
    tried = [name for name, (_, column) in _SIGNS.items() if column in found.history]
    late = [_SIGNS[n][0] for n in tried if found.signs.get(n, np.inf) >= found.generalized]
    early = f"These signs came ahead of {test.rule}: {listed(filter(None, clauses))}." * any(
        clauses
    )
    return " ".join(
        filter(None, [early, f"No lasting lead came from {listed(late)}." * bool(late)])
    )


def _layers(found: Trace) -> str:
    if not found.layers:
        return ""
    history = found.history if found.reference is None else found.history.until(found.reference)
    history = History(row for row in history if np.isfinite(row["test_loss"]))
    scores = history["probe_score"]

    def course(name: str) -> str:
        first, last = scores[[0, -1], found.layers.index(name)]
        return f'"{name}" from {first:.2f} to {last:.2f}'

    span = (
        f"Between steps {history.steps[0]:,} and {history.last_step:,}, a linear probe's test score"
    )
    control = f"From the inputs, it is {history['probe_control'][0]:.2f}."
    if not found.layer_onsets:
        best = found.layers[int(np.nan_to_num(scores[-1]).argmax())]
        return f"{span} goes in the best layer {course(best)}. {control}"
    rises = [f"{course(n)}, halfway by step {step:,}" for n, step in found.layer_onsets.items()]
    rises[3:-1] = [f"in {len(rises) - 4} more"] if len(rises) > 5 else rises[3:-1]
    return f"{span} rises in {'; '.join(rises)}. {control}"


def _limits(found: Trace) -> str:
    steps = found.history.steps
    return (
        f"This uses hindsight, from step {found.reference:,}, and is no forecast. The {len(steps)} "
        f"checkpoints are up to {np.diff(steps).max():,} steps apart, which limits each step."
    )
