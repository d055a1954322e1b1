"""Decides on fresh episodes whether the policy with which a run ends is within its limit."""

import math
from typing import Any, Dict, List, NamedTuple, Optional

from trpo_kfac.agents.agent import Agent
from trpo_kfac.algorithms.signals.costs.checks import LONGEST, Checks, Sample
from trpo_kfac.algorithms.signals.costs.evidence import upper_bound
from trpo_kfac.envs.seeding import env_seed, global_generators
from trpo_kfac.envs.vector import VectorEnv

RISK = 0.05  # that any of a run's tries passes a policy that is above the limit
LEAST_EPISODES = 32
UNSEEN_ACCIDENT = 1.0  # what one is taken to cost while all episodes have cost the same. Most costs count events.


class Verdict(NamedTuple):
    sample: Sample
    bound: float  # on the mean cost; infinite if an episode was cut


class Verdicts:
    """The n-th try of a run gets 1 / (n (n + 1)) of the risk. These add up to 1, so more tries bring no more luck."""

    def __init__(self, agent: Agent, limit: float, checks: Checks) -> None:
        self._agent, self._limit, self._checks = agent, limit, checks
        self.steps = self._tries = 0
        self.latest: Optional[Verdict] = None
        self.fallback_iteration: Optional[int] = None  # if the final policy is an earlier one
        self._replaced: Optional[Dict[str, Any]] = None  # and the agent whose place it took

    def cautious_cost(self, training_length: float) -> float:
        """The latest check's cost, with the room that a verdict needs. So a policy that is on target can pass."""
        checks = self._checks
        if checks.latest is None:
            return -math.inf
        scatter = 2 * (checks.variance / LEAST_EPISODES) ** 0.5
        if checks.cheapest is None:
            return checks.latest + scatter
        # A verdict needs room even where nothing scatters. This is for one that uses half of its steps.
        episodes = max(LEAST_EPISODES, self._agent.config.steps / training_length / 2)
        steady = upper_bound([checks.latest], self._worst([checks.latest]), RISK / 2, episodes) - checks.latest
        return checks.latest + max(scatter, min(steady, (self._limit - checks.cheapest) / 2))

    def on_this_policy(self, envs: VectorEnv, iteration: int, training_length: float, timesteps: int) -> Verdict:
        """For a run that would end early. All such verdicts together may take as many steps as training has."""
        with global_generators(env_seed(self._agent.config.seed, "verdict", iteration)):
            self.latest = self._try(envs, training_length, last_step=timesteps)
        return self.latest

    def at_the_end(self, envs: VectorEnv, iteration: int, training_length: float, timesteps: int) -> Verdict:
        """Leave the agent with the first policy that passes, or else with the one that has the lowest bound."""
        last: Dict[str, Any] = {"iteration": None, "agent": self._agent.state()}
        last_step = self.steps + timesteps
        tried = []
        with global_generators(env_seed(self._agent.config.seed, "verdict", iteration)):
            for entry in [last, *sorted(self._checks.fallbacks, key=lambda each: -each["score"])]:
                self._load(entry["agent"])
                verdict = self._try(envs, training_length, last_step)
                tried.append((verdict, entry))
                if verdict.bound <= self._limit:
                    break
        self.latest, entry = min(tried, key=lambda pair: (pair[0].bound, pair[0].sample.cost))
        self._load(entry["agent"])
        self.fallback_iteration = entry["iteration"]
        self._replaced = None if entry is last else last["agent"]
        return self.latest

    def state(self) -> Dict[str, Any]:
        return {"steps": self.steps, "tries": self._tries, "replaced": self._replaced}

    def load_state(self, state: Dict[str, Any]) -> None:
        self.steps, self._tries = state["steps"], state["tries"]
        if state["replaced"]:  # a run that is extended goes on from the policy that its optimisers belong to
            self._load(state["replaced"])

    def _try(self, envs: VectorEnv, training_length: float, last_step: int) -> Verdict:
        """Play on until the policy passes, or until the steps that are left could no longer make it pass."""
        self._tries += 1
        risk = RISK / (self._tries * (self._tries + 1))
        longest = max(self._agent.config.eval.max_steps, math.ceil(LONGEST * training_length))
        allowed_steps = last_step - self.steps
        sample, count = Sample([]), envs.num_envs  # one round shows whether the episodes end
        while count > 0:
            sample = sample.extended(self._agent, envs, count, longest)
            costs = sample.costs
            worst = self._worst(costs)
            bound = upper_bound(costs, worst, risk) if sample.is_whole else math.inf
            growth = allowed_steps / sample.steps
            if not sample.is_whole:
                count = 0
            elif len(costs) < LEAST_EPISODES:
                count = LEAST_EPISODES - len(costs)
            elif bound <= self._limit or upper_bound(costs, worst, risk, growth) > self._limit:
                count = 0
            else:
                count = int(len(costs) * min(0.5, growth - 1))
        self.steps += sample.steps
        return Verdict(sample, bound)

    def _worst(self, costs: List[float]) -> float:
        """The most that an episode is taken to cost: that of the run's costliest, by any of its policies."""
        seen = costs + [cost for cost in (self._checks.cheapest, self._checks.worst) if cost is not None]
        return max(seen) if max(seen) > min(seen) else max(seen) + UNSEEN_ACCIDENT

    def _load(self, state: Dict[str, Any]) -> None:
        self._agent.load_state({**state, **({"is_masked": True} if self._agent.is_masked else {})})
