"""What both framework callbacks do after an update."""

from grokmetrics.tracking import Tracker


def measure_update(tracker: Tracker, step: int) -> dict[str, float]:
    """Records the step, and returns the numbers for the framework's logger: none if not due."""
    tracker.record(step)
    if not tracker.is_due(step):
        return {}
    row = tracker.history.row(-1)
    return {name: v for name, v in row.items() if name != "step" and not isinstance(v, list)}
