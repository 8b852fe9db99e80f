"""What a trace holds."""

import textwrap
from dataclasses import dataclass, field
from typing import NamedTuple

from grokmetrics.bases import Basis
from grokmetrics.criterion import Criterion
from grokmetrics.history import History
lazy from grokmetrics.tracing._story import story


class Phase(NamedTuple):
    """A stretch of a run, whose `name` is "memorization", "circuit formation" or "cleanup"."""

    name: str
    start: int
    end: int


@dataclass(frozen=True)
class Trace:
    """What `trace` found. Printing it tells the story, and `plot.trace` draws it.

    Every step is a checkpoint's: the first by which something had happened.

    Attributes:
        history: A row for each checkpoint, with the scores on both sets and `weight_norm`. Where
            they apply, it has the arrays `table_share` and `similarity` (components,), and
            `probe_score` (layers,). With key components, it has `restricted_loss` and
            `excluded_loss`, and their controls, such as `restricted_control_loss`.
        basis: The task's.
        criterion: What generalized means.
        generalized: The step at which it generalized, or None. Without one, nothing has an onset.
        reference: The last step at which it met the goal, which hindsight looks back from.
        key_components: Those of the reference, the costliest first.
        table_onsets: When each came to have twice the power of the median other one, for good.
        answer_onsets: When each came to show in the held-out logits, for good.
        died: Other components that once stood out in the table, with the step of their peak.
        first_ranks: Each key component's rank by power in the table at step 0, from 1.
        first_ranks_chance: The chance of ranks that high or higher, by their sum.
        signs: When "table" and "answers" first showed a key component, and when the
            "restricted loss" and the "excluded loss" parted from their controls.
        phases: The phases that its checkpoints show, up to `generalized`.
        layers: The names of the probed layers, for a task that is no group's.
        layer_onsets: When each layer's probe had come halfway from its first score to its last.
        left_out: Sentences on what could not be followed, and why.
    """

    history: History
    basis: Basis | None
    criterion: Criterion
    generalized: int | None
    reference: int | None
    key_components: list[int] = field(default_factory=list)
    table_onsets: dict[int, int] = field(default_factory=dict)
    answer_onsets: dict[int, int] = field(default_factory=dict)
    died: dict[int, int] = field(default_factory=dict)
    first_ranks: dict[int, int] = field(default_factory=dict)
    first_ranks_chance: float | None = None
    signs: dict[str, int] = field(default_factory=dict)
    phases: list[Phase] = field(default_factory=list)
    layers: list[str] = field(default_factory=list)
    layer_onsets: dict[str, int] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)

    @property
    def onsets(self) -> dict[int, int]:
        """When each key component first appeared, in the table or in the answers, in that order."""
        found = sorted(
            [*self.table_onsets.items(), *self.answer_onsets.items()], key=lambda f: f[1]
        )
        return {key: min(step for each, step in found if each == key) for key, _ in found}

    @property
    def sentences(self) -> list[str]:
        """The story, one finding at a time."""
        return story(self)

    def __str__(self) -> str:
        return "\n".join(textwrap.fill(s, 100, subsequent_indent="  ") for s in self.sentences)
