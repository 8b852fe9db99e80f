"""Loggers for `Tracker(loggers=[...])`. Any function of a row will do as well."""

from collections.abc import Callable
from typing import Any


def tensorboard_logger(writer: Any) -> Callable[[dict[str, float]], None]:
    """Sends rows to a `torch.utils.tensorboard.SummaryWriter`, which stays yours to close."""

    def log(row: dict[str, float]) -> None:
        for name, value in row.items():
            if name != "step":
                writer.add_scalar(name, value, row["step"])

    return log


def wandb_logger(run: Any) -> Callable[[dict[str, float]], None]:
    """Sends rows to the run that `wandb.init` returned, charted against a "step" field.

    W&B's own step may only rise, so a row sent with it could be dropped when you log too.
    """
    defined = {"step"}

    def log(row: dict[str, float]) -> None:
        for name in row.keys() - defined:
            run.define_metric(name, step_metric="step")
            defined.add(name)
        run.log(row)

    return log
