"""Conclusions drawn from a `History`."""

from grokmetrics.analysis._events import Event, Events, find_events
from grokmetrics.analysis._mechanism import Mechanism, table_or_rule
from grokmetrics.analysis._questions import Answer, four_questions
from grokmetrics.analysis._stopping import Advice, stopping_advice
from grokmetrics.analysis._times import GrokkingTimes, TimeSummary, grokking_times, summarize_times

__all__ = [
    "Advice",
    "Answer",
    "Event",
    "Events",
    "GrokkingTimes",
    "Mechanism",
    "TimeSummary",
    "find_events",
    "four_questions",
    "grokking_times",
    "stopping_advice",
    "summarize_times",
    "table_or_rule",
]
