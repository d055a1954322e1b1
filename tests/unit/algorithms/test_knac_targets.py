"""KNAC's lambda-returns and its measure of the critics' bias, against plain loops."""

from types import SimpleNamespace

import numpy as np
import pytest

from trpo_kfac.algorithms.replay.knac.bias import CriticBias
from trpo_kfac.algorithms.replay.knac.targets import lambda_returns


def segments(seed):
    rng = np.random.default_rng(seed)
    (rewards, values, played), kinds = rng.normal(size=(3, 8, 20)), rng.choice(3, (8, 20), p=[0.7, 0.15, 0.15])
    return rewards, values * (kinds != 1), played, kinds > 0  # 1 is a true end, and 2 a time limit


@pytest.mark.parametrize("trace_decay", [0, 0.6, 1])
@pytest.mark.parametrize("seed", range(3))
def test_pengs_returns_are_the_weighted_mean_of_the_n_step_returns(seed, trace_decay):
    rewards, next_values, _, ends = segments(seed)
    found = lambda_returns(rewards, next_values, next_values, ends, 0.9, trace_decay)
    for t, column in np.ndindex(found.shape):
        wanted, paid = 0.0, 0.0
        for n, last in enumerate(range(t, 8)):
            paid += 0.9**n * rewards[last, column]
            is_longest = ends[last, column] or last == 7
            weight = trace_decay**n * (1 if is_longest else 1 - trace_decay)
            wanted += weight * (paid + 0.9 ** (n + 1) * next_values[last, column])
            if is_longest:
                break
        assert found[t, column] == pytest.approx(wanted)


@pytest.mark.parametrize("seed", range(3))
def test_corrected_returns_are_the_q_value_plus_the_decayed_sum_of_its_errors(seed):
    rewards, next_values, played, ends = segments(seed)
    found = lambda_returns(rewards, next_values, played[1:], ends, 0.9, 0.6)
    errors = rewards + 0.9 * next_values - played
    for t, column in np.ndindex(found.shape):
        last = next((k for k in range(t, 8) if ends[k, column]), 7)
        wanted = played[t, column] + sum(0.54 ** (k - t) * errors[k, column] for k in range(t, last + 1))
        assert found[t, column] == pytest.approx(wanted)


def test_the_bias_is_the_mean_prediction_less_the_real_return_over_each_envs_last_episode():
    (rewards, predictions), bias = np.random.default_rng(0).normal(size=(2, 12, 2)), CriticBias(2)
    steps = np.array([[0, 1, 2, 0, 1, 2, 3, 4, 5, 6, 0, 1], [5, 6, 0, 1, 2, 3, 4, 5, 0, 1, 2, 3]]).T
    terminated, truncated = np.zeros((2, 12, 2), bool)
    terminated[[2, 9], 0] = truncated[7, 1] = True
    assert np.isnan(bias.value)
    for part in (slice(5), slice(5, 12)):
        ends = {"terminated": terminated[part], "truncated": truncated[part]}
        bias.add(SimpleNamespace(inputs={"step": steps[part]}, rewards=rewards[part], **ends), predictions[part], 0.9)
    errors = []
    for env, first, last, tail in [(0, 3, 9, rewards), (1, 2, 7, predictions)]:
        for t in range(first, last + 1):
            real = sum(0.9 ** (k - t) * rewards[k, env] for k in range(t, last)) + 0.9 ** (last - t) * tail[last, env]
            errors.append(predictions[t, env] - real)
    assert bias.value == pytest.approx(np.mean(errors))
