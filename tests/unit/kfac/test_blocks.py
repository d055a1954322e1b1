"""Each kind of block against the exact Fisher matrix, in the cases where the block is exact."""

import runpy

import numpy as np
import pytest

from tests.support.helpers import ENGINES, ROOT
from trpo_kfac import InputError
from trpo_kfac.graph import (
    GRU,
    LSTM,
    Conv2D,
    Dense,
    LayerNorm,
    MatrixLayer,
    Network,
    Parameters,
    Runtime,
    flatten,
    linear,
    ortho_init,
    tf,
)
from trpo_kfac.kfac.preconditioner import KfacSettings, Preconditioner
from trpo_kfac.nets import Gaussian

DAMPING = 0.05


class Case:
    """A model that predicts the mean of a unit Gaussian. Its Fisher matrix is the mean of J'J, for Jacobians J."""

    def __init__(self, model, shape, engine="builtin", damping_form="exact", users_block=None):
        rng, runtime = np.random.default_rng(0), Runtime()
        with runtime.graph.as_default():
            self.network, inputs = Network("net", rng), tf.placeholder(tf.float32, [None, *shape])
            mean = flatten(model(self.network, inputs))
            width = int(mean.shape[1])
            noise = tf.placeholder(tf.float32, [None, width])
            self.parameters = Parameters(runtime, self.network)
            settings = KfacSettings(
                engine, DAMPING, 0.5, damping_form=damping_form, check_layers=True, users_block=users_block
            )
            records = Gaussian(mean, tf.zeros([width])).records(noise)
            self.kfac = Preconditioner(runtime, self.parameters, records, {"x": inputs, "noise": noise}, settings)
            self._mean = runtime.function({"x": inputs}, [mean])
        runtime.start()
        self.parameters.assign(self.parameters.values + 0.3 * rng.normal(size=self.parameters.size))
        self.x = rng.normal(size=(6, *shape)).astype(np.float32)
        # Each input meets each axis as its noise, so the noise's second moment is exactly the identity.
        self.kfac.update({"x": np.repeat(self.x, width, axis=0), "noise": np.tile(np.eye(width) * width**0.5, (6, 1))})

    def fisher(self):
        """By central differences, which share no code with the gradients that K-FAC uses."""
        start, columns = self.parameters.values, []
        for nudge in 0.004 * np.eye(len(start)):
            sides = [self.parameters.assign(start + sign * nudge) and self._mean({"x": self.x})[0] for sign in (1, -1)]
            columns.append((np.float64(sides[0]) - sides[1]).ravel() / 0.008)
        self.parameters.assign(start)
        return np.array(columns) @ np.array(columns).T / len(self.x)

    def assert_exact(self, *names):
        fisher, gradient = self.fisher(), np.random.default_rng(1).normal(size=self.parameters.size)
        for name in names:
            where = self.parameters.layer_slice(name)
            block = fisher[where, where] + DAMPING * np.eye(where.stop - where.start)
            expected = np.linalg.solve(block, gradient[where])
            np.testing.assert_allclose(self.kfac(gradient)[where], expected, atol=0.01 * np.abs(expected).max())


def two_layers(network):
    first, second = Dense(network, 4, "first"), Dense(network, 2, "second", bias=False)
    return lambda inputs: second(first(inputs))


def with_an_unused_call(network, x):
    model = two_layers(network)
    model(100 * x)
    return model(x)


def called_for_each_member(network, x):
    model = two_layers(network)
    return tf.stack([model(member) for member in tf.unstack(x, axis=1)], axis=1)


REPEATED = {
    "leading axes": lambda network, x: two_layers(network)(x),
    "time first": lambda network, x: tf.transpose(two_layers(network)(tf.transpose(x, [1, 0, 2])), [1, 0, 2]),
    "folded into the batch": lambda network, x: tf.reshape(two_layers(network)(tf.reshape(x, [-1, 3])), [-1, 16]),
    "many calls": called_for_each_member,
    "an unused call": with_an_unused_call,
}


@pytest.mark.parametrize("way", REPEATED)
@pytest.mark.parametrize("engine", ENGINES)
def test_linear_layers_on_each_of_eight_members_have_exact_blocks_however_they_are_applied(engine, way):
    Case(REPEATED[way], (8, 3), engine).assert_exact("first", "second")


@pytest.mark.parametrize("way", ["once", "twice", "folded into the batch"])
@pytest.mark.parametrize("engine", ENGINES)
def test_a_convolution_that_gives_the_outputs_has_an_exact_block(engine, way):
    def model(network, x):
        conv = Conv2D(network, 2, "conv", size=(2, 3), stride=2)
        if way == "twice":
            return tf.concat([flatten(conv(x[:, 0])), flatten(conv(x[:, 1, :2]))], axis=1)
        return conv(x[:, 0]) if way == "once" else tf.reshape(conv(tf.reshape(x, [-1, 4, 4, 2])), [-1, 16])

    Case(model, (2, 4, 4, 2), engine).assert_exact("conv")


@pytest.mark.parametrize("shape", [(3,), (5, 3)])
@pytest.mark.parametrize("engine", ENGINES)
def test_scale_and_shift_have_an_exact_block_inside_any_network(engine, shape):
    def model(network, x):
        return linear(network, flatten(tf.tanh(LayerNorm(network, "norm")(linear(network, x, 4, "in")))), 3, "out")

    Case(model, shape, engine, damping_form="factored").assert_exact("norm")


@pytest.mark.parametrize("kind", [LSTM, GRU])
def test_a_cells_blocks_count_every_time_step(kind):
    def model(network, x):
        cell, outputs = kind(network, 3, "cell"), []
        memory = tf.zeros([tf.shape(x)[0], cell.memory_width])
        for step in tf.unstack(x, axis=1):
            output, memory = cell(step, memory)
            outputs.append(output)
        return tf.concat(outputs, axis=1)

    case = Case(model, (6, 2))
    fisher = case.fisher()
    for name, block in case.kfac.estimated.items():
        where, (inputs, outputs) = case.parameters.layer_slice(name), block.averages.means()
        np.testing.assert_allclose(inputs[:2, :2], np.einsum("bti,btj->ij", case.x, case.x) / 36, atol=1e-5)
        assert 0.5 < np.trace(inputs) * np.trace(outputs) / np.trace(fisher[where, where]) < 2


class Squares(MatrixLayer):
    def build(self, inputs):
        self.add_variable("weight", (inputs.shape[-1], 2), ortho_init())

    def apply(self, inputs):
        return tf.matmul(inputs**2, self.variables["weight"])

    def rows(self, inputs):
        return inputs**2


class WrongRows(Squares):
    def rows(self, inputs):
        return inputs


class WrongRole(Squares):
    def build(self, inputs):
        self.add_variable("gain", (2,), ortho_init())
        super().build(inputs)


class WrongGradients(LayerNorm):
    def variable_gradients(self, inputs, gradient):
        return {"scale": gradient, "shift": gradient}


class SummedGradients(LayerNorm):
    def variable_gradients(self, inputs, gradient):
        return {role: tf.reduce_sum(each, 0) for role, each in super().variable_gradients(inputs, gradient).items()}


@pytest.mark.parametrize("engine", ENGINES)
def test_a_new_kind_of_layer_gets_a_block(engine):
    Case(lambda network, x: Squares(network, "own")(x), (3,), engine).assert_exact("own")


def with_output_layer(network, x):
    return linear(network, tf.tanh(linear(network, x, 3, "hidden")), 2, "output")


@pytest.mark.parametrize("engine", ENGINES)
def test_the_example_block_is_the_diagonal_of_the_fisher_matrix_and_other_layers_keep_theirs(engine):
    diagonal_output = runpy.run_path(str(ROOT / "examples/fisher_block.py"))["diagonal_output"]
    case = Case(with_output_layer, (3,), engine, users_block=diagonal_output)
    gradient = np.random.default_rng(1).normal(size=case.parameters.size)
    expected = Case(with_output_layer, (3,), engine).kfac(gradient)
    output = case.parameters.layer_slice("output")
    expected[output] = gradient[output] / (case.fisher().diagonal()[output] + DAMPING)
    np.testing.assert_allclose(case.kfac(gradient), expected, rtol=1e-2)
    assert case.kfac.take_report().condition > 1


class NeedsDamping:
    def statistics(self, inputs, gradients):
        return {"total": tf.reduce_sum(gradients**2)}

    def invert(self, statistics, damping):
        return {"root": np.linalg.cholesky([[damping - 2 * DAMPING]])}

    def solve(self, inverse, gradient):
        return gradient / inverse["root"] ** 2


def test_a_users_block_that_fails_to_invert_gets_more_damping():
    case = Case(with_output_layer, (3,), users_block=lambda layer: NeedsDamping())
    assert case.kfac.take_report().failures == 2
    assert (case.kfac(np.ones(case.parameters.size)) > 0).all()


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        (WrongRows, "`rows`"),
        (WrongGradients, "`variable_gradients`"),
        (WrongRole, "gain"),
        (SummedGradients, "not summed"),
    ],
)
def test_a_layer_that_misdescribes_itself_is_refused_by_name(kind, cause):
    with pytest.raises(InputError, match=f"'own'.*{cause}"):
        Case(lambda network, x: kind(network, "own")(x), (3,))
