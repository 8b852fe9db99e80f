"""Replaying a training step as one CUDA graph, since small models are bound by kernel launches."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from grokmetrics._support.modules import hooks_on
from grokmetrics.optim import layers
from grokmetrics.tasks import Examples

_WARM_UP_STEPS = 3


def check_can_be_replayed(model: nn.Module, optimizer: Optimizer, *, is_scheduled: bool) -> None:
    """A graph replays kernels and no Python, so what Python decides at each step would freeze."""
    device, inner = optimizer.param_groups[0]["params"][0].device, layers(optimizer)[-1]
    if device.type != "cuda":
        raise ValueError(f"cuda_graph is True, but the model is on {device}. Move it to a GPU.")
    for group in optimizer.param_groups:
        is_plain_sgd = type(inner) is torch.optim.SGD
        if not (group.get("capturable") or is_plain_sgd):
            raise ValueError(
                f"cuda_graph is True, but {type(inner).__name__} is not capturable. Use SGD, or "
                "an optimizer of torch's that is built with capturable=True."
            )
        if is_plain_sgd and isinstance(group["lr"], Tensor) and not group["fused"]:
            raise ValueError("cuda_graph is True and lr is a tensor. Build SGD with fused=True.")
        if is_scheduled and not (isinstance(group["lr"], Tensor) and group["lr"].is_cuda):
            raise ValueError(
                f"cuda_graph would freeze lr at {group['lr']}. For a scheduler, build the "
                'optimizer with a tensor: lr=torch.tensor(1e-3, device="cuda").'
            )
    has_hooks = any(map(hooks_on, (*model.modules(), *layers(optimizer))))
    if has_hooks or any(getattr(each, "_backward_hooks", None) for each in model.parameters()):
        raise ValueError(
            "cuda_graph is True, but the model or the optimizer has hooks, which a graph would "
            "stop calling. Remove them, and let the tracker watch no optimizer."
        )


def graphed(update: Callable[[Examples], None], optimizer: Optimizer) -> Callable[[Examples], None]:
    """`update`, whose first calls run as they are and whose later ones replay a recording.

    Every call must pass the same batch.
    """
    device = optimizer.param_groups[0]["params"][0].device
    graph, stream, calls = torch.cuda.CUDAGraph(), torch.cuda.Stream(device), 0

    def replayed(batch: Examples) -> None:
        nonlocal calls
        calls += 1
        if calls <= _WARM_UP_STEPS:  # real steps, which also create the optimizer's state
            stream.wait_stream(torch.cuda.current_stream(device))
            with torch.cuda.stream(stream):
                update(batch)
            torch.cuda.current_stream(device).wait_stream(stream)
            return
        if calls == _WARM_UP_STEPS + 1:
            with torch.cuda.graph(graph, stream=stream):
                update(batch)
        graph.replay()

    return replayed
