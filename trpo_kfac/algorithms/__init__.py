"""The learners. The names below are what a new on-policy algorithm needs, and the shipped ones to subclass."""

from trpo_kfac.algorithms.on_policy.a2c import A2c
from trpo_kfac.algorithms.on_policy.acktr import Acktr
from trpo_kfac.algorithms.on_policy.algorithm import Algorithm, UpdateStats, minibatches
from trpo_kfac.algorithms.on_policy.objective import Objective
from trpo_kfac.algorithms.on_policy.ppo import Ppo
from trpo_kfac.algorithms.on_policy.trpo import Trpo, fisher_product_function
from trpo_kfac.algorithms.on_policy.value_function import ValueFunction
from trpo_kfac.algorithms.replay.knac.learner import KnacLearner
from trpo_kfac.algorithms.replay.sac.learner import SacLearner
from trpo_kfac.optim.conjugate_gradient import conjugate_gradient
from trpo_kfac.optim.first_order import FirstOrder
from trpo_kfac.optim.line_search import line_search

__all__ = [
    "A2c",
    "Acktr",
    "Algorithm",
    "FirstOrder",
    "KnacLearner",
    "Objective",
    "Ppo",
    "SacLearner",
    "Trpo",
    "UpdateStats",
    "ValueFunction",
    "conjugate_gradient",
    "fisher_product_function",
    "line_search",
    "minibatches",
]
