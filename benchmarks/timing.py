"""Timing rivals in turn, and printing ratios."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import torch


def seconds(*rivals: Callable[[], object], rounds: int = 5, warm: bool = True) -> list[float]:
    """Each rival's median time. They alternate, so that a slow spell falls on all of them."""
    times = [[] for _ in rivals]
    for _ in range(rounds + warm):
        for rival, taken in zip(rivals, times, strict=True):
            started = time.perf_counter()
            rival()
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            taken.append(time.perf_counter() - started)
    return [statistics.median(taken[warm:]) for taken in times]


def peak_memory(setup: str, work: str) -> tuple[float, float]:
    """A fresh process's peak resident bytes before and after some work. Linux only."""
    peak = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    code = f"import torch, grokmetrics as gm\nm = gm.measures\n{setup}\n{peak}\n{work}\n{peak}"
    before, after = subprocess.check_output([sys.executable, "-c", code]).split()
    return 1024 * float(before), 1024 * float(after)


def duration(value: float) -> str:
    scale, unit = (1, "s") if value >= 1 else (1e3, "ms") if value >= 1e-3 else (1e6, "µs")
    return f"{float(f'{value * scale:.3g}'):,g} {unit}"


def row(work: str, baseline: str, ours: str, result: str) -> None:
    print(f"| {work} | {baseline} | {ours} | {result} |", flush=True)


def speedup(work: str, baseline: float, ours: float) -> None:
    row(work, duration(baseline), duration(ours), f"{baseline / ours:.1f}×")


def overhead(work: str, baseline: float, extra: float) -> None:
    sign = "+" if extra >= 0 else "−"
    share = f"{extra / baseline:.2%}".replace("-", "−")
    row(work, duration(baseline), f"{sign}{duration(abs(extra))}", share)
