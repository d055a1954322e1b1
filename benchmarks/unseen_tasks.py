"""Small tasks that no default was chosen on: sparse, delayed and deceptive rewards, odd scales and odd lengths.

This trains the defaults on each, with and without the rules that adapt. Never tune on these.
"""

import argparse
import tempfile
from typing import Any, Dict, Optional, Tuple

import numpy as np

import trpo_kfac
from trpo_kfac.envs.python.library import gym


class Task(gym.Env):
    """A point that starts near `start`. Subclasses move it and pay."""

    start: Tuple[float, ...] = (0.0, 0.0)
    time_limit = 200
    steps = 200_000  # to train for
    solved = 0.9  # the score that only the intended behaviour reaches

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (len(self.start),), np.float32)
        self.rng = np.random.default_rng(0)

    def reset(self, *, seed: Optional[int] = None, options: Any = None) -> Tuple[np.ndarray, Dict[str, Any]]:
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.time, self.point = 0, self.start + self.rng.uniform(-0.01, 0.01, len(self.start))
        return self.point.astype(np.float32), {}

    def step(self, action: Any) -> Tuple[np.ndarray, float, bool, bool, Dict[str, Any]]:
        self.time += 1
        reward, ended = self.move(action)
        return self.point.astype(np.float32), reward, ended, self.time >= self.time_limit and not ended, {}

    def move(self, action: Any) -> Tuple[float, bool]:
        raise NotImplementedError


class FarCorner(Task):
    """Sparse: 1 for reaching the far corner of a square, 36 steps away."""

    action_space = gym.spaces.Discrete(4)
    time_limit = 100

    def move(self, action: Any) -> Tuple[float, bool]:
        self.point = np.clip(self.point + 0.05 * np.array([(1, 0), (-1, 0), (0, 1), (0, -1)][action]), 0, 1)
        arrived = bool(self.point.min() > 0.88)
        return float(arrived), arrived


class Crumbs(Task):
    """Deceptive: standing left of the start pays a little at once. The far right pays twenty times as much."""

    action_space = gym.spaces.Box(-1, 1, (1,), np.float32)
    start = (0.0,)
    solved = 100

    def move(self, action: Any) -> Tuple[float, bool]:
        self.point = np.clip(self.point + 0.04 * action, -0.2, 1)
        return (1.0 if self.point[0] > 0.9 else 0.05 * (self.point[0] < -0.1)), False


class Savings(Task):
    """Delayed: a coin spent pays 1 now, and a coin saved pays 2 at the end of 500 steps."""

    action_space = gym.spaces.Discrete(2)
    time_limit = 500
    steps = 500_000
    solved = 900

    def move(self, action: Any) -> Tuple[float, bool]:
        self.point = self.point + np.array([1, action])
        ended = self.time == self.time_limit
        return 1.0 - action + 2 * round(self.point[1]) * ended, ended


class TinyRewards(Task):
    """Steer a drifting point to the origin, for rewards of about a millionth."""

    action_space = gym.spaces.Box(-1, 1, (2,), np.float32)
    start = (1.0, -1.0)
    time_limit = 50
    scale = 1e-6
    solved = -10 * scale

    def move(self, action: Any) -> Tuple[float, bool]:
        self.point = self.point + 0.2 * action + self.rng.normal(0, 0.02, 2)
        return -self.scale * float(np.linalg.norm(self.point)), False


class HugeRewards(TinyRewards):
    """The same for rewards of about a million."""

    scale = 1e6
    solved = -10 * scale


class TwoSteps(Task):
    """Short: a number is shown, and the second step pays for naming its quarter."""

    action_space = gym.spaces.Discrete(4)
    steps = 100_000

    def move(self, action: Any) -> Tuple[float, bool]:
        if self.time == 1:
            self.point = np.array([1.0, self.rng.uniform(0, 4)])
            return 0.0, False
        return float(action == int(self.point[1])), True


class LongBalance(Task):
    """Long: keep an unstable point within bounds for 3,000 steps."""

    action_space = gym.spaces.Box(-1, 1, (1,), np.float32)
    time_limit = 3000
    solved = 2850

    def move(self, action: Any) -> Tuple[float, bool]:
        place, speed = self.point
        speed += 0.05 * (place + float(action[0])) + self.rng.normal(0, 0.01)
        self.point = np.array([place + 0.05 * speed, speed])
        return 1.0, bool(abs(place) > 1)


TASKS = (FarCorner, Crumbs, Savings, TinyRewards, HugeRewards, TwoSteps, LongBalance)


def final_score(task: Any, seed: int, adaptive: bool) -> float:
    settings = {
        "exploration.adaptive": adaptive,
        "steps": task.steps,
        "seed": seed,
        "eval.every": 10**9,
        "eval.episodes": 32,
    }
    with tempfile.TemporaryDirectory() as out:
        return trpo_kfac.train(settings, out=out, env=task, progress=False).metrics["eval_return_mean"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12])
    arguments = parser.parse_args()
    print("task,adaptive,seed,threshold,eval_return_mean")
    for seed in arguments.seeds:
        for task in TASKS:
            for adaptive in (True, False):
                score = final_score(task, seed, adaptive)
                print(f"{task.__name__},{adaptive},{seed},{task.solved:g},{score:.4g}", flush=True)


if __name__ == "__main__":
    main()
