"""What the layers above take from here. None of it is for users."""

from grokmetrics.tracing._panels import SHADES, Line, Panel, panels

__all__ = ["SHADES", "Line", "Panel", "panels"]
