"""A Dict action with three kinds of part, and a mask on one of them. A drill must be set up for the job it is shown.

trpo-kfac train env.id=examples/envs/mixed_actions.py:Drill steps=4e4
"""

from typing import Any, Dict, Tuple

import numpy as np

from trpo_kfac.envs import gym

spaces = gym.spaces


class Drill(gym.Env):
    """The best return is 2: the right bit and the right switch pay 1 each, and a wrong speed costs."""

    observation_space = spaces.Box(0, 1, (3,), np.float32)
    action_space = spaces.Dict(
        bit=spaces.Discrete(3), motor=spaces.Tuple([spaces.Box(0, 10, (1,), np.float32), spaces.MultiBinary(1)])
    )

    def reset(self, *, seed: Any = None, options: Any = None) -> Tuple[np.ndarray, Dict[str, Any]]:
        super().reset(seed=seed)
        self.job = self.np_random.random(3).astype(np.float32)
        self.bit = int(3 * self.job[0])
        self.in_stock = np.arange(3) != (self.bit + 1) % 3
        return self.job, {}

    def action_masks(self) -> Dict[str, np.ndarray]:
        return {"bit": self.in_stock}

    def step(self, action: Dict[str, Any]) -> Tuple[np.ndarray, float, bool, bool, Dict[str, Any]]:
        assert self.action_space.contains(action) and self.in_stock[action["bit"]]
        speed, hammers = action["motor"]
        reward = float(action["bit"] == self.bit) + float(hammers[0] == (self.job[2] > 0.5))
        return self.job, reward - abs(float(speed[0]) / 10 - self.job[1]), True, False, {}
