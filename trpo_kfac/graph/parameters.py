"""A network's variables as one flat vector [P]."""

from typing import Dict, Mapping, Optional, Sequence

import numpy as np

from trpo_kfac.graph.backend import Tensor, Variable, tf
from trpo_kfac.graph.network import Network
from trpo_kfac.graph.runtime import Function, Runtime
from trpo_kfac.messages import InputError


def flat_concat(tensors: Sequence[Tensor]) -> Tensor:
    """Tensors or variables end to end, each row-major."""
    return tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0)


def flat_gradient(loss: Tensor, variables: Sequence[Variable]) -> Tensor:
    """d loss / d variables as [P], with zeros for the variables that the loss doesn't use."""
    pairs = zip(tf.gradients(loss, list(variables)), variables)
    return flat_concat([tf.zeros(variable.shape) if gradient is None else gradient for gradient, variable in pairs])


def flat_writer(runtime: Runtime, variables: Sequence[Variable]) -> Function:
    """A function that sets the variables from the flat vector "values"."""
    sizes = [variable.shape.num_elements() for variable in variables]
    flat = tf.placeholder(tf.float32, [sum(sizes)])
    pieces = zip(variables, tf.split(flat, sizes))
    writes = [variable.assign(tf.reshape(piece, variable.shape), read_value=False) for variable, piece in pieces]
    return runtime.function({"values": flat}, [], [tf.group(writes)])


class Parameters:
    """Weights change through `assign`, which keeps non-finite numbers out of them, or by ops followed by `forget`."""

    def __init__(self, runtime: Runtime, network: Network) -> None:
        self.network = network
        by_key = network.variables
        self.variables = list(by_key.values())
        self._shapes = {key: tuple(variable.shape.as_list()) for key, variable in by_key.items()}
        sizes = [int(np.prod(shape)) for shape in self._shapes.values()]
        self.size = sum(sizes)
        self._slices = {key: slice(end - size, end) for key, size, end in zip(by_key, sizes, np.cumsum(sizes))}
        self._free_slices = [(self._slices[f"{free.name}/value"], free) for free in network.free]
        self._values: Optional[np.ndarray] = None  # a copy on the host; those of registered layers must be read first
        if set(by_key) == set(network.initial_values):
            self._keep(self.join(network.initial_values))
        self._read = runtime.function({}, [flat_concat(self.variables)])
        self._write = flat_writer(runtime, self.variables)

    @property
    def values(self) -> np.ndarray:
        """The current weights. The array is read-only, and stays as it is when they change."""
        return self.reread() if self._values is None else self._values

    def reread(self) -> np.ndarray:
        """The current weights, for when other code may have changed the variables."""
        return self._keep(self._read({})[0].copy())

    def forget(self) -> None:
        """Say that an op has changed the variables, so that `values` reads them again."""
        self._values = None

    def assign(self, values: np.ndarray) -> bool:
        """Set the weights. If any is not finite, change nothing and return False."""
        with np.errstate(over="ignore"):
            values = np.array(values, np.float32)
        if not np.isfinite(values).all():
            return False
        for where, free in self._free_slices:
            values[where] = values[where].clip(*free.bounds)
        self._write({"values": values})
        self._keep(values)
        return True

    def layer_slice(self, name: str) -> slice:
        """Where the variables of one layer or free parameter lie in the flat vector."""
        own = [where for key, where in self._slices.items() if key.startswith(f"{name}/")]
        return slice(own[0].start, own[-1].stop)

    def split(self, flat: np.ndarray) -> Dict[str, np.ndarray]:
        """Any vector [P] as arrays by "layer/role"."""
        return {key: flat[self._slices[key]].reshape(shape) for key, shape in self._shapes.items()}

    def join(self, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        """The reverse of `split`."""
        for key in [*self._shapes, *arrays]:
            wanted, stored = self._shapes.get(key), arrays[key].shape if key in arrays else None
            if wanted != stored:
                raise InputError(
                    f"The {self.network.name}'s {key} is {wanted or 'absent'} here and {stored or 'absent'} in the "
                    "stored weights. Use the network and input settings that they were trained with."
                )
        return np.concatenate([arrays[key].ravel() for key in self._shapes]).astype(np.float32)

    def _keep(self, values: np.ndarray) -> np.ndarray:
        values.flags.writeable = False
        self._values = values
        return values
