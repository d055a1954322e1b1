"""What a user's wrapper sees, and the state in wrappers and envs that would make scores wrong."""

import numpy as np
import pytest

from tests.support.toy_envs import Toy, spaces
from trpo_kfac import InputError
from trpo_kfac.config import load_config
from trpo_kfac.envs import gym
from trpo_kfac.envs.factory import make_envs
from trpo_kfac.envs.python.single import make_single


def config(*words):
    return load_config({"env.id": "CartPole-v1", "env.backend": "gym", "env.num_envs": 2}, words).env


def play(env_config, factory=None, steps=4):
    with make_envs(env_config, 0, 1, factory) as envs:
        envs.reset()
        space = envs.spaces.action
        return [envs.step(np.zeros((envs.num_envs, *space.shape), space.dtype)) for _ in range(steps)]


class Jitter(gym.ObservationWrapper):
    def observation(self, observation):
        return np.float32(observation + self.np_random.normal())


class OwnStatistics(gym.ObservationWrapper):
    def __init__(self, env, rate=0.1):
        super().__init__(env)
        self.mean, self.var, self.rate = 0.0, 1.0, rate

    def observation(self, observation):
        self.mean = self.mean + self.rate * (observation - self.mean)
        return observation - self.mean


@pytest.mark.parametrize("env", ["CartPole-v1", "tests.support.toy_envs:Toy", "tests.support.toy_envs:OldApi"])
def test_a_wrappers_random_numbers_follow_the_seed(env):
    first, second = (play(config(f"env.id={env}", f"env.wrappers={__name__}:Jitter"))[-1] for _ in range(2))
    np.testing.assert_array_equal(first.observation["vector"], second.observation["vector"])


def test_a_wrapper_reads_and_sets_the_envs_own_attributes():
    toy = Toy()
    toy.steps, toy.render_mode, toy._hidden = 7, "ansi", 8
    below = make_single(config(f"env.wrappers={__name__}:Jitter"), lambda: toy).outer.env
    below.length = 9
    assert (below.steps, below.render_mode, below._hidden, toy.length) == (7, "ansi", 8, 9)
    assert below.np_random is toy.np_random


@pytest.mark.parametrize("name", ["NormalizeObservation", "NormalizeReward", "OwnStatistics"])
def test_running_statistics_are_refused_with_ours_named(name):
    module = __name__ if name == "OwnStatistics" else f"{gym.__name__}.wrappers"
    with pytest.raises(InputError, match=rf"{name} keeps running statistics.*inputs\.normalize"):
        play(config(f"env.wrappers={module}:{name}"))


class Welford(gym.Wrapper):
    def __init__(self, env, only_logs=False):
        super().__init__(env)
        self.mu, self.n, self.only_logs = 0.0, 0, only_logs

    def step(self, action):
        observation, *rest = self.env.step(action)
        self.n += 1
        self.mu = self.mu + (observation - self.mu) / self.n
        return (observation if self.only_logs else observation - self.mu, *rest)


def test_statistics_that_are_fixed_or_only_logged_are_not():
    with pytest.raises(InputError, match="Welford keeps running statistics"):
        play(config(f"env.wrappers={__name__}:Welford"))
    assert play(config(f"env.wrappers=[{{id: '{__name__}:Welford', kwargs: {{only_logs: true}}}}]"))
    assert len(play(config(f"env.wrappers=[{{id: '{__name__}:OwnStatistics', kwargs: {{rate: 0}}}}]"))) == 4


class Simulator:
    def __init__(self, keeps_time):
        self.time, self.keeps_time = 0, keeps_time

    def step(self):
        self.time += self.keeps_time


class Simulated(Toy):
    def __init__(self, simulator):
        super().__init__()
        self.simulator = simulator

    def pay(self, action):
        self.simulator.step()
        return 1.0


def test_copies_may_share_a_model_but_no_simulator():
    model, simulator = Simulator(keeps_time=False), Simulator(keeps_time=True)
    assert play(config(), lambda: Simulated(model)) and play(config(), lambda: Simulated(Simulator(True)))
    with pytest.raises(InputError, match="share one simulator, `simulator`"):
        play(config(), lambda: Simulated(simulator))


def test_a_longer_time_limit_replaces_the_one_that_a_factory_brings():
    steps = play(config("env.max_episode_steps=4"), lambda: gym.make("Pendulum-v1", max_episode_steps=2))
    assert [step.truncated.all() for step in steps] == [False, False, False, True]


class ByMethod(Toy):
    action_space = spaces.Discrete(3)

    def action_mask(self):
        return [1, 0, 1]


class ByInfo(Toy):
    action_space = spaces.Discrete(3)

    def reset(self, **arguments):
        return super().reset(**arguments)[0], self.info()

    def info(self):
        return {"action_masks": [1, 0, 1]}


@pytest.mark.parametrize("env", [ByMethod, ByInfo])
def test_a_mask_is_found_under_either_name(env):
    assert play(config(), env)[0].observation["mask"].tolist() == [[True, False, True]] * 2
