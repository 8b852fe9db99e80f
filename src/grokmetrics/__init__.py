"""Grokking diagnostics for PyTorch that attach to your own model and loop."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from grokmetrics._version import __version__
lazy from grokmetrics import changes, measures
lazy from grokmetrics.analysis import (
    Criterion,
    compare_times,
    find_events,
    forecast,
    four_questions,
    grokking_times,
    stopping_advice,
    summarize_times,
    table_or_rule,
)
lazy from grokmetrics.bases import Basis
lazy from grokmetrics.branching import Remedy, branch, find_remedy
lazy from grokmetrics.diagnosis import Diagnosis, diagnose
lazy from grokmetrics.history import Ending, History, Run
lazy from grokmetrics.measures import (
    EmbeddingTable,
    ablate,
    ablation_curve,
    chance_wave_share,
    concentration,
    distance_irrelevance,
    drop_frequencies,
    evaluate,
    fourier_power,
    keep_frequencies,
    parameter_norms,
    top_frequencies,
    wave_share,
    weight_norm,
)
lazy from grokmetrics.models import EmbeddingMLP, OneLayerTransformer, Transformer
lazy from grokmetrics.optim import (
    DecoupledDecay,
    Grokfast,
    L2Penalty,
    NormProjection,
    OrthogonalGradients,
)
lazy from grokmetrics.report import Report
lazy from grokmetrics.sites import Activations, Heads, Site
lazy from grokmetrics.sweeps import SweepResults, grid, sweep
lazy from grokmetrics.tasks import (
    Examples,
    Task,
    group_task,
    modular_addition,
    modular_task,
    sparse_parity,
)
lazy from grokmetrics.tracing import Trace, trace
lazy from grokmetrics.tracking import Tracker, log_spaced, replay, snapshot
lazy from grokmetrics.training import train, train_stacked

if TYPE_CHECKING:
    from grokmetrics import plot as plot

__all__ = [
    "Activations",
    "Basis",
    "Criterion",
    "DecoupledDecay",
    "Diagnosis",
    "EmbeddingMLP",
    "EmbeddingTable",
    "Ending",
    "Examples",
    "Grokfast",
    "Heads",
    "History",
    "L2Penalty",
    "NormProjection",
    "OneLayerTransformer",
    "OrthogonalGradients",
    "Remedy",
    "Report",
    "Run",
    "Site",
    "SweepResults",
    "Task",
    "Trace",
    "Tracker",
    "Transformer",
    "__version__",
    "ablate",
    "ablation_curve",
    "branch",
    "chance_wave_share",
    "changes",
    "compare_times",
    "concentration",
    "diagnose",
    "distance_irrelevance",
    "drop_frequencies",
    "evaluate",
    "find_events",
    "find_remedy",
    "forecast",
    "four_questions",
    "fourier_power",
    "grid",
    "grokking_times",
    "group_task",
    "keep_frequencies",
    "log_spaced",
    "measures",
    "modular_addition",
    "modular_task",
    "parameter_norms",
    "replay",
    "snapshot",
    "sparse_parity",
    "stopping_advice",
    "summarize_times",
    "sweep",
    "table_or_rule",
    "top_frequencies",
    "trace",
    "train",
    "train_stacked",
    "wave_share",
    "weight_norm",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # Not a lazy import, which would fail whoever lists this module without matplotlib.
        if name == "plot":
            return import_module("grokmetrics.plot")
        raise AttributeError(f"module 'grokmetrics' has no attribute {name!r}")
