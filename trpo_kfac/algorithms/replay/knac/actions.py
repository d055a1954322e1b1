"""What the twin critics say of the policy: its value in a state, and the loss whose gradient improves it."""

import abc
from typing import Dict, Sequence, Tuple

import numpy as np

from trpo_kfac.algorithms.replay.knac.networks import all_q_values
from trpo_kfac.graph import Tensor, tf
from trpo_kfac.nets.distributions import SquashedGaussian
from trpo_kfac.nets.model import Model, Rows

BARRIER = 0.1  # the weight of the mean log-probability, beside that of the entropy


def joined(first: Tensor, second: Tensor, pessimism: Tensor) -> Tensor:
    """The twins' mean, less `pessimism` times half their gap."""
    return 0.5 * (first + second - pessimism * tf.abs(first - second))


class Actions(abc.ABC):
    """One kind of action. Feeds hold the networks' inputs, "noise" from the policy's `draw_noise`, and "pessimism".

    Values come from the newest twins, and the policy's gradient from their moving averages, which are less noisy.
    """

    gain: Tensor  # [B]: its gradient for the policy is that of the expected Q value
    entropy: Tensor  # [B]
    bonus: Tensor  # [B]: what the temperature multiplies in the loss
    entropy_unit: Tensor  # [B]: what the schedule's target entropy is multiplied by
    guidance: Tensor  # a placeholder for what `gain` needs of the critics

    def __init__(self, policy: Model, twins: Sequence[Model]) -> None:
        self._policy_inputs, self._pessimism = {**policy.inputs, "noise": policy.noise}, tf.placeholder(tf.float32, [])
        self._critic_inputs = {**twins[0].inputs, "pessimism": self._pessimism}

    @property
    def inputs(self) -> Dict[str, Tensor]:
        """All that `gain` and `bonus` depend on."""
        return {**self._policy_inputs, "guidance": self.guidance}

    @abc.abstractmethod
    def values(self, feed: Rows) -> Tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each state's expected Q value, entropy and entropy unit [B]."""

    @abc.abstractmethod
    def ask_critics(self, feed: Rows) -> np.ndarray:
        """The array for `guidance`."""


class BoxActions(Actions):
    """It draws one action in each state, and follows the critics' slope there."""

    def __init__(self, policy: Model, twins: Sequence[Model], averages: Sequence[Model]) -> None:
        super().__init__(policy, twins)
        distribution, runtime = policy.distribution, policy.runtime
        assert isinstance(distribution, SquashedGaussian)
        action, self.entropy = distribution.sample(policy.noise), distribution.surprise(policy.noise)
        self.bonus = self.entropy
        self.entropy_unit = tf.fill(tf.shape(self.entropy), float(distribution.noise_width))
        self.guidance = tf.placeholder(tf.float32, action.shape)
        self.gain = tf.reduce_sum(action * self.guidance, axis=1)
        q = joined(twins[0].distribution.mode(), twins[1].distribution.mode(), self._pessimism)
        self._draw = runtime.function(self._policy_inputs, [action, self.entropy, self.entropy_unit])
        self._q = runtime.function(self._critic_inputs, [q])
        averaged_q = joined(averages[0].distribution.mode(), averages[1].distribution.mode(), self._pessimism)
        self._slope = runtime.function(self._critic_inputs, tf.gradients(averaged_q, twins[0].inputs["action"]))

    def values(self, feed: Rows) -> Tuple[np.ndarray, np.ndarray, np.ndarray]:
        action, entropy, unit = self._draw(feed)
        return self._q({**feed, "action": action})[0][:, 0], entropy, unit

    def ask_critics(self, feed: Rows) -> np.ndarray:
        return self._slope({**feed, "action": self._draw(feed)[0]})[0]


class DiscreteActions(Actions):
    """It sums over the allowed actions exactly.

    Once an action is very unlikely, neither its Q value nor the entropy has a gradient that could bring it back. So
    the bonus includes a log barrier (Agarwal et al. 2021), whose gradient stays.
    """

    def __init__(self, policy: Model, twins: Sequence[Model], averages: Sequence[Model]) -> None:
        super().__init__(policy, twins)
        probabilities, self.entropy = policy.distribution.features(), policy.distribution.entropy()
        allowed, logits = tf.cast(policy.inputs["mask"], tf.float32), policy.distribution.parameters()["logits"]
        counts = tf.reduce_sum(allowed, axis=1)
        self.entropy_unit = tf.log(counts)
        self.bonus = self.entropy + BARRIER * tf.reduce_sum(allowed * tf.nn.log_softmax(logits), axis=1) / counts
        self.guidance = tf.placeholder(tf.float32, probabilities.shape)
        self.gain = tf.reduce_sum(probabilities * self.guidance, axis=1)
        q = joined(all_q_values(twins[0]), all_q_values(twins[1]), self._pessimism)
        inputs = {name: tensor for name, tensor in self._critic_inputs.items() if name != "action"}
        averaged_q = joined(all_q_values(averages[0]), all_q_values(averages[1]), self._pessimism)
        self._averaged_q = policy.runtime.function(inputs, [averaged_q])
        value = tf.reduce_sum(probabilities * q, axis=1)
        self._values = policy.runtime.function(inputs, [value, self.entropy, self.entropy_unit])

    def values(self, feed: Rows) -> Tuple[np.ndarray, np.ndarray, np.ndarray]:
        value, entropy, unit = self._values(feed)
        return value, entropy, unit

    def ask_critics(self, feed: Rows) -> np.ndarray:
        return self._averaged_q(feed)[0]
