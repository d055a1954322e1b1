import numpy as np
import pytest
from scipy.special import expit

from trpo_kfac import InputError
from trpo_kfac.graph import (
    GRU,
    LSTM,
    Dense,
    LayerNorm,
    Network,
    Parameters,
    Runtime,
    conv2d,
    flat_concat,
    flat_gradient,
    flatten,
    free_parameter,
    linear,
    normalized_columns_initializer,
    ortho_init,
    tf,
)


@pytest.fixture
def runtime():
    runtime = Runtime()
    with runtime.graph.as_default():
        yield runtime


def evaluate(runtime, *tensors):
    function = runtime.function({}, tensors)
    runtime.start()
    return function({})


@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (4, 4), (3, 3, 2, 6)])
def test_initialisers(shape):
    rng = np.random.default_rng(0)
    matrix = ortho_init(2.0)(shape, rng).reshape(-1, shape[-1])
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2.0, rtol=1e-5)
    matrix = normalized_columns_initializer(0.3)(shape, rng).reshape(-1, shape[-1])
    np.testing.assert_allclose(np.linalg.norm(matrix, axis=0), 0.3, rtol=1e-5)


def test_layers_match_numpy_after_the_flat_vector_is_set(runtime):
    rng, network = np.random.default_rng(0), Network("net")
    image = rng.normal(size=(2, 5, 4, 3)).astype(np.float32)
    maps = conv2d(network, tf.constant(image), 2, "conv", size=(3, 2), stride=(2, 1), padding="VALID")
    output = linear(network, linear(network, flatten(maps), 4, "plain", bias=False), 3, "last")
    parameters = Parameters(runtime, network)
    function = runtime.function({}, [output, flat_concat(parameters.variables)])
    runtime.start()
    values = rng.normal(size=parameters.size).astype(np.float32)
    assert parameters.assign(values)
    arrays = parameters.split(values)
    assert list(arrays) == ["conv/weight", "conv/bias", "plain/weight", "last/weight", "last/bias"]
    expected = np.zeros((2, 2, 3, 2))
    for row, col in np.ndindex(2, 3):
        patch = image[:, 2 * row : 2 * row + 3, col : col + 2]
        expected[:, row, col] = np.tensordot(patch, arrays["conv/weight"], 3) + arrays["conv/bias"]
    expected = expected.reshape(2, -1) @ arrays["plain/weight"] @ arrays["last/weight"] + arrays["last/bias"]
    result, stored = function({})
    np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-4)
    np.testing.assert_array_equal(stored, values)


def with_random_weights(runtime, network, *tensors):
    """The weights by name, and the tensors' values under them."""
    parameters, function = Parameters(runtime, network), runtime.function({}, tensors)
    runtime.start()
    parameters.assign(np.random.default_rng(1).normal(size=parameters.size))
    return parameters.split(parameters.values), function({})


def test_a_layer_keeps_its_variables_over_calls_of_any_rank(runtime):
    rng, network = np.random.default_rng(0), Network("net")
    inputs = [rng.normal(size=shape).astype(np.float32) for shape in [(2, 3), (2, 5, 3), (2, 4, 5, 3)]]
    dense, norm = Dense(network, 4, "dense"), LayerNorm(network, "norm")
    weights, results = with_random_weights(runtime, network, *(norm(dense(each)) for each in inputs))
    assert list(weights) == ["dense/weight", "dense/bias", "norm/scale", "norm/shift"]
    for each, result in zip(inputs, results):
        inner = each @ weights["dense/weight"] + weights["dense/bias"]
        inner = (inner - inner.mean(axis=-1, keepdims=True)) / inner.std(axis=-1, keepdims=True)
        np.testing.assert_allclose(result, inner * weights["norm/scale"] + weights["norm/shift"], atol=1e-3)


def lstm_step(weights, x, memory):
    cell, output = np.split(memory, 2)
    admit, candidate, forget, emit = np.split(np.r_[x, output] @ weights["cell/weight"] + weights["cell/bias"], 4)
    cell = expit(forget + 1) * cell + expit(admit) * np.tanh(candidate)
    return np.r_[cell, expit(emit) * np.tanh(cell)]


def gru_step(weights, x, memory):
    recall, keep = np.split(expit(np.r_[x, memory] @ weights["cell_gates/weight"] + weights["cell_gates/bias"]), 2)
    candidate = np.tanh(np.r_[x, recall * memory] @ weights["cell_candidate/weight"] + weights["cell_candidate/bias"])
    return keep * memory + (1 - keep) * candidate


@pytest.mark.parametrize(("kind", "step"), [(LSTM, lstm_step), (GRU, gru_step)])
def test_a_cell_follows_a_plain_loop(runtime, kind, step):
    network, sequence = Network("net"), np.random.default_rng(0).normal(size=(5, 2)).astype(np.float32)
    cell = kind(network, 3, "cell")
    memory, expected = tf.zeros([1, cell.memory_width]), np.zeros(cell.memory_width)
    for x in sequence:
        output, memory = cell(x[None], memory)
    weights, (output, memory) = with_random_weights(runtime, network, output, memory)
    for x in sequence:
        expected = step(weights, x, expected)
    np.testing.assert_allclose(np.r_[memory[0], output[0]], np.r_[expected, expected[-3:]], atol=1e-5)


def test_flat_gradient_has_zeros_for_unused_variables(runtime):
    used, unused = tf.Variable([[1.0, 2.0]]), tf.Variable([3.0])
    (gradient,) = evaluate(runtime, flat_gradient(tf.reduce_sum(used**2), [unused, used]))
    np.testing.assert_allclose(gradient, [0, 2, 4])


def test_weight_decay_collections_do_not_mix_even_under_one_name(runtime):
    networks = [Network("net", weight_decay=decay) for decay in (0.1, 0.5, 0.0)]
    for network in networks:
        linear(network, tf.ones([1, 3]), 4, "decayed")  # four columns of norm 1
        linear(network, tf.ones([1, 3]), 4, "exempt", weight_decay=0.0)
    losses = evaluate(runtime, *(network.weight_decay_loss() for network in networks))
    np.testing.assert_allclose(losses, [0.2, 1.0, 0.0], rtol=1e-5)


def test_assign_keeps_bounds_and_refuses_what_is_not_finite(runtime):
    network = Network("net")
    free_parameter(network, [0.0, 0.0], "free", fisher=1.0, bounds=(-1, 1))
    parameters = Parameters(runtime, network)
    runtime.start()
    assert parameters.assign(np.array([5.0, -0.5]))
    for bad in (np.nan, np.inf, 1e39):
        assert not parameters.assign(np.array([0.0, bad]))
    np.testing.assert_array_equal(parameters.values, [1.0, -0.5])


def test_builders_name_what_is_wrong(runtime):
    network = Network("net", max_gigabytes=1)
    linear(network, tf.ones([1, 3]), 2, "first")
    with pytest.raises(InputError, match="'first'"):
        linear(network, tf.ones([1, 3]), 2, "first")
    with pytest.raises(InputError, match="last axis of known size"):
        linear(network, tf.placeholder(tf.float32, [1, None]), 2, "second")
    with pytest.raises(InputError, match=r"'first'.*\[batch, \.\.\., 3\]"):
        network.layers[0](tf.ones([1, 4]))
    with pytest.raises(InputError, match=r"'first'.*Python loop"):
        tf.while_loop(lambda rows: True, lambda rows: rows + network.layers[0](rows)[:, :1], [tf.ones([1, 3])])
    with pytest.raises(InputError, match=r"'huge'.*limits\.network_gb"):
        linear(network, tf.ones([1, 3]), 10**12, "huge")
