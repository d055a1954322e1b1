"""Kronecker-factored approximate curvature (Martens and Grosse 2015), for any graph-mode model.

Read it in this order: `statistics`, `blocks`, `preconditioner`, `step_rule`, `eigen_steps`, `optimizer`.
"""

from trpo_kfac.kfac.optimizer import EigenAdam, KfacOptimizer

__all__ = ["EigenAdam", "KfacOptimizer"]
