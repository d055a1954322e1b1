"""A critic's loss of your own: Huber's, under which a far target pulls no harder than one at a distance of 1.

trpo-kfac train env.id=CartPole-v1 critic.loss=examples/critic_loss.py:huber critic.refit=false
"""

from typing import Any

from trpo_kfac.graph import tf


def huber(predictions: Any, targets: Any) -> Any:
    """Both are [B], in scaled rewards."""
    errors = tf.abs(predictions - targets)
    near = tf.minimum(errors, 1.0)
    return tf.reduce_mean(near * (errors - near / 2))
