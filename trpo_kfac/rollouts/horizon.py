"""The on-policy learner's horizon, 1 / (1 - gamma), which follows the length of the shortest episode."""

from typing import Sequence

from trpo_kfac.config import Config
from trpo_kfac.rollouts.episodes import Episode

EPISODE_LENGTHS = 10  # in the horizon, so that the shortest episode's last reward counts 90 % as much as its first


class Horizon:
    """A policy is scored by its plain return, and a discount makes it too impatient for that.

    But where an episode can end early, a discount hurries the agent to its goal, and keeps it from standing still for
    fear of a fall. So the horizon starts at `exploration.longest_horizon`, and short episodes cut it, down to that of
    `gamma`.
    """

    def __init__(self, config: Config) -> None:
        self._gamma = config.gamma
        # The horizon over that of `config.gamma`
        self.factor = max(1.0, (config.exploration.longest_horizon or 0) * (1 - config.gamma))

    @property
    def gamma(self) -> float:
        return self._gamma + (1 - self._gamma) * (1 - 1 / self.factor)

    def follow(self, episodes: Sequence[Episode]) -> None:
        for episode in episodes:
            self.cut_to(EPISODE_LENGTHS * episode.length * (1 - self._gamma))

    def cut_to(self, factor: float) -> None:
        self.factor = max(1.0, min(self.factor, factor))
