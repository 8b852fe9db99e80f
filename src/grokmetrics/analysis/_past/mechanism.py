"""Table or rule, from training data alone."""

from typing import Literal, NamedTuple

import numpy as np

from grokmetrics.measures import AblationCurve


class Mechanism(NamedTuple):
    """The verdict of `table_or_rule`.

    Attributes:
        verdict: "undetermined" is for a network that does not fit its training set, or that is
            as sure of unseen pairs as no table could be, without running on few components.
        evidence: The numbers, in a sentence.
        waves_needed: The fewest top waves that keep 90% of the accuracy.
        advantage: How far the top waves outdo random ones: the mean accuracy gap over all k,
            kept and dropped.
    """

    verdict: Literal["table", "rule", "mixed", "undetermined"]
    evidence: str
    waves_needed: int
    advantage: float


def table_or_rule(curve: AblationCurve) -> Mechanism:
    """Whether a network runs on a few waves or on a lookup table.

    It is a rule if at most 30% of the waves are needed and they have an advantage of at least 0.1
    over random ones, a table if half or more are needed and the advantage is under 0.15, and
    mixed otherwise. A network that is at least 30% as sure of unseen pairs as of its training pairs
    is never called a table: its rule may be of a kind that this basis does not show.

    Args:
        curve: An `ablation_curve` on the training set.

    Returns:
        A `Mechanism`.

    Examples:
        >>> k = np.arange(11)
        >>> table_or_rule(AblationCurve(k >= 2, k < 2, k >= 8, k < 8)).verdict
        'rule'
        >>> table_or_rule(AblationCurve(k / 10, 1 - k / 10, k / 10, 1 - k / 10)).verdict
        'table'
    """
    if not isinstance(curve, AblationCurve):
        raise TypeError(
            f"curve is a {type(curve).__name__}. Pass ablation_curve(model, table, *data.train)."
        )
    keep, drop, keep_control, drop_control = np.array(curve[:4], float)
    waves, full = len(keep) - 1, keep[-1]
    needed, needed_at_random = (int((c >= 0.9 * full).argmax()) for c in (keep, keep_control))
    advantage = float(np.mean([keep - keep_control, drop_control - drop]))
    if not full >= 0.9:
        return Mechanism(
            "undetermined", f"Training accuracy is only {full:.0%}.", needed, advantage
        )
    evidence = (
        f"{needed} of {waves} waves keep 90% of the training accuracy, against {needed_at_random} "
        f"taken at random; the strongest outdo random ones by {advantage:.2f} on average."
    )
    if needed <= 0.3 * waves and advantage >= 0.1:
        return Mechanism("rule", evidence, needed, advantage)
    is_table = needed >= 0.5 * waves and advantage < 0.15
    if is_table and curve.unseen_confidence >= 0.3:
        evidence += (
            f" But it is {curve.unseen_confidence:.0%} as sure of unseen pairs, so it may follow a "
            "rule that this basis does not show."
        )
        return Mechanism("undetermined", evidence, needed, advantage)
    return Mechanism("table" if is_table else "mixed", evidence, needed, advantage)
