"""The learners. The names below are what a new on-policy algorithm needs."""

from trpo_kfac.algorithms.on_policy.algorithm import Algorithm, UpdateStats, minibatches
from trpo_kfac.algorithms.on_policy.objective import Objective
from trpo_kfac.optim.first_order import FirstOrder

__all__ = ["Algorithm", "FirstOrder", "Objective", "UpdateStats", "minibatches"]
