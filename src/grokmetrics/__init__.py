"""Grokking diagnostics for PyTorch that attach to your own model and loop."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from grokmetrics._version import __version__

if TYPE_CHECKING:
    from grokmetrics import changes, measures
    from grokmetrics import plot as plot
    from grokmetrics.analysis import (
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
    from grokmetrics.bases import Basis
    from grokmetrics.branching import Remedy, branch, find_remedy
    from grokmetrics.diagnosis import Diagnosis, diagnose
    from grokmetrics.history import Ending, History, Run
    from grokmetrics.measures import (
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
    from grokmetrics.models import EmbeddingMLP, OneLayerTransformer, Transformer
    from grokmetrics.optim import (
        DecoupledDecay,
        Grokfast,
        L2Penalty,
        NormProjection,
        OrthogonalGradients,
    )
    from grokmetrics.report import Report
    from grokmetrics.sites import Activations, Heads, Site
    from grokmetrics.sweeps import SweepResults, grid, sweep
    from grokmetrics.tasks import (
        Examples,
        Task,
        group_task,
        modular_addition,
        modular_task,
        sparse_parity,
    )
    from grokmetrics.tracing import Trace, trace
    from grokmetrics.tracking import Tracker, log_spaced, replay, snapshot
    from grokmetrics.training import train, train_stacked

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

# From the lowest layer up, so that a name loads little more than it needs.
_HOMES = (
    "history bases tasks sites measures optim models analysis tracking diagnosis training tracing "
    "sweeps branching report"
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Each subpackage loads on first use. `plot` must, since it needs matplotlib."""
        if name.isidentifier() and find_spec(f"{__name__}.{name}"):
            return import_module(f"{__name__}.{name}")
        for home in _HOMES.split() if name in __all__ else ():
            if name in (package := import_module(f"{__name__}.{home}")).__all__:
                return globals().setdefault(name, getattr(package, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
