"""Examples, with the layout of their inputs and their basis."""

from grokmetrics.tasks._groups import group_task
from grokmetrics.tasks._layout import Layout
from grokmetrics.tasks._modular import modular_addition, modular_task
from grokmetrics.tasks._objective import Loss
from grokmetrics.tasks._parity import sparse_parity
from grokmetrics.tasks._task import Examples, Task

__all__ = [
    "Examples",
    "Layout",
    "Loss",
    "Task",
    "group_task",
    "modular_addition",
    "modular_task",
    "sparse_parity",
]
