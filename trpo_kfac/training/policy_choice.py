"""Replaces a final policy that scores far below its training with the best of the learner's spare ones.

Once a robot no longer falls, few episodes begin. So a late step can spoil their start without training showing it.
"""

import math
from typing import TYPE_CHECKING, Optional

from trpo_kfac.envs.python.single import EnvFactory
from trpo_kfac.messages import InputError, RunError, gist, say
from trpo_kfac.rollouts.trend import Period
from trpo_kfac.storage.logs.columns import Metrics
from trpo_kfac.training.final_evaluation import affordable_config, scores

if TYPE_CHECKING:
    from trpo_kfac.algorithms.learner import Learner

STANDARD_ERRORS = 1.5  # by which a score is far below another


def is_due(learner: "Learner", row: Metrics) -> bool:
    """Training's return says nothing of an evaluation with another task or opponent, or with cut episodes."""
    config, training = learner.config, learner.trend.latest
    score = row.get("eval_return_mean", math.nan)
    if not (config.eval.final and training and math.isfinite(score) and learner.spare_policies()):
        return False
    if config.eval.env_id or config.eval.env_kwargs or config.selfplay.enabled or row["eval_capped"]:
        return False
    error = row["eval_return_std"] / max(1, row["eval_episodes"] - 1) ** 0.5
    return training.is_above(Period(score, error), STANDARD_ERRORS)


def replace_policy(learner: "Learner", row: Metrics, factory: Optional[EnvFactory]) -> Metrics:
    """Returns the new policy's evaluation, or nothing if the final policy stays.

    The spare ones are tried on other seeds than that evaluation's, so the luck of the choice is not in its score.
    """
    parameters, iteration = learner.agent.policy.parameters, int(row["iteration"])
    config = affordable_config(learner, row)
    final = kept = parameters.values
    try:
        best, best_score, steps = final, row["eval_return_mean"], 0
        for weights in learner.spare_policies():
            parameters.assign(weights)
            trial = scores(learner, config, iteration + 1, factory)
            steps += round(trial["eval_episodes"] * trial["eval_length_mean"])
            if trial["eval_return_mean"] > best_score:
                best, best_score = weights, trial["eval_return_mean"]
        found = f"The last policy scored {row['eval_return_mean']:,.4g}, which is less than in training."
        if best is final:
            say(f"{found} It stays, because earlier ones did no better in {steps:,} more steps.")
            return {}
        parameters.assign(best)
        columns = scores(learner, learner.config if config.eval.every else config, iteration, factory)
        kept = best
        say(f"{found} The run ends with another late one, which did best in {steps:,} more steps.")
        return columns
    except (InputError, RunError) as error:
        say(f"warning: the run is saved, but no other policy could be tried. {gist(str(error))}")
        return {}
    finally:
        parameters.assign(kept)
