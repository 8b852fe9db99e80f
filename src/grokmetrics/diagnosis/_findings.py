"""What a diagnosis holds, and how it reads."""

import math
import textwrap
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from grokmetrics._support.modules import bare_name
from grokmetrics.bases import Basis
from grokmetrics.diagnosis._verdict import NO_RULE, Verdict
from grokmetrics.history import Floats
from grokmetrics.measures import AnswerShares, Concentration, Evaluation, Neurons
from grokmetrics.measures.internal import CLUSTERED
from grokmetrics.sites import Activations, EmbeddingTable


class Ablation(NamedTuple):
    """A test `accuracy`, with the mean (`control`) and `spread` of that for random controls."""

    accuracy: float
    control: float
    spread: float

    def __str__(self) -> str:
        return f"{self.accuracy:.1%} (random controls: {self.control:.1%} ± {self.spread:.1%})"


@dataclass
class Diagnosis:
    """What `diagnose` found. Printing it gives a short report, and `plot.diagnosis` a figure.

    Attributes:
        verdict: "generalizes", "generalizes in part", "memorizes" or "does not fit".
        train: The `Evaluation` on the training examples.
        test: That on the test examples.
        chance: The accuracy of always giving the commonest answer. For a regression, the loss of
            always giving the mean.
        basis: The task's.
        unmirrored: The accuracy on test pairs whose mirror (b, a) was not trained on.
        tables: The confirmed token tables.
        power: Each component's share of the tables' non-constant power.
        concentration: That of the tables, beside chance.
        similarity: The held-out `logit_similarity`, by component.
        key_components: Those that the network uses, strongest first.
        forming: Those that show already in a network that does not generalize yet.
        kept: The test accuracy with only the key components in the tables.
        dropped: That without them.
        neuron_site: Where the neurons were read.
        neurons: Each one's component.
        answer: The share of the variance that the answer explains, by site.
        left_out: Sentences on what could not be examined, and why. Those attributes are None or
            empty.
    """

    verdict: Verdict
    train: Evaluation
    test: Evaluation
    chance: float
    basis: Basis | None
    unmirrored: float | None = None
    tables: list[EmbeddingTable] = field(default_factory=list)
    power: Floats | None = None
    concentration: Concentration | None = None
    similarity: Floats | None = None
    key_components: list[int] = field(default_factory=list)
    forming: list[int] = field(default_factory=list)
    kept: Ablation | None = None
    dropped: Ablation | None = None
    neuron_site: Activations | None = None
    neurons: Neurons | None = None
    answer: AnswerShares | None = None
    left_out: list[str] = field(default_factory=list)

    @property
    def answer_site(self) -> str | None:
        """The first site at which the answer explains clearly more than chance, or None."""
        if self.answer is None or self.verdict in NO_RULE:
            return None
        shares, chance = self.answer
        bar = max(
            min(1.5 * chance, (1 + chance) / 2),
            chance + 0.1 * (max(shares.values(), default=0) - chance),
        )
        return next((site for site, share in shares.items() if share > bar), None)

    @property
    def sentences(self) -> list[str]:
        """The report, one finding at a time."""
        parts = (
            self._scores(),
            self._tables(),
            self._keys(),
            self._ablations(),
            self._neurons(),
            self._answer(),
        )
        return [*filter(None, parts), *self.left_out]

    def __str__(self) -> str:
        return "\n".join(
            textwrap.fill(each, 100, subsequent_indent="  ") for each in self.sentences
        )

    def _noun(self, count: int = 2) -> str:
        return "" if self.basis is None else self.basis.noun(count)

    def _scores(self) -> str:
        verdict = f"{self.verdict} its training set" if self.verdict in NO_RULE else self.verdict
        if "accuracy" not in self.test.columns():
            return (
                f"The network {verdict}: its loss is {self.train.loss:.2g} in training "
                f"and {self.test.loss:.2g} on the test set, where the mean would give "
                f"{self.chance:.2g}."
            )
        if math.isnan(self.test.accuracy):
            return "The network's outputs are not finite."
        mirrors = ""
        if self.unmirrored is not None and self.unmirrored < self.test.accuracy - 0.1:
            mirrors = (
                f" On pairs whose mirror (b, a) it has not seen, it gets {self.unmirrored:.1%}."
            )
        return (
            f"The network {verdict}: accuracy is {self.train.accuracy:.1%} in training and "
            f"{self.test.accuracy:.1%} on the test set, where chance is {self.chance:.1%}.{mirrors}"
        )

    def _tables(self) -> str:
        if not self.tables:
            return ""
        names = " and ".join(dict.fromkeys(bare_name(str(table.name)) for table in self.tables))
        text = f"Its {self.basis.rows_noun if self.basis else 'tokens'} are read through {names}"
        if self.concentration is None or self.basis is None:
            return f"{text}."
        order = self.basis.order_phrase
        return (
            f"{text}, where the power has a concentration of "
            f"{self.concentration.value:.2f}{order} (chance: {self.concentration.chance:.2f})."
        )

    def _keys(self) -> str:
        keys, basis = self.key_components, self.basis
        if basis is None:
            return ""
        if self.forming:
            forming = f"{self._noun(len(self.forming))} {_listed(list(map(str, self.forming)))}"
            return f"No {self._noun(1)} is key, but its held-out outputs begin to show {forming}."
        if not keys:
            return (
                f"No {self._noun(1)} is key: none clearly helps on examples that it has not seen."
            )
        names = list(map(basis.describe, keys))
        text = (
            f"It uses {len(keys)} of the {len(basis.components)} {self._noun()}: {_listed(names)}"
        )
        if self.similarity is None:
            return f"{text}."
        low, high = self.similarity[keys[-1]], self.similarity[keys[0]]
        span = f"{high:.2f}" if len(keys) == 1 else f"{low:.2f} to {high:.2f}"
        return f"{text}, with a held-out logit similarity of {span} (chance: 0)."

    def _ablations(self) -> str:
        if self.kept is None or self.dropped is None:
            return ""
        gain = self.test.accuracy - self.chance
        is_sufficient = self.kept.accuracy - self.chance >= 0.9 * gain
        is_necessary = self.dropped.accuracy - self.chance <= 0.5 * gain
        subject, them = ("It is", "it") if len(self.key_components) == 1 else ("They are", "them")
        return (
            f"{subject} {'not ' * (not is_sufficient)}sufficient: with only {them}, test accuracy "
            f"is {self.kept}. "
            f"{subject} {'not ' * (not is_necessary)}necessary: without {them}, it is "
            f"{self.dropped}."
        )

    def _neurons(self) -> str:
        if self.neurons is None:
            return ""
        component, explained = self.neurons.component, self.neurons.explained
        clusters = Counter(component[explained >= CLUSTERED].tolist())
        text = (
            f"In {_spoken(self.neuron_site)}, {clusters.total()} of {len(component)} neurons have "
            f"{CLUSTERED:.0%} of their variance in one {self._noun(1)}"
        )
        sizes = [
            f"{count} in {self._noun(1)} {each}" if not rank else f"{count} in {each}"
            for rank, (each, count) in enumerate(clusters.most_common())
        ]
        return f"{text}: {_listed(sizes, 'groups')}." if clusters else f"{text}."

    def _answer(self) -> str:
        if self.answer is None:
            return ""
        if (site := self.answer_site) is None:
            return "The answer does not stand out at any site, on the test set."
        return (
            f"The answer first stands out in {_spoken(site)}, where it explains "
            f"{self.answer.share[site]:.0%} "
            f"of the variance (chance: {self.answer.chance:.1%})."
        )


def _spoken(site: object) -> str:
    return f"layer {site}" if str(site).isdigit() else f'the layer "{site}"'


def _listed(items: list[str], kind: str = "") -> str:
    shown = items if len(items) <= 13 else [*items[:12], f"{len(items) - 12} more {kind}".rstrip()]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
