"""What the layers above take from here. None of it is for users."""

from grokmetrics.diagnosis._components import joined, power_shares
from grokmetrics.diagnosis._depth import probed_sites
from grokmetrics.diagnosis._examples import with_one_label_each, without_overlap
from grokmetrics.diagnosis._panels import looks_of, silenced_on, use_of
from grokmetrics.diagnosis._ranking import ranked_tables

__all__ = [
    "joined",
    "looks_of",
    "power_shares",
    "probed_sites",
    "ranked_tables",
    "silenced_on",
    "use_of",
    "with_one_label_each",
    "without_overlap",
]
