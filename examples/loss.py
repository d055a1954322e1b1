"""A loss term of your own: a cost on large actions, which the env's reward doesn't have.

trpo-kfac train env.id=InvertedPendulum-v4 algo=trpo 'policy.losses=[examples/loss.py:effort]'
"""

from typing import Any, Dict

from trpo_kfac.graph import tf
from trpo_kfac.nets import Gaussian


def effort(distribution: Gaussian, inputs: Dict[str, Any]) -> Any:
    """It is logged as `loss_effort`. The means are [B, A], where -1 and 1 are the action's bounds."""
    return 0.5 * tf.reduce_mean(tf.square(distribution.mean))
