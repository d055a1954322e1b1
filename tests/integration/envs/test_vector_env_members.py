"""What the single envs inside a user's vector env get and give: actions, masks, monitors' returns and signals."""

import os
import signal

import numpy as np
import pytest

import trpo_kfac
from tests.support import vector_envs
from tests.support.helpers import TINY, TINY_WORDS, background, wait_until
from trpo_kfac import InputError
from trpo_kfac.config import EnvConfig
from trpo_kfac.envs import gym
from trpo_kfac.envs.factory import make_envs
from trpo_kfac.rollouts.episodes import EpisodeTracker
from trpo_kfac.storage.store import open_source

BOX, CHOICE = gym.spaces.Box(-1, 1, (1,), np.float32), gym.spaces.Discrete(3)


class Eight(gym.Env):
    """Eight steps that pay 1. It shows the sum of its action's numbers."""

    observation_space = gym.spaces.Box(-9, 9, (1,), np.float32)

    def __init__(self, action_space=CHOICE):
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.float32([0]), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.steps += 1
        parts = action.values() if isinstance(action, dict) else action if isinstance(action, tuple) else [action]
        return np.float32([np.hstack(list(parts)).sum()]), 1.0, self.steps == 8, False, {}


class Masked(Eight):
    def action_masks(self):
        return np.arange(3) == self.steps % 3


class EndsEarly(gym.Wrapper):
    """As Atari's wrapper for lost lives: it ends at step 4 too, and then doesn't reset the game."""

    def reset(self, **arguments):
        is_under_way = getattr(self.unwrapped, "steps", 0) == 4
        return (np.float32([0]), {}) if is_under_way else self.env.reset(**arguments)

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        lives = 2 - self.unwrapped.steps // 4
        return observation, reward, terminated or self.unwrapped.steps == 4, truncated, {**info, "lives": lives}


class GivesUp(gym.Wrapper):
    """It ends the game at step 5, with all its lives."""

    def step(self, action):
        observation, reward, _, truncated, info = self.env.step(action)
        return observation, reward, self.unwrapped.steps == 5, truncated, {**info, "lives": 3}


def tenth(env):
    return gym.wrappers.TransformReward(env, lambda reward: reward / 10)


def opened(kind, make):
    return make_envs(EnvConfig(), 0, 1, lambda: vector_envs.batch(kind, make, 2))


@pytest.mark.parametrize("space", [gym.spaces.Tuple([BOX, CHOICE]), gym.spaces.Dict(push=BOX, tool=CHOICE)])
def test_a_vec_env_gets_one_nested_action_for_each_env_from_the_trainer_and_from_predict(tmp_path, space):
    def make():
        return vector_envs.batch("vec_env", lambda: Eight(space), 2)

    with make_envs(EnvConfig(), 0, 1, make) as envs:
        envs.reset()
        assert envs.step(np.array([[0.5, 2], [-0.25, 1]])).observation["vector"].tolist() == [[2.5], [0.75]]
    run = trpo_kfac.train(TINY, ["steps=16"], tmp_path, env=make, progress=False)
    theirs, seen = make(), np.float32([[-3], [3]])
    theirs.reset()
    actions, _ = run.policy.predict(seen, deterministic=True)
    theirs.step(actions)
    for row in range(2):
        single, _ = run.policy.predict(seen[row], deterministic=True)
        np.testing.assert_allclose(*(gym.spaces.flatten(space, each) for each in (actions[row], single)), atol=1e-6)


@pytest.mark.parametrize("kind", ["async", "vec_env in workers"])
@pytest.mark.parametrize("make", [Masked, lambda: tenth(tenth(Masked())), lambda: tenth(Eight())])
def test_masks_are_found_in_workers_and_below_wrappers_that_cannot_be_pickled(kind, make):
    with opened(kind, make) as envs:
        envs.reset()
        mask = envs.step(np.zeros(2)).observation.get("mask")
    assert mask.tolist() == [[False, True, False]] * 2 if isinstance(make().unwrapped, Masked) else mask is None


def test_a_normaliser_is_found_there_too():
    with pytest.raises(InputError, match="running statistics"):
        opened("vec_env in workers", lambda: tenth(gym.wrappers.NormalizeReward(Eight())))


@pytest.mark.parametrize("kind", [*vector_envs.KINDS, "vec_env in workers"])
@pytest.mark.parametrize("wrapper", [tenth, EndsEarly])
def test_an_episode_is_what_a_monitor_below_the_wrappers_reports(kind, wrapper):
    with opened(kind, lambda: wrapper(gym.wrappers.RecordEpisodeStatistics(Eight()))) as envs:
        tracker, episodes = EpisodeTracker(envs, [], "testing"), []
        tracker.reset()
        for _ in range(16):
            assert tracker.step(np.zeros(2)).reward == pytest.approx(0.1 if wrapper is tenth else 1)
            episodes += tracker.finished.values()
    assert [each.score for each in episodes] == pytest.approx([8] * 4) and {each.length for each in episodes} == {8}


@pytest.mark.parametrize("kind", vector_envs.KINDS)
@pytest.mark.parametrize("wrapper", [GivesUp, lambda env: gym.wrappers.TimeLimit(env, 5)])
def test_an_end_above_the_monitor_ends_the_episode_unless_it_is_a_lost_life(kind, wrapper):
    with opened(kind, lambda: wrapper(gym.wrappers.RecordEpisodeStatistics(Eight()))) as envs:
        tracker, episodes = EpisodeTracker(envs, [], "testing"), []
        tracker.reset()
        for _ in range(12):
            tracker.step(np.zeros(2))
            episodes += tracker.finished.values()
    assert [(each.score, each.length) for each in episodes] == [(5, 5)] * 4


def test_or_a_monitor_of_the_whole_batch():
    def make():
        envs = vector_envs.batch("sync", Eight, 2)
        if vector_envs.IS_GYMNASIUM:
            wrappers = gym.wrappers.vector
            return wrappers.TransformReward(wrappers.RecordEpisodeStatistics(envs), lambda rewards: rewards / 10)
        return tenth(gym.wrappers.RecordEpisodeStatistics(envs))

    with make_envs(EnvConfig(), 0, 1, make) as envs:
        envs.reset()
        assert sum(envs.step(np.zeros(2)).score for _ in range(8)) == pytest.approx(8)


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind, number", [("async", signal.SIGTERM), ("async", signal.SIGINT), ("vec_env in workers", signal.SIGHUP)]
)
def test_a_signal_that_ends_the_workers_too_ends_the_run_as_a_signal(tmp_path, kind, number):
    env = ["env.id=tests.support.vector_envs:cart_poles", f"env.kwargs.kind={kind}", "env.kwargs.count=4"]
    with background("train", *TINY_WORDS, *env, "steps=1e8", "--out", tmp_path) as process:
        progress = tmp_path / "progress.csv"
        wait_until(lambda: progress.exists() and progress.read_text().count("\n") > 3)
        os.killpg(process.pid, number)
        printed = process.communicate(timeout=120)[1]
    assert process.returncode == 128 + number and open_source(tmp_path, "last").iteration > 1, printed
    assert "trpo_kfac/" not in printed.replace(str(tmp_path), "")
