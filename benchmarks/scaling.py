"""Histories, analysis and the report: what ten times the input costs in time and memory."""

import tempfile
import tracemalloc
from functools import partial

import numpy as np
from timing import duration, row, seconds

import grokmetrics as gm


def made_up_rows(count: int) -> list[dict]:
    x, noise = np.linspace(0, 1, count), np.random.default_rng(0).random(count) / 1000
    columns = {
        "train_loss": 4 * np.exp(-100 * x) + noise,
        "train_accuracy": np.minimum(50 * x, 1),
        "test_loss": 9 - 8 * x + noise,
        "test_accuracy": np.minimum(x**4 * 2, 1),
        "weight_norm": 88 - 30 * x + noise,
        "wave_share": 0.2 + 0.3 * x + noise,
    }
    values = enumerate(np.stack(list(columns.values()), 1).tolist())
    return [{"step": step, **dict(zip(columns, each, strict=True))} for step, each in values]


def peak(work) -> int:
    tracemalloc.start()
    work()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return most


def tenfold(label: str, small, large) -> None:
    less, more = seconds(small, large, rounds=3)
    result = f"{more / less:.1f}× the time, {peak(large) / peak(small):.1f}× the memory"
    row(label, duration(less), duration(more), result)


def page(runs) -> str:
    return gm.Report(runs).html()


def main() -> None:
    rows = [made_up_rows(count) for count in (10**5, 10**6)]
    tenfold("`History(rows)`, 0.1M then 1M rows", *(partial(gm.History, each) for each in rows))
    histories = [gm.History(each) for each in rows]
    del rows
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("csv", "jsonl"):
            paths = [f"{folder}/{len(history)}.{suffix}" for history in histories]
            tenfold(
                f"`save`, {suffix}", *map(partial, (h.save for h in histories), paths, strict=True)
            )
            tenfold(f"`load`, {suffix}", *(partial(gm.History.load, path) for path in paths))
    for analyze in (gm.grokking_times, gm.find_events, gm.four_questions):
        tenfold(f"`{analyze.__name__}`", *(partial(analyze, history) for history in histories))
    # Halfway through, the run has not generalized, so there is something to forecast.
    unfinished = [history.until(len(history) // 2) for history in histories]
    for analyze in (gm.forecast, gm.stopping_advice):
        label = f"`{analyze.__name__}`, 50k then 500k rows"
        tenfold(label, *(partial(analyze, history) for history in unfinished))
    tenfold("`Report`, 0.1M then 1M rows", *(partial(page, history) for history in histories))

    history = gm.History(made_up_rows(10_000))
    runs = [gm.Run({"decay": seed % 2, "seed": seed}, history) for seed in range(100)]
    few_and_many = runs[:10], runs
    like = (partial(gm.forecast, history.until(5_000), like=each) for each in few_and_many)
    tenfold("`forecast(like=)`, 10 then 100 runs of 10,000 rows", *like)
    tenfold("`Report`, the same runs", *(partial(page, each) for each in few_and_many))
