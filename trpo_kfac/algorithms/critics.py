"""What the critics of all learners share."""

import dataclasses

from trpo_kfac.algorithms.users_loss import users_loss
from trpo_kfac.config import Config, import_object
from trpo_kfac.graph import Tensor, tf


def critic_loss(config: Config, predictions: Tensor, targets: Tensor) -> Tensor:
    """The scalar that `critic.loss` names, for predictions and targets [B]."""
    if config.critic.loss == "squared_error":
        return half_squared_error(predictions, targets)
    function = import_object(config.critic.loss)
    usage = "It is called as f(predictions, targets), on tensors [B], and returns a scalar tensor."
    return users_loss(f"critic.loss={config.critic.loss}", usage, lambda: function(predictions, targets), [predictions])


def half_squared_error(predictions: Tensor, targets: Tensor) -> Tensor:
    return 0.5 * tf.reduce_mean(tf.square(predictions - targets))


def without_recurrent_critic(config: Config) -> Config:
    """For a network that is built from the `critic` section, but takes single steps."""
    torso = "mlp" if config.critic.torso == "lstm" else config.critic.torso
    return dataclasses.replace(config, critic=dataclasses.replace(config.critic, torso=torso, memory="none"))
