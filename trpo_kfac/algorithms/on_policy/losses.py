"""The terms that join the surrogate in the policy's loss. Each is a pure function of the networks' outputs.

`Objective` applies a term to the present outputs for the gradient, and to the stored ones as well for a step's gain.
"""

import functools
import operator
from typing import Any, Callable, List, Mapping, NamedTuple, Optional, Sequence

import numpy as np

from trpo_kfac.config import Config, import_object
from trpo_kfac.graph import Tensor, tf
from trpo_kfac.messages import InputError, one_line
from trpo_kfac.nets.distributions import Distribution
from trpo_kfac.nets.model import FORBIDDEN_LOGIT
from trpo_kfac.nets.product import Product


class Outputs(NamedTuple):
    distribution: Distribution
    values: Optional[Tensor]  # [B], of a shared critic


Term = Callable[[Outputs, Mapping[str, Tensor]], Tensor]  # of the outputs and the batch's placeholders


def loss_terms(config: Config, box_bounds: Optional[np.ndarray]) -> List[Term]:
    def entropy_bonus(outputs: Outputs, inputs: Mapping[str, Tensor]) -> Tensor:
        adaptive = tf.reduce_mean(inputs["entropy_weight"]) if config.exploration.entropy else 0
        return -(config.policy.entropy_bonus + adaptive) * tf.reduce_mean(outputs.distribution.entropy())

    def barrier(outputs: Outputs, inputs: Mapping[str, Tensor]) -> Tensor:
        return tf.reduce_mean(inputs["barrier_weight"]) * kl_from_uniform(outputs.distribution)

    def bound_penalty(outputs: Outputs, inputs: Mapping[str, Tensor]) -> Tensor:
        box = outputs.distribution.parts[0] if isinstance(outputs.distribution, Product) else outputs.distribution
        return config.policy.bound_penalty * squared_excess(box.mode(), box_bounds)

    def value_error(outputs: Outputs, inputs: Mapping[str, Tensor]) -> Tensor:
        return config.critic.loss_weight * half_squared_error(outputs.values, inputs["targets"])

    applies = {
        barrier: config.exploration.barrier,
        bound_penalty: config.policy.bound_penalty and box_bounds is not None,
        value_error: config.critic.shared,
    }
    return [entropy_bonus, *(term for term in applies if applies[term])]


def users_term(path: str) -> Term:
    """One of `policy.losses`. Every parameter of its distribution is [B, ...], the log-std too."""
    function = import_object(path)

    def term(outputs: Outputs, inputs: Mapping[str, Tensor]) -> Tensor:
        graph, parameters = tf.get_default_graph(), outputs.distribution.parameters()
        parameters = {name: tf.identity(tensor) for name, tensor in parameters.items()}
        earlier_ops = len(graph.get_operations())
        try:
            loss = tf.cast(function(outputs.distribution.with_parameters(parameters), dict(inputs)), tf.float32)
        except Exception as error:
            raise InputError(
                f"The loss '{path}' failed with {one_line(error)}. It is called as f(distribution, inputs), where "
                f"inputs has {', '.join(inputs)}, and returns a scalar tensor."
            ) from error
        fault = _fault(loss, list(parameters.values()), graph.get_operations()[earlier_ops:])
        if fault:
            raise InputError(f"The loss '{path}' {fault}")
        return loss

    return term


def _fault(loss: Tensor, outputs: List[Tensor], ops: Sequence[Any]) -> Optional[str]:
    """A line search compares a term's values before and after a step, so only the outputs may make them differ."""
    if loss.shape.ndims != 0:
        return f"returned the shape {loss.shape}. Return its mean over the batch, as tf.reduce_mean gives it."
    if any(gradient is not None for gradient in tf.gradients(loss, tf.trainable_variables(), stop_gradients=outputs)):
        return "reads trainable variables itself. Use only its two arguments; for L2, set policy.weight_decay."
    if all(gradient is None for gradient in tf.gradients(loss, outputs)):
        return "gives the policy no gradient. Compute it from the distribution's parameters or methods."
    if any(word in op.type for op in ops for word in ("Random", "Multinomial", "TruncatedNormal")):
        return (
            'draws random numbers, which the seed would not decide. Use inputs["samples"], the actions that were drawn.'
        )
    return None


def total(terms: Sequence[Term], outputs: Outputs, inputs: Mapping[str, Tensor]) -> Tensor:
    return functools.reduce(operator.add, (term(outputs, inputs) for term in terms))


def kl_from_uniform(distribution: Distribution) -> Tensor:
    """KL(uniform || policy) over the allowed discrete actions, a log barrier (Agarwal et al. 2021).

    Unlike the entropy's, its gradient stays when an action has become unlikely. So the policy can take back a choice
    that it made before a rare event had come.
    """
    divergence = tf.zeros([])
    for part in distribution.parts if isinstance(distribution, Product) else [distribution]:
        if "logits" in part.parameters():
            logits = tf.stop_gradient(part.parameters()["logits"])
            uniform = part.with_parameters(
                {"logits": FORBIDDEN_LOGIT * tf.cast(logits < FORBIDDEN_LOGIT / 2, tf.float32)}
            )
            divergence += tf.reduce_mean(uniform.kl(part))
    return divergence


def squared_excess(means: Tensor, bounds: Optional[np.ndarray]) -> Tensor:
    """Beyond the bounds all samples are clipped to one action, so no advantage would bring a mean back."""
    low, high = np.asarray(bounds, np.float32)
    return tf.reduce_mean(tf.reduce_sum(tf.square(means - tf.clip_by_value(means, low, high)), axis=1))


def half_squared_error(values: Tensor, targets: Tensor) -> Tensor:
    return 0.5 * tf.reduce_mean(tf.square(values - targets))
