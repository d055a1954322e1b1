"""The on-policy learner's gamma and lambda, which follow the lengths of the episodes."""

from typing import Any, Dict

from trpo_kfac.config import Config
from trpo_kfac.rollouts.trajectory import Trajectory

EPISODE_LENGTHS = 10  # in the horizon, so that the shortest episode's last reward counts 90 % as much as its first
CREDIT_SHARE = 1 / 50  # of the longest episode, which 1 / (1 - lambda) is
CREDIT_STEPS = (5, 20)  # the bounds on that


class Horizon:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._longest_episode = 0
        # The horizon 1 / (1 - gamma), over that of `config.gamma`
        self.factor = max(1.0, (config.exploration.longest_horizon or 0) * (1 - config.gamma))

    @property
    def gamma(self) -> float:
        """A policy is scored by its plain return, and a discount makes it too impatient for that.

        But where an episode can end early, a discount hurries the agent to its goal, and keeps it from standing still
        for fear of a fall. So the horizon starts at its longest, and short episodes cut it.
        """
        return self._config.gamma + (1 - self._config.gamma) * (1 - 1 / self.factor)

    @property
    def gae_lambda(self) -> float:
        """Each step that an advantage sums adds noise. Long episodes need more, because their effects show slowly."""
        if self._config.gae_lambda is not None:
            return self._config.gae_lambda
        fewest, most = CREDIT_STEPS
        return 1 - 1 / min(max(CREDIT_SHARE * self._longest_episode, fewest), most)

    def follow(self, batch: Trajectory) -> None:
        self._longest_episode = max(self._longest_episode, int(batch.inputs["step"].max()) + 1)
        for episode in batch.episodes:
            self._cut_to(EPISODE_LENGTHS * episode.length * (1 - self._config.gamma))

    def state(self) -> Dict[str, Any]:
        return {"stretch": self.factor, "longest_episode": self._longest_episode}

    def load_state(self, state: Dict[str, Any]) -> None:
        self._cut_to(state["stretch"])
        self._longest_episode = state.get("longest_episode", 0)  # it may be absent

    def _cut_to(self, factor: float) -> None:
        self.factor = max(1.0, min(self.factor, factor))
