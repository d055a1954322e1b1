import numpy as np
import pytest

from tests.support.helpers import assert_identical
from trpo_kfac.graph import Network, Parameters, Runtime, free_parameter, tf
from trpo_kfac.optim.conjugate_gradient import conjugate_gradient
from trpo_kfac.optim.first_order import FirstOrder
from trpo_kfac.optim.line_search import Trial, line_search
from trpo_kfac.optim.schedules import adapted, scheduled

START = [0.1, -0.7, 0.3]


@pytest.fixture
def parameters():
    runtime = Runtime()
    with runtime.graph.as_default():
        network = Network("net")
        free_parameter(network, START, "x", fisher=1.0)
        parameters = Parameters(runtime, network)
    runtime.start()
    return parameters


@pytest.mark.parametrize("seed", range(5))
def test_conjugate_gradient_is_a_dense_solve(seed):
    rng = np.random.default_rng(seed)
    root, b = rng.normal(size=(6, 6)), rng.normal(size=6)
    matrix = root @ root.T + np.eye(6)
    for iterations, precondition in (
        (6, None),
        (50, None),
        (6, lambda v: v / np.diag(matrix)),
        (1, np.linalg.inv(matrix).dot),
    ):
        np.testing.assert_allclose(
            conjugate_gradient(matrix.dot, b, iterations, precondition).x, np.linalg.solve(matrix, b), atol=1e-5
        )
    partial = conjugate_gradient(matrix.dot, b, 2)
    assert partial.curvature == pytest.approx(partial.x @ matrix @ partial.x)


@pytest.mark.parametrize("factor", [0.0, -1.0, np.nan, np.inf])
def test_conjugate_gradient_stops_at_curvature_that_is_not_positive_and_finite(factor):
    solution = conjugate_gradient(lambda v: factor * v, np.ones(3), 5)
    assert not solution.x.any() and solution.curvature == 0


def test_the_line_search_needs_a_finite_gain_and_a_kl_within_the_limit(parameters):
    trials = [Trial(np.nan, 0.0), Trial(np.inf, 0.0), Trial(1.0, np.nan), Trial(1.0, 0.2), Trial(-1.0, 0.0)]
    before = parameters.values
    search = line_search(parameters, np.ones(3), iter(trials).__next__, 0.1, 4, needs_gain=True)
    assert (search.fraction, search.backtracks) == (0, 5) and parameters.values.tobytes() == before.tobytes()
    search = line_search(parameters, np.ones(3), iter([*trials, Trial(1.0, 0.1)]).__next__, 0.1, 9, needs_gain=True)
    assert search.backtracks == 5
    np.testing.assert_allclose(parameters.values, before + 0.8**5, rtol=1e-6)


def test_a_step_that_is_too_long_for_one_sample_shrinks_until_it_fits(parameters):
    start = parameters.values

    def fits():
        return (parameters.values - start).max() < 0.015

    search = line_search(parameters, np.ones(3), lambda: Trial(1, 0), 1, 2, needs_gain=True, last_check=fits)
    assert search.fraction == pytest.approx(0.8**2 / 64)
    assert fits() and (parameters.values > start).all()


@pytest.mark.parametrize("kind", ["adam", "momentum", "rmsprop"])
def test_first_order_optimisers_match_tensorflows(parameters, kind):
    gradients = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32)
    ours = FirstOrder(parameters, kind, momentum=0.9, max_gradient_norm=1.5)
    with tf.Graph().as_default(), tf.Session() as session:
        variable, fed = tf.Variable(START), tf.placeholder(tf.float32, [3])
        theirs = {
            "adam": tf.train.AdamOptimizer(0.01, epsilon=1e-5),
            "momentum": tf.train.MomentumOptimizer(0.01, 0.9),
            "rmsprop": tf.train.RMSPropOptimizer(0.01, decay=0.99, epsilon=1e-12),
        }[kind]
        step = theirs.apply_gradients([(tf.clip_by_norm(fed, 1.5), variable)])
        session.run(tf.global_variables_initializer())
        if kind == "rmsprop":  # TensorFlow starts this average at 1
            session.run(theirs.get_slot(variable, "rms").assign(np.zeros(3, np.float32)))
        for gradient in gradients:
            assert ours.step(gradient, 0.01)
            session.run(step, {fed: gradient})
        np.testing.assert_allclose(parameters.values, session.run(variable), atol=2e-4)
    before = ours.state(), parameters.values
    assert not ours.step(np.float32([1, np.nan, 1]), 0.01)
    assert_identical(dict(enumerate(before)), {0: ours.state(), 1: parameters.values})


def test_schedules():
    assert (scheduled(2.0, "linear", 0.75), scheduled(2.0, "constant", 0.75)) == (0.5, 2.0)
    assert [adapted(0.03, kl, 0.002) for kl in (0.0041, 0.002, 0.0009)] == [0.03 / 1.5, 0.03, 0.03 * 1.5]
    assert (adapted(0.9, 0.0, 0.002), adapted(1e-8, 1.0, 0.002)) == (1.0, 1e-8)
