"""Plays the deterministic policy in spare copies of the env, to steer its cost and to decide whether a limit is met."""

import math
from typing import Optional

from trpo_kfac.agents.evaluation import play
from trpo_kfac.algorithms.signals.costs.checks import Sample
from trpo_kfac.algorithms.signals.costs.signal import CostSignal
from trpo_kfac.algorithms.signals.costs.verdicts import Verdict
from trpo_kfac.envs.seeding import env_seed, global_generators
from trpo_kfac.envs.vector import VectorEnv
from trpo_kfac.messages import say
from trpo_kfac.rollouts.parts import StoredCallback
from trpo_kfac.storage.logs.columns import Metrics


class LimitChecks(StoredCallback):
    """What it finds steers the multiplier, so the `CostSignal` holds and stores it."""

    def __init__(self, cost: CostSignal, envs: VectorEnv, evaluation_envs: Optional[VectorEnv] = None) -> None:
        self._cost, self._envs, self._evaluation_envs = cost, envs, evaluation_envs
        self._config = cost.agent.config

    def begin(self) -> None:
        """A few steps show whether the envs give their cost."""
        steps, cost_key = self._config.rollout.steps, self._config.constraint.cost_key
        for envs in filter(None, [self._envs, self._evaluation_envs]):
            with global_generators(env_seed(self._config.seed, "checking envs")):
                play(self._cost.agent, envs, envs.num_envs, steps, [], cost_key=cost_key)

    def evaluate(self, iteration: int, is_last: bool) -> Metrics:
        cost = self._cost
        if is_last:
            verdict = cost.verdicts.at_the_end(self._envs, iteration, cost.estimate.length, cost.timesteps)
            return self._verdict_columns(verdict)
        if cost.checks.is_due(cost.timesteps):
            return self._check_columns(cost.checks.run(self._envs, iteration, cost.estimate.length))
        return {}

    def before_early_stop(self, iteration: int) -> Metrics:
        cost = self._cost
        verdict = cost.verdicts.on_this_policy(self._envs, iteration, cost.estimate.length, cost.timesteps)
        return self._verdict_columns(verdict)

    def report(self) -> None:
        verdicts, limit = self._cost.verdicts, self._cost.limit
        if verdicts.fallback_iteration is not None:
            say(
                "warning: the last policy was not shown to be within the limit, so the run's final policy is that of "
                f"iteration {verdicts.fallback_iteration:,}."
            )
        if verdicts.latest and verdicts.latest.bound > limit:
            say(f"warning: constraint.limit={limit:g} is not met: {_why_not_met(verdicts.latest, limit)}")
        if self._config.evaluation_env != self._config.env:
            say("warning: the cost was steered on the training env, and `eval` plays another. Check its cost there.")

    def _check_columns(self, sample: Sample) -> Metrics:
        return {"checked_return": sample.score, "checked_cost": sample.cost, "checked_steps": self._cost.checked_steps}

    def _verdict_columns(self, verdict: Verdict) -> Metrics:
        bound = verdict.bound if verdict.sample.is_whole else math.nan
        return {**self._check_columns(verdict.sample), "cost_bound": bound, "limit_met": int(bound <= self._cost.limit)}


def _why_not_met(verdict: Verdict, limit: float) -> str:
    sample = verdict.sample
    if not sample.is_whole:
        longest = max(episode.length for episode in sample.episodes)
        return (
            f"an episode had not ended after {longest:,} steps, so its cost is unknown. "
            "Set env.max_episode_steps, or raise eval.max_steps if it does end."
        )
    found = f"{len(sample.played):,} episodes cost {sample.cost:.4g} on average"
    if sample.cost > limit:
        return f"{found}. Train for more steps, or raise the limit if no policy can keep it."
    if sample.cost == limit:
        return f"{found}, and no number of them can rule out a rare costlier one. Set the limit a little higher."
    return (
        f"{found}, but the limit is not shown: the true mean may be as high as {verdict.bound:.4g}. "
        "Train for more steps, which also allows more episodes."
    )
