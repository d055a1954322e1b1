"""Builds a loss that the user has written, and refuses one that can't work."""

from typing import Any, Callable, List, Optional, Sequence

from trpo_kfac.graph import Tensor, tf
from trpo_kfac.messages import InputError, users_code


def users_loss(name: str, usage: str, build: Callable[[], Tensor], outputs: List[Tensor]) -> Tensor:
    """`build` computes it from a network's `outputs`. Messages begin with `name`, and end with `usage`."""
    graph = tf.get_default_graph()
    earlier_ops = len(graph.get_operations())
    with users_code(name, usage):
        loss = tf.cast(build(), tf.float32)
    fault = _fault(loss, outputs, graph.get_operations()[earlier_ops:])
    if fault:
        raise InputError(f"{name} {fault} {usage}")
    return loss


def _fault(loss: Tensor, outputs: List[Tensor], ops: Sequence[Any]) -> Optional[str]:
    """A line search compares a loss before and after a step, so only the outputs may make the two differ."""
    if loss.shape.ndims != 0:
        return f"returned the shape {loss.shape}. Return its mean over the batch, as tf.reduce_mean gives it."
    if any(gradient is not None for gradient in tf.gradients(loss, tf.trainable_variables(), stop_gradients=outputs)):
        return "reads trainable variables itself. Use only its two arguments; for L2, set the network's weight_decay."
    if all(gradient is None for gradient in tf.gradients(loss, outputs)):
        return "gives the network no gradient. Compute it from its first argument, with TensorFlow's ops."
    if any(word in op.type for op in ops for word in ("Random", "Multinomial", "TruncatedNormal")):
        return "draws random numbers, which the seed would not decide. Use only its two arguments."
    return None
