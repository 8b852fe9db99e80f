"""Adapters around `Tracker`. The framework callbacks are in `.lightning` and `.huggingface`."""

from grokmetrics.integrations._loggers import tensorboard_logger, wandb_logger

__all__ = ["tensorboard_logger", "wandb_logger"]
