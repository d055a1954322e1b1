"""The stored callbacks that a run's config asks for. They import TensorFlow, so each is imported when it is needed."""

import contextlib
from typing import TYPE_CHECKING, Dict

from trpo_kfac.rollouts.parts import StoredCallback
from trpo_kfac.training.environments import Environments

if TYPE_CHECKING:
    from trpo_kfac.algorithms.learner import Learner


def open_stored_callbacks(
    learner: "Learner", envs: Environments, stack: contextlib.ExitStack
) -> Dict[str, StoredCallback]:
    """By their names in a checkpoint."""
    callbacks: Dict[str, StoredCallback] = {}
    if learner.config.selfplay.enabled:
        from trpo_kfac.algorithms.self_play.league import League

        callbacks["league"] = stack.enter_context(contextlib.closing(League(learner.agent, envs.training)))
    if learner.cost and envs.checking:
        from trpo_kfac.algorithms.signals.costs.callback import LimitChecks

        callbacks["limit_checks"] = LimitChecks(learner.cost, envs.checking, envs.evaluation)
    return callbacks
