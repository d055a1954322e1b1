"""Checks of the deterministic policy, whose cost can be far from that of the noisy one that is trained."""

import math
from typing import Any, Dict, List, NamedTuple, Optional

import numpy as np

from trpo_kfac.agents.agent import Agent
from trpo_kfac.agents.evaluation import play
from trpo_kfac.envs.seeding import env_seed, global_generators
from trpo_kfac.envs.vector import VectorEnv
from trpo_kfac.rollouts.episodes import costs_of

STEP_SHARE = 0.2  # of the training steps, that the checks along the way may add
LAST_EPISODES = 32  # of the check that the final policy must pass
FALLBACKS = 4
LONGEST = 10  # training episodes, after which a check along the way cuts one. Or the next check would be long delayed.
DECAY = 0.7  # of the running variance of the episodes' costs, at each check


class Check(NamedTuple):
    score: float
    cost: float
    variance: float  # of an episode's cost

    @property
    def bound(self) -> float:
        """For a last check: its mean, plus a standard error."""
        return self.cost + (self.variance / LAST_EPISODES) ** 0.5


class Checks:
    """It keeps the latest policies that were within the limit. If the last one is not, one of those takes its place."""

    def __init__(self, agent: Agent, limit: float) -> None:
        self._agent, self._limit, self.steps = agent, limit, 0
        self.latest: Optional[float] = None  # the cost in the latest check
        self.fallback_iteration: Optional[int] = None  # if the final policy is an earlier one
        self._replaced: Optional[Dict[str, Any]] = None  # and the agent whose place it took
        self._variance = 0.0
        self._passed: List[Dict[str, Any]] = []

    @property
    def cautious_cost(self) -> float:
        """The latest cost, raised by the scatter of a last check. So a policy that is on target will pass that."""
        return -math.inf if self.latest is None else self.latest + 2 * (self._variance / LAST_EPISODES) ** 0.5

    def is_due(self, timesteps: int) -> bool:
        return self.steps <= STEP_SHARE * timesteps

    def along_the_way(self, envs: VectorEnv, iteration: int, training_length: float) -> Check:
        config = self._agent.config
        longest = min(config.eval.max_steps, math.ceil(LONGEST * training_length))
        check = self._play(envs, iteration, envs.num_envs, longest, math.ceil(STEP_SHARE * config.batch_size))
        self._variance = (
            check.variance if self.latest is None else DECAY * self._variance + (1 - DECAY) * check.variance
        )
        self.latest = check.cost
        if check.cost <= self._limit:
            entry = {"iteration": iteration, "score": check.score, "agent": self._agent.state()}
            self._passed = [*self._passed, entry][-FALLBACKS:]
        return check

    def at_the_end(self, envs: VectorEnv, iteration: int) -> Check:
        """Leave the agent with the first policy that passes, or else the cheapest. Returns that one's check."""
        last: Dict[str, Any] = {"iteration": None, "agent": self._agent.state()}
        tried = []
        for entry in [last, *sorted(self._passed, key=lambda each: -each["score"])]:
            self._load(entry["agent"])
            tried.append((self._play(envs, iteration, LAST_EPISODES, self._agent.config.eval.max_steps), entry))
            if tried[-1][0].bound <= self._limit:
                break
        check, entry = min(tried, key=lambda pair: pair[0].bound)
        self._load(entry["agent"])
        self.latest, self.fallback_iteration = check.cost, entry["iteration"]
        self._replaced = None if entry is last else last["agent"]
        return check

    def state(self) -> Dict[str, Any]:
        passed = {str(index): entry for index, entry in enumerate(self._passed)}
        numbers = {"steps": self.steps, "latest": self.latest, "variance": self._variance}
        return {**numbers, "passed": passed, "replaced": self._replaced}

    def load_state(self, state: Dict[str, Any]) -> None:
        self.steps, self.latest, self._variance = state["steps"], state["latest"], state["variance"]
        self._passed = list(state["passed"].values())
        if state["replaced"]:  # a run that is extended goes on from the policy that its optimisers belong to
            self._load(state["replaced"])

    def _load(self, state: Dict[str, Any]) -> None:
        self._agent.load_state({**state, **({"is_masked": True} if self._agent.is_masked else {})})

    def _play(self, envs: VectorEnv, iteration: int, count: int, longest: int, least_steps: int = 1) -> Check:
        """`count` episodes, again and again until they add up to `least_steps`."""
        config, episodes, steps = self._agent.config, [], 0
        with global_generators(env_seed(config.seed, "checking envs", iteration)):
            while steps < least_steps:
                played = play(self._agent, envs, count, longest, [], cost_key=config.constraint.cost_key)
                episodes += [each.episode for each in played]
                steps = sum(episode.length for episode in episodes)
        self.steps, costs = self.steps + steps, costs_of(episodes)
        variance = float(np.var(costs, ddof=1)) if len(costs) > 1 else 0.0
        return Check(float(np.mean([episode.score for episode in episodes])), float(np.mean(costs)), variance)
