"""The learners. The names below are what a new on-policy algorithm needs."""

from trpo_kfac.algorithms.on_policy.algorithm import Algorithm, UpdateStats, minibatches
from trpo_kfac.algorithms.on_policy.objective import Objective
from trpo_kfac.algorithms.on_policy.trpo import fisher_product_function
from trpo_kfac.algorithms.on_policy.value_function import ValueFunction
from trpo_kfac.optim.conjugate_gradient import conjugate_gradient
from trpo_kfac.optim.first_order import FirstOrder
from trpo_kfac.optim.line_search import line_search

__all__ = [
    "Algorithm",
    "FirstOrder",
    "Objective",
    "UpdateStats",
    "ValueFunction",
    "conjugate_gradient",
    "fisher_product_function",
    "line_search",
    "minibatches",
]
