"""Says once why a run isn't learning, where its logs show a reason."""

import collections
import math
from typing import Deque, Iterator, Mapping, Optional

import numpy as np

from trpo_kfac.config.schema import Config
from trpo_kfac.envs.observations import ObservationCodec
from trpo_kfac.envs.spaces import Space, Spaces
from trpo_kfac.rollouts.trajectory import Trajectory
from trpo_kfac.training.base_learner import BaseLearner

EARLIEST = 0.25  # of the run
ITERATIONS = 10  # over which the critic is judged
STANDARD_ERRORS = 3  # by which the return must have risen, for the run to count as learning
LEAST_STD = 0.02  # of Box actions, as a geometric mean; 1 is half their range
LEAST_ENTROPY = 0.02  # of other actions, as a share of the most that they can have
LEAST_EXPLAINED = 0.05
DIMMEST_IMAGE = 1 / 8  # of white


def first_batch_warnings(config: Config, spaces: Spaces, batch: Trajectory) -> Iterator[str]:
    image = ObservationCodec(spaces.observation).image
    brightest = batch.observations["image"].max() if image else 0
    if image and config.env.image.layout == "auto" and 0 < brightest < DIMMEST_IMAGE * image.white:
        yield (
            f"the observation is read as an image up to {image.white:g}, and none has been above {brightest:g}. "
            "If it holds codes or numbers, set env.image.layout=flat, or declare its true range."
        )


class Adviser:
    def __init__(self, learner: BaseLearner) -> None:
        self._agent, self._trend = learner.agent, learner.trend
        self._config = learner.agent.config
        self._explained: Deque[float] = collections.deque(maxlen=ITERATIONS)
        self._has_spoken = False

    def advice(self, row: Mapping[str, float]) -> Optional[str]:
        """Call with each row of progress.csv."""
        self._explained.append(row["explained_variance"])
        if self._has_spoken or len(self._explained) < ITERATIONS or row["timesteps"] < EARLIEST * self._config.steps:
            return None
        reason = self._reason(row)
        self._has_spoken = reason is not None
        return reason and f"After {row['timesteps']:,} steps {reason}"

    def _reason(self, row: Mapping[str, float]) -> Optional[str]:
        first, latest = self._trend.first, self._trend.latest
        if not self._agent.rewards.has_seen_reward:
            return f"no reward but 0 has been seen. Check the env's reward, or try {self._more_exploration()}."
        if first is None or latest is None or not self._trend.stands_still or latest.is_above(first, STANDARD_ERRORS):
            return None
        if not (first.error or latest.error) and first.score == latest.score:
            return (
                f"the first episodes and the latest have all scored {first.score:g}, so no action has made a "
                f"difference. If the goal is hard to find, try {self._more_exploration()}."
            )
        remedy = self._remedy_for_lost_noise(self._agent.spaces.action, row["entropy"])
        if remedy:
            return f"the return has not risen, and the policy has almost no noise left to explore with. Try {remedy}."
        if not np.median(np.nan_to_num(self._explained, nan=1)) > LEAST_EXPLAINED and self._trend.lengths[1] > 1:
            return (
                "the return has not risen, and the critic explains none of it. If the state is partly hidden, try "
                f"{self._more_memory()}; if the rewards are noisy, a larger "
                f"{'sac.batch_size' if self._config.replays else 'rollout.steps'}."
            )
        return None

    def _more_memory(self) -> str:
        if self._config.replays:
            return f"inputs.stack={max(4, 2 * self._config.inputs.stack)}"
        return "a larger rollout.sequence_steps" if self._config.policy.cell else "policy.memory=lstm"

    def _more_exploration(self) -> str:
        if self._agent.has_images or self._config.replays:
            return self._more_entropy()
        return f"exploration.novelty={4 * self._config.exploration.novelty or 0.04:g}"

    def _more_entropy(self) -> str:
        if self._config.replays:
            return f"a sac.target_entropy above {self._config.sac.target_entropy:g}, or more sac.random_steps"
        return f"policy.entropy_bonus={4 * self._config.policy.entropy_bonus or 0.01:g}"

    def _remedy_for_lost_noise(self, actions: Space, entropy: float) -> Optional[str]:
        if actions.kind != "Box":
            most = sum(map(math.log, actions.categories or [2] * actions.size))
            return self._more_entropy() if entropy < LEAST_ENTROPY * most else None
        if not entropy / actions.size - 0.5 * math.log(2 * math.pi * math.e) < math.log(LEAST_STD):  # or unknown
            return None
        return "policy.log_std=-0.5" if self._config.policy.log_std < -2 else self._more_entropy()
