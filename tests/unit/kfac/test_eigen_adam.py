"""EigenAdam against AdamW in the eigenvectors of a dense Kronecker product, with gradients from plain loops."""

import numpy as np
import pytest

from tests.support.helpers import assert_identical
from trpo_kfac import InputError, RunError
from trpo_kfac.graph import (
    LayerNorm,
    Network,
    Parameters,
    Runtime,
    conv2d,
    flatten,
    free_parameter,
    linear,
    register_dense,
    tf,
)
from trpo_kfac.graph.rms_relu import rms_relu
from trpo_kfac.kfac import EigenAdam
from trpo_kfac.kfac.eigen_steps import EARLY_REFRESHES, EigenSettings, EigenSteps
from trpo_kfac.nets import Gaussian

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3)) @ [[1, 1, 1], [0, 0.1, 0.1], [0, 0, 0.01]]
BATCH = {"x": X, "y": X @ [[1], [-3], [2]] + 0.5}


def dense_rows(x):
    return x


def patch_rows(images):
    return np.array([image[i : i + 2, j : j + 2].ravel() for image in images for i, j in np.ndindex(2, 2)])


LAYERS = {
    "dense": ((3,), lambda network, x: linear(network, x, 2, "only"), dense_rows),
    "convolution": ((3, 3, 1), lambda network, x: conv2d(network, x, 2, "only", size=2, padding="VALID"), patch_rows),
}


@pytest.mark.parametrize("rotates", [True, False])
@pytest.mark.parametrize("kind", LAYERS)
def test_its_steps_are_adamws_in_the_eigenvectors_of_the_dense_block(kind, rotates):
    (shape, layer, rows_of), runtime, rng = LAYERS[kind], Runtime(), np.random.default_rng(1)
    with runtime.graph.as_default():
        network, x = Network("net", rng), tf.placeholder(tf.float32, [None, *shape])
        mean = flatten(layer(network, x))
        y, noise = (tf.placeholder(tf.float32, mean.shape) for _ in range(2))
        parameters, loss = Parameters(runtime, network), tf.reduce_sum(tf.square(mean - y)) / 2 / 40
        settings = EigenSettings(weight_decay=0.5, betas=(0.8, 0.9), decay=0.7, refresh_every=3, rotates=rotates)
        outputs = Gaussian(mean, tf.zeros([1])).records(noise)
        second_network = Network("average", rng)
        layer(second_network, x)
        average = Parameters(runtime, second_network)
        optimizer = EigenSteps(runtime, parameters, outputs, {"x": x, "y": y, "noise": noise}, loss, settings, average)
    runtime.start()

    weights, averaged = np.float64(parameters.values), np.float64(average.values)
    (first, second), basis, sums = np.zeros((2, len(weights))), np.eye(len(weights)), [0, 0]
    for step in range(1, EARLY_REFRESHES + 9):
        feed = {"x": rng.normal(0.5, 1, (40, *shape)), "y": rng.normal(size=(40, int(mean.shape[1])))}
        feed["noise"] = rng.normal(size=feed["y"].shape)
        rows = np.column_stack([rows_of(feed["x"]), np.ones(feed["y"].size // 2)])
        sums = [0.7 * old + new.T @ new for old, new in zip(sums, [rows, feed["noise"].reshape(-1, 2)])]
        if rotates and (step <= EARLY_REFRESHES or step % 3 == 0):
            old, basis = basis, np.linalg.eigh(np.kron(*sums))[1]
            first, second = basis.T @ old @ first, np.square(basis.T @ old) @ second
        errors = rows @ weights.reshape(-1, 2) - feed["y"].reshape(-1, 2)
        gradient = basis.T @ (rows.T @ errors).ravel() / 40
        first, second = 0.8 * first + 0.2 * gradient, 0.9 * second + 0.1 * gradient**2
        direction = first / (1 - 0.8**step) / np.sqrt(second / (1 - 0.9**step))
        weights = (1 - 0.05 * 0.5) * weights - 0.05 * basis @ direction

        assert optimizer.observe(feed)
        assert optimizer.step(feed, 0.05) == (pytest.approx(np.square(errors).sum() / 80, rel=1e-3), True)
        np.testing.assert_allclose(parameters.values, weights, atol=2e-4)
        averaged += settings.averaging * (weights - averaged)
        np.testing.assert_allclose(average.values, averaged, atol=2e-4)


def regression(model=lambda network, x: linear(network, x, 1, "line"), **settings):
    runtime = Runtime()
    with runtime.graph.as_default():
        inputs = {"x": tf.placeholder(tf.float32, [None, 3]), "y": tf.placeholder(tf.float32, [None, 1])}
        network = Network("net", np.random.default_rng(0))
        prediction = Gaussian(model(network, inputs["x"]), tf.zeros([1]))
        loss = tf.reduce_mean(tf.square(prediction.mean - inputs["y"]))
        optimizer = EigenAdam(runtime, network, inputs, prediction, loss, **settings)
    runtime.start()
    return optimizer


def with_every_kind_of_block(network, x):
    hidden = LayerNorm(network, "norm")(linear(network, x, 8, "hidden", bias=False))
    gain = free_parameter(network, [1.0], "gain", fisher=1.0, bounds=(0.99, 1.01))
    return gain * linear(network, hidden, 1, "line")


def test_it_finds_the_line_of_nearly_collinear_inputs():
    optimizer = regression()
    for step in range(300):
        optimizer.learning_rate = 0.1 * (1 - step / 300)
        optimizer.step(BATCH)
    np.testing.assert_allclose(optimizer.parameters.values, [1, -3, 2, 0.5], atol=0.01)


def test_it_trains_every_kind_of_block_within_its_bounds_and_resumes_exactly():
    first, second = (regression(with_every_kind_of_block, refresh_every=3, seed=seed) for seed in (0, 1))
    before = first.parameters.split(first.parameters.values)
    losses = [first.step(BATCH) for _ in range(40)]
    after = first.parameters.split(first.parameters.values)
    assert losses[-1] < losses[0] / 2 and all((after[name] != before[name]).all() for name in before)
    assert abs(after["gain/value"] - 1) <= 0.0101
    second.load_state(first.state())
    second.parameters.assign(first.parameters.values)
    assert [first.step(BATCH) for _ in range(4)] == [second.step(BATCH) for _ in range(4)]
    assert_identical(first.state(), second.state())


@pytest.mark.parametrize("use_resource", [False, True])
def test_it_trains_variables_that_other_code_made(use_resource):
    def theirs(network, x):
        weight = tf.Variable(tf.zeros([3, 1]), use_resource=use_resource)
        outputs = tf.matmul(x, weight)
        register_dense(network, "theirs", x, outputs, weight)
        return outputs + 0.5

    optimizer = regression(theirs, learning_rate=0.03)
    losses = [optimizer.step(BATCH) for _ in range(100)]
    assert losses[-1] < losses[0] / 100


@pytest.mark.parametrize("name", ["x", "y"])
def test_a_bad_batch_moves_no_weight_and_training_goes_on(name):
    optimizer = regression()
    first = optimizer.step(BATCH)
    before = optimizer.parameters.values
    with pytest.raises(RunError, match="not finite"):
        optimizer.step({**BATCH, name: np.nan * BATCH[name]})
    np.testing.assert_array_equal(optimizer.parameters.values, before)
    assert [optimizer.step(BATCH) for _ in range(3)][-1] < first


def test_wrong_settings_are_named():
    with pytest.raises(InputError, match="betas"):
        regression(betas=(0.9, 1))


def test_rms_relu_and_its_gradient_equal_the_plain_formulas():
    runtime = Runtime()
    with runtime.graph.as_default():
        x, weights = (tf.constant(RNG.normal(size=(6, 5)), tf.float32) for _ in range(2))
        both = rms_relu(x), tf.nn.relu(x / tf.sqrt(tf.reduce_mean(x * x, axis=1, keepdims=True) + 1e-6))
        function = runtime.function({}, [[each, *tf.gradients(each, x, weights)][i] for each in both for i in (0, 1)])
    runtime.start()
    results = function({})
    np.testing.assert_allclose(results[:2], results[2:], atol=1e-5)
