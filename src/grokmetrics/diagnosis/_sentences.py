"""How a diagnosis reads. Each sentence says only what was measured."""

import math
from collections import Counter

import numpy as np

from grokmetrics._support.modules import bare_name
from grokmetrics._support.words import listed
from grokmetrics.bases import Basis
from grokmetrics.diagnosis._findings import Ablation, Attention, Diagnosis
from grokmetrics.diagnosis._neuron_sites import whereabouts
from grokmetrics.diagnosis._panels import silenced_on
from grokmetrics.diagnosis._verdict import NO_RULE, is_necessary
from grokmetrics.measures.internal import CLUSTERED, KEY_SHARE

_MOST_LAYERS = 4  # of a deeper model, the first and the last two are spelled out


def sentences(found: Diagnosis) -> list[str]:
    parts = [_scores(found), _tables(found)]
    if found.basis is not None and found.verdict != "fits":
        parts += [_keys(found, found.basis), _ablations(found, found.basis)]
    parts += [_attention(found), _needed_parts(found), _neurons(found), _answer(found)]
    return [*filter(None, parts), *found.left_out]


def _scores(found: Diagnosis) -> str:
    train, test = found.train, found.test
    verdict = f"{found.verdict} its training set" if found.verdict in NO_RULE else found.verdict
    if math.isnan(test.loss):
        return "The network's outputs are not finite."
    if _is_regression(found):
        return (
            f"The network {verdict}: its loss is {train.loss:.2g} in training and {test.loss:.2g} "
            f"on the test set, where the mean would give {found.chance:.2g}."
        )
    mirrors = ""
    if found.leans_on_mirrors:
        mirrors = f" On pairs whose mirror (b, a) it has not seen, it gets {found.unmirrored:.1%}."
    return (
        f"The network {verdict}: accuracy is {train.accuracy:.1%} in training and "
        f"{test.accuracy:.1%} on the test set, where chance is {found.chance:.1%}.{mirrors}"
    )


def _tables(found: Diagnosis) -> str:
    if not found.tables:
        return ""
    names = " and ".join(dict.fromkeys(bare_name(str(table.name)) for table in found.tables))
    text = f"Its {found.basis.rows_noun if found.basis else 'tokens'} are read through {names}"
    if found.basis is None or found.concentration is None or math.isnan(found.concentration.value):
        return f"{text}."
    value, chance = found.concentration
    return (
        f"{text}, where the power has a concentration of {value:.2f}{found.basis.order_phrase} "
        f"(when shuffled: {chance:.2f})."
    )


def _keys(found: Diagnosis, basis: Basis) -> str:
    keys = found.key_components
    if found.forming:
        forming = f"{basis.noun(len(found.forming))} {listed(found.forming)}"
        return f"No {basis.noun()} is key, but its held-out outputs begin to show {forming}."
    if not keys:
        return f"No {basis.noun()} is key: none clearly helps on examples that it has not seen."
    counted = f"{len(keys)} of the {len(basis.components)} {basis.noun(2)}"
    names = listed(map(basis.describe, keys))
    if found.margin_lost is None:
        if found.similarity is None:
            return f"It uses {counted}: {names}."
        similarity = _span(found.similarity[keys], ".2f")
        return f"Its logits show {counted}: {names}, with a held-out similarity of {similarity}."
    helping = [each for each in found.harmonics if found.margin_lost[each] >= KEY_SHARE]
    lost, rest = (
        found.margin_lost[keys],
        np.delete(found.margin_lost, keys + helping).max(initial=0),
    )
    margin = "its test margin" if found.test.margin_score >= 1 else "its test margins' deviation"
    if lost.min() < KEY_SHARE:
        text = (
            f"It spreads its work over {counted}: {names}. Dropping one costs at most "
            f"{lost.max():.0%} of {margin}."
        )
    else:
        harmonics, others = "", f"at most {rest:.0%}" if rest >= 0.01 else "under 1%"
        if helping:
            costs = _span(found.margin_lost[helping], ".0%")
            which = "one of their harmonics" if helping[1:] else "their harmonic"
            harmonics = f". Dropping {which} {listed(helping)} costs {costs}"
        text = (
            f"It uses {counted}: {names}. Dropping {'one' if len(keys) > 1 else 'it'} costs "
            f"{_span(lost, '.0%')} of {margin}{harmonics}, and any other {others}."
        )
    if not (echoes := [each for each in found.harmonics if each not in helping]):
        return text
    are = "is a harmonic" if len(echoes) == 1 else "are harmonics"
    return f"{text} Its logits also show {listed(echoes)}, which {are} of the key ones."


def _ablations(found: Diagnosis, basis: Basis) -> str:
    if found.kept is None or found.dropped is None:
        return ""
    count, needed = len(found.key_components), len(found.sufficient)
    subject, them = ("It is", "it") if count == 1 else ("They are", "them")

    def beside_others(ablation: Ablation) -> str:
        accuracy, control, spread = ablation
        return f"{accuracy:.1%} (other {basis.noun(2)} instead: {control:.1%} ± {spread:.1%})"

    enough = f"{found.sufficient_accuracy:.1%}"
    if needed > count:
        text = (
            f"With only {them}, test accuracy is {beside_others(found.kept)}. It takes {needed} to "
            f"be sufficient: adding {listed(found.sufficient[count:], most=6)} gives {enough}."
        )
    else:
        first = "the first gives" if needed == 1 else f"the first {needed} give"
        fewer = f", and {first} {enough}" * (needed < count)
        kept = beside_others(found.kept)
        text = f"{subject} sufficient: with only {them}, test accuracy is {kept}{fewer}."
    is_needed = is_necessary(found.dropped.accuracy, found.test.accuracy, found.chance)
    return (
        f"{text} {subject} {'not ' * (not is_needed)}necessary: without {them}, it is "
        f"{beside_others(found.dropped)}."
    )


def _attention(found: Diagnosis) -> str:
    if not found.attention:
        return ""
    is_placed = all(each.is_from_the_answer for each in found.attention)
    clauses = [f"in attention {n} {_targets(each)}" for n, each in enumerate(found.attention)]
    subject = "the answer's position looks" if is_placed else "its positions look"
    return f"On average over heads, {subject} {'; '.join(_ends(clauses))}."


def _targets(attention: Attention) -> str:
    shares = attention.shares.mean(0)
    largest = [k for k in np.argsort(-shares)[:3] if shares[k] >= 0.1]
    places = (f"{attention.positions[k]} ({shares[k]:.0%})" for k in largest)
    return f"at {listed(places)}" if largest else f"at no position for over {shares.max():.0%}"


def _needed_parts(found: Diagnosis) -> str:
    if not found.silenced:
        return ""
    split, intact = silenced_on(found)
    needed = {
        n: v for n, v in found.silenced.items() if is_necessary(v, intact.accuracy, found.chance)
    }
    spare = [accuracy for name, accuracy in found.silenced.items() if name not in needed]
    tried, least = f"of the {len(found.silenced)} parts tried", f"{min(spare, default=0):.0%}"
    least = f"at least {least}" if least != "100%" else least
    if not needed:
        return f"Without any one {tried}, its {split} accuracy is {least}."
    # Whole blocks first, so that a long list of heads cannot crowd them out.
    names = sorted(needed, key=lambda name: name.startswith("head"))
    first, *others = names
    figures = [
        f"{first} ({split} accuracy falls to {needed[first]:.0%})",
        *(f"{name} ({needed[name]:.0%})" for name in others),
    ]
    rest = f" Without any other {tried}, it is {least}." if spare else ""
    return f"It cannot do without {listed(figures, most=8)}.{rest}"


def _neurons(found: Diagnosis) -> str:
    if found.live_neurons:
        clauses = [
            f"{each.sum()} of {len(each)} {whereabouts(site)}"
            for site, each in found.live_neurons.items()
        ]
        return f"Of its neurons, {listed(_ends(clauses))} vary with the input."
    if not found.layers or found.basis is None:
        return ""
    clauses = []
    for site, neurons in found.layers.items():
        clusters = Counter(neurons.component[neurons.explained >= CLUSTERED].tolist())
        most = 6 if len(found.layers) == 1 else 3
        sizes = [
            f"{count} in {f'{found.basis.noun()} ' * (rank == 0)}{component}"
            for rank, (component, count) in enumerate(clusters.most_common(most))
        ]
        detail = f" ({listed(sizes + ['others'] * (len(clusters) > most))})" if clusters else ""
        clauses.append(
            f"{clusters.total()} of {len(neurons.component)} {whereabouts(site)}{detail}"
        )
    title = f"Neurons with {CLUSTERED:.0%} of their variance in one {found.basis.noun()}"
    return f"{title}: {'; '.join(_ends(clauses))}."


def _answer(found: Diagnosis) -> str:
    if len(found.probes) < 2:  # the output alone says nothing of where
        return ""
    best, control, _ = max(found.probes.values())
    of = " of the variance" if _is_regression(found) else ""
    on = "" if found.unmirrored is None else " of the unmirrored test pairs"
    if (site := found.answer_site) is None:
        return (
            f"No layer makes the answer much easier to read: a linear probe gets at most "
            f"{max(best, 0):.0%}{of}{on}, and {max(control, 0):.0%} from the inputs themselves."
        )
    sites = list(found.probes)
    before = max([control, *(found.probes[each].accuracy for each in sites[: sites.index(site)])])
    later = f" It gets {best:.0%} further on." if best > found.probes[site].accuracy + 0.05 else ""
    return (
        f"The answer can first be read in {_spoken(site)}, where a linear probe gets "
        f"{found.probes[site].accuracy:.0%}{of}{on}, against at most {max(before, 0):.0%} from the "
        f"inputs or an earlier layer.{later}"
    )


def _is_regression(found: Diagnosis) -> bool:
    return not math.isnan(found.test.chance_loss)


def _spoken(name: str) -> str:
    return f"layer {name}" if name.isdigit() else name if name.startswith("the ") else f'"{name}"'


def _span(values: np.ndarray, form: str) -> str:
    low, high = format(values.min(), form), format(values.max(), form)
    return low if low == high else f"{low} to {high}"


def _ends(clauses: list[str]) -> list[str]:
    if len(clauses) <= _MOST_LAYERS:
        return clauses
    return [clauses[0], f"then {len(clauses) - 3} more", *clauses[-2:]]
