"""One of envpool's DeepMind Control tasks on dm_control itself, which can be drawn and wrapped."""

import importlib.util
import os
from typing import Any, Dict, Optional, Tuple

import numpy as np

from trpo_kfac.envs.backends.envpool_backend import spec_of
from trpo_kfac.envs.python.library import gym
from trpo_kfac.messages import InputError, how_to_install, silenced


def require_dm_control(env_id: str) -> None:
    if importlib.util.find_spec("dm_control") is None:
        raise InputError(f"To draw or wrap {env_id} takes dm_control. {how_to_install('dmc')}")


class ControlSuiteTwin(gym.Env):
    """A dm_control task with the spaces of envpool's version of it, and no time limit."""

    def __init__(self, env_id: str, frame_skip: Optional[int] = None, **task_kwargs: Any) -> None:
        """`frame_skip` is envpool's name for the number of physics steps in one env step."""
        spec = spec_of(env_id)
        task = spec.config.task_name
        domain = next(
            name for name, _ in _suite().ALL_TASKS if f"{name}{task}-v1".replace("_", "").lower() == env_id.lower()
        )
        self._env = _suite().load(domain, task, {"time_limit": np.inf, **task_kwargs})
        self._env._n_sub_steps = frame_skip or self._env._n_sub_steps  # the tasks take no argument for it
        self.physics = self._env.physics
        # A task that builds its terrain would otherwise make dm_control's OpenGL context, to upload it there.
        self.physics._make_rendering_contexts = lambda: None
        self.physics.model.vis.rgba.rangefinder[3] = 0  # dm_control hides these rays too
        self.metadata = {"render_fps": 1 / self._env.control_timestep()}
        shapes = {key[len("obs:") :]: tuple(each.shape) for key, each in spec.state_array_spec.items() if "obs:" in key}
        self.observation_space = gym.spaces.Dict(
            {key: gym.spaces.Box(-np.inf, np.inf, shape, np.float64) for key, shape in shapes.items()}
        )
        action = spec.action_array_spec["action"]
        ones = np.ones(self._env.action_spec().shape)
        self.action_space = gym.spaces.Box(np.float32(action.minimum * ones), np.float32(action.maximum * ones))

    def reset(self, *, seed: Optional[int] = None, options: Any = None) -> Tuple[Dict[str, Any], Dict[str, Any]]:
        if seed is not None:
            self._env.task.random.seed(seed)
        return self._observation(self._env.reset()), {}

    def step(self, action: np.ndarray) -> Tuple[Dict[str, Any], float, bool, bool, Dict[str, Any]]:
        result = self._env.step(action)
        return self._observation(result), float(result.reward), result.last(), False, {}

    def _observation(self, result: Any) -> Dict[str, Any]:
        """Like envpool, give every part that any task of the domain has. Those that this task lacks are 0."""
        given = result.observation
        if "origin" in self.observation_space.spaces:  # envpool fills this one in for every task
            given = {"origin": self.physics.origin(), **given}
        return {
            key: np.reshape(given[key], space.shape) if key in given else np.zeros(space.shape)
            for key, space in self.observation_space.spaces.items()
        }


def _suite() -> Any:
    """Import dm_control's tasks with its rendering off. Our camera has an OpenGL context of its own."""
    from unittest import mock  # slow to import

    with mock.patch.dict(os.environ, MUJOCO_GL=os.environ.get("MUJOCO_GL", "disable")), silenced():
        return importlib.import_module("dm_control.suite")
