"""Safety-Gymnasium's tasks, each copy in a process of another Python.

safety-gymnasium 1.0.0 can't be installed beside trpo_kfac. It pins gymnasium 0.28.1 and mujoco 2.3.3, and needs
Python 3.8 or later with NumPy 1.21 to 1.23. So give it a Python of its own:

    python3.10 -m venv safety && safety/bin/pip install safety-gymnasium==1.0.0
    trpo-kfac train examples/envs/safety_bridge.py:Safety env.kwargs.task=SafetyPointGoal1-v0 constraint.limit=25

Set `env.kwargs.actions` for a robot that doesn't have two.
"""

import json
import subprocess
from typing import Any, Optional, Tuple

import numpy as np

from trpo_kfac.envs import gym

SERVER = """
import json, sys
import safety_gymnasium

env = safety_gymnasium.make(sys.argv[1])
for line in sys.stdin:
    method, arguments = json.loads(line)
    print(json.dumps(getattr(env, method)(**arguments), default=lambda array: array.tolist()), flush=True)
"""


class Safety(gym.Env):
    def __init__(self, task: str = "SafetyPointGoal1-v0", actions: int = 2, python: str = "safety/bin/python") -> None:
        self.server: Any = subprocess.Popen(
            [python, "-c", SERVER, task],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,  # so that it outlives a Ctrl-C, while the run saves
        )
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, self.reset()[0].shape)
        self.action_space = gym.spaces.Box(-1, 1, (actions,))

    def call(self, method: str, **arguments: Any) -> Tuple[Any, ...]:
        print(json.dumps([method, arguments]), file=self.server.stdin, flush=True)
        observation, *rest = json.loads(self.server.stdout.readline())
        return (np.float32(observation), *rest)

    def reset(self, *, seed: Optional[int] = None, options: Any = None) -> Tuple[Any, ...]:
        return self.call("reset", seed=seed)

    def step(self, action: np.ndarray) -> Tuple[Any, ...]:
        return self.call("step", action=action.tolist())

    def close(self) -> None:
        self.server.communicate()
