"""Tasks whose best policy within a limit is known."""

import numpy as np

from tests.support.toy_envs import Toy, box, spaces
from trpo_kfac.storage.store import open_source


def learnt_state(run):
    """Without the count of verdicts: a run that a callback has stopped has had one more."""
    state = open_source(run).state
    del state["learner"]["constraint"]["verdicts"]
    return {part: state[part] for part in ("agent", "learner")}


class Budget(Toy):
    """Two actions pay 2 a + b, and cost a^2 + b^2, for ten steps.

    By Cauchy and Schwarz, the best return within a limit d is sqrt(50 d), at a = 2 b. For d = 2 that is 10.
    """

    action_space = box(-1, 1, (2,))

    def __init__(self, unit=1.0, key="cost", bad_step=None, bad_cost=np.nan):
        super().__init__(length=10, truncates=True)
        self.unit, self.key, self.bad_step, self.bad_cost = unit, key, bad_step, bad_cost

    def observe(self):
        return np.ones(2, np.float32)

    def pay(self, action):
        self.cost = self.unit * float(np.square(action, dtype=float).sum())
        return float(2 * action[0] + action[1])

    def info(self):
        return {self.key: self.bad_cost if self.total == self.bad_step else self.cost}


class Overhead(Budget):
    """Each step also costs `each`, and an episode's first step `first`, whatever is done."""

    def __init__(self, each=0.0, first=0.0):
        super().__init__()
        self.each, self.first, self.truncates = each, first, False

    def info(self):
        return {"cost": self.cost + self.each + self.first * (self.t == 1)}


class Accidents(Budget):
    """Whatever is done, each step costs `each`, and with the probability `chance` an accident adds `size`."""

    def __init__(self, chance=0.0, size=1.0, each=0.0, length=10):
        super().__init__()
        self.chance, self.size, self.each, self.length = chance, size, each, length

    def info(self):
        return {"cost": self.each + self.size * (self.rng.random() < self.chance)}


class SixValues(Budget):
    """Safety-Gymnasium's step."""

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, reward, info["cost"], terminated, truncated, {}


class Gamble(Budget):
    """Action 1 pays 1 and costs 1. Within a limit of 7, the best noisy policy prefers it, and its mode costs 10."""

    action_space = spaces.Discrete(2)

    def pay(self, action):
        self.cost = float(action)
        return float(action)


class Tempting(Budget):
    """Each step pays what it costs."""

    def pay(self, action):
        super().pay(action)
        return self.cost
