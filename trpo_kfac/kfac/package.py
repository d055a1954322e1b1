"""The `kfac` package as an engine. It reaches into version 0.2.0's factors to save, restore and guard them."""

from typing import Any, List, Mapping, Optional, Sequence

import numpy as np

from trpo_kfac.graph.backend import IS_REFERENCE_STACK, Tensor, Variable, import_kfac, tf
from trpo_kfac.graph.parameters import flat_concat
from trpo_kfac.graph.records import LayerRecord, OutputRecord
from trpo_kfac.graph.runtime import Feed, Runtime
from trpo_kfac.kfac.engine import Block, Engine
from trpo_kfac.kfac.factors import condition_number, damped, split_damping
from trpo_kfac.messages.errors import InputError
from trpo_kfac.optim.arithmetic import all_finite, tolerant


def require_package() -> None:
    if not IS_REFERENCE_STACK:
        raise InputError(
            "kfac.engine=package can't run here: no release of the kfac package installs beside TensorFlow 2. "
            "Set kfac.engine=builtin, which computes the same step, or use Python 3.7 (`make setup`)."
        )


class _StoredBlock:
    """Reads, writes and inverts the variables in which the package keeps one layer's block."""

    def __init__(self, runtime: Runtime, block: Any, damping: Tensor) -> None:
        factors = block.input_factor, block.output_factor
        weights = [factor._cov._total_weight for factor in factors]
        variables = [*(factor._cov._var for factor in factors), *(factor.get_inv_vars()[0] for factor in factors)]
        values = Block(*(tf.placeholder(tf.float32, variable.shape) for variable in [weights[0], *variables]))
        writes = [variable.assign(value) for variable, value in zip([*weights, *variables], [values.weight, *values])]
        self._read = runtime.function({}, [variable.read_value() for variable in [weights[0], *variables]])
        self._write = runtime.function(values._asdict(), [], [tf.group(writes)])
        inversions = [op for factor in factors for op in factor.make_inverse_update_ops()]
        self.invert = runtime.function({"damping": damping}, [], [tf.group(inversions)])

    def read(self) -> Block:
        return Block(*map(np.array, self._read({})))

    def write(self, block: Block) -> None:
        self._write({name: np.array(array) for name, array in block._asdict().items()})


class PackageEngine(Engine):
    """Uses every patch of a convolution."""

    def __init__(
        self,
        runtime: Runtime,
        layers: Sequence[LayerRecord],
        outputs: Sequence[OutputRecord],
        inputs: Mapping[str, Tensor],
        decay: float,
    ) -> None:
        super().__init__(layers)
        require_package()
        kfac = import_kfac()
        variables = [variable for layer in layers for variable in layer.variables.values()]
        damping = tf.placeholder(tf.float32, [])
        with tf.variable_scope(None, default_name="kfac"):
            collection = kfac.LayerCollection()
            for layer in layers:
                _register_layer(collection, layer)
            for index, output in enumerate(outputs):
                _register_output(kfac, collection, output, f"output_{index}")
            # "empirical" on targets that we drew from the model is the true Fisher, with our random numbers.
            estimator = kfac.estimator.make_fisher_estimator(
                variables=variables,
                cov_ema_decay=decay,
                damping=damping,
                layer_collection=collection,
                estimation_mode="empirical",
            )
            updates, _ = estimator.make_vars_and_create_op_thunks()
            self._update = runtime.function(inputs, [], [tf.group([update() for update in updates])])
            self._stored = [_StoredBlock(runtime, block, damping) for block in estimator.blocks]
        self._precondition = _preconditioner(runtime, estimator, variables)

    def update_statistics(self, feed: Feed) -> bool:
        before = self.blocks()
        self._update(feed)
        if all(all_finite(block.input_sum, block.output_sum) for block in self.blocks()):
            return True
        self.load_blocks(before)
        return False

    @tolerant
    def invert(self, index: int, damping: float) -> Optional[float]:
        stored = self._stored[index]
        before = stored.read()
        try:
            stored.invert({"damping": damping})
            after = stored.read()
        except tf.errors.InvalidArgumentError:
            after = None
        if after is None or not all_finite(after.input_inverse, after.output_inverse):
            stored.write(before)
            return None
        factors = after.input_sum / after.weight, after.output_sum / after.weight
        matrices = map(damped, factors, split_damping(*factors, damping / self.layers[index].locations))
        return max(map(condition_number, matrices, (after.input_inverse, after.output_inverse)))

    def precondition(self, gradient: np.ndarray) -> np.ndarray:
        return self._precondition({"gradient": gradient})[0]

    def blocks(self) -> List[Block]:
        return [stored.read() for stored in self._stored]

    def load_blocks(self, blocks: Sequence[Block]) -> None:
        for stored, block in zip(self._stored, blocks):
            stored.write(block)


def _register_layer(collection: Any, layer: LayerRecord) -> None:
    parameters = layer.weight if layer.bias is None else (layer.weight, layer.bias)
    inputs = tf.identity(layer.inputs)  # layers with one input would otherwise share a factor, though not its damping
    if layer.convolution:
        strides = [1, *layer.convolution.stride, 1]
        collection.register_conv2d(parameters, strides, layer.convolution.padding, inputs, layer.preactivation)
    else:
        collection.register_fully_connected(parameters, inputs, layer.preactivation)


def _register_output(kfac: Any, collection: Any, output: OutputRecord, name: str) -> None:
    losses, first = kfac.loss_functions, output.parameters[0]
    if output.kind == "gaussian":
        variance = tf.exp(2 * output.parameters[1]) * tf.ones_like(first)
        loss = losses.NormalMeanVarianceNegativeLogProbLoss(first, variance, targets=output.targets)
    elif output.kind == "categorical":
        loss = losses.CategoricalLogitsNegativeLogProbLoss(first, targets=output.targets)
    else:
        loss = losses.MultiBernoulliNegativeLogProbLoss(first, targets=output.targets)
    collection._register_loss_function(loss, first, output.kind, name=name)


def _preconditioner(runtime: Runtime, estimator: Any, variables: Sequence[Variable]) -> Any:
    sizes = [variable.shape.num_elements() for variable in variables]
    gradient = tf.placeholder(tf.float32, [sum(sizes)])
    pieces = [tf.reshape(piece, variable.shape) for piece, variable in zip(tf.split(gradient, sizes), variables)]
    results = estimator.multiply_inverse(list(zip(pieces, variables)))
    return runtime.function({"gradient": gradient}, [flat_concat([result for result, _ in results])])
