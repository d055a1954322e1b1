"""Raw scores of whole episodes, and the check that an env's numbers are finite."""

from typing import Dict, List, NamedTuple, Sequence

import numpy as np

from trpo_kfac.envs.observations import ObservationCodec, Observations
from trpo_kfac.envs.vector import Step, VectorEnv
from trpo_kfac.messages.errors import RunError

_LARGEST = float(np.finfo(np.float32).max)


class Episode(NamedTuple):
    score: float
    length: int
    info: Dict[str, float]  # at its last step


class EpisodeTracker:
    """Steps the envs, keeps the score, and stops at a number that is NaN, infinite or beyond float32."""

    def __init__(self, envs: VectorEnv, info_keys: Sequence[str], activity: str, timesteps: int = 0) -> None:
        self.envs = envs
        self.timesteps = timesteps
        self._info_keys, self._activity = info_keys, activity
        self._rows = np.arange(envs.num_envs)
        self._scores, self._lengths = np.zeros(envs.num_envs), np.zeros(envs.num_envs, int)
        self.finished: Dict[int, Episode] = {}  # by env, in the latest step

    def reset(self) -> Observations:
        self._scores[:], self._lengths[:] = 0, 0
        observation = self.envs.reset()
        self._check_observation(observation, self._rows)
        return observation

    def step(self, actions: np.ndarray) -> Step:
        step = self.envs.step(actions)
        self.timesteps += self.envs.num_envs
        self._lengths += 1
        self._check_rewards(step.reward)
        if step.score is not step.reward:
            self._check_rewards(step.score)
        self._scores += step.score
        self.finished = {}
        if step.final_observation is not None:
            self._check_observation(step.final_observation, self._rows[step.terminated | step.truncated])
            self.finished = {row: self.so_far(row, step) for row in np.flatnonzero(step.episode_over).tolist()}
            self._scores[step.episode_over], self._lengths[step.episode_over] = 0, 0
        self._check_observation(step.observation, self._rows)
        return step

    def so_far(self, row: int, step: Step) -> Episode:
        info = {key: float(step.info[key][row]) for key in self._info_keys}
        return Episode(float(self._scores[row]), int(self._lengths[row]), info)

    def _check_rewards(self, rewards: np.ndarray) -> None:
        fine = np.abs(rewards) <= _LARGEST
        if np.count_nonzero(fine) < fine.size:  # several times quicker than all() on arrays this small
            row = int(np.argmin(fine))
            raise self._failure(row, "reward", rewards[row])

    def _check_observation(self, observation: Observations, rows: np.ndarray) -> None:
        image = observation.get("image")
        if image is not None and image.dtype != np.uint8 and not np.isfinite(image).all():
            place = tuple(np.argwhere(~np.isfinite(image))[0])
            raise self._failure(rows[place[0]], "observation's image", image[place])
        finite = np.isfinite(observation["vector"])
        if np.count_nonzero(finite) < finite.size:
            row, column = np.argwhere(~finite)[0]
            field = ObservationCodec(self.envs.spaces.observation).column_name(column)
            raise self._failure(rows[row], field, observation["vector"][row, column])

    def _failure(self, row: int, field: str, value: float) -> RunError:
        return RunError(
            f"Env {row} returned {value:g} as its {field} at step {self.timesteps:,} of {self._activity} "
            f"(step {self._lengths[row]:,} of its episode). It must return numbers that are finite in float32."
        )


def mean_info(episodes: Sequence[Episode], keys: Sequence[str]) -> Dict[str, float]:
    """Each key's mean over the episodes that reported it; NaN if none did."""
    columns = {key: [episode.info.get(key, np.nan) for episode in episodes] for key in keys}
    return {key: mean([value for value in column if np.isfinite(value)]) for key, column in columns.items()}


def mean(values: List[float]) -> float:
    return sum(values) / len(values) if values else float("nan")
