import numpy as np
import pytest
from scipy import special, stats

from trpo_kfac import InputError
from trpo_kfac.graph import Runtime, tf
from trpo_kfac.nets import Bernoulli, Categorical, Gaussian

ROWS = 40_000
MAKERS = {
    "gaussian": lambda rows: Gaussian(rows[:, :2], 0.3 * rows[0, 2:4]),
    "categorical": Categorical,
    "multi-categorical": lambda rows: Categorical(rows, [2, 3]),
    "bernoulli": Bernoulli,
}


def reference(kind, values, samples):
    """Log-likelihoods and the mode, by SciPy."""
    if kind == "gaussian":
        return stats.norm.logpdf(samples, values[:2], np.exp(0.3 * values[2:4])).sum(axis=1), values[:2]
    if kind == "bernoulli":
        return stats.bernoulli.logpmf(samples, special.expit(values)).sum(axis=1), values > 0
    parts = [values] if kind == "categorical" else [values[:2], values[2:]]
    likelihoods = sum(np.log(special.softmax(part))[samples[:, index]] for index, part in enumerate(parts))
    return likelihoods, [part.argmax() for part in parts]


@pytest.mark.parametrize("own_noise", [True, False])
@pytest.mark.parametrize("kind", MAKERS)
def test_against_scipy_and_against_sampling(kind, own_noise):
    rng, runtime = np.random.default_rng(1), Runtime()
    values = rng.normal(size=(2, 5)).astype(np.float32)
    with runtime.graph.as_default():
        tf.set_random_seed(0)
        p, q = (MAKERS[kind](tf.constant(np.tile(row, (ROWS, 1)))) for row in values)
        samples = p.sample(tf.constant(p.draw_noise(rng, ROWS)) if own_noise else None)
        tensors = [samples, p.log_likelihood(samples), p.mode(), p.entropy(), p.kl(q), p.kl(p)]
    samples, likelihoods, mode, entropy, kl, self_kl = runtime.function({}, tensors)({})
    expected, expected_mode = reference(kind, values[0], samples)
    np.testing.assert_allclose(likelihoods, expected, atol=1e-4)
    np.testing.assert_allclose(mode[0], expected_mode)
    log_ratios = expected - reference(kind, values[1], samples)[0]
    assert abs(entropy[0] + expected.mean()) < 4 * stats.sem(expected)
    assert abs(kl[0] - log_ratios.mean()) < 4 * stats.sem(log_ratios)
    assert not self_kl.any()


def test_a_log_std_for_each_sample_must_have_its_column():
    with tf.Graph().as_default(), pytest.raises(InputError, match="log_std has the shape"):
        outputs = tf.placeholder(tf.float32, [None, 2])
        Gaussian(outputs[:, :1], outputs[:, 1])
