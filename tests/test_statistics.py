import itertools

import numpy as np
import pytest
from scipy import stats

from trpo_kfac.reports.curves import aggregate, held
from trpo_kfac.reports.statistics import (
    interquartile_mean,
    mean_interval,
    probability_of_improvement,
    trailing_mean,
)


@pytest.mark.parametrize("count", range(1, 14))
def test_against_scipy_and_plain_loops(count):
    rng = np.random.default_rng(count)
    x, y = rng.integers(5, size=count).astype(float), rng.integers(5, size=4).astype(float)
    assert interquartile_mean(x) == pytest.approx(stats.trim_mean(x, 0.25))
    wins = [1 if a > b else 0.5 if a == b else 0 for a in x for b in y]
    assert probability_of_improvement([(x, y)])[0] == pytest.approx(np.mean(wins))
    assert probability_of_improvement([(x, y), (y, x)])[0] == pytest.approx(0.5)
    np.testing.assert_allclose(trailing_mean(x, 3), [x[max(0, end - 2) : end + 1].mean() for end in range(count)])


def test_the_interval_is_that_of_all_possible_resamples():
    scores = np.array([1.0, 2.5, 4.0, 9.0, 11.0])
    exact = np.percentile([np.mean(draw) for draw in itertools.product(scores, repeat=5)], [2.5, 97.5])
    np.testing.assert_allclose(mean_interval(scores), exact, atol=0.31)
    many = np.random.default_rng(0).normal(size=400)
    assert np.ptp(mean_interval(many)) == pytest.approx(2 * 1.96 * many.std() / 20, rel=0.08)


def test_the_probabilitys_interval_is_that_of_a_plain_bootstrap():
    rng = np.random.default_rng(0)
    x, y = rng.normal(0.5, size=12), rng.normal(size=9)
    draws = [(rng.choice(x, 12)[:, None] > rng.choice(y, 9)).mean() for _ in range(4000)]
    np.testing.assert_allclose(probability_of_improvement([(x, y)])[1:], np.percentile(draws, [2.5, 97.5]), atol=0.03)


def test_one_seed_has_no_interval():
    assert np.isnan([*mean_interval(np.ones(1)), *probability_of_improvement([(np.ones(1), np.ones(3))])[1:]]).all()


def test_against_the_clock_only_a_finished_run_keeps_its_last_value():
    each = [(np.array([0.0, end]), np.full(2, value)) for end, value in ((10, 1.0), (5, 3.0), (5, 100.0))]
    assert aggregate(held(each, [True, True, False])).mean[-1] == 2


def test_a_short_run_counts_up_to_its_end_and_no_further():
    curve = aggregate([(np.array([0.0, 10]), np.array([0.0, 10])), (np.array([0.0, 1, 4]), np.full(3, 2.0))])
    early = curve.x <= 4
    np.testing.assert_allclose(curve.mean, np.where(early, (curve.x + 2) / 2, curve.x))
    np.testing.assert_array_equal([curve.seeds, np.isfinite(curve.low)], [1 + early, early])
