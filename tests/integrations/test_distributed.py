"""DDP and FSDP2 on two gloo processes. This file is also the script that each rank runs."""

import os
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch import nn

import grokmetrics as gm

TASK, TABLE = gm.modular_addition(11), gm.EmbeddingTable("0.weight", 11)
WRAPPERS = {
    "projection": lambda o: gm.NormProjection(gm.L2Penalty(o, 0.1), 6),
    "gradients": lambda o: gm.DecoupledDecay(gm.Grokfast(gm.OrthogonalGradients(o)), 0.5),
}

pytestmark = pytest.mark.slow


def run(wrapper, parallelize=lambda model: model, share=slice(None), **options):
    torch.manual_seed(0)
    layers = nn.Embedding(11, 4), nn.Flatten(), nn.Linear(8, 9), nn.ReLU(), nn.Linear(9, 11)
    model = parallelize(nn.Sequential(*layers))
    optimizer = WRAPPERS[wrapper](torch.optim.SGD(model.parameters(), lr=0.1))
    measures = {
        "distance": gm.measures.distance_from(model),
        "norm": gm.parameter_norms,
        "test": lambda model: gm.evaluate(model, *TASK.test),
    }
    tracker = gm.Tracker(model, embedding=TABLE, measures=measures, every=2, **options)
    tracker.watch(optimizer)
    inputs, labels = (part[share] for part in TASK.train)
    for step in range(1, 7):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
        tracker.record(step)
    return tracker.history


def one_rank(rank, folder):
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    store = f"file://{folder}/store"
    dist.init_process_group("gloo", store, timedelta(seconds=120), world_size=2, rank=rank)
    mesh = init_device_mesh("cpu", (2,))

    def shard(model):
        fully_shard(model[2], mesh=mesh)
        return fully_shard(model, mesh=mesh)

    strategies = {
        "ddp": lambda model: torch.compile(
            nn.parallel.DistributedDataParallel(model), backend="eager"
        ),
        "fsdp": shard,
    }
    logged = []
    for strategy, parallelize in strategies.items():
        for wrapper in WRAPPERS:
            name = f"{folder}/{strategy}-{wrapper}"
            history = run(
                wrapper,
                parallelize,
                slice(rank, None, 2),
                path=f"{name}-log{rank}.csv",
                loggers=[logged.append],
            )
            history.save(f"{name}-{rank}.csv")
    assert len(logged) == (6 * len(strategies) if rank == 0 else 0)

    layer = nn.Linear(1, 2, bias=False)
    layer.weight.data = torch.tensor([[3.0], [4.0]])
    assert fully_shard(layer, mesh=mesh).weight.to_local().item() == 3 + rank
    assert gm.weight_norm(layer) == 5
    with pytest.raises(ValueError, match="sharded"):
        gm.ablate(layer, gm.EmbeddingTable("weight", 2), keep=[1])
    dist.barrier()
    dist.destroy_process_group()


def test_every_rank_matches_a_single_process_and_one_writes(tmp_path):
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    ranks = [
        subprocess.Popen([sys.executable, __file__, str(r), tmp_path], env=environment)
        for r in (0, 1)
    ]
    try:
        assert [rank.wait(timeout=240) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    for wrapper in WRAPPERS:
        expected = [pytest.approx(row, rel=1e-4) for row in run(wrapper)]
        for strategy in ("ddp", "fsdp"):
            for file in ("0", "1", "log0"):
                assert (
                    list(gm.History.load(tmp_path / f"{strategy}-{wrapper}-{file}.csv")) == expected
                )
    assert not list(tmp_path.glob("*log1*"))


if __name__ == "__main__":
    one_rank(int(sys.argv[1]), Path(sys.argv[2]))
