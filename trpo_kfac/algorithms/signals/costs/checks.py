"""Checks of the deterministic policy while it learns. Its cost can be far from that of the noisy policy."""

import math
from typing import Any, Dict, List, NamedTuple, Optional, Sequence

import numpy as np

from trpo_kfac.agents.agent import Agent
from trpo_kfac.agents.evaluation import Played, play
from trpo_kfac.envs.seeding import env_seed, global_generators
from trpo_kfac.envs.vector import VectorEnv
from trpo_kfac.rollouts.episodes import Episode, costs_of, mean

STEP_SHARE = 0.2  # of the training steps, that these checks may add
FALLBACKS = 4
LONGEST = 10  # an episode is cut at this many times the training episodes' length, because it may never end
DECAY = 0.7  # of the running variance of the episodes' costs, at each check


class Sample(NamedTuple):
    """Episodes of one policy."""

    played: List[Played]

    @property
    def episodes(self) -> List[Episode]:
        return [each.episode for each in self.played]

    @property
    def steps(self) -> int:
        return sum(episode.length for episode in self.episodes)

    @property
    def costs(self) -> List[float]:
        return costs_of(self.episodes)

    @property
    def is_whole(self) -> bool:
        return not any(each.capped for each in self.played)

    @property
    def score(self) -> float:
        return mean([episode.score for episode in self.episodes])

    @property
    def cost(self) -> float:
        """The mean. It is unknown if an episode was cut."""
        return mean(self.costs) if self.is_whole else math.nan

    def extended(self, agent: Agent, envs: VectorEnv, count: int, longest: int) -> "Sample":
        return Sample(self.played + play(agent, envs, count, longest, [], cost_key=agent.config.constraint.cost_key))


class Checks:
    """It measures the cost for steering, and keeps the latest policies that seemed to be within the limit."""

    def __init__(self, agent: Agent, limit: float) -> None:
        self._agent, self._limit = agent, limit
        self.steps = 0
        self.latest: Optional[float] = None  # the mean cost in the latest check
        self.variance = 0.0  # of an episode's cost
        self.cheapest: Optional[float] = None  # the least that a whole episode has cost in a check
        self.worst: Optional[float] = None  # the most that an episode has cost, in a check or in training
        self.fallbacks: List[Dict[str, Any]] = []

    def is_due(self, timesteps: int) -> bool:
        return self.steps <= STEP_SHARE * timesteps

    def note_worst(self, episodes: Sequence[Episode]) -> None:
        known = [] if self.worst is None else [self.worst]
        self.worst = max(known + costs_of(episodes), default=None)

    def run(self, envs: VectorEnv, iteration: int, training_length: float) -> Sample:
        config, sample = self._agent.config, Sample([])
        with global_generators(env_seed(config.seed, "checking envs", iteration)):
            while sample.steps < STEP_SHARE * config.batch_size:
                sample = sample.extended(self._agent, envs, envs.num_envs, math.ceil(LONGEST * training_length))
        self._take_in(sample)
        if sample.cost <= self._limit:
            entry = {"iteration": iteration, "score": sample.score, "agent": self._agent.state()}
            self.fallbacks = [*self.fallbacks, entry][-FALLBACKS:]
        return sample

    def state(self) -> Dict[str, Any]:
        return {
            "steps": self.steps,
            "latest": self.latest,
            "variance": self.variance,
            "cheapest": self.cheapest,
            "worst": self.worst,
            "passed": {str(index): entry for index, entry in enumerate(self.fallbacks)},
        }

    def load_state(self, state: Dict[str, Any]) -> None:
        self.steps, self.latest, self.variance = state["steps"], state["latest"], state["variance"]
        self.cheapest = state["cheapest"]
        self.worst = state["worst"]
        self.fallbacks = list(state["passed"].values())

    def _take_in(self, sample: Sample) -> None:
        """A cut episode steers with what it has cost so far, which is better than with nothing."""
        costs = sample.costs
        variance = float(np.var(costs, ddof=1)) if len(costs) > 1 else 0.0
        self.variance = variance if self.latest is None else DECAY * self.variance + (1 - DECAY) * variance
        self.latest = mean(costs)
        self.steps += sample.steps
        self.note_worst(sample.episodes)
        if sample.is_whole:
            self.cheapest = min(costs if self.cheapest is None else [self.cheapest, *costs])
