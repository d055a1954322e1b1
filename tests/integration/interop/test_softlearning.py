"""softlearning's variants and policies, on files of our own."""

import json
import pickle
import sys
import types

import numpy as np
import pytest

import trpo_kfac
from tests.support.helpers import load_foreign, weights
from trpo_kfac import InputError
from trpo_kfac.cli.main import main

ENV = {"training": {"universe": "gym", "domain": "Pendulum", "task": "v1", "kwargs": {}}}


def variant(kind="type", inner="kwargs", **algorithm):
    return {
        "environment_params": ENV,
        "algorithm_params": {kind: "SAC", inner: {"n_epochs": 3, "epoch_length": 40, "discount": 0.9, **algorithm}},
        "policy_params": {kind: "GaussianPolicy", inner: {"hidden_layer_sizes": [7, 5], "squash": True}},
        "Q_params": {inner: {"hidden_layer_sizes": [9], "observation_keys": None}},
        "replay_pool_params": {inner: {"max_size": 5e4}},
        "sampler_params": {inner: {"max_path_length": 30}},
        "run_params": {"seed": 7, "checkpoint_replay_pool": True},
    }


def test_both_layouts_of_a_variant_give_the_same_config():
    old = load_foreign(variant(lr=0.01, n_initial_exploration_steps=40, n_train_repeat=2))
    rates = dict.fromkeys(["policy_lr", "Q_lr", "alpha_lr"], 0.01)
    assert old == load_foreign(variant("class_name", "config", **rates, num_warmup_samples=40, n_train_repeat=2))
    assert (old.algo, old.steps, old.gamma, old.seed, old.env.max_episode_steps) == ("sac", 120, 0.9, 7, 30)
    assert (old.policy.hidden, old.critic.hidden, old.replay.size, old.replay.save) == ([7, 5], [9], 50_000, True)
    assert (old.sac.updates_per_step, old.sac.tau, old.critic.learning_rate, old.rewards.scale) == (
        2,
        0.005,
        0.01,
        "none",
    )


@pytest.mark.parametrize("override", ["algo=acktr", "acktr.kl_target=0.04"])
def test_for_another_algorithm_only_its_env_is_used(override):
    assert load_foreign(variant(), [override]) == load_foreign(None, ["env.id=Pendulum-v1"])


def test_train_runs_a_variant_and_names_what_it_leaves_out(tmp_path, capsys):
    (tmp_path / "params.json").write_text(
        json.dumps(variant(reward_scale=5, target_entropy="auto", num_warmup_samples=100))
    )
    assert main(["train", str(tmp_path / "params.json"), "--out", str(tmp_path / "run")]) == 0
    said = capsys.readouterr().err
    assert said.count("warning") == 1 and "not used: algorithm_params.reward_scale=5." in said
    assert weights(tmp_path / "run")["twin_critic"]["hidden_0/weight"].shape == (4, 9)


def policy_weights():
    rng = np.random.default_rng(0)
    return [np.float32(rng.normal(0, 0.5, shape)) for shape in [(3, 7), (7,), (7, 5), (5,), (5, 2), (2,)]]


def imported(tmp_path, content, *flags):
    (tmp_path / "checkpoint.pkl").write_bytes(content if isinstance(content, bytes) else pickle.dumps(content))
    return main(["import", str(tmp_path / "checkpoint.pkl"), "--out", str(tmp_path / "agent.npz"), *flags])


@pytest.mark.parametrize(("form", "std"), [("exp", np.exp), ("softplus", lambda x: np.log1p(np.exp(x)) + 1e-5)])
def test_an_imported_policy_acts_as_its_weights_say(tmp_path, form, std):
    w0, b0, w1, b1, w2, b2 = policy_weights()
    assert imported(tmp_path, policy_weights(), "--env", "Pendulum-v1", "--std-form", form) == 0
    policy, observations = trpo_kfac.load(tmp_path / "agent.npz"), np.random.default_rng(1).normal(0, 2, (9, 3))
    outputs = np.maximum(np.maximum(observations @ w0 + b0, 0) @ w1 + b1, 0) @ w2 + b2
    np.testing.assert_allclose(policy.act(observations), 2 * np.tanh(outputs[:, :1]), atol=1e-5)
    np.testing.assert_allclose(np.exp(policy.distribution(observations)["log_std"]), std(outputs[:, 1:]), rtol=1e-4)


def test_a_whole_checkpoint_imports_without_its_classes_and_claims_no_values(tmp_path, monkeypatch, capsys):
    sampler = type("Sampler", (), {"__module__": "softlearning"})
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "softlearning", types.SimpleNamespace(Sampler=sampler))
        stored = {"variant": variant(), "sampler": sampler(), "policy_weights": policy_weights()}
        stored["sampler"].path = [np.zeros(3)]
        content = pickle.dumps(stored)
    assert imported(tmp_path, content) == 0
    agent = str(tmp_path / "agent.npz")
    assert main(["eval", agent, "--episodes", "1"]) == 0
    assert main(["export", agent, "--format", "graphdef", "--out", str(tmp_path / "graph")]) == 0
    assert "value" not in capsys.readouterr().out.splitlines()[-1]
    assert main(["record", agent, "--values", "--out", str(tmp_path / "seen")]) == 2
    with pytest.raises(InputError, match="without its critics"):
        trpo_kfac.load(agent).value([0, 0, 0])
    settings = [
        f"init_from={agent}",
        "algo=sac",
        "env.id=Pendulum-v1",
        "steps=256",
        "sac.random_steps=0",
        "checkpoint.keep=null",
    ]
    run = trpo_kfac.train(None, settings, tmp_path / "run", progress=False)
    assert trpo_kfac.load(run, 0).act([1, 0, 2]) == trpo_kfac.load(agent).act([1, 0, 2])
    assert np.isfinite(trpo_kfac.load(run).value([1, 0, 2]))


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (policy_weights()[:-1], [], "a list W, b, W, b"),
        ({"policy_weights": 3}, [], "no list of arrays"),
        ([each * np.nan for each in policy_weights()], [], "not all finite"),
        (policy_weights(), ["--env", "Hopper-v4"], "Hopper-v4 has Box[11]"),
    ],
)
def test_what_is_no_such_policy_is_refused(tmp_path, capsys, content, flags, message):
    assert imported(tmp_path, content, *flags) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "agent.npz").exists()


def test_a_variant_in_a_pickle_cannot_name_code_to_run(tmp_path):
    (tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    env = {"training": {"domain": f"{tmp_path}/trap.py:Env", "task": "v1"}}
    assert imported(tmp_path, {"variant": {"environment_params": env}, "policy_weights": policy_weights()}) == 0
    assert not (tmp_path / "ran").exists()
