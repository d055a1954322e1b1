"""The choices that make up the paper's ACKTR, each against dense matrices or a plain loop."""

import numpy as np
import pytest
from scipy.linalg import block_diag

from tests.support.helpers import ENGINES, TINY, Rig, assert_identical
from tests.unit.kfac.test_kfac import Bench, factors
from trpo_kfac.algorithms.on_policy.paper.filters import stepwise_rewards
from trpo_kfac.config.load import flat_values, load_config
from trpo_kfac.graph import conv2d, flatten, tf
from trpo_kfac.graph.initializers import uniform_initializer
from trpo_kfac.kfac.preconditioner import KfacSettings
from trpo_kfac.rollouts.normalizers import RewardNormalizer
from trpo_kfac.rollouts.trajectory import as_rows


def classic(algo, *overrides):
    """The shipped recipe, on small networks and batches."""
    small = {**TINY, "rollout.whole_episodes": False, "rollout.steps": 16, "critic.minibatches": 1}
    settings = {**flat_values(load_config(f"classic/{algo}")), **small}
    return Rig(*overrides, source=settings)


def record_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda rows, *more: calls.append(rows) or original(rows, *more))
    return calls


class DenseNetwork:
    """One hidden layer in float64, with a dense Kronecker matrix whose factors start at zero."""

    def __init__(self, parameters, activation, slope, decay):
        self.parameters, self.activation, self.slope, self.decay = parameters, activation, slope, decay
        self.factors = [[0, 0], [0, 0]]

    def forward(self, flat, x):
        self.w = w = self.parameters.split(np.float64(flat))
        self.inner = x @ w["hidden_0/weight"] + w["hidden_0/bias"]
        self.inputs = [np.hstack([each, np.ones((len(x), 1))]) for each in (x, self.activation(self.inner))]
        return self.inputs[1][:, :-1] @ w["output/weight"] + w["output/bias"]

    def backward(self, output):
        return [output @ self.w["output/weight"].T * self.slope(self.inner), output]

    def gradient(self, output, weight_decay):
        parts = [a.T @ g / len(a) for a, g in zip(self.inputs, self.backward(output))]
        for part, name in zip(parts, ("hidden_0", "output")):
            part[:-1] += weight_decay * self.w[f"{name}/weight"]
        return np.concatenate([part.ravel() for part in parts])

    def fisher(self, scores):
        for pair, a, g in zip(self.factors, self.inputs, self.backward(scores)):
            pair[:] = [self.decay * old + (1 - self.decay) * x.T @ x / len(x) for old, x in zip(pair, (a, g))]
        return block_diag(*(np.kron(*pair) for pair in self.factors))


@pytest.mark.parametrize("engine", ENGINES)
def test_the_actor_takes_the_steps_of_a_dense_implementation(monkeypatch, engine):
    """Played actions, uncorrected factors, exact damping, the quick log-std, two warm-up steps, steps scaled
    up, and a step size that stands outside the momentum sum."""
    rig = classic("acktr", f"kfac.engine={engine}")
    parameters, batches = rig.agent.policy.parameters, record_calls(monkeypatch, rig.learner._algorithm, "update")
    net = DenseNetwork(parameters, np.tanh, lambda inner: 1 - np.tanh(inner) ** 2, 0.99)
    rate, sums, rates = 0.03, [0, 0], []
    for iteration in range(14):
        before = parameters.values
        (logged,), rows = rig.iterate(), batches[-1]
        variance = np.exp(2 * np.float64(before[-1]))
        error, advantages = rows["samples"] - net.forward(before, rows["vector"]), rows["advantages"][:, None]
        gradient = net.gradient(-advantages * error / variance, 3e-4)
        gradient = np.append(gradient, -np.mean(advantages * (error**2 / variance - 1)))
        fisher = net.fisher(error / variance)
        if iteration % 2 == 0:
            inverted = fisher
        if iteration < 2:
            sums[0] = 0.9 * sums[0] + gradient
            expected = -0.333 * rate * 0.1 * sums[0]
        else:
            matrix = block_diag(inverted, 2 / (len(error) * variance)) + 0.0103 * np.eye(len(gradient))
            direction = np.linalg.solve(matrix, gradient)
            scale = np.sqrt(0.002 / (rate**2 * direction @ matrix @ direction))
            sums[1] = 0.9 * sums[1] + scale * direction
            expected = -rate * 0.1 * sums[1]
        np.testing.assert_allclose(parameters.values - before, expected, atol=2e-3 * np.abs(expected).max() + 1e-7)
        rate *= 1.5 if logged["kl"] < 0.001 else 1 / 1.5 if logged["kl"] > 0.004 else 1
        rate = min(rate, 1)
        rates.append(rate)
    assert len(set(rates[2:])) > 1


def test_a_short_step_is_lengthened_only_when_asked():
    for scale_up, expected in (("true", pytest.approx(0.001)), ("false", pytest.approx(0, abs=1e-6))):
        rig = classic("acktr", f"acktr.scale_up={scale_up}", "acktr.step_size=1e-6", "acktr.warmup_steps=0")
        assert rig.iterate()[0]["kl_predicted"] == expected


def test_the_critic_takes_the_steps_of_a_dense_implementation_in_the_authors_units(monkeypatch):
    """They fit the whole squared error, with damping 0.1, a squared norm of 0.3, and a rate of 0.001."""
    rig = classic("acktr", "critic.epochs=1", "critic.kfac.warmup_steps=3")
    critic, parameters = rig.learner._critic, rig.agent.critic.parameters
    batches = record_calls(monkeypatch, critic, "fit")
    feeds = record_calls(monkeypatch, critic._optimizer._kfac.curvature.preconditioner, "update")
    net = DenseNetwork(parameters, lambda x: np.where(x > 0, x, np.expm1(x)), lambda x: np.exp(x.clip(None, 0)), 0.95)
    sums = [0, 0]
    for iteration in range(10):
        before = parameters.values
        rig.iterate()
        rows, steps = batches[-1], batches[-1]["step"][:, None]
        x = np.hstack([rows["vector"], rows["action_features"], steps / 10, np.ones_like(steps)])
        gradient = net.gradient(2 * (net.forward(before, x) - rows["targets"][:, None]), 3e-4)
        fisher = net.fisher(2 * feeds[-1]["noise_0"])
        if iteration % 2 == 0:
            matrix = fisher + 0.1 * np.eye(len(fisher))
        if iteration < 3:
            sums[0] = 0.9 * sums[0] + gradient
            expected = -0.333 * 0.001 * 0.1 * sums[0]
        else:
            direction = np.linalg.solve(matrix, gradient)
            sums[1] = 0.9 * sums[1] + direction * np.sqrt(0.3 / (direction @ matrix @ direction))
            expected = -0.1 * sums[1]
        np.testing.assert_allclose(parameters.values - before, expected, atol=2e-3 * np.abs(expected).max() + 2e-7)


@pytest.mark.parametrize("engine", ENGINES)
def test_exact_damping_is_a_dense_solve_for_convolutions_too(engine):
    def torso(network, images):
        return flatten(tf.tanh(conv2d(network, images, 2, "conv", stride=2)))

    bench = Bench(KfacSettings(engine, 0.03, 0.7, damping_form="exact"), torso=torso, shape=(5, 5, 2))
    (kfac,), gradient = bench.kfacs, bench.vector()
    for _ in range(3):
        assert kfac.update(bench.feed())
    matrix = block_diag(9 * np.kron(*factors(kfac, 0)), np.kron(*factors(kfac, 1)), 2 * np.eye(4))
    expected = np.linalg.solve(matrix + 0.03 * np.eye(len(matrix)), gradient)
    np.testing.assert_allclose(kfac(gradient), expected, rtol=1e-2, atol=1e-2)


def test_exact_damping_of_zero_on_a_singular_factor_is_retried_with_more():
    bench = Bench(KfacSettings("builtin", 0.0, 0.5, damping_form="exact"))
    (kfac,), feed = bench.kfacs, bench.feed()
    feed["x"][:] = 0
    assert kfac.update(feed) and kfac.take_report().failures > 0
    assert np.isfinite(kfac(bench.vector())).all()


def test_each_observation_is_standardised_by_all_up_to_its_own_step():
    rig = classic("acktr", "inputs.warmup_steps=0", "env.kwargs={drift: 0.1}")
    batches = [rig.collector.collect()]
    rig.learner.update(batches[0], 0.0)
    batches.append(rig.collector.collect())
    raw = np.concatenate([as_rows(batch.observations)["vector"] for batch in batches])
    seen = np.concatenate([as_rows(batch.inputs)["vector"][:, :2] for batch in batches])
    for end in range(4, len(raw) + 1, 4):
        expected = (raw[end - 4 : end] - raw[:end].mean(axis=0)) / raw[:end].std(axis=0)
        np.testing.assert_allclose(seen[end - 4 : end], expected, atol=1e-4)


def test_each_reward_is_divided_by_the_deviation_up_to_its_own_step():
    rewards = np.random.default_rng(0).normal(1000, np.arange(1, 13)[:, None], (12, 3))
    normalizer = RewardNormalizer(load_config({"rewards.scale": "reward", "rollout.bootstrap_time_limits": False}))
    scaled = []
    for part in np.split(rewards, [5, 6]):
        scaled.extend(stepwise_rewards(normalizer, part, part < 0, 0 * part))
    np.testing.assert_allclose(scaled, [rewards[t] / rewards[: t + 1].std() for t in range(12)], rtol=1e-9)


@pytest.mark.parametrize(("shape", "fans"), [((400, 50), 450), ((5, 5, 16, 32), 25 * 48)])
def test_the_uniform_initialiser_has_glorots_variance(shape, fans):
    weights = uniform_initializer()(shape, np.random.default_rng(0))
    assert weights.var() == pytest.approx(2 / fans, rel=0.03) and np.abs(weights).max() <= (6 / fans) ** 0.5


def test_a2cs_adaptive_rate_follows_the_measured_kl():
    rows = classic("a2c").iterate(25)
    for row, following in zip(rows, rows[1:]):
        factor = 1.5 if row["kl"] < 0.001 else 1 / 1.5 if row["kl"] > 0.004 else 1
        assert following["step_size"] == pytest.approx(factor * row["step_size"])
    assert rows[-1]["step_size"] > 10 * rows[0]["step_size"]


@pytest.mark.parametrize("stop", [1, 5])
@pytest.mark.parametrize("algo", ["acktr", "a2c"])
def test_a_restored_learner_takes_the_same_next_step(algo, stop):
    first, second = (classic(algo, "critic.kfac.warmup_steps=3") for _ in range(2))
    first.iterate(stop)
    batch = first.collector.collect()
    second.agent.load_state(first.agent.state())
    second.learner.load_state(first.learner.state())
    for rig in (first, second):
        rig.learner.update(batch, 0.0)
    assert_identical(first.state(), second.state())


def test_a_restart_drops_the_critics_momentum_exactly_while_its_loss_is_high(monkeypatch):
    rig = classic("acktr", "critic.kfac={warmup_steps: 0, restart_ratio: 1.05, kl_target: 3}", "critic.epochs=25")
    critic, losses, has_momentum = rig.learner._critic, [], []
    rig.iterate(4)
    gradient, propose = critic._optimizer._gradient, critic._optimizer._kfac.rule.propose
    monkeypatch.setattr(critic._optimizer, "_gradient", lambda rows: losses.append(gradient(rows)[1]) or gradient(rows))
    monkeypatch.setattr(
        critic._optimizer._kfac.rule,
        "propose",
        lambda *more: has_momentum.append(critic._optimizer._kfac.rule._velocity.any()) or propose(*more),
    )
    seen = set()
    for _ in range(10):
        del losses[:], has_momentum[:]
        rig.iterate()
        assert has_momentum == list(np.array(losses) <= 1.05 * np.minimum.accumulate(losses))
        seen.update(has_momentum)
    assert seen == {True, False}
