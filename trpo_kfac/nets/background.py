"""Takes the still part out of images, so that small moving things are what a network sees."""

from typing import Any, Dict

import numpy as np

from trpo_kfac.envs.spaces.observations import ImageSpec
from trpo_kfac.graph import Runtime, Tensor, tf
from trpo_kfac.graph.parameters import flat_writer
from trpo_kfac.rollouts.moments import Moments

LEAST_SPREAD = 1 / 16  # of white. More may move later in a game than at its start.


class Background:
    """(image - each pixel's mean) / one standard deviation for all pixels. It is in the graph, and so in exports."""

    def __init__(self, runtime: Runtime, spec: ImageSpec) -> None:
        self._white, self._moments = spec.white, Moments(spec.shape)
        self._mean = tf.Variable(tf.zeros(spec.shape), trainable=False, use_resource=True)
        self._scale = tf.Variable(1.0, trainable=False, use_resource=True)
        self._write = flat_writer(runtime, [self._mean, self._scale])

    @property
    def is_known(self) -> bool:
        return bool(self._moments.count)

    def __call__(self, images: Tensor) -> Tensor:
        """`images` are in [0, 1]."""
        return (images - self._mean) * self._scale

    def update(self, images: np.ndarray) -> None:
        """Take in raw images [T, N, H, W, C]."""
        for step in images:
            self._moments.update(step / self._white)
        self._refresh()

    def state(self) -> Dict[str, Any]:
        return self._moments.state()

    def load_state(self, state: Dict[str, Any]) -> None:
        self._moments.load_state(state)
        self._refresh()

    def _refresh(self) -> None:
        spread = max(self._moments.variance.mean() ** 0.5, LEAST_SPREAD)
        self._write({"values": np.append(self._moments.mean, 1 / spread)})
