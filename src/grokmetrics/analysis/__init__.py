"""Conclusions drawn from a `History`."""

from grokmetrics.analysis._conditions.comparison import Comparison, compare_times
from grokmetrics.analysis._conditions.questions import Answer, four_questions
from grokmetrics.analysis._conditions.seeds import TimeSummary, summarize_times
from grokmetrics.analysis._future.forecast import Forecast, forecast
from grokmetrics.analysis._future.stopping import Advice, stopping_advice
from grokmetrics.analysis._past.events import Event, Events, find_events
from grokmetrics.analysis._past.mechanism import Mechanism, table_or_rule
from grokmetrics.analysis._past.times import GrokkingTimes, grokking_times
from grokmetrics.criterion import Criterion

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
