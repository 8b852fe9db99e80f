"""Trains the runs on which the forecast and the stopping advice are calibrated and scored."""

import argparse
from pathlib import Path

import corpus
import left_out_transformers
import normalized_transformers
import small_networks

import grokmetrics as gm

PARTS = ("calibration", "held-out", "left-out")


def rebuild(
    out: Path,
    parts: tuple[str, ...] = PARTS,
    *,
    runs: int | None = None,
    steps: int | None = None,
    workers: int | None = None,
) -> None:
    """Each run is kept in results/corpus as it ends, so that a second call goes on from there."""
    for part in parts:
        finished = []
        for kind in (small_networks, normalized_transformers, left_out_transformers):
            if part in kind.RUNS:
                drawn = kind.settings(part, runs or kind.RUNS[part])
                wanted = [each | {"steps": steps or kind.BUDGET} for each in drawn]
                folder = Path("results/corpus", part, kind.__name__)
                finished += gm.sweep(kind.run, wanted, directory=folder, workers=workers)
        corpus.write(out / f"{part}.jsonl.gz", finished)
        print(f"{part}: {len(finished)} runs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=corpus.FOLDER)
    parser.add_argument("--part", dest="parts", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--runs", type=int, help="of each kind in each part, for a trial")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--workers", type=int)
    rebuild(**vars(parser.parse_args()))
