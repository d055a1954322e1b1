"""GAIL's discriminator (Ho and Ermon 2016), and the reward that it gives."""

import dataclasses
import math
from typing import Any, Dict

import numpy as np

from trpo_kfac.agents.agent import Agent
from trpo_kfac.algorithms.on_policy.value_function import without_recurrent_critic
from trpo_kfac.datasets.reading import Demonstrations
from trpo_kfac.envs.spaces import ObservationCodec, Observations
from trpo_kfac.graph import tf
from trpo_kfac.graph.chunks import chunked
from trpo_kfac.nets.building import value_model
from trpo_kfac.nets.model import Rows, take
from trpo_kfac.optim.first_order import FirstOrder
from trpo_kfac.rollouts.trajectory import joined

LEARNING_RATE = 1e-3
STEPS, SAMPLES = 4, 256  # in each iteration; from each side, in each step
PENALTY = 0.3  # on the squared slope of the logit. Without it, a few episodes are learnt by heart.
END_DECAY = 0.9  # of the policy's counts of steps and of true ends, at each batch


class Discriminator:
    """Its logit is high for the expert's observations and actions, and low for the policy's."""

    def __init__(self, agent: Agent, expert: Demonstrations, rng: np.random.Generator) -> None:
        self._agent, self._rng, sensors = agent, rng, agent.sensors
        self._expert = {**expert.observations, "samples": expert.samples}
        width = ObservationCodec(agent.spaces.observation).width + agent.actions.feature_width
        inputs = {**sensors.inputs, "vector": tf.placeholder(tf.float32, [None, width])}
        config = without_recurrent_critic(agent.config)
        config = dataclasses.replace(config, critic=dataclasses.replace(config.critic, keys=[]))
        model = value_model("discriminator", config, sensors, inputs, inputs["vector"], rng)
        logits, labels = model.distribution.mode()[:, 0], tf.placeholder(tf.float32, [None])
        loss = tf.reduce_mean(tf.nn.softplus(logits) - labels * logits)
        slopes = tf.reduce_mean(tf.reduce_sum(tf.square(tf.gradients(logits, inputs["vector"])[0]), axis=1))
        outputs = [model.gradient(loss + PENALTY * slopes), loss]
        self._gradient = chunked(agent.runtime.function({**inputs, "labels": labels}, outputs), average=True)
        self._logits = chunked(agent.runtime.function(inputs, [logits]), average=False)
        self._parameters, self._optimizer = model.parameters, FirstOrder(model.parameters, "adam")

    def fit(self, observations: Observations, samples: np.ndarray) -> float:
        """On the policy's raw observations and samples [B, ...]. Returns the mean cross-entropy."""
        labels, losses = np.repeat(np.float32([1, 0]), SAMPLES), []
        sides = self._expert, {**observations, "samples": samples}
        for _ in range(STEPS):
            drawn = [take(side, self._rng.integers(len(side["samples"]), size=SAMPLES)) for side in sides]
            gradient, loss = self._gradient({**joined(list(map(self._inputs, drawn))), "labels": labels})
            self._optimizer.step(gradient, LEARNING_RATE)
            losses.append(float(loss))
        return sum(losses) / STEPS

    def rewards(self, observations: Observations, samples: np.ndarray) -> np.ndarray:
        """-log(1 - D) [B]. At its best, that is log(1 + the expert's density / the policy's)."""
        return np.logaddexp(0, self._logits(self._inputs({**observations, "samples": samples}))[0].astype(np.float64))

    def state(self) -> Dict[str, Any]:
        return {"weights": self._parameters.split(self._parameters.values), **self._optimizer.state()}

    def load_state(self, state: Dict[str, Any]) -> None:
        self._parameters.assign(self._parameters.join(state["weights"]))
        self._optimizer.load_state(state)

    def _inputs(self, rows: Rows) -> Rows:
        """An action is taken as the env got it. A sample beyond the bounds would give the policy away."""
        codec = self._agent.actions
        actions = codec.features(codec.from_env(codec.to_env(rows["samples"])))
        vector = np.concatenate([self._agent.observations(rows["vector"]), actions], axis=1)
        return {"vector": vector, **({"image": rows["image"]} if "image" in rows else {})}


class AbsorbingState:
    """The state that follows every true end, for ever (Kostrikov et al. 2019). An episode that ends visits it once.

    It is one state, so the best discriminator there follows from counting, and needs no network.
    """

    def __init__(self, expert: Demonstrations) -> None:
        self._expert_share = expert.terminations / len(expert.steps)
        self._counts = 0.0, 0.0  # the policy's true ends and steps

    @property
    def reward(self) -> float:
        """For each step there. One visit is added on both sides, so it is finite before the policy has had an end."""
        ends, steps = self._counts
        return math.log1p((self._expert_share * steps + 1) / (ends + 1)) if self._expert_share else 0.0

    def add(self, terminated: np.ndarray) -> None:
        ends, steps = self._counts
        self._counts = END_DECAY * ends + int(terminated.sum()), END_DECAY * steps + terminated.size

    def state(self) -> Dict[str, Any]:
        return {"counts": list(self._counts)}

    def load_state(self, state: Dict[str, Any]) -> None:
        self._counts = state["counts"][0], state["counts"][1]
