"""Adam inside the graph: the gradient and the step are one call.

It takes the same steps as `FirstOrder`. For a small network it is nearly twice as fast, because no vector crosses to
NumPy and back.
"""

from typing import Any, Dict, List, Mapping, NamedTuple, Optional, Tuple

import numpy as np

from trpo_kfac.graph.backend import Tensor, Variable, tf
from trpo_kfac.graph.parameters import Parameters, flat_concat, flat_writer
from trpo_kfac.graph.runtime import Feed, Runtime
from trpo_kfac.optim.first_order import ADAM_DECAYS, EPSILON

# Added to each gradient. Without it, a dead unit's moments sink to denormal numbers, which are many times slower.
TINY_GRADIENT = 1e-15


class MovingAverage(NamedTuple):
    """A second network of the same shape, which moves a share `rate` of the way to the first after each step."""

    parameters: Parameters
    rate: float


class GraphAdam:
    """For a network without free parameters: it does not keep to their bounds."""

    def __init__(
        self,
        runtime: Runtime,
        parameters: Parameters,
        inputs: Mapping[str, Tensor],
        loss: Tensor,
        figure: Tensor,
        average: Optional[MovingAverage] = None,
    ) -> None:
        """`step` lowers `loss`, and reports the scalar `figure`."""
        self._parameters, self.steps = parameters, 0
        self._written = [parameters, average.parameters] if average else [parameters]
        weights = parameters.variables
        self._moments = {name: _Moment(runtime, weights) for name in ("first_moment", "second_moment")}
        gradients = [
            tf.zeros(weight.shape) if gradient is None else tf.convert_to_tensor(gradient) + TINY_GRADIENT
            for gradient, weight in zip(tf.gradients(loss, weights), weights)
        ]
        rate = tf.placeholder(tf.float32, [])
        # If these squares are finite, so are the moments and the step.
        is_finite = tf.is_finite(tf.add_n([tf.nn.l2_loss(each) for each in (*gradients, rate)]))
        _, rate_if_finite = tf.raw_ops.Switch(data=rate, pred=is_finite)  # otherwise nothing that needs it runs
        first, second = (moment.variables for moment in self._moments.values())
        writes = [_adam_step(*each, rate_if_finite) for each in zip(weights, first, second, gradients)]
        if average:
            pairs = zip(average.parameters.variables, weights, writes)
            writes = [_follow(follower, weight, write, average.rate) for follower, weight, write in pairs]
        self._step = runtime.function({**inputs, "rate": rate}, [figure, is_finite], writes)

    def step(self, feed: Feed, learning_rate: float) -> Tuple[float, bool]:
        """The figure before the step, and whether the step was finite. If it wasn't, nothing has changed."""
        (beta1, beta2), steps = ADAM_DECAYS, self.steps + 1
        figure, is_finite = self._step({**feed, "rate": learning_rate * (1 - beta2**steps) ** 0.5 / (1 - beta1**steps)})
        self.steps += int(is_finite)
        for parameters in self._written:
            parameters.forget()
        return float(figure), bool(is_finite)

    def state(self) -> Dict[str, Any]:
        moments = {name: self._parameters.split(moment.read()) for name, moment in self._moments.items()}
        return {"steps": self.steps, **moments}

    def load_state(self, state: Dict[str, Any]) -> None:
        self.steps = state["steps"]
        for name, moment in self._moments.items():
            moment.write(self._parameters.join(state[name]))


class _Moment:
    def __init__(self, runtime: Runtime, weights: List[Variable]) -> None:
        self.variables = [tf.Variable(tf.zeros(each.shape), trainable=False, use_resource=True) for each in weights]
        self._read = runtime.function({}, [flat_concat(self.variables)])
        self._write = flat_writer(runtime, self.variables)

    def read(self) -> np.ndarray:
        return self._read({})[0].copy()

    def write(self, values: np.ndarray) -> None:
        self._write({"values": values})


def _adam_step(weight: Variable, first: Variable, second: Variable, gradient: Tensor, rate: Tensor) -> Any:
    """The powers are 0 because `rate` already has the correction for the moments' start at zero."""
    return tf.raw_ops.ResourceApplyAdam(
        var=weight.handle,
        m=first.handle,
        v=second.handle,
        beta1_power=0.0,
        beta2_power=0.0,
        lr=rate,
        beta1=ADAM_DECAYS[0],
        beta2=ADAM_DECAYS[1],
        epsilon=EPSILON,
        grad=gradient,
    )


def _follow(follower: Variable, weight: Variable, write: Any, rate: float) -> Any:
    with tf.control_dependencies([write]):
        gap = follower.read_value() - weight.read_value()
    return tf.raw_ops.ResourceApplyGradientDescent(var=follower.handle, alpha=rate, delta=gap)
