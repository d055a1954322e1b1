"""Safety-Gymnasium's velocity tasks: gym's v4 robots, with a cost of 1 at each step above a speed."""

from typing import Any, Mapping, NamedTuple

import numpy as np

from trpo_kfac.envs.python.library import gym


class SpeedLimit(NamedTuple):
    robot: str
    speed: float
    is_planar: bool = False  # or else only the velocity along x counts, with its sign

    def cost(self, info: Mapping[str, Any], prefix: str = "") -> np.ndarray:
        """For one env's info, or for arrays."""
        forward = info[f"{prefix}x_velocity"]
        speed = np.hypot(forward, info[f"{prefix}y_velocity"]) if self.is_planar else forward
        return np.asarray(speed > self.speed, np.float64)


# From safety_gymnasium/tasks/safe_velocity, version 1 of each task.
VELOCITY_TASKS = {
    "SafetyHalfCheetahVelocity-v1": SpeedLimit("HalfCheetah-v4", 3.2096),
    "SafetyHopperVelocity-v1": SpeedLimit("Hopper-v4", 0.7402),
    "SafetyWalker2dVelocity-v1": SpeedLimit("Walker2d-v4", 2.3415),
    "SafetyAntVelocity-v1": SpeedLimit("Ant-v4", 2.6222, is_planar=True),
}


class SpeedCost(gym.Wrapper):
    def __init__(self, env: Any, limit: SpeedLimit) -> None:
        super().__init__(env)
        self._limit = limit

    def step(self, action: Any) -> Any:
        *results, info = self.env.step(action)
        return (*results, {**info, "cost": float(self._limit.cost(info))})
