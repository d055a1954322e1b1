"""Dict and Tuple actions."""

import itertools
import re

import numpy as np
import pytest
from scipy import special, stats

import trpo_kfac
from tests.support.cases import slow_case
from tests.support.helpers import KNAC, SAC, TINY, Rig, assert_finite, needs_package, weights
from trpo_kfac import InputError
from trpo_kfac.cli.main import main
from trpo_kfac.datasets.reading import Dataset
from trpo_kfac.envs import gym
from trpo_kfac.envs.spaces.masks import checked_mask
from trpo_kfac.envs.spaces.space import action_space_of
from trpo_kfac.graph import tf
from trpo_kfac.nets.distributions import Bernoulli, Categorical, Gaussian
from trpo_kfac.nets.product import Product

spaces = gym.spaces
MIXED = "env.id=tests.integration.algorithms.test_mixed_actions:Mixed"
MASK = {"a": [0, 1, 1], "b": (None, None, [[1, 0], [1, 1]])}


class Mixed(gym.Env):
    """Its observation is the action that it got."""

    observation_space = spaces.Box(-20, 20, (8,), np.float32)
    action_space = spaces.Dict(
        a=spaces.Discrete(3, start=-1),
        b=spaces.Tuple([spaces.MultiBinary(2), spaces.Box(2, 6, (2,), np.float32), spaces.MultiDiscrete([2, 2])]),
        c=spaces.Box(0, 9, (), np.int64),
    )

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(8, np.float32), {"action_mask": MASK}

    def step(self, action):
        assert self.action_space.contains(action) and action["a"] != -1 and action["b"][2][0] == 0
        self.time += 1
        seen = np.float32(np.hstack([action["a"], *action["b"], action["c"]]))
        return seen, float(seen.sum()), self.time == 3, False, {"action_mask": MASK}


class Boxes(gym.Env):
    observation_space = spaces.Box(-1, 1, (1,), np.float32)
    action_space = spaces.Dict(x=spaces.Box(0, 1, (2,), np.float32), y=spaces.Box(-5, -4, (1,), np.float32))

    def reset(self, *, seed=None, options=None):
        return np.float32([0]), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return np.float32([0]), float(action["y"][0]), True, False, {}


def test_likelihood_kl_entropy_and_the_fisher_matrix_are_those_of_the_joint_distribution():
    rng, draws = np.random.default_rng(0), 40_000
    p, q = rng.normal(0, 0.7, (2, 6)).astype(np.float32)  # a mean, a log-std, three logits and a bit's logit
    grid = np.linspace(-12, 12, 801)
    samples = np.float32(list(itertools.product(grid, range(3), range(2))))

    def reference(own):
        x, category, bit = samples.T
        bits = stats.bernoulli.logpmf(bit, special.expit(own[5]))
        return stats.norm.logpdf(x, own[0], np.exp(own[1])) + special.log_softmax(own[2:5])[category.astype(int)] + bits

    def product(columns):
        return Product(
            [Gaussian(columns[:, :1], columns[:, 1:2]), Categorical(columns[:, 2:5]), Bernoulli(columns[:, 5:])]
        )

    with tf.Graph().as_default(), tf.Session() as session:
        first, second = (product(tf.constant(np.tile(each, (len(samples), 1)))) for each in (p, q))
        likelihoods, kl, entropy = session.run(
            [first.log_likelihood(tf.constant(samples)), first.kl(second), first.entropy()]
        )
        columns = tf.constant(np.tile(p, (draws, 1)))
        records = product(columns).records(tf.constant(first.draw_noise(rng, draws)))
        scores = session.run(tf.gradients([record[-1] for record in records], columns)[0])
    mass = np.exp(reference(p)) * (grid[1] - grid[0])
    np.testing.assert_allclose(likelihoods, reference(p), rtol=1e-4)
    np.testing.assert_allclose([kl[0], entropy[0]], [mass @ (reference(p) - reference(q)), -mass @ reference(p)], 1e-3)
    slopes = np.array([(reference(p + step) - reference(p - step)) / 2e-3 for step in 1e-3 * np.eye(6)])
    np.testing.assert_allclose(scores.T @ scores / draws, slopes * mass @ slopes.T, atol=0.05, rtol=0.05)


def test_a_mask_may_be_nested_or_joined_and_one_that_fits_neither_way_is_refused():
    action, flat = action_space_of(Mixed), [0, 1, 1, 1, 0, 1, 1]
    assert checked_mask(MASK, action).tolist() == checked_mask(flat, action).tolist() == flat
    assert checked_mask({"a": [1, 0, 0]}, action).tolist() == [1, 0, 0, 1, 1, 1, 1]
    for wrong in ({"A": [1, 0, 0]}, {"a": [1, 0]}, {"b": ([1, 1], None, None)}, flat[1:]):
        with pytest.raises(InputError, match="must have 7 entries"):
            checked_mask(wrong, action)


@pytest.mark.parametrize("engine", ["builtin", pytest.param("package", marks=[needs_package, pytest.mark.slow])])
def test_acktr_takes_steps_in_every_part(engine):
    rig = Rig(MIXED, f"kfac.engine={engine}", "acktr.kl_target=0.01")
    before = rig.agent.state()["policy"]
    assert all(0 < row["kl"] < 0.1 for row in rig.iterate(4))
    assert_finite(rig.state())
    moved = np.abs(rig.agent.state()["policy"]["output/bias"] - before["output/bias"]) > 1e-5
    assert moved.tolist() == [1, 1, 1, 0, 1, 1, 0, 0, 1, 1, 1, 1]  # but for what the mask leaves no choice about


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    words = [MIXED, "algo=trpo", "policy.memory=lstm", "inputs.previous_action=true", "policy.output_scale=3"]
    return trpo_kfac.train(TINY, words, tmp_path_factory.mktemp("mixed"), progress=False).path


def test_a_loaded_policy_gives_nested_actions(run):
    with trpo_kfac.load(run) as policy:
        assert Mixed.action_space.contains(policy.act(np.zeros(8), deterministic=False, mask=MASK))
        policy.reset()
        batch = policy.act(np.zeros((5, 8)), mask=MASK)
        assert [np.shape(each) for each in (batch["a"], *batch["b"], batch["c"])] == [(5,), *[(5, 2)] * 3, (5,)]
        widths = {name: each.shape[1] for name, each in policy.distribution(np.zeros((5, 8)), mask=MASK).items()}
    assert widths == {"mean": 3, "log_std": 3, "logits": 7, "bit_logits": 2}


@pytest.mark.parametrize("kind", ["graphdef", slow_case("savedmodel"), "onnx"])
def test_an_export_has_an_output_for_each_part(run, tmp_path, capsys, kind):
    assert main(["export", str(run), "--format", kind, "--out", str(tmp_path / "policy")]) == 0
    compared = capsys.readouterr().out
    assert all(re.search(rf" in action_{name}[,)]", compared) for name in ["a", "b_0", "b_1", "b_2", "c"])


def test_a_dataset_holds_the_actions_that_the_env_got_and_serves_cloning_and_gail(run, tmp_path):
    dataset = tmp_path / "mixed-v0"
    assert main(["record", str(run), "--dataset", "--stochastic", "--episodes", "4", "--out", str(dataset)]) == 0
    rig = Rig(MIXED, f"imitation.dataset={dataset}", "algo=ppo")
    expert = Dataset(str(dataset)).read(rig.config, rig.envs.spaces)
    in_the_envs_order = rig.agent.actions.to_env(expert.samples)[:, [3, 6, 7, 0, 1, 4, 5, 2]]
    goes_on = expert.steps[1:] > 0
    np.testing.assert_allclose(in_the_envs_order[:-1][goes_on], expert.observations["vector"][1:][goes_on], atol=1e-5)
    assert np.isfinite(rig.iterate()[0]["discriminator_loss"])
    assert weights(trpo_kfac.clone(dataset, ["steps=2"], out=tmp_path / "clone", progress=False))["is_masked"]


@pytest.mark.parametrize("algorithm", [slow_case(SAC), KNAC], ids=["sac", "knac"])
def test_a_replay_learner_takes_nested_boxes(tmp_path, algorithm):
    policy = trpo_kfac.load(trpo_kfac.train(TINY, algorithm, tmp_path / "boxes", env=Boxes, progress=False))
    assert policy.q_values([0.0], policy.act([0.0])).shape == (2,)


def test_sac_refuses_a_mix(tmp_path):
    with pytest.raises(InputError, match=r"needs Box actions.*algo=knac"):
        trpo_kfac.train(TINY, [*SAC, MIXED], tmp_path / "mixed")
