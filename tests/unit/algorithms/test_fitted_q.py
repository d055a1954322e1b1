import numpy as np
import pytest

from trpo_kfac.algorithms.fitted_q.estimate import main_components
from trpo_kfac.algorithms.fitted_q.table import Table, expected_returns


@pytest.mark.parametrize("horizon", [1, 2, 7])
def test_following_the_visits_equals_one_weighted_fit_of_q_after_another(horizon):
    rng = np.random.default_rng(horizon)
    cells = np.arange(60) % 5
    table = Table(cells, rng.integers(5, size=60), rng.random(60) > 0.2, rng.normal(size=(60, 2)), np.array([0, 3, 3]))
    weights = rng.exponential(size=60)

    values = np.zeros((5, 2))
    for _ in range(horizon):
        targets = table.rewards + table.continues[:, None] * values[table.next_cells]
        values = np.array([np.average(targets[cells == cell], 0, weights[cells == cell]) for cell in range(5)])
    np.testing.assert_allclose(expected_returns(table, weights, horizon), values[table.first_cells].mean(axis=0))


def test_a_chance_of_ending_gives_the_geometric_sum():
    zeros = np.zeros(4, int)
    table = Table(zeros, zeros, np.array([True, True, True, False]), np.ones((4, 1)), zeros[:1])
    assert expected_returns(table, np.ones(4), 1000) == pytest.approx([4])


def test_the_main_components_of_a_wide_observation_keep_its_largest_variances():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(300, 60)) @ rng.normal(size=(60, 60))
    kept = main_components(columns)
    assert kept.shape[1] < 60
    wanted = np.linalg.svd(columns, compute_uv=False)[: kept.shape[1]] / 60**0.5
    np.testing.assert_allclose(np.linalg.svd(kept, compute_uv=False), wanted)
