"""The chain of references: explicit Fisher matrix, Kronecker blocks, dense solves, plain loops, the other engine."""

import numpy as np
import pytest
from scipy.linalg import block_diag, lapack

from tests.support.helpers import ENGINES, Rig, assert_identical, needs_package
from trpo_kfac.graph import Network, Parameters, Runtime, conv2d, flat_gradient, flatten, free_parameter, linear, tf
from trpo_kfac.kfac.factors import cholesky_inverse, damped
from trpo_kfac.kfac.preconditioner import KfacSettings, Preconditioner
from trpo_kfac.kfac.step_rule import StepRule
from trpo_kfac.nets import Bernoulli, Categorical, Gaussian

HEADS = {
    "gaussian": lambda net, out: Gaussian(out, free_parameter(net, [-0.3, 0.2, 0.0, 0.1], "log_std", fisher=2.0)),
    "categorical": lambda net, out: Categorical(out),
    "multi-categorical": lambda net, out: Categorical(out, [2, 2]),
    "bernoulli": lambda net, out: Bernoulli(out),
}


def dense_torso(network, inputs):
    hidden = tf.tanh(linear(network, inputs, 5, "first"))
    return tf.tanh(linear(network, hidden, 3, "second", bias=False))


class Bench:
    """A small model with a preconditioner for each of the given settings."""

    def __init__(self, *settings, head="gaussian", torso=dense_torso, shape=(3,)):
        self.rng, self.shape, runtime = np.random.default_rng(0), shape, Runtime()
        with runtime.graph.as_default():
            network, inputs = Network("net", self.rng), tf.placeholder(tf.float32, [None, *shape])
            distribution = HEADS[head](network, linear(network, torso(network, inputs), 4, "output"))
            noise = tf.placeholder(tf.float32, [None, 4])
            self.parameters = Parameters(runtime, network)
            self.distribution, fed = distribution, {"x": inputs, "noise": noise}
            records = distribution.records(noise)
            self.kfacs = [Preconditioner(runtime, self.parameters, records, fed, each) for each in settings]
            likelihood = tf.reduce_sum(distribution.log_likelihood(tf.stop_gradient(distribution.sample(noise))))
            outputs = [flat_gradient(likelihood, self.parameters.variables)]
            outputs += tf.gradients(likelihood, [layer.calls[0].outputs for layer in network.layers])
            self.gradients = runtime.function(fed, outputs)
        runtime.start()

    def feed(self, rows=32):
        return {"x": self.rng.normal(size=(rows, *self.shape)), "noise": self.distribution.draw_noise(self.rng, rows)}

    def vector(self):
        return self.rng.normal(size=self.parameters.size).astype(np.float32)

    def explicit_fisher(self, feed):
        rows = range(len(feed["x"]))
        scores = np.array([self.gradients({name: array[[row]] for name, array in feed.items()})[0] for row in rows])
        return scores.T @ scores / len(scores)


def factors(kfac, index=0):
    """A and G of one layer."""
    return [np.float64(mean) for mean in list(kfac.estimated.values())[index].averages.means()]


def locations(layer):
    return layer.calls[0].outputs.shape[1:-1].num_elements()


def damped_matrix(kfac, damping):
    """The dense matrix that the preconditioner claims to invert."""
    blocks = []
    for index, layer in enumerate(kfac.parameters.network.layers):
        a, g = factors(kfac, index)
        pi, root = np.sqrt(np.trace(a) / len(a) / (np.trace(g) / len(g))), np.sqrt(damping / locations(layer))
        blocks.append(locations(layer) * np.kron(a + root * pi * np.eye(len(a)), g + root / pi * np.eye(len(g))))
    return block_diag(*blocks, (2 + damping) * np.eye(4))


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("engine", ENGINES)
def test_kronecker_blocks_are_the_exact_blocks_when_all_inputs_are_equal(engine, head):
    bench = Bench(KfacSettings(engine, 0.1, 0.5), head=head)
    feed = bench.feed()
    feed["x"][:] = feed["x"][0]
    bench.kfacs[0].update(feed)
    fisher, start = bench.explicit_fisher(feed), 0
    for index in range(3):
        product = np.kron(*factors(bench.kfacs[0], index))
        end = start + len(product)
        np.testing.assert_allclose(product, fisher[start:end, start:end], rtol=1e-3, atol=1e-5)
        start = end


def test_the_fisher_of_log_std_is_two():
    bench = Bench()
    scores = np.array([bench.gradients(bench.feed(1))[0][-4:] for _ in range(6000)])
    np.testing.assert_allclose(scores.T @ scores / len(scores), 2 * np.eye(4), atol=0.4)


@pytest.mark.parametrize("engine", ENGINES)
def test_running_factors_are_an_unbiased_average_and_the_inverse_is_a_dense_solve(engine):
    bench = Bench(KfacSettings(engine, 0.03, 0.7))
    (kfac,), moments = bench.kfacs, []
    for _ in range(6):
        feed = bench.feed()
        assert kfac.update(feed)
        rows = np.hstack([feed["x"], np.ones((32, 1))])
        moments.append(rows.T @ rows / 32)
    expected = np.average(moments, axis=0, weights=0.7 ** np.arange(5, -1, -1))
    np.testing.assert_allclose(factors(kfac)[0], expected, atol=1e-5)
    gradient = bench.vector()
    np.testing.assert_allclose(
        kfac(gradient), np.linalg.solve(damped_matrix(kfac, 0.03), gradient), rtol=1e-3, atol=1e-3
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_relative_damping_is_a_dense_solve_with_a_share_of_each_mean_eigenvalue(engine):
    def torso(network, images):
        return flatten(tf.tanh(conv2d(network, images, 2, "conv", size=2)))

    settings = KfacSettings(engine, 0.4, 0.7, damping_form="relative", patch_damping=0.1)
    bench = Bench(settings, head="categorical", torso=torso, shape=(3, 3, 1))
    (kfac,), blocks = bench.kfacs, []
    assert all(kfac.update(bench.feed()) for _ in range(3))
    for index, (count, shares) in enumerate([(9, (0.04, 0.4)), (1, (0.4, 0.4))]):
        pairs = zip(factors(kfac, index), shares)
        blocks.append(
            count * np.kron(*(f + share * np.linalg.eigvalsh(f).mean() * np.eye(len(f)) for f, share in pairs))
        )
    gradient = bench.vector()
    np.testing.assert_allclose(kfac(gradient), np.linalg.solve(block_diag(*blocks), gradient), rtol=1e-3, atol=1e-3)


def loop_patches(images, size, stride, padding):
    if padding == "SAME":
        totals = [max((-(-n // s) - 1) * s + k - n, 0) for n, k, s in zip(images.shape[1:3], size, stride)]
        images = np.pad(images, [(0, 0), *((total // 2, total - total // 2) for total in totals), (0, 0)])
    return np.array(
        [
            [*image[top : top + size[0], left : left + size[1]].ravel(), 1]
            for image in images
            for top in range(0, image.shape[0] - size[0] + 1, stride[0])
            for left in range(0, image.shape[1] - size[1] + 1, stride[1])
        ]
    )


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(("size", "stride"), [((3, 3), (1, 1)), ((3, 2), (2, 1)), ((4, 4), (3, 3))])
@pytest.mark.parametrize("engine", ENGINES)
def test_convolution_factors_match_patches_cut_by_a_loop(engine, size, stride, padding):
    def torso(network, images):
        return flatten(tf.tanh(conv2d(network, images, 2, "conv", size=size, stride=stride, padding=padding)))

    bench = Bench(KfacSettings(engine, 0.03, 0.7), torso=torso, shape=(7, 8, 2))
    (kfac,), feed = bench.kfacs, bench.feed(6)
    kfac.update(feed)
    patches, gradients = loop_patches(feed["x"], size, stride, padding), bench.gradients(feed)[1].reshape(-1, 2)
    for factor, rows in zip(factors(kfac), (patches, gradients)):
        np.testing.assert_allclose(factor, rows.T @ rows / len(rows), atol=1e-5)
    gradient = bench.vector()
    np.testing.assert_allclose(
        kfac(gradient), np.linalg.solve(damped_matrix(kfac, 0.03), gradient), rtol=1e-2, atol=1e-2
    )


@needs_package
@pytest.mark.parametrize("head", HEADS)
def test_the_engines_agree_on_identical_targets_and_read_each_others_state(head):
    bench = Bench(*(KfacSettings(engine, 0.01, 0.9, invert_every=2) for engine in ("builtin", "package")), head=head)
    ours, theirs = bench.kfacs
    for _ in range(7):
        feed, gradient = bench.feed(), bench.vector()
        assert ours.update(feed) and theirs.update(feed)
        np.testing.assert_allclose(ours(gradient), theirs(gradient), rtol=2e-3, atol=2e-3)
    assert ours.take_report().condition == pytest.approx(theirs.take_report().condition, rel=1e-2)
    ours.update(bench.feed())
    theirs.load_state(ours.state())
    assert_identical(theirs.state(), ours.state())


@needs_package
def test_whole_learners_agree_across_engines_past_the_critics_warm_up():
    settings = ["critic.kfac.warmup_steps=5", "critic.momentum=0.5", "acktr.momentum=0.5", "critic.kfac.update_every=1"]
    rigs = [Rig(f"kfac.engine={engine}", *settings) for engine in ("builtin", "package")]
    start = rigs[0].agent.policy.parameters.values
    for rig in rigs:
        rig.iterate(5)
    assert np.abs(rigs[0].agent.policy.parameters.values - start).max() > 0.05
    for name in ("policy", "critic"):
        np.testing.assert_allclose(*(getattr(rig.agent, name).parameters.values for rig in rigs), atol=2e-3)


def test_a_convolution_uses_the_first_examples_that_give_enough_patches():
    bench = Bench(
        KfacSettings("builtin", 0.03, 0.7, patches=40),
        torso=lambda network, images: flatten(conv2d(network, images, 2, "conv")),
        shape=(4, 4, 1),
    )
    feed = bench.feed(10)
    bench.kfacs[0].update(feed)
    patches = loop_patches(feed["x"][:3], (3, 3), (1, 1), "SAME")
    np.testing.assert_allclose(factors(bench.kfacs[0])[0], patches.T @ patches / 48, atol=1e-5)


@pytest.mark.parametrize("engine", ENGINES)
def test_calibration_measures_the_explicit_fisher_along_a_typical_direction(engine):
    def pooled(network, images):  # the gradient is the same at all 36 locations, which the block ignores
        return tf.reduce_mean(conv2d(network, images, 2, "conv", size=1), axis=[1, 2])

    bench = Bench(
        *(KfacSettings(engine, 1e-4, 0.7, calibrate=on) for on in (False, True)), torso=pooled, shape=(6, 6, 1)
    )
    (plain, calibrated), feed = bench.kfacs, bench.feed(40)
    assert plain.update(feed) and calibrated.update(feed)
    first, second = ({name: array[part] for name, array in feed.items()} for part in (slice(20), slice(20, 40)))
    score, gradient = bench.gradients(first)[0], bench.vector()
    direction = plain(score)[:4]
    ratio = direction @ bench.explicit_fisher(second)[:4, :4] @ direction / (direction @ score[:4])
    assert ratio > 10 and calibrated.calibration.scales == {"conv": pytest.approx(ratio, rel=1e-3)}
    np.testing.assert_allclose(
        calibrated(gradient), plain(gradient) / np.where(np.arange(len(score)) < 4, ratio, 1), rtol=1e-3
    )


def test_a_wide_factor_inverted_in_float32_is_still_a_dense_solve():
    rows = np.maximum(np.random.default_rng(0).normal(size=(200, 1100)), 0)
    matrix = damped(np.float32(rows.T @ rows / 200), 0.1)
    assert matrix.dtype == np.float32
    np.testing.assert_allclose(cholesky_inverse(matrix), np.linalg.inv(np.float64(matrix)), atol=1e-3)


@pytest.mark.parametrize(("every", "expected"), [(3, [3, 6]), (6, [1, 2, 4, 6])])
def test_inverses_follow_their_schedule(every, expected):
    bench = Bench(KfacSettings("builtin", 0.03, 0.5, invert_every=every))
    gradient, results = bench.vector(), []
    for _ in range(7):
        bench.kfacs[0].update(bench.feed())
        results.append(bench.kfacs[0](gradient))
    assert [index for index in range(1, 7) if (results[index] != results[index - 1]).any()] == expected


def test_the_step_meets_its_kl_target_or_its_cap_and_then_takes_momentum():
    bench = Bench(KfacSettings("builtin", 0.03, 0.5))
    (kfac,), gradient = bench.kfacs, bench.vector()
    kfac.update(bench.feed())
    matrix = damped_matrix(kfac, 0.03)
    for multiplier in (1.0, 3.0):
        step = StepRule(kfac, multipliers={"log_std": multiplier}).propose(gradient, 1e9, 0.02).step
        assert step @ matrix @ step / 2 == pytest.approx(0.02, rel=1e-3)
    optimizer, natural = StepRule(kfac, momentum=0.9), np.linalg.solve(matrix, gradient)
    for share in (0.1, 0.19, 0.271):
        proposal = optimizer.propose(gradient, 1e-4, 0.02)
        optimizer.taken(proposal.step)
        np.testing.assert_allclose(proposal.step, -1e-4 * share * natural, rtol=1e-2, atol=1e-8)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_singular_factor_is_retried_with_more_damping_and_counted(engine):
    bench = Bench(KfacSettings(engine, 0.0, 0.5))
    (kfac,), feed = bench.kfacs, bench.feed()
    feed["x"][:, 0] = 0
    assert kfac.update(feed)
    assert kfac.take_report().failures >= 1 and kfac.take_report().failures == 0
    direction = kfac(bench.vector())
    assert np.isfinite(direction).all() and direction.all()


def test_when_every_retry_fails_the_last_good_inverse_stays(monkeypatch):
    bench = Bench(KfacSettings("builtin", 0.03, 0.5))
    (kfac,), gradient = bench.kfacs, bench.vector()
    kfac.update(bench.feed())
    before = kfac(gradient)
    monkeypatch.setattr(lapack, "get_lapack_funcs", lambda *_: [lambda matrix, **_: (matrix, True)] * 2)
    kfac.update(bench.feed())
    np.testing.assert_array_equal(kfac(gradient), before)
    assert kfac.take_report().failures == 3 * 5


@pytest.mark.parametrize("bad", [np.nan, 1e30])
@pytest.mark.parametrize("engine", ENGINES)
def test_a_non_finite_batch_never_reaches_the_factors(engine, bad):
    bench = Bench(KfacSettings(engine, 0.03, 0.5))
    (kfac,), feed = bench.kfacs, bench.feed()
    kfac.update(feed)
    before = kfac.state()
    feed["x"][3, 1] = bad
    assert not kfac.update(feed)
    assert_identical(kfac.state(), before)
