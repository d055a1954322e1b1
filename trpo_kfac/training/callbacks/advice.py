"""Says once why a run isn't learning, where its logs show a reason."""

import collections
import math
from typing import TYPE_CHECKING, Deque, Mapping, Optional

import numpy as np

from trpo_kfac.envs.spaces import Space
from trpo_kfac.messages import say
from trpo_kfac.training.results import Iteration

if TYPE_CHECKING:
    from trpo_kfac.algorithms.learner import Learner

EARLIEST = 0.25  # of the run
ITERATIONS = 10  # over which the critic is judged
STANDARD_ERRORS = 3  # by which the return must have risen, for the run to count as learning
LEAST_STD = 0.02  # of Box actions, as a geometric mean; 1 is half their range
LEAST_ENTROPY = 0.02  # of other actions, as a share of the most that they can have
LEAST_EXPLAINED = 0.05


class Adviser:
    def __init__(self, learner: "Learner") -> None:
        self._agent, self._trend, self._words = learner.agent, learner.trend, learner.describe()
        self._config = learner.config
        self._explained: Deque[float] = collections.deque(maxlen=ITERATIONS)
        self._has_spoken = False

    def __call__(self, iteration: Iteration) -> None:
        row = iteration.metrics
        self._explained.append(row["explained_variance"])
        if self._has_spoken or len(self._explained) < ITERATIONS or row["timesteps"] < EARLIEST * self._config.steps:
            return
        reason = self._reason(row)
        if reason:
            self._has_spoken = True
            say(f"warning: After {row['timesteps']:,} steps {reason}")

    def _reason(self, row: Mapping[str, float]) -> Optional[str]:
        first, latest = self._trend.first, self._trend.latest
        if not self._agent.rewards.has_seen_reward:
            return f"no reward but 0 has been seen. Check the env's reward, or try {self._words.more_exploration}."
        if first is None or latest is None or not self._trend.has_plateaued or latest.is_above(first, STANDARD_ERRORS):
            return None
        if not (first.error or latest.error) and first.score == latest.score:
            return (
                f"the first episodes and the latest have all scored {first.score:g}, so no action has made a "
                f"difference. If the goal is hard to find, try {self._words.more_exploration}."
            )
        remedy = self._remedy_for_lost_noise(self._agent.spaces.action, row["entropy"])
        if remedy:
            return f"the return has not risen, and the policy is almost deterministic. Try {remedy}."
        if not np.median(np.nan_to_num(self._explained, nan=1)) > LEAST_EXPLAINED and self._trend.lengths[1] > 1:
            return (
                "the return has not risen, and the critic explains none of it. If the state is partly hidden, try "
                f"{self._words.more_history}; if the rewards are noisy, {self._words.larger_batch}."
            )
        return None

    def _remedy_for_lost_noise(self, actions: Space, entropy: float) -> Optional[str]:
        if actions.kind != "Box":
            most = sum(map(math.log, actions.categories or [2] * actions.size))
            return self._words.more_entropy if entropy < LEAST_ENTROPY * most else None
        if not entropy / actions.size - 0.5 * math.log(2 * math.pi * math.e) < math.log(LEAST_STD):  # or unknown
            return None
        return "policy.log_std=-0.5" if self._config.policy.log_std < -2 else self._words.more_entropy
