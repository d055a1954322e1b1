"""KNAC's policy: its natural-gradient steps up the critics' Q values, and the temperature of its entropy."""

import math
from typing import Any, Callable, Dict, List, Sequence, Union

import numpy as np

from trpo_kfac.agents.agent import Agent
from trpo_kfac.algorithms.replay.knac.action_factors import action_terms, relative_to
from trpo_kfac.algorithms.replay.knac.networks import trained_policy
from trpo_kfac.algorithms.replay.knac.schedule import Schedule
from trpo_kfac.algorithms.stepper import Curvature, KfacStepper
from trpo_kfac.algorithms.users_functions import users_policy_loss
from trpo_kfac.config.consistency import loss_column
from trpo_kfac.graph import tf
from trpo_kfac.nets.model import Rows
from trpo_kfac.optim.arithmetic import without_float_warnings
from trpo_kfac.optim.first_order import FirstOrder
from trpo_kfac.storage.logs.columns import Metrics

INITIAL_TEMPERATURE = 0.01  # in scaled rewards
TEMPERATURE_RATE = 0.02  # the most that its logarithm moves in a step
TEMPERATURE_BOUNDS = (1e-8, 10.0)
DRAWN = ("action", "probabilities", "entropy", "most_discrete_entropy")  # of `ActionTerms`


def clone_inputs(parameters: Dict[str, Any]) -> Dict[str, Any]:
    """The parameters of a clone's distribution, by the names that they have among the inputs."""
    return {f"clone_{name}": value for name, value in parameters.items()}


class PolicyUpdater:
    """It trains a policy of its own. The agent's policy follows that one as a moving average."""

    def __init__(self, agent: Agent, rng: np.random.Generator, stays_near_clone: bool = False) -> None:
        self._config = config = agent.config
        self._rng = rng
        self._box_elements = len(agent.spaces.action.low)
        self.temperature = INITIAL_TEMPERATURE
        self.policy = policy = trained_policy(agent, rng)
        parameters = policy.distribution.parameters()
        noisy = {**policy.inputs, "noise": policy.noise}
        if stays_near_clone:
            cloned = {name: tf.placeholder(tf.float32, tensor.shape) for name, tensor in parameters.items()}
            terms = relative_to(policy.distribution.with_parameters(cloned), policy)
            noisy.update(clone_inputs(cloned))
        else:
            terms = action_terms(policy)
        self._draw = policy.runtime.function(noisy, [getattr(terms, name) for name in DRAWN])

        played = {**policy.inputs, "samples": tf.placeholder(terms.action.dtype, terms.action.shape)}
        users_terms = [users_policy_loss(path)(policy.distribution, played) for path in config.policy.losses]
        fed = {
            "derivatives": tf.placeholder(tf.float32, terms.levers.shape),
            "temperature": tf.placeholder(tf.float32, []),
        }
        gain = tf.reduce_mean(tf.reduce_sum(terms.levers * fed["derivatives"], axis=1))
        loss = sum(users_terms, -gain - fed["temperature"] * terms.bonus)
        self._gradient = policy.runtime.function({**noisy, **played, **fed}, [policy.gradient(loss)])

        old = {name: tf.placeholder(tf.float32, tensor.shape) for name, tensor in parameters.items()}
        kl = tf.reduce_mean(policy.distribution.with_parameters(old).kl(policy.distribution))
        self._parameter_names = list(parameters)
        self._parameters = policy.runtime.function(policy.inputs, list(parameters.values()))
        self.measured_columns = ["kl", *map(loss_column, config.policy.losses)]
        self._measure = policy.runtime.function({**played, **old}, [kl, *users_terms])

        self._optimizer: Union[KfacStepper, FirstOrder]
        if config.knac.optimizer == "kfac":
            self._optimizer = KfacStepper(Curvature([policy], config.kfac, config, rng), scale_up=True)
        else:
            self._optimizer = FirstOrder(policy.parameters, "adam")

    def with_noise(self, states: Rows) -> Rows:
        return {**states, "noise": self.policy.distribution.draw_noise(self._rng, len(states["vector"]))}

    def draw(self, noisy_states: Rows) -> Rows:
        """Adds what the policy does there, by the names in `DRAWN`."""
        return {**noisy_states, **dict(zip(DRAWN, self._draw(noisy_states)))}

    def extra_entropy(self, drawn: Rows, schedule: Schedule) -> np.ndarray:
        """[B]: how far the entropy is above its target."""
        target = schedule.box_entropy * self._box_elements + schedule.discrete_entropy * drawn["most_discrete_entropy"]
        return drawn["entropy"] - target

    @without_float_warnings
    def improve(
        self, minibatches: Sequence[Rows], derivatives: Callable[[Rows], np.ndarray], schedule: Schedule
    ) -> Metrics:
        """One step on each minibatch of replayed steps. `derivatives` is as that of `SignalCritics`.

        The column "kl" is from before all of those steps to after them. They agree in direction, so it is many times
        the target.
        """
        minibatches = [{**steps, "samples": steps["action"]} for steps in minibatches]
        old = dict(zip(self._parameter_names, self._parameters(minibatches[0])))
        entropies: List[float] = []
        for steps in minibatches:
            drawn = self.draw(self.with_noise(steps))
            (gradient,) = self._gradient({**drawn, "derivatives": derivatives(drawn), "temperature": self.temperature})
            if self._step(gradient, steps, schedule.policy_share):
                entropies.append(float(drawn["entropy"].mean()))
                self._move_temperature(drawn, schedule)
        return {
            **dict(zip(self.measured_columns, map(float, self._measure({**minibatches[0], **old})))),
            "entropy": float(np.mean(entropies or math.nan)),
            "non_finite_steps": len(minibatches) - len(entropies),
        }

    def state(self) -> Dict[str, Any]:
        weights = self.policy.parameters.split(self.policy.parameters.values)
        return {"weights": weights, "temperature": self.temperature, "optimizer": self._optimizer.state()}

    def load_state(self, state: Dict[str, Any]) -> None:
        self.policy.parameters.assign(self.policy.parameters.join(state["weights"]))
        self.temperature = state["temperature"]
        self._optimizer.load_state(state["optimizer"])

    def _step(self, gradient: np.ndarray, states: Rows, share: float) -> bool:
        knac = self._config.knac
        if isinstance(self._optimizer, KfacStepper):
            return self._optimizer.step(gradient, states, math.inf, share * knac.kl_target) is not None
        return self._optimizer.step(gradient, share**0.5 * knac.learning_rate)  # KL grows as its square

    def _move_temperature(self, drawn: Rows, schedule: Schedule) -> None:
        """It rises while the entropy is below its target. A Box element and a nat of discrete entropy count alike."""
        size = self._box_elements + float(drawn["most_discrete_entropy"].mean())
        missing = -float(self.extra_entropy(drawn, schedule).mean()) / size if size else 0.0
        change = math.exp(schedule.temperature_share * TEMPERATURE_RATE * np.clip(missing, -1, 1))
        self.temperature = float(np.clip(self.temperature * change, *TEMPERATURE_BOUNDS))
