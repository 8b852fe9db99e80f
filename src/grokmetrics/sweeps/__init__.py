"""Many runs, in parallel, each done once."""

from grokmetrics.sweeps._results import Failure, SweepResults
from grokmetrics.sweeps._sweep import grid, sweep

__all__ = ["Failure", "SweepResults", "grid", "sweep"]
