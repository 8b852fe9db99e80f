"""Figures for papers. Each function draws on `ax`, or on a new figure, and returns the axes.

Colors are those of Okabe and Ito, which color-blind readers can tell apart, and each has a
line style of its own for print.
"""

from grokmetrics._support import checks

with checks.needs_extra("plot"):
    from grokmetrics.plot._attention import attention
    from grokmetrics.plot._curves import compare, forecast, history
    from grokmetrics.plot._diagnosis import diagnosis
    from grokmetrics.plot._structure import ablation, circle, spectrum
    from grokmetrics.plot._sweeps import phase_diagram, time_to_grok
    from grokmetrics.plot._trace import trace

__all__ = [
    "ablation",
    "attention",
    "circle",
    "compare",
    "diagnosis",
    "forecast",
    "history",
    "phase_diagram",
    "spectrum",
    "time_to_grok",
    "trace",
]
