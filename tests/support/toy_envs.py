"""Scripted envs with known answers."""

import os
import signal
import time

import numpy as np
import psutil

from trpo_kfac.envs.python.library import gym

spaces = gym.spaces


def box(low, high, shape=None, dtype=np.float32):
    if shape is None:
        low, high = np.array(low, dtype), np.array(high, dtype)
    return spaces.Box(low, high, shape, dtype)


class Toy(gym.Env):
    """Ends after `length` steps. Subclasses say what is seen and what is paid."""

    observation_space = box(-np.inf, np.inf, (2,))
    action_space = box(-1, 1, (1,))

    def __init__(self, length=5, truncates=False):
        self.length, self.truncates = length, truncates
        self.t = self.total = 0
        self.rng = np.random.default_rng(0)

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        reward = self.pay(action)
        self.t += 1
        self.total += 1
        over = self.t == self.length
        return self.observe(), reward, over and not self.truncates, over and self.truncates, self.info()

    def observe(self):
        return np.array([self.t, 1], np.float32)

    def pay(self, action):
        return 1.0

    def info(self):
        return {"t": self.t}


class Constant(Toy):
    def __init__(self, reward=1.0, **kwargs):
        super().__init__(**kwargs)
        self.reward = reward

    def observe(self):
        return np.ones(2, np.float32)

    def pay(self, action):
        return self.reward


class Ragged(Constant):
    """Its episodes are by turns one step shorter and longer."""

    def reset(self, **keywords):
        self.length ^= 1
        return super().reset(**keywords)


class Target(Toy):
    """Pays for an action near the first of two random numbers, which it shows around `offset`."""

    def __init__(self, offset=0.0, drift=0.0, scale=1.0, **kwargs):
        super().__init__(**kwargs)
        self.offset, self.drift, self.scale = offset, drift, scale

    def observe(self):
        self.goal = self.rng.uniform(-0.5, 0.5, 2)
        return self.goal + self.offset + self.drift * self.total

    def pay(self, action):
        return -self.scale * float(action[0] - self.goal[0]) ** 2

    def info(self):
        return {"is_success": self.goal[0] > 0}


class IllConditioned(Target):
    """A constant column, two equal columns and one of size 1e8."""

    observation_space = box(-np.inf, np.inf, (4,))

    def observe(self):
        first, second = super().observe()
        return np.array([3.0, first, first, 1e8 * second])


class GlobalRandom(Target):
    def observe(self):
        self.goal = np.random.uniform(-0.5, 0.5, 2)
        return self.goal


class SameArray(Toy):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.array = np.zeros(2, np.float32)

    def observe(self):
        self.array[:] = self.t, 1
        return self.array


class Lives(Toy):
    """Three lives of two steps, with a reward of 10 in each."""

    def __init__(self):
        super().__init__(length=6)

    def pay(self, action):
        return 10.0 * (self.t % 2 == 0)

    def info(self):
        return {"lives": 3 - self.t // 2}


class Faulty(Target):
    """Does `fault` on its `at`-th step."""

    def __init__(self, fault="raise", at=20):
        super().__init__()
        self.fault, self.at = fault, at

    def step(self, action):
        observation, reward, *rest = super().step(action)
        if self.total == self.at:
            if self.fault == "raise":
                raise ZeroDivisionError("the simulator broke")
            if self.fault == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.fault == "hang":
                time.sleep(600)
            field, value = self.fault.split()
            reward = float(value) if field == "reward" else reward
            observation[1] = float(value) if field == "observation" else observation[1]
        return (observation, reward, *rest)


class OldApi:
    """gym before 0.26, and not even a subclass."""

    observation_space, action_space = Toy.observation_space, Toy.action_space

    def __init__(self, **kwargs):
        self.inner, self.pending_seed = Target(**kwargs), None

    def seed(self, seed):
        self.pending_seed = seed

    def reset(self):
        seed, self.pending_seed = self.pending_seed, None
        return self.inner.reset(seed=seed)[0]

    def step(self, action):
        observation, reward, terminated, truncated, _ = self.inner.step(action)
        return observation, reward, terminated or truncated, {"TimeLimit.truncated": truncated}


class AnySpaces(Toy):
    """Shows samples of its observation space, and raises unless an action is exactly as declared."""

    def __init__(self, observation_space=None, action_space=None):
        super().__init__()
        self.observation_space = observation_space or Toy.observation_space
        self.action_space = action_space or Toy.action_space
        self.observation_space.seed(0)

    def observe(self):
        return self.observation_space.sample()

    def pay(self, action):
        require_declared(self.action_space, action)
        return float(np.tanh(np.ravel(action)[0])) + self.rng.normal()


def require_declared(space, action):
    assert (action.shape, action.dtype) == (space.shape, space.dtype), (action, space)
    assert space.contains(action), (action, space)


class Spot(Toy):
    """A one-step task: say whether a bright spot is in the left or the right half of a noisy picture."""

    observation_space = box(0, 255, (12, 12, 3), np.uint8)
    action_space = spaces.Discrete(2)

    def __init__(self):
        super().__init__(length=1)

    def observe(self):
        image, (row, column) = self.rng.integers(40, size=(12, 12, 3), dtype=np.uint8), 2 * self.rng.integers(6, size=2)
        image[row : row + 2, column : column + 2] = 255
        self.side = column >= 6
        return image

    def pay(self, action):
        return float(action == self.side)


class Painter(Target):
    """Renders a frame of odd size whose red shows the step."""

    def render(self):
        return np.full((15, 21, 3), (50 * self.t % 256, 0, 200), np.uint8)


class TimesHundred(gym.RewardWrapper):
    def reward(self, reward):
        return 100 * reward


gym.register("ToyTarget-v0", entry_point=Target, max_episode_steps=3)


class Gated(Target):
    """After `at` steps it waits for as long as the file `gate` exists. Then, if `trap` exists, it breaks."""

    def __init__(self, gate="", trap="", at=40, **kwargs):
        super().__init__(**kwargs)
        self.gate, self.trap, self.at = gate, trap, at

    def step(self, action):
        while self.total >= self.at and os.path.exists(self.gate):
            time.sleep(0.02)
        if self.total >= self.at and os.path.exists(self.trap):
            raise ZeroDivisionError("the simulator broke")
        return super().step(action)


class Whereabouts(Toy):
    """Shows its step, and its process, and the raylet that this descends from."""

    observation_space = box(-np.inf, np.inf, (3,))

    def observe(self):
        raylet = next(parent for parent in psutil.Process().parents() if parent.name() == "raylet")
        return np.array([self.t, os.getpid(), raylet.pid], np.float32)


class EndsAtEachLife(gym.Wrapper):
    """As in stable-baselines, its reset restarts only a game that is over. Otherwise it takes a step."""

    def __init__(self, env):
        super().__init__(env)
        self.is_over, self.lives = True, 3

    def step(self, action):
        observation, reward, self.is_over, truncated, info = self.env.step(action)
        lost, self.lives = info["lives"] < self.lives, info["lives"]
        return observation, reward, self.is_over or lost, truncated, info

    def reset(self, **arguments):
        observation = self.env.reset(**arguments)[0] if self.is_over else self.env.step(np.zeros(1))[0]
        self.is_over, self.lives = False, self.unwrapped.info()["lives"]
        return observation, {}


class StepsInReset(gym.Wrapper):
    def reset(self, **arguments):
        self.env.reset(**arguments)
        return self.env.step(np.zeros(1))[0], {}


class Speck(Toy):
    """A one-step task: say which way a line of three pixels runs. It lies anywhere on a busy background.

    With `backgrounds=1` that never changes, as in an Atari game. With more, each has its own colour, as procgen's do.
    """

    observation_space = box(0, 255, (36, 36, 3), np.uint8)
    action_space = spaces.Discrete(2)

    def __init__(self, backgrounds=1):
        super().__init__(length=1)
        rng = np.random.default_rng(0)
        blotches = rng.integers(60, size=(backgrounds, 6, 6, 3)) + rng.integers(130, size=(backgrounds, 1, 1, 3))
        self.backgrounds = np.uint8(blotches.repeat(6, axis=1).repeat(6, axis=2))

    def observe(self):
        row, column, index = self.rng.integers([34, 34, len(self.backgrounds)])
        image, self.is_upright = self.backgrounds[index].copy(), self.rng.random() < 0.5
        image[row : row + (3 if self.is_upright else 1), column : column + (1 if self.is_upright else 3)] += 60
        return image

    def pay(self, action):
        return float(action == self.is_upright)


class Grid(AnySpaces):
    """A 7 x 7 grid of codes, which is too small to be taken for an image unless the config asks for one."""

    def __init__(self):
        super().__init__(box(0, 3, (7, 7, 3), np.uint8))

    def pay(self, action):
        return float(np.sum(action))
