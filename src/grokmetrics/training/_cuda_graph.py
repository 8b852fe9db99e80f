"""Replaying a training step as one CUDA graph, since small models are bound by kernel launches."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.optim import Optimizer

from grokmetrics.tasks import Examples

_WARM_UP_STEPS = 3


def graphed(
    update: Callable[[Examples], None], optimizer: Optimizer, *, is_scheduled: bool
) -> Callable[[Examples], None]:
    """`update`, whose first calls run as they are and whose later ones replay a recording.

    Every call must pass the same batch.
    """
    device = optimizer.param_groups[0]["params"][0].device
    if device.type != "cuda":
        raise ValueError(f"cuda_graph is True, but the model is on {device}. Move it to a GPU.")
    for group in optimizer.param_groups:
        if group.get("capturable") is False:
            raise ValueError("cuda_graph is True. Build the optimizer with capturable=True.")
        if is_scheduled and not (isinstance(group["lr"], Tensor) and group["lr"].is_cuda):
            raise ValueError(
                f"cuda_graph would freeze lr at {group['lr']}. For a scheduler, build the "
                'optimizer with a tensor: lr=torch.tensor(1e-3, device="cuda").'
            )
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
