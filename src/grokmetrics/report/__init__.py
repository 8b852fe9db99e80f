"""One HTML file to share: findings first, then the runs to explore."""

from grokmetrics.report._report import Report

__all__ = ["Report"]
