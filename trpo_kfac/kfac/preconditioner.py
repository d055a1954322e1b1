"""A whole network's approximate inverse Fisher matrix: an engine for its layers, exact blocks for the rest."""

from typing import Any, Dict, Mapping, NamedTuple, Sequence

import numpy as np

from trpo_kfac.graph.backend import Tensor
from trpo_kfac.graph.network import Network
from trpo_kfac.graph.parameters import Parameters
from trpo_kfac.graph.records import OutputRecord
from trpo_kfac.graph.runtime import Feed, Runtime
from trpo_kfac.kfac.builtin import BuiltinEngine
from trpo_kfac.kfac.calibration import Calibration
from trpo_kfac.kfac.engine import Engine, Inversion
from trpo_kfac.kfac.exact_damping import ExactDamping
from trpo_kfac.kfac.package import PackageEngine
from trpo_kfac.messages.errors import InputError
from trpo_kfac.optim.arithmetic import tolerant

BYTES_PER_FACTOR_ENTRY = 48  # the sum, the inverse, the batch's factor and the working copies of an inversion


class KfacSettings(NamedTuple):
    engine: str
    damping: float
    decay: float
    invert_every: int = 1
    patches: int = 4096
    calibrate: bool = False
    max_gigabytes: float = float("inf")
    exact_damping: bool = False
    debias: bool = True


class Preconditioner:
    def __init__(
        self,
        runtime: Runtime,
        parameters: Parameters,
        outputs: Sequence[OutputRecord],
        inputs: Mapping[str, Tensor],
        settings: KfacSettings,
    ) -> None:
        _require_memory(parameters.network, settings.max_gigabytes)
        self.parameters, self._settings = parameters, settings
        arguments = runtime, parameters.network.layers, outputs, inputs, settings.decay
        is_builtin = settings.engine == "builtin"
        self.engine: Engine = BuiltinEngine(*arguments, settings.patches) if is_builtin else PackageEngine(*arguments)
        if settings.exact_damping:
            self.engine = ExactDamping(self.engine)
        self.free_fisher: Dict[str, Any] = {free.name: free.fisher for free in parameters.network.free}
        self._layer_size = sum(int(np.prod(layer.block_shape)) for layer in parameters.network.layers)
        calibrates = settings.calibrate and any(layer.convolution for layer in parameters.network.layers)
        self.calibration = Calibration(runtime, self.engine, outputs, inputs, settings.decay) if calibrates else None
        self._updates = 0
        self._condition, self._failures = float("nan"), 0

    def update(self, feed: Feed) -> bool:
        """Fold in a batch and invert when due. False, with nothing changed, if its factors are not finite."""
        if not (self._updates or self._settings.debias):  # the zeros that the sums start from count in full
            self.engine.load_blocks([block._replace(weight=np.ones((), np.float32)) for block in self.engine.blocks()])
        if not self.engine.update_statistics(feed):
            return False
        count, every = self._updates, self._settings.invert_every
        if count % every == 0 or (every > 4 and count in (1, 2, 4)):  # the first factors go stale quickly
            inversion = self.engine.refresh_inverses(self._settings.damping)
            self._condition, self._failures = inversion.condition, self._failures + inversion.failures
        if self.calibration:
            self.calibration.update(feed)
        self._updates += 1
        return True

    @tolerant
    def __call__(self, gradient: np.ndarray) -> np.ndarray:
        """The natural gradient [P]."""
        result = gradient.astype(np.float32)
        result[: self._layer_size] = self.engine.precondition(result[: self._layer_size])
        if self.calibration:
            pieces, scales = self.parameters.split(result), self.calibration.scales
            for key, piece in pieces.items():
                piece /= scales.get(key.partition("/")[0], 1.0)
        for where, free in self.parameters.free_slices:
            result[where] /= self.free_fisher[free.name] + self._settings.damping
        return result

    def take_report(self) -> Inversion:
        """The latest condition number, and the failures since the last report."""
        report, self._failures = Inversion(self._condition, self._failures), 0
        return report

    def state(self) -> Dict[str, Any]:
        calibration = self.calibration.state() if self.calibration else {}
        return {"updates": self._updates, "blocks": self.engine.state(), "calibration": calibration}

    def load_state(self, state: Dict[str, Any]) -> None:
        self._updates = state["updates"]
        self.engine.load_state(state["blocks"])
        if self.calibration:
            self.calibration.load_state(state["calibration"])


def _require_memory(network: Network, max_gigabytes: float) -> None:
    entries = sum(size**2 for layer in network.layers for size in layer.block_shape)
    gigabytes = entries * BYTES_PER_FACTOR_ENTRY / 2**30
    if gigabytes > max_gigabytes:
        widest = max(network.layers, key=lambda layer: max(layer.block_shape))
        raise InputError(
            f"K-FAC's factors for the {network.name} need {gigabytes:,.1f} GB, over the limit of {max_gigabytes:g} GB: "
            f"layer '{widest.name}' has a factor {max(widest.block_shape):,} wide. Make that layer or its input "
            "smaller, use algo=ppo, or raise limits.network_gb."
        )
