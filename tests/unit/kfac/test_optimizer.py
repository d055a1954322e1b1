"""`trpo_kfac.kfac` as someone uses it who has no RL in mind."""

import numpy as np
import pytest

from tests.support.helpers import assert_identical
from trpo_kfac import InputError, RunError
from trpo_kfac.graph import Network, Runtime, conv2d, flatten, linear, register_conv2d, register_dense, tf
from trpo_kfac.kfac import KfacOptimizer
from trpo_kfac.nets import Bernoulli, Categorical, Gaussian

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3)) * [10, 1, 0.1]
BATCH = {"x": X, "y": X @ [[0.1], [-1], [10]] + 0.5 + 0.1 * RNG.normal(size=(200, 1))}


def regression(model=lambda network, x: linear(network, x, 1, "line"), shape=(3,), **settings):
    runtime = Runtime()
    with runtime.graph.as_default():
        inputs = {"x": tf.placeholder(tf.float32, [None, *shape]), "y": tf.placeholder(tf.float32, [None, 1])}
        network = Network("net", np.random.default_rng(0))
        prediction = Gaussian(model(network, inputs["x"]), tf.zeros([1]))
        loss = -tf.reduce_mean(prediction.log_likelihood(inputs["y"]))
        optimizer = KfacOptimizer(runtime, network, inputs, prediction, loss, **settings)
    runtime.start()
    return optimizer


def test_it_finds_the_least_squares_line_of_badly_scaled_inputs_in_a_few_steps():
    optimizer = regression(kl_target=100, momentum=0, damping=1e-9)
    for _ in range(6):
        optimizer.step(BATCH)
    expected = np.linalg.lstsq(np.c_[X, np.ones(200)], BATCH["y"], rcond=None)[0]
    np.testing.assert_allclose(optimizer.parameters.values, expected.ravel(), rtol=1e-3)


def test_it_goes_on_from_its_state_exactly():
    first, second = regression(invert_every=3), regression(invert_every=3, seed=1)
    for _ in range(4):
        first.step(BATCH)
    second.load_state(first.state())
    second.parameters.assign(first.parameters.values)
    assert [first.step(BATCH) for _ in range(4)] == [second.step(BATCH) for _ in range(4)]
    assert_identical(first.state(), second.state())


def test_it_trains_variables_that_other_code_made_in_a_session_of_its_own():
    with tf.Graph().as_default(), tf.Session() as session:
        x, y = tf.placeholder(tf.float32, [None, 4, 4, 1]), tf.placeholder(tf.float32, [None, 1])
        kernel = tf.get_variable("kernel", initializer=np.float32(RNG.normal(size=(2, 2, 1, 3))))
        weight, bias = tf.Variable(tf.zeros([12, 1])), tf.Variable([0.0])
        maps = tf.nn.conv2d(x, kernel, [1, 2, 2, 1], "VALID")
        features = flatten(tf.nn.elu(maps))
        mean = tf.matmul(features, weight) + bias
        loss, network = tf.reduce_mean((mean - y) ** 2) / 2, Network("theirs")
        register_conv2d(network, "conv", x, maps, kernel, stride=2, padding="valid")
        register_dense(network, "dense", features, mean, weight, bias)
        optimizer = KfacOptimizer(Runtime(session=session), network, {"x": x, "y": y}, Gaussian(mean, [0.0]), loss)
        session.run(tf.global_variables_initializer())
        images = RNG.normal(size=(200, 4, 4, 1))
        batch = {"x": images, "y": images[:, 0, 0] - images[:, 3, 2]}
        losses = [optimizer.step(batch) for _ in range(40)]
        assert session.run(loss, {x: batch["x"], y: batch["y"]}) < 0.05 * losses[0]
        session.run(bias.assign([100.0]))
        optimizer.step(batch)
        assert session.run(bias)[0] > 90


def after_activation(network, x):
    weight = tf.Variable(tf.ones([3, 1]))
    outputs = tf.tanh(tf.matmul(x, weight))
    register_dense(network, "squashed", x, outputs, weight)
    return outputs


def with_tied_weights(network, x):
    hidden = linear(network, x, 3, "tied")
    return linear(network, tf.matmul(hidden, network.variables["tied/weight"], transpose_b=True), 1, "line")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda network, x: linear(network, x, 1, "line") * tf.Variable(1.0, name="gain"), "'gain:0'.*no K-FAC block"),
        (lambda network, x: [linear(network, x, 1, name) for name in ("spare", "line")][1], "'spare' gets no gradient"),
        (after_activation, "'squashed'.*before any activation"),
        (with_tied_weights, "'tied'.*used nowhere else"),
    ],
)
def test_a_model_that_it_would_get_wrong_is_refused_by_name(model, message):
    with pytest.raises(InputError, match=message):
        regression(model).step(BATCH)


def test_a_bad_batch_changes_nothing():
    optimizer = regression()
    optimizer.step(BATCH)
    before = optimizer.state(), optimizer.parameters.values
    with pytest.raises(RunError, match="not finite"):
        optimizer.step({**BATCH, "y": np.nan * BATCH["y"]})
    with pytest.raises(InputError, match="no 'y'"):
        optimizer.step({"x": X})
    assert_identical(optimizer.state(), before[0])
    np.testing.assert_array_equal(optimizer.parameters.values, before[1])


def stepped(make_distribution, outputs, target_shape, targets, dtype=tf.float32):
    runtime = Runtime()
    with runtime.graph.as_default():
        inputs = {"x": tf.placeholder(tf.float32, [None, 3]), "y": tf.placeholder(dtype, target_shape)}
        network = Network("net", np.random.default_rng(0))
        prediction = make_distribution(linear(network, inputs["x"], outputs, "line"))
        optimizer = KfacOptimizer(
            runtime, network, inputs, prediction, -tf.reduce_mean(prediction.log_likelihood(inputs["y"]))
        )
    runtime.start()
    return [optimizer.step({"x": X, "y": targets}) for _ in range(3)]


@pytest.mark.parametrize("shape", [[None], None])
@pytest.mark.parametrize("kind", [lambda mean: Gaussian(mean, tf.zeros([1])), Bernoulli])
def test_targets_without_their_last_axis_mean_the_same(kind, shape):
    targets = np.float32(BATCH["y"] > 0)
    assert stepped(kind, 1, shape, targets[:, 0]) == stepped(kind, 1, [None, 1], targets)


LABELS = np.arange(200) % 3


@pytest.mark.parametrize(
    ("kind", "shape", "targets", "message"),
    [
        (Categorical, [None, 3], np.eye(3)[LABELS], "one-hot"),
        (Categorical, None, np.eye(3)[LABELS], "one-hot"),
        (Categorical, [None], np.eye(3)[LABELS], "one-hot"),
        (Categorical, [None], LABELS + 1, "from 0 to 2"),
        (Categorical, [None], LABELS / 2, "from 0 to 2"),
        (Bernoulli, [None, 3], 2 * np.eye(3)[LABELS] - 1, "from 0 to 1"),
        (Bernoulli, [None, 1], LABELS[:, None] % 2, "3 output"),
    ],
)
def test_targets_that_would_be_misread_are_refused(kind, shape, targets, message):
    with pytest.raises(InputError, match=message):
        stepped(kind, 3, shape, targets)


def keras_losses(make_layer, **declared):
    images = np.random.default_rng(0).normal(size=(32, 6, 6, 1))
    with tf.Graph().as_default(), tf.Session() as session:
        inputs, network = {"x": tf.placeholder(tf.float32, [None, 6, 6, 1])}, Network("net", np.random.default_rng(0))
        layer = make_layer()
        maps = layer(inputs["x"])
        register_conv2d(network, "conv", inputs["x"], maps, layer.kernel, layer.bias, **declared)
        prediction = Gaussian(linear(network, flatten(maps), 1, "head"), tf.zeros([1]))
        loss = tf.reduce_mean(tf.square(prediction.mean[:, 0] - inputs["x"][:, 2, 2, 0]))
        optimizer = KfacOptimizer(
            Runtime(session=session), network, inputs, prediction, loss, kl_target=1, step_size=0.3
        )
        session.run(tf.global_variables_initializer())
        return [optimizer.step({"x": images}) for _ in range(15)]


@pytest.mark.parametrize(
    ("own", "declared"), [({}, {"padding": "valid"}), ({"strides": 2, "padding": "same"}, {"stride": 2})]
)
def test_a_keras_layer_trains_if_its_stride_and_padding_are_declared_and_is_named_if_not(own, declared):
    def make():
        return tf.keras.layers.Conv2D(2, 3, kernel_initializer="ones", **own)

    losses = keras_losses(make, **declared)
    assert losses[-1] < 0.2 * losses[0]
    with pytest.raises(InputError, match="Layer 'conv'"):
        keras_losses(make)


def test_tensorflows_initialisers_work_and_follow_the_seed():
    def first(initializer, seed=0):
        with tf.Graph().as_default():
            network = Network("net", np.random.default_rng(seed))
            conv2d(network, tf.zeros([1, 4, 4, 8]), 16, "conv", padding="same", initializer=initializer)
        return network.initial_values["conv/weight"]

    assert (first(tf.constant_initializer(3)) == 3).all() and not first(tf.zeros_initializer).any()
    for make in (tf.glorot_uniform_initializer, tf.keras.initializers.he_normal):
        assert 0.05 < first(make()).std() < 0.25
        assert (first(make()) == first(make())).all() and (first(make()) != first(make(), seed=1)).any()
