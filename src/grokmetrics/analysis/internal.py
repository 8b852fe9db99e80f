"""What the layers above take from here. None of it is for users."""

from grokmetrics.analysis._conditions.grid import cells, sort_key
from grokmetrics.analysis._past.story import headline

__all__ = ["cells", "headline", "sort_key"]
