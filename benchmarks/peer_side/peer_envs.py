"""Envs for the peers, in a peer's own environment: envpool as stable-baselines' vector env, and our MuJoCo camera."""

import importlib
import sys
import time
from pathlib import Path
from typing import Any, Dict, List, Optional, Tuple

import numpy as np

IS_OLD = sys.version_info < (3, 8)
COMMON = "stable_baselines.common" if IS_OLD else "stable_baselines3.common"
gym = importlib.import_module("gym" if IS_OLD else "gymnasium")
gym.logger.MIN_LEVEL = 40  # stable-baselines reads it, and gym 0.25 has none
vec_env = importlib.import_module(f"{COMMON}.vec_env")


class Pool(vec_env.VecEnv):
    """A plain envpool, with none of our code between. On Atari, the learner sees lost lives and clipped rewards."""

    def __init__(self, task: str, count: int, threads: int, seed: int, kwargs: Dict[str, Any]) -> None:
        import envpool

        self._is_atari = "noop_max" in envpool.make_spec(task).config._fields
        kwargs = {**kwargs, "episodic_life": True, "reward_clip": True} if self._is_atari else kwargs
        self._pool = envpool.make(task, "gymnasium", num_envs=count, num_threads=threads, seed=seed, **kwargs)
        self._scores, self._lengths = np.zeros(count), np.zeros(count, int)
        seen, played = self._pool.observation_space, self._pool.action_space
        shape = self._laid_out(seen.low[None]).shape[1:]
        observations = gym.spaces.Box(seen.low.min(), seen.high.max(), shape, seen.dtype)
        is_discrete = hasattr(played, "n")
        actions = gym.spaces.Discrete(int(played.n)) if is_discrete else gym.spaces.Box(played.low, played.high)
        super().__init__(count, observations, actions)

    def reset(self) -> np.ndarray:
        return self._laid_out(self._pool.reset()[0])

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> Tuple[np.ndarray, np.ndarray, np.ndarray, List[Dict[str, Any]]]:
        observations, rewards, terminated, truncated, details = self._pool.step(self._actions)
        observations, ended = self._laid_out(observations), terminated | truncated
        self._scores += details["reward"] if self._is_atari else rewards
        self._lengths += 1
        infos: List[Dict[str, Any]] = [{} for _ in ended]
        rows = np.flatnonzero(ended).astype(np.int32)
        for row in rows:
            infos[row] = {"terminal_observation": observations[row].copy(), "TimeLimit.truncated": truncated[row]}
            if not self._is_atari or details["terminated"][row] or truncated[row]:
                infos[row]["episode"] = {"r": self._scores[row], "l": self._lengths[row], "t": time.time()}
                self._scores[row] = self._lengths[row] = 0
        if rows.size:
            observations[rows] = self._laid_out(self._pool.reset(rows)[0])
        return observations, rewards, ended, infos

    def close(self) -> None:
        del self._pool

    def seed(self, seed: Optional[int] = None) -> List[None]:
        return self.get_attr("seed")  # the pool was seeded when it was made

    def get_attr(self, name: str, indices: Any = None) -> List[None]:
        return [None] * self.num_envs

    def env_is_wrapped(self, wrapper: Any, indices: Any = None) -> List[bool]:
        return [False] * self.num_envs

    def set_attr(self, *arguments: Any, **keywords: Any) -> None:
        raise AttributeError("envpool's envs are not Python objects.")

    env_method = set_attr

    def _laid_out(self, observations: np.ndarray) -> np.ndarray:
        """stable-baselines wants an image's channels last."""
        return observations.transpose(0, 2, 3, 1).copy() if IS_OLD and observations.ndim == 4 else observations


def from_the_camera(task: str, settings: Dict[str, Any]) -> Any:
    """The env that `env.pixels` gives us, with its stack of frames laid out as channels, which come first."""
    sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
    from trpo_kfac.config.schema import EnvConfig, ImageConfig
    from trpo_kfac.envs.python.single import make_single

    env = make_single(EnvConfig(id=task, pixels=True, image=ImageConfig(**settings))).outer
    stack, height, width, colours = env.observation_space.shape
    space = gym.spaces.Box(0, 255, (stack * colours, height, width), np.uint8)
    return gym.wrappers.TransformObservation(env, lambda frames: np.concatenate(np.moveaxis(frames, 3, 1)), space)
