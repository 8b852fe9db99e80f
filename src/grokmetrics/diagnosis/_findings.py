"""What a diagnosis holds."""

import textwrap
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from grokmetrics.bases import Basis
from grokmetrics.diagnosis._verdict import Verdict
from grokmetrics.history import Floats
from grokmetrics.measures import Concentration, Evaluation, Neurons, Probe
from grokmetrics.sites import Activations, EmbeddingTable
lazy from grokmetrics.diagnosis._sentences import sentences


class Ablation(NamedTuple):
    """A test `accuracy`, beside the mean (`control`) and `spread` with other components instead."""

    accuracy: float
    control: float
    spread: float


class Attention(NamedTuple):
    """Where one attention looks, on average over test examples.

    Attributes:
        shares: Each head's attention to each position, (heads, keys).
        positions: What stands at each: "a", "b" or "position 3", say.
        is_from_the_answer: Whether the query is the answer's position. Where the outputs read
            several positions, it is the mean over all.
    """

    shares: Floats
    positions: list[str]
    is_from_the_answer: bool


@dataclass(frozen=True)
class Diagnosis:
    """What `diagnose` found. Printing it gives a short report, and `plot.diagnosis` a figure.

    Attributes:
        verdict: "generalizes", "generalizes in part", "memorizes" or "does not fit". It is "fits"
            if no test example is held out.
        train: The `Evaluation` on the training examples.
        test: That on the test examples.
        chance: The accuracy of always giving the commonest answer. For a regression, the loss of
            always giving the mean.
        basis: The task's.
        unmirrored: The accuracy on test pairs whose mirror (b, a) was not trained on.
        tables: The confirmed token tables.
        power: Each component's share of the tables' non-constant power.
        concentration: That of the tables, beside that of their rows shuffled.
        similarity: The held-out `logit_similarity`, by component.
        margin_lost: The share of the mean test margin that is lost without each component. While
            that mean is less than the margins' deviation, it is a share of the deviation.
        key_components: Those without which a tenth is lost, the costliest first. If there is none,
            they are the `sufficient` ones. Without a table, they are those that the logits show.
        sufficient: The fewest, in order of `margin_lost`, that keep 90% of the gain over chance.
        sufficient_accuracy: The test accuracy with only those.
        harmonics: Multiples, sums and differences of key ones, that the logits show though the
            tables can do without them. Also doubles of key ones that cost a tenth of the margin.
        forming: Those that the logits show in a network that does not generalize yet.
        kept: The test accuracy with only the key components in the tables.
        dropped: That without them.
        attention: An `Attention` for each of the model's.
        silenced: The accuracy without each attention, each head and each layer of neurons, by
            name. It is on the test set, or on the training set for a network without a rule.
        layers: Each layer's `Neurons`, if the task is a group's.
        live_neurons: Otherwise, whether each neuron of each layer varies with the input.
        probes: What a linear probe reads of the answer at each site, in the order of running.
            Where there are `unmirrored` pairs, it is scored on those.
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
    margin_lost: Floats | None = None
    key_components: list[int] = field(default_factory=list)
    sufficient: list[int] = field(default_factory=list)
    sufficient_accuracy: float | None = None
    harmonics: list[int] = field(default_factory=list)
    forming: list[int] = field(default_factory=list)
    kept: Ablation | None = None
    dropped: Ablation | None = None
    attention: list[Attention] = field(default_factory=list)
    silenced: dict[str, float] = field(default_factory=dict)
    layers: dict[Activations, Neurons] = field(default_factory=dict)
    live_neurons: dict[Activations, np.ndarray] = field(default_factory=dict)
    probes: dict[str, Probe] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)

    @property
    def neuron_site(self) -> Activations | None:
        """The layer with the largest share of clustered neurons."""
        return max(self.layers, key=lambda site: self.layers[site].clustered, default=None)

    @property
    def neurons(self) -> Neurons | None:
        """That layer's."""
        return None if self.neuron_site is None else self.layers[self.neuron_site]

    @property
    def leans_on_mirrors(self) -> bool:
        """Whether it does far worse on `unmirrored` pairs."""
        return self.unmirrored is not None and self.unmirrored < self.test.accuracy - 0.1

    @property
    def answer_site(self) -> str | None:
        """The first site whose probe gets halfway from its control to the best site's score.

        It is None unless the best is a tenth of the way from the control to perfect, and 0.05 more.
        """
        if not self.probes:
            return None
        best, control, chance = max(self.probes.values())
        floor = max(control, chance)
        if best - floor < max(0.1 * (1 - floor), 0.05):
            return None
        return next(
            site for site, each in self.probes.items() if each.accuracy >= (floor + best) / 2
        )

    @property
    def sentences(self) -> list[str]:
        """The report, one finding at a time."""
        return sentences(self)

    def __str__(self) -> str:
        return "\n".join(
            textwrap.fill(each, 100, subsequent_indent="  ") for each in self.sentences
        )
