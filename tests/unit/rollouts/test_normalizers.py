"""The normalisers against plain loops, and what they make of outliers."""

import numpy as np
import pytest

from trpo_kfac.config import load_config
from trpo_kfac.config.schema import InputsConfig
from trpo_kfac.rollouts import discount
from trpo_kfac.rollouts.episode_clock import StepEstimate
from trpo_kfac.rollouts.normalizers import ObservationNormalizer, RewardNormalizer
from trpo_kfac.rollouts.outliers import UsualRange


def taking_in(rewards, settings=None, terminated=False):
    """One episode in each column, in two batches."""
    normalizer, rewards = RewardNormalizer(load_config(settings)), np.float64(rewards).reshape(len(rewards), -1)
    steps = np.indices(rewards.shape)[0]
    normalizer.fixed_length.load_state({})  # as if episodes had had several lengths
    for part in np.array_split(np.arange(len(rewards)), 2):
        normalizer.update(rewards[part], np.full(rewards[part].shape, terminated), steps[part])
    return normalizer


@pytest.mark.parametrize(
    ("scale", "rewards", "expected"),
    [("return", [2, 5], 2), ("reward", [1, 5], 2), ("none", [1, 5], 1), ("reward", [7, 7], 7), ("reward", [0, 0], 1)],
)
def test_reward_scale(scale, rewards, expected):
    assert taking_in(rewards, {"rewards.scale": scale, "gamma": 0.5}, terminated=True).scale == expected


@pytest.mark.parametrize("seed", range(3))
def test_the_return_of_an_episode_that_terminates_is_the_same_after_centring(seed):
    rng = np.random.default_rng(seed)
    normalizer = taking_in(rng.normal(5, 1, (20, 3)), {"gamma": 0.9})
    normalizer.horizon_factor = 1 + seed
    gamma, rewards = 1 - 0.1 / normalizer.horizon_factor, rng.normal(5, 1, 7)
    returns = discount(normalizer(rewards, np.arange(7) == 6), gamma)
    assert 4 < normalizer.offset < 6
    np.testing.assert_allclose(normalizer.in_env_units(returns, np.arange(7)), discount(rewards, gamma))


@pytest.mark.parametrize(
    "settings",
    [
        {"gamma": 1},
        {"rewards.clip": 10, "exploration.adaptive": False},
        {"rewards.scale": "none"},
        {"rollout.bootstrap_time_limits": False},
    ],
)
def test_rewards_are_not_centred_where_that_would_change_the_task(settings):
    assert taking_in([3, 4, 5, 6], settings).offset == 0


def test_the_usual_range_is_that_of_a_sort():
    values, usual = np.random.default_rng(0).standard_cauchy(200), UsualRange()
    for piece in np.split(values, [1, 2, 50]):
        usual.update(piece)
    np.testing.assert_array_equal(usual.bounds, np.sort(values, axis=0)[[2, -3]])


def test_a_large_reward_counts_in_full_once_it_has_come_three_times():
    rewards, counted = np.arange(40.0) % 2, []
    for times in (1, 2, 3):
        rewards[30 + times] = 1e5
        normalizer = taking_in(rewards, terminated=True)
        counted.append(normalizer(np.array(1e5), np.array(False)) * normalizer.scale)
    assert counted == pytest.approx([11, 11, 1e5])


@pytest.mark.parametrize(("usual", "later"), [(1, 1), (0, 1), (-1, -1)])
def test_a_freak_among_constant_rewards_is_forgotten_once_the_task_shows_its_scale(usual, later):
    def scale(freak):
        normalizer, steps = RewardNormalizer(load_config({"rewards.scale": "largest"})), np.zeros((8, 1))
        normalizer.update(np.r_[[usual] * 7, freak][:, None], steps > 0, steps)
        normalizer.update(np.full((8, 1), later), steps == 0, steps)
        return normalizer.scale

    assert scale(-99_999) == pytest.approx(scale(usual))


def test_a_freak_in_a_constant_column_is_forgotten_once_that_varies():
    normalizer, later = ObservationNormalizer(InputsConfig(), np.ones(1, bool)), np.arange(8.0)[:, None]
    normalizer.update(np.r_[[0.0] * 7, 1e9][:, None])
    normalizer.update(later)
    assert normalizer(later).std() == pytest.approx(1)


@pytest.mark.parametrize(
    ("usual", "sentinels", "share"),
    [
        ("normal", [-1e7], 0.002),
        ("normal", [-9999, -8888, 9999], 0.05),
        ("normal", [-999], 0.3),
        ("counts", [65535], 0.1),
        ("flag", [-999], 0.05),
    ],
)
def test_a_sentinel_sets_no_scale_however_often_it_comes(usual, sentinels, share):
    rng, normalizer = np.random.default_rng(0), ObservationNormalizer(InputsConfig(), np.ones(1, bool))
    draws = {"normal": rng.normal(20, 5, 5000), "counts": rng.poisson(0.3, 5000), "flag": rng.integers(2, size=5000)}
    readings = np.float32(draws[usual])[:, None]
    seen = np.where(rng.random(readings.shape) < share, rng.choice(sentinels, readings.shape), readings)
    for batch in np.split(seen, 10):
        normalizer.update(batch)
    assert 0.5 < normalizer(readings).std() < 1.1
    assert abs(normalizer(np.float32([sentinels[:1]]))) == 10


@pytest.mark.parametrize("kind", ["drifting", "mostly zero", "skewed", "stepping"])
def test_an_honest_sensor_gets_its_plain_moments(kind):
    rng, normalizer = np.random.default_rng(0), ObservationNormalizer(InputsConfig(), np.ones(1, bool))
    readings = {
        "drifting": np.geomspace(1, 1e6, 5000) * rng.normal(size=5000),
        "mostly zero": 500 * rng.random(5000) * (rng.random(5000) < 0.03),
        "skewed": rng.exponential(size=5000),
        "stepping": np.repeat(np.arange(10.0), 500),
    }[kind][:, None]
    for batch in np.split(readings, 10):
        normalizer.update(batch)
    assert 1 / normalizer.scale == pytest.approx(readings.std(), rel=0.01)


def test_stored_moments_without_their_values_are_kept_and_still_tell_a_sentinel():
    normalizer = ObservationNormalizer(InputsConfig(), np.ones(1, bool))
    normalizer.load_state({"count": 10_000, "mean": np.zeros(1), "variance": np.ones(1)})
    normalizer.update(np.float32([[0.001], [0.002], [0.003], [-1e7]]))
    assert normalizer.scale == pytest.approx(1, rel=0.01)


def test_a_constant_leaves_episodes_of_one_length_and_comes_back_in_their_values():
    rewards, steps = np.random.default_rng(0).normal(size=(7, 3)), np.indices((7, 3))[0]
    shaped = []
    for wage in (0, 100):
        normalizer = RewardNormalizer(load_config({"gamma": 0.9}))
        normalizer.update(rewards + wage, steps == 6, steps)
        shaped.append(normalizer(rewards + wage, steps == 6))
        values = normalizer.in_env_units(discount(shaped[-1], 0.9), steps)
        np.testing.assert_allclose(values, discount(rewards + wage, 0.9))
    np.testing.assert_allclose(*shaped, atol=1e-9)


@pytest.mark.parametrize("length", [5, 9])
def test_the_constant_counts_again_once_an_episode_has_had_another_length(length):
    normalizer = RewardNormalizer(load_config({"gamma": 0.9}))
    for each in (7, length):
        steps = np.arange(each)[:, None]
        normalizer.update(np.full(steps.shape, 3.0), steps == each - 1, steps)
    returns = discount(normalizer(np.full(steps.shape, 3.0), steps == length - 1), 0.9)
    np.testing.assert_allclose(normalizer.in_env_units(returns, 0), discount(np.full(steps.shape, 3.0), 0.9))


def test_the_step_is_read_from_the_column_that_counts_it():
    rng, estimate = np.random.default_rng(0), StepEstimate(3)
    steps = np.sort(rng.integers(50, size=300))
    vectors = np.column_stack([steps + rng.normal(size=300), 1000 - 0.5 * steps, np.ones(300)])
    for part in np.split(np.arange(300), [1, 100]):
        estimate.update(vectors[part], steps[part])
    shift, scale = np.array([1, 990, 1]), np.array([2, 0.1, 1])
    np.testing.assert_allclose(estimate((vectors - shift) * scale, shift, scale)[0], steps, atol=1e-2)


@pytest.mark.parametrize("kind", ["one-hot", "sine and cosine", "hidden"])
def test_the_step_is_read_from_other_clocks_or_else_taken_as_the_mean(kind):
    rng, steps = np.random.default_rng(0), np.arange(4800) % 24
    angles, noise = 2 * np.pi * steps / 24, rng.normal(size=(4800, 1))
    clocks = {"one-hot": np.eye(24)[steps], "sine and cosine": np.c_[np.sin(angles), np.cos(angles)], "hidden": noise}
    vectors = clocks[kind]
    estimate, width = StepEstimate(vectors.shape[1]), vectors.shape[1]
    estimate.update(vectors, steps)
    found, error = estimate(vectors, np.zeros(width), np.ones(width))
    expected, expected_error = (11.5, steps.std()) if kind == "hidden" else (steps, 0)
    assert np.abs(found - expected).mean() < 0.4 and error == pytest.approx(expected_error, abs=0.4)


def test_a_clip_bounds_the_reward_less_its_offset_and_not_what_a_true_end_gets_back():
    normalizer = taking_in([-1, -1, -1, -1], {"rewards.clip": 2})
    assert normalizer(np.array([-1.0, 9, -1]), np.array([False, False, True])) == pytest.approx([0, 2, 99])


def test_each_column_is_standardised_whatever_its_size_and_a_constant_stays_zero():
    noise = np.random.default_rng(0).normal(size=(300, 1))
    vectors = np.float32(noise * [1, 1e-9, 1e9, 0] + [0, 0, 0, 0.1])
    normalizer = ObservationNormalizer(InputsConfig(), np.ones(4, bool))
    normalizer.update(vectors)
    np.testing.assert_allclose(normalizer(vectors), (noise - noise.mean()) / noise.std() * [1, 1, 1, 0], atol=1e-3)


def test_stored_moments_without_the_mark_keep_their_epsilon():
    normalizer = ObservationNormalizer(InputsConfig(), np.ones(1, bool))
    normalizer.load_state({"count": 9, "mean": np.zeros(1), "variance": np.zeros(1)})
    assert normalizer(np.array([[1e-4]])) == pytest.approx(1)


def test_noise_is_put_below_zero_only_under_the_largest_scale():
    noise, ends, steps = -np.random.default_rng(0).random((256, 16)), np.zeros((256, 16), bool), np.ones((256, 16))
    offsets = []
    for scale, rewards in (("largest", noise), ("largest", np.sort(noise, axis=0)), ("return", noise)):
        normalizer = RewardNormalizer(load_config({"rewards.scale": scale}))
        normalizer.update(rewards, ends, steps)
        offsets.append(normalizer.offset)
    np.testing.assert_allclose(offsets, [-0.1, -0.5, -0.5], atol=0.02)
