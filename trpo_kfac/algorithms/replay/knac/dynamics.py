"""KNAC's learnt model of the env. The critics read its predictions, and nothing is ever rolled out in it."""

from typing import Any, Dict

import numpy as np

from trpo_kfac.algorithms.replay.knac.effort import effort_of
from trpo_kfac.algorithms.replay.knac.fitting import Fit, descend, fit_settings, learning_rate
from trpo_kfac.algorithms.replay.knac.sampling import played_rows
from trpo_kfac.algorithms.replay.segments import Segments
from trpo_kfac.config import Config
from trpo_kfac.graph import tf
from trpo_kfac.graph.records import OutputRecord
from trpo_kfac.kfac.eigen_steps import EigenSteps
from trpo_kfac.nets.model import Model, Rows, take
from trpo_kfac.rollouts.moments import Moments

STEP_SHARE = 0.75  # of a critic's steps, at the base replay ratio
WEIGHT_DECAY = 0.02
# These two are in standard deviations of the outcomes.
SMOOTHING = 0.01  # below this, the error's norm is rounded off
LARGEST_OUTCOME = 10


def outcomes(segments: Segments, reward_scale: float) -> np.ndarray:
    """[L, S, width + 1]: each step's change of the observation, and its reward times `reward_scale`.

    The buffer keeps no observation after a true end, so that step's change is given as 0.
    """
    changes = (segments.next_inputs["vector"] - segments.inputs["vector"]) * segments.continues[..., None]
    return np.concatenate([changes, reward_scale * segments.rewards[..., None]], axis=-1)


def standardized(outcomes: np.ndarray, moments: Moments) -> np.ndarray:
    """A constant column becomes 0, and its rounding is not scaled up."""
    spreads = np.sqrt(moments.variance) + 1e-6 * np.abs(moments.mean)
    scores = (outcomes - moments.mean) / np.where(spreads, spreads, 1)
    return scores.astype(np.float32).clip(-LARGEST_OUTCOME, LARGEST_OUTCOME)


class DynamicsFit:
    """It lowers the norm of the model's error, which a rare jump, such as a contact, doesn't rule."""

    def __init__(self, config: Config, model: Model, average: Model, agents: Model, rng: np.random.Generator) -> None:
        """`average` follows the weights of `model`. The critics read `agents`, which gets that average at `publish`.

        So the model can be fitted while the policy's steps still read the one before.
        """
        effort = effort_of(config)
        self._rate = learning_rate(config, model.inputs["vector"])
        self._rng = rng
        self._batch_size = config.knac.batch_size
        self._steps = max(1, round(STEP_SHARE * effort.samples / self._batch_size / effort.multiple**0.5))
        self._names = [*model.inputs, "targets", "continues"]
        self._weights = model.parameters
        self._average = average.parameters
        self._published = agents.parameters
        self._predict = average.runtime.function(average.inputs, [average.distribution.mode()])

        predictions = model.distribution.mode()
        width = int(predictions.shape[1])
        # Over the whole run. Under each round's own moments, the critics' inputs would keep changing their meaning.
        self._moments = Moments((width,))
        targets = tf.placeholder(tf.float32, predictions.shape)
        continues = tf.placeholder(tf.float32, [None])
        is_known = tf.maximum(continues[:, None], tf.one_hot(width - 1, width))  # after a true end, only the reward is
        errors = tf.sqrt(tf.reduce_mean(is_known * tf.square(predictions - targets), axis=1) + SMOOTHING**2)
        outputs = [OutputRecord("gaussian", (predictions,), targets, -errors)]  # the factors of its own gradients
        inputs = {**model.inputs, "targets": targets, "continues": continues}
        settings = fit_settings(config, is_users=False)._replace(weight_decay=WEIGHT_DECAY)
        loss = tf.reduce_mean(errors)
        self._optimizer = EigenSteps(model.runtime, self._weights, outputs, inputs, loss, settings, self._average)

    def begin(self) -> None:
        """Before the first step, and after any weights have been loaded."""
        self._average.assign(self._published.values)
        self._weights.assign(self._published.values)

    def publish(self) -> None:
        self._published.assign(self._average.values)

    def fit(self, segments: Segments, reward_scale: float, share: float) -> Fit:
        """At this share of the learning rate. `reward_scale` undoes the learner's own, which moves over a run."""
        raw = outcomes(segments, reward_scale)
        if np.isfinite(raw[0]).all():  # if not, the steps fail too and are counted
            self._moments.update(raw[0])
        segments = segments._replace(inputs={**segments.inputs, "continues": segments.continues})
        played = played_rows(segments, standardized(raw, self._moments))
        samples = {name: played[name] for name in self._names}
        total = len(samples["targets"])
        minibatches = self._rng.integers(total, size=(self._steps, min(self._batch_size, total)))
        return descend(self._optimizer, (take(samples, rows) for rows in minibatches), share * self._rate)

    def predict(self, played: Rows) -> np.ndarray:
        """[B, width + 1], the `standardized` outcomes."""
        return self._predict(played)[0]

    def state(self) -> Dict[str, Any]:
        weights = self._weights.split(self._weights.values)
        return {**self._optimizer.state(), "weights": weights, "outcomes": self._moments.state()}

    def load_state(self, state: Dict[str, Any]) -> None:
        self._optimizer.load_state(state)
        self._moments.load_state(state["outcomes"])
        self._weights.assign(self._weights.join(state["weights"]))
        self._average.assign(self._published.values)
