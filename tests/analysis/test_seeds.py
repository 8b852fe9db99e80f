"""Times over seeds, and between two conditions."""

import numpy as np
import pytest
from helpers import history_of, made_up_run, timed
from scipy import stats

import grokmetrics as gm
from grokmetrics.analysis import GrokkingTimes


@pytest.mark.parametrize("early", [[], [10]])
def test_runs_that_were_cut_off_at_once_give_no_upper_end(early):
    times = [gm.analysis.GrokkingTimes(1, step, None, 50) for step in [None] * 5 + early + [1000]]
    assert gm.summarize_times(times).high is None


@pytest.mark.parametrize("seeds", [1, 2, 3, 6, 20])
def test_the_medians_interval_covers_or_says_too_few(seeds):
    draws = 5000 * np.random.default_rng(0).lognormal(0, 0.5, (300, seeds))
    summaries = [
        gm.summarize_times(timed(each.round(-3))) for each in draws[: 300 if seeds > 5 else 1]
    ]
    if seeds <= 5:
        assert (summaries[0].low, summaries[0].high) == (None, None)
        assert "too few seeds" in summaries[0].note
    else:
        assert np.mean([each.low <= 5000 <= each.high for each in summaries]) >= 0.95


def test_kaplan_meier_matches_the_leukemia_trial():
    # Freireich et al. (1963), 6-MP arm: median 23 weeks, with a log-log interval from 13.
    events, censored = (
        [6, 6, 6, 7, 10, 13, 16, 22, 23],
        [6, 9, 10, 11, 17, 19, 20, 25, 32, 32, 34, 35],
    )
    times = [GrokkingTimes(0, t, None, t) for t in events] + [
        GrokkingTimes(0, None, None, t) for t in censored
    ]
    summary = gm.summarize_times(times)
    assert (summary.median, summary.low, summary.high, summary.censored) == (23, 13, None, 12)


def test_unfinished_runs_are_censored_not_dropped():
    fast, dead = made_up_run(2000), made_up_run()
    assert gm.summarize_times([fast, dead, dead]).median is None
    assert gm.summarize_times([dead]).median is None
    assert gm.summarize_times([fast]).median == gm.grokking_times(fast).generalized


def test_without_censoring_it_is_mann_whitney_and_hodges_lehmann():
    first, second = (
        np.array([900, 1500, 1210, 2600, 1130]),
        np.array([2000, 3100, 2450, 5200, 1400, 4000]),
    )
    found, ratios = (
        gm.compare_times(timed(first), timed(second)),
        np.sort((first[:, None] / second).ravel()),
    )
    assert found.p_value == pytest.approx(stats.mannwhitneyu(first, second, method="exact").pvalue)
    assert found.ratio == pytest.approx(np.sqrt(ratios[14] * ratios[15]))
    assert (found.low, found.high) == pytest.approx((ratios[3], ratios[-4]))  # the table's U is 3
    assert gm.compare_times(timed(second), timed(first)).ratio == pytest.approx(1 / found.ratio)


@pytest.mark.slow
def test_the_interval_covers_under_censoring():
    draws = 1000 * np.random.default_rng(0).lognormal(0, 0.4, (60, 2, 5))
    found = [gm.compare_times(timed(a, 2500), timed(2 * b, 2500)) for a, b in draws]
    assert np.mean([each.low <= 0.5 <= each.high for each in found]) >= 0.93
    assert np.median([each.ratio for each in found if each.ratio]) == pytest.approx(0.5, rel=0.1)


def test_few_seeds_and_unfinished_conditions_claim_no_more_than_they_show():
    for seeds in (1, 3):
        few = gm.compare_times(timed([1000] * seeds), timed([9000] * seeds))
        assert few.p_value >= 0.1
        assert "not clearly" in str(few)
    never = gm.compare_times(timed([900, 1000, 1100, 1200, 1300]), timed([np.inf] * 5, 5000))
    assert (never.ratio, never.low) == (None, 0)
    assert never.high < 0.3
    assert never.p_value < 0.01
    assert gm.compare_times(timed([np.inf] * 5, 5000), timed([np.inf] * 5, 900)).p_value == 1


def test_time_can_be_any_column():
    def runs(pace):
        return [
            history_of([0, s], test_accuracy=[0, 1], seconds=[0, pace * s]) for s in (90, 100, 110)
        ]

    assert gm.compare_times(runs(3), runs(1)).ratio == pytest.approx(1)
    assert gm.compare_times(runs(3), runs(1), clock="seconds").ratio == pytest.approx(3)


def test_the_note_on_too_few_seeds_agrees_with_their_number():
    summary = gm.summarize_times(timed([3000, 3100, 3200, 3300]) + timed([np.inf] * 6, 2500))
    assert summary.note.endswith("only 4 of these 10 ran until the first generalized")


@pytest.mark.full_length
def test_a_comparisons_words_interval_and_p_value_agree_where_steps_tie():
    draw, verdicts = np.random.default_rng(0), set()
    for _ in range(25):
        first, second = (timed(draw.normal(mean, 70, 7).round(-2)) for mean in (1000, 1090))
        found = gm.compare_times(first, second)
        is_clear = "not clearly" not in str(found)
        assert is_clear == (found.p_value <= 0.05)
        assert found.high <= 1 if is_clear else found.low <= 1 <= found.high
        verdicts.add((is_clear, found.high == 1))
    assert verdicts >= {(True, True), (False, False)}


@pytest.mark.full_length
def test_stopping_one_side_early_makes_no_false_positives():
    def stopped_if_hopeless(steps):
        given_up = GrokkingTimes(0, None, None, 2500, forgone_until=10_000)
        return [each if each.generalized else given_up for each in timed(steps, 10_000)]

    draw = np.random.default_rng(0)
    draws = np.where(draw.random((100, 2, 6)) < 0.5, np.inf, draw.lognormal(8.2, 0.3, (100, 2, 6)))
    found = [gm.compare_times(stopped_if_hopeless(a), timed(b, 10_000)) for a, b in draws]
    assert np.mean([each.p_value <= 0.05 for each in found]) <= 0.05


def test_paired_without_censoring_is_wilcoxons_test():
    first, second = np.random.default_rng(0).integers(900, 5000, (2, 9))
    found, logs = gm.compare_times(timed(first), timed(second), paired=True), np.log(first / second)
    assert found.p_value == pytest.approx(stats.wilcoxon(logs, method="exact").pvalue)
    walsh = np.exp(np.sort([(a + b) / 2 for i, a in enumerate(logs) for b in logs[i:]]))
    assert found.ratio == pytest.approx(np.median(walsh))
    assert (found.low, found.high) == pytest.approx((walsh[5], walsh[-6]))  # the table's T is 5


@pytest.mark.full_length
@pytest.mark.parametrize(("ratio", "end"), [(1, 4000), (0.7, np.inf), (0.5, 4000)])
def test_the_paired_interval_covers_where_seeds_differ_more_than_conditions(ratio, end):
    draw, found = np.random.default_rng(0), []
    for _ in range(100):
        first, second = 3000 * draw.lognormal(0, 0.6, 8) * draw.lognormal(0, 0.1, (2, 8))
        found.append(gm.compare_times(timed(ratio * first, end), timed(second, end), paired=True))
    assert np.mean([each.low <= ratio <= each.high for each in found]) >= 0.93
    clear = np.mean([each.p_value <= 0.05 for each in found])
    assert clear <= 0.07 if ratio == 1 else clear > 0.7


def test_pairs_are_matched_by_seed_and_too_few_are_named():
    def runs(seeds, factor):
        steps = {seed: int(factor * 100 * 2**seed) for seed in seeds}
        rows = {s: history_of([0, step], test_accuracy=[0, 1]) for s, step in steps.items()}
        return [gm.Run({"seed": seed}, history) for seed, history in rows.items()]

    found = gm.compare_times(runs(range(7), 0.9), runs([5, 0, 3, 1, 4, 2], 1), paired=True)
    assert (found.ratio, found.p_value) == pytest.approx((0.9, 2 / 2**6))
    assert str(found).endswith("same seed: 1.")
    assert "not clearly" in str(gm.compare_times(runs(range(6), 0.9), runs(range(6), 1)))
    for count in (1, 5):
        few = gm.compare_times(runs(range(count), 0.9), runs(range(count), 1), paired=True)
        assert (few.low, few.high) == (0, np.inf)
        assert (
            f"too few pairs: 95% takes 6 in which a run generalized, and these have {count}"
            in few.note
        )
    never = timed([np.inf] * 8, 900)
    assert "these have 0" in str(gm.compare_times(never, never, paired=True))
    for sides in ((runs([0], 1), runs([1], 1)), (timed([5, 6]), timed([5]))):
        with pytest.raises(ValueError, match="cannot be matched"):
            gm.compare_times(*sides, paired=True)
