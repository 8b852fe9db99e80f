"""Conclusions drawn from a `History`."""

from grokmetrics.analysis._comparison import Comparison, compare_times
from grokmetrics.analysis._criterion import Criterion
from grokmetrics.analysis._events import Event, Events, find_events
from grokmetrics.analysis._forecast import Forecast, forecast
from grokmetrics.analysis._mechanism import Mechanism, table_or_rule
from grokmetrics.analysis._questions import Answer, four_questions
from grokmetrics.analysis._seeds import TimeSummary, summarize_times
from grokmetrics.analysis._stopping import Advice, stopping_advice
from grokmetrics.analysis._times import GrokkingTimes, grokking_times

# isort: split
# For the layers above, and not for users.
from grokmetrics.analysis._criterion import margin_goal as margin_goal
from grokmetrics.analysis._grid import cells as cells
from grokmetrics.analysis._grid import is_seed as is_seed
from grokmetrics.analysis._grid import sort_key as sort_key
from grokmetrics.analysis._grid import varied as varied
from grokmetrics.analysis._story import headline as headline
from grokmetrics.analysis._times import criterion_of as criterion_of

__all__ = [
    "Advice",
    "Answer",
    "Comparison",
    "Criterion",
    "Event",
    "Events",
    "Forecast",
    "GrokkingTimes",
    "Mechanism",
    "TimeSummary",
    "compare_times",
    "find_events",
    "forecast",
    "four_questions",
    "grokking_times",
    "stopping_advice",
    "summarize_times",
    "table_or_rule",
]
