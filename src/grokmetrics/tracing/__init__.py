"""Following a run's mechanism through its checkpoints: how did it get there?"""

from grokmetrics.tracing._record import Phase, Trace
from grokmetrics.tracing._trace import trace

__all__ = ["Phase", "Trace", "trace"]
