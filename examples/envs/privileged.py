"""The policy has a noisy sensor. The critic sees the true state, which only a simulator knows.

trpo-kfac train env.id=examples/envs/privileged.py:make policy.keys=sensor critic.keys=state steps=4e4
"""

from typing import Any, Dict

import numpy as np

from trpo_kfac.envs import gym


class NoisySensor(gym.ObservationWrapper):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.observation_space = gym.spaces.Dict(sensor=env.observation_space, state=env.observation_space)

    def observation(self, state: np.ndarray) -> Dict[str, np.ndarray]:
        return {"sensor": np.float32(state + self.np_random.normal(0, 0.02, state.shape)), "state": state}


def make() -> Any:
    return NoisySensor(gym.make("CartPole-v1"))
