"""The forecast and the advice on stored runs to which nothing was fitted."""

import functools
import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import history_of

import grokmetrics as gm

STORED = Path(__file__).parents[2] / "scripts/runs"


@functools.cache
def runs(source):
    packed = b"".join((STORED / f"{part}-out.jsonl.gz").read_bytes() for part in ("held", "left"))
    lines = map(json.loads, gzip.decompress(packed).splitlines())
    columns = (line["columns"] for line in lines if line["source"] == source)
    return [history_of(each.pop("step"), **each) for each in columns]


def late(source):
    timed = ((run, gm.grokking_times(run).generalized) for run in runs(source))
    return [(run, end) for run, end in timed if (end or 0) >= 1500]


@pytest.mark.parametrize(
    "family", [["normalized transformer"], ["modular", "group"], ["Llama-style decoder"]], ids=str
)
def test_the_interval_covers_and_the_forecast_beats_doubling(family):
    covered, timed = [], [each for source in family for each in late(source)]
    for share in (0.2, 1 / 3, 0.6, 0.8):
        asked = [(gm.forecast(run.until(int(share * end))), end) for run, end in timed]
        ratios = np.array([(found.step or np.inf) / end for found, end in asked])
        if share != 0.6:  # where doubling is nearly right by construction
            assert np.median(np.maximum(ratios, 1 / ratios)) < max(2 * share, 0.5 / share)
        covered += [bool(found.step) and found.low <= end <= found.high for found, end in asked]
    assert 0.7 <= np.mean(covered) <= 0.9


@pytest.mark.full_length
def test_transformers_that_grok_just_within_their_budget_are_kept():
    def is_kept(run, end):
        steps, budget = run.steps[run.steps < end], int(1.05 * end)
        return not any(gm.stopping_advice(run.until(step), budget=budget).stop for step in steps)

    assert np.mean([is_kept(*each) for each in late("normalized transformer")]) >= 0.97


def test_parity_is_not_stopped_on_the_plateau_that_it_leaves_without_warning():
    ((run, end),) = late("parity")
    steps = run.steps[run.steps < end]
    assert not any(gm.stopping_advice(run.until(step), budget=10_000).stop for step in steps)


def test_parity_is_promised_nothing_while_it_is_at_chance():
    early = [run.until(step) for run in runs("parity") for step in (300, 1000)]
    flat = [each for each in early if each["test_accuracy"].max() < 0.55]
    assert len(flat) > 50
    told = [f"{gm.forecast(each)} {gm.stopping_advice(each, budget=10_000)}" for each in flat]
    assert not any(re.search("It should|at all is|Keep going: its chance", each) for each in told)
    assert any(each.startswith("If it generalizes") for each in told)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["normalized transformer", "modular", "parity"])
def test_the_sentences_agree_with_each_other_and_with_their_numbers(source):
    draw, verdicts = np.random.default_rng(0), set()
    for run in runs(source)[:50]:
        for step in draw.choice(run.steps[1:], 3):
            seen, budget = run.until(step), draw.choice([None, int(1.5 * step), 10_000])
            found, advice = gm.forecast(seen), gm.stopping_advice(seen, budget=budget)
            verdicts.add(advice.verdict)
            if advice.verdict == "hopeless":
                assert "cannot tell" not in found.reason
                assert found.step is None or found.low > (budget or 50_000)
            if advice.verdict == "too early":
                assert found.step is None
            if found.step and found.low != found.high:
                assert step < found.low <= found.step <= found.high
            if quoted := re.search(
                r"step ([\d,]+), test accuracy has gone from (\S+)% to (\S+)%", str(found)
            ):
                start = seen.until(int(quoted[1].replace(",", "")))
                truth = [100 * each["test_accuracy"][-1] for each in (start, seen)]
                assert [float(quoted[2]), float(quoted[3])] == pytest.approx(truth, abs=0.051)
    assert verdicts >= {"hopeless", "too early", "keep going"}
