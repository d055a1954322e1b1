"""KNAC's policy: its natural-gradient steps up the critics' Q values, and the temperature of its entropy."""

import math
from typing import Any, Dict, List, NamedTuple, Sequence, Union

import numpy as np

from trpo_kfac.agents.agent import Agent
from trpo_kfac.algorithms.replay.knac.actions import BoxActions, DiscreteActions
from trpo_kfac.algorithms.replay.knac.networks import trained_policy, twins_above_encoder
from trpo_kfac.algorithms.replay.knac.schedule import Schedule
from trpo_kfac.algorithms.stepper import Curvature, KfacStepper
from trpo_kfac.graph import tf
from trpo_kfac.nets.model import Model, Rows
from trpo_kfac.optim.arithmetic import without_float_warnings
from trpo_kfac.optim.first_order import FirstOrder

INITIAL_TEMPERATURE = 0.01  # in scaled rewards
TEMPERATURE_RATE = 0.02  # the most that its logarithm moves in a step
TEMPERATURE_BOUNDS = (1e-8, 10.0)


class PolicyStats(NamedTuple):
    kl: float = math.nan  # from before an iteration's steps to after them
    entropy: float = math.nan
    non_finite_steps: int = 0


class Improvement:
    """It trains a policy of its own. The agent's policy follows that one as a moving average."""

    def __init__(self, agent: Agent, averages: Sequence[Model], rng: np.random.Generator) -> None:
        """`averages` are the moving averages of the agent's twins."""
        config, self._rng, self._own = agent.config, rng, agent.config.knac
        self.policy = policy = trained_policy(agent, rng)
        kind = BoxActions if agent.spaces.action.is_continuous else DiscreteActions
        self._actions = actions = kind(policy, twins_above_encoder(agent), averages)
        self.temperature, temperature = INITIAL_TEMPERATURE, tf.placeholder(tf.float32, [])
        loss = -tf.reduce_mean(actions.gain + temperature * actions.bonus)
        outputs = [policy.gradient(loss), tf.reduce_mean(actions.entropy), tf.reduce_mean(actions.entropy_unit)]
        self._gradient = policy.runtime.function({**actions.inputs, "temperature": temperature}, outputs)

        parameters = policy.distribution.parameters()
        old = {name: tf.placeholder(tf.float32, tensor.shape) for name, tensor in parameters.items()}
        kl = tf.reduce_mean(policy.distribution.with_parameters(old).kl(policy.distribution))
        self._parameter_names = list(parameters)
        self._parameters = policy.runtime.function(policy.inputs, list(parameters.values()))
        self._kl = policy.runtime.function({**policy.inputs, **old}, [kl])

        self._optimizer: Union[KfacStepper, FirstOrder]
        if self._own.optimizer == "kfac":
            self._optimizer = KfacStepper(Curvature([policy], config.kfac, config, rng), scale_up=True)
        else:
            self._optimizer = FirstOrder(policy.parameters, "adam")

    def with_noise(self, states: Rows) -> Rows:
        return {**states, "noise": self.policy.distribution.draw_noise(self._rng, len(states["vector"]))}

    def values(self, noisy_states: Rows, schedule: Schedule) -> np.ndarray:
        """[2, B]: each state's value, and its entropy bonus. At the target entropy, the bonus is 0."""
        values, entropies, units = self._actions.values({**noisy_states, "pessimism": np.float32(schedule.pessimism)})
        return np.stack([values, self.temperature * (entropies - schedule.entropy * units)])

    @without_float_warnings
    def improve(self, minibatches: Sequence[Rows], schedule: Schedule) -> PolicyStats:
        """One step on each minibatch of states."""
        old = dict(zip(self._parameter_names, self._parameters(minibatches[0])))
        entropies: List[float] = []
        for states in minibatches:
            feed = {**self.with_noise(states), "pessimism": np.float32(schedule.pessimism)}
            feed.update(guidance=self._actions.ask_critics(feed), temperature=np.float32(self.temperature))
            gradient, entropy, unit = self._gradient(feed)
            if self._step(gradient, states, schedule.policy_share):
                entropies.append(float(entropy))
                self._follow(schedule.entropy - entropy / unit if unit else 0.0, schedule.temperature_share)
        (kl,) = self._kl({**minibatches[0], **old})
        return PolicyStats(float(kl), float(np.mean(entropies or math.nan)), len(minibatches) - len(entropies))

    def state(self) -> Dict[str, Any]:
        weights = self.policy.parameters.split(self.policy.parameters.values)
        return {"weights": weights, "temperature": self.temperature, "optimizer": self._optimizer.state()}

    def load_state(self, state: Dict[str, Any]) -> None:
        self.policy.parameters.assign(self.policy.parameters.join(state["weights"]))
        self.temperature = state["temperature"]
        self._optimizer.load_state(state["optimizer"])

    def _step(self, gradient: np.ndarray, states: Rows, share: float) -> bool:
        if isinstance(self._optimizer, KfacStepper):
            return self._optimizer.step(gradient, states, math.inf, share * self._own.kl_target) is not None
        return self._optimizer.step(gradient, share**0.5 * self._own.learning_rate)  # KL grows as its square

    def _follow(self, missing_entropy: float, share: float) -> None:
        change = math.exp(share * TEMPERATURE_RATE * np.clip(missing_entropy, -1, 1))
        self.temperature = float(np.clip(self.temperature * change, *TEMPERATURE_BOUNDS))
