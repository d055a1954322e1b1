"""What a script or a notebook does with a run and its policy."""

import copy
import gc
import multiprocessing
import operator
import pickle
import threading
import time

import numpy as np
import psutil
import pytest

import trpo_kfac
from tests.support.cases import slow_case
from tests.support.helpers import KNAC, ROOT, TINY, assert_identical, column, printed_summary, weights
from tests.support.toy_envs import Target
from trpo_kfac import InputError
from trpo_kfac.agents.agent import Agent
from trpo_kfac.cli.main import main
from trpo_kfac.config import load_config
from trpo_kfac.envs import gym
from trpo_kfac.storage.folder import extra_steps
from trpo_kfac.training import trainer

FINAL = {**TINY, "eval.final": True}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    words = ["env.id=CartPole-v1", "policy.memory=lstm", "inputs.stack=2", "policy.output_scale=10"]
    return trpo_kfac.train(FINAL, words, tmp_path_factory.mktemp("run"), progress=False)


def test_the_package_lists_its_public_names():
    assert {"train", "load", "evaluate", "Policy"} <= set(dir(trpo_kfac)) and "import_module" not in dir(trpo_kfac)
    assert all(getattr(trpo_kfac, name) for name in dir(trpo_kfac))


def test_an_envs_id_stands_for_a_config(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    for name in ("CartPole-v1", "tests/support/toy_envs.py:Target", "tests.support.toy_envs:Target"):
        assert load_config(name) == load_config(None, [f"env.id={name}"])
    assert main(["train", "CartPole-v1", "steps=1", "rollout.steps=2", "--out", str(tmp_path)]) == 0
    assert load_config(tmp_path / "config.yaml").env.id == "CartPole-v1"
    with pytest.raises(InputError, match="Did you mean 'CartPole-v1'"):
        trpo_kfac.train("Cartpole-v1")


def test_a_run_has_its_history_and_its_policy(run):
    assert run.history["timesteps"].tolist() == [32, 64, 96, 128] and len(set(map(len, run.history.values()))) == 1
    assert run.policy is run.policy and trpo_kfac.evaluate(run.policy, 3) == trpo_kfac.evaluate(run, 3)
    assert pickle.loads(pickle.dumps(run)).path == run.path and "eval_return_mean=" in repr(run)


def test_a_policy_is_evaluated_on_the_factory_that_trained_it(tmp_path):
    run = trpo_kfac.train(TINY, out=tmp_path, env=lambda: Target(), progress=False)
    assert trpo_kfac.evaluate(run.policy, 2)["returns"] == trpo_kfac.evaluate(run, 2, env=Target)["returns"]


def test_predict_carries_its_state_as_stable_baselines_does(run):
    rng, policy, state = np.random.default_rng(0), trpo_kfac.load(run), None
    for starts in rng.random((12, 5)) < 0.3:
        observations, masks = rng.normal(size=(5, 4)), [[1, 1]] * 4 + [[0, 1]]
        policy.reset(starts)
        before = copy.deepcopy(state)
        actions, following = policy.predict(observations, state, starts, deterministic=True, action_masks=masks)
        np.testing.assert_equal(state, before)
        np.testing.assert_array_equal(actions, policy.act(observations, mask=masks))
        np.testing.assert_equal(following, policy._actor.carried)
        state = following
    with pytest.raises(InputError, match="not one that this policy"):
        policy.predict(observations, state[:1])


def test_predict_samples_by_default_and_has_no_state_without_a_memory(tmp_path):
    policy = trpo_kfac.train(TINY, out=tmp_path, progress=False).policy
    (first, state), (second, _) = (policy.predict(Target.observation_space.sample() * 0) for _ in range(2))
    assert state is None and (first != second).all()


@pytest.mark.parametrize("copied", [copy.copy, lambda policy: pickle.loads(pickle.dumps(policy))])
def test_a_copy_goes_on_as_the_policy_would_and_is_independent(run, copied):
    observations = np.random.default_rng(0).normal(size=(8, 3, 4))
    with trpo_kfac.load(run) as policy:
        policy.act(observations[0], deterministic=False)
        twin = copied(policy)
        expected = [(policy.value(each), policy.act(each, deterministic=False)) for each in observations]
    np.testing.assert_equal(
        [(twin.value(each), twin.act(each, deterministic=False)) for each in observations], expected
    )


@pytest.mark.slow
def test_a_policy_acts_in_a_worker_process(run):
    observations, policy = np.random.default_rng(0).normal(size=(20, 4)), trpo_kfac.load(run)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        theirs = pool.apply_async(operator.methodcaller("value", observations), [policy]).get(120)
    np.testing.assert_array_equal(theirs, policy.value(observations))


@pytest.mark.slow
def test_training_again_leaks_no_agent_thread_or_file(tmp_path):
    def train(name):
        trpo_kfac.train(FINAL, [*KNAC, "threads=2"], tmp_path / name, progress=False)
        time.sleep(0.5)  # a watchdog's thread ends at its next poll
        gc.collect()
        agents = sum(type(each) is Agent for each in gc.get_objects())
        return agents, threading.active_count(), psutil.Process().num_fds()

    gc.collect()
    agents = sum(type(each) is Agent for each in gc.get_objects())
    first, second = train("first"), train("second")
    assert first[0] <= agents and np.less_equal(second, first).all()


def test_the_time_limit_leaves_out_the_start_up(tmp_path, monkeypatch):
    build, clock, ahead = trainer._build_learner, time.monotonic, []
    monkeypatch.setattr(time, "monotonic", lambda: clock() + sum(ahead))
    monkeypatch.setattr(trainer, "_build_learner", lambda *each: ahead.append(7200) or build(*each))
    assert trpo_kfac.train(TINY, ["time_limit_minutes=60"], tmp_path, progress=False).reason == "steps"


class Counted(gym.Env):
    observation_space = action_space = gym.spaces.Box(-1, 1, (1,), np.float32)
    steps = opened = 0

    def __init__(self, length=5, most_open=99):
        assert Counted.opened < most_open
        self.length, Counted.opened = length, Counted.opened + 1

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.float32([0]), {}

    def step(self, action):
        self.time, Counted.steps = self.time + 1, Counted.steps + 1
        return np.float32([0]), 1.0, self.time == self.length, False, {}

    def close(self):
        Counted.opened -= 1


@pytest.mark.parametrize("steps, length, episodes", [(1024, 40, 4), slow_case(1024, 5, 10), (128, 20, 2)])
def test_a_run_ends_with_an_evaluation_within_its_share(tmp_path, capsys, steps, length, episodes):
    words = [f"steps={steps}", "inputs.warmup_steps=0", "rollout.steps=32", "env.num_envs=2"]
    run = trpo_kfac.train(FINAL, words, tmp_path, env=lambda: Counted(length, most_open=2))
    used, Counted.steps = Counted.steps - steps, 0
    at_random = extra_steps(run.path)["random play"]
    used -= at_random
    assert at_random <= 2 * steps / 5  # this env ignores its action, so it is played twice
    assert used == episodes * length and (used <= steps / 5 or episodes == 2)
    assert run.metrics["eval_return_mean"] == column(run, "eval_return_mean")[-1] == length
    assert f"The final policy scores {length:.2f}, over {episodes} episode" in printed_summary(capsys)


def test_the_final_evaluation_changes_no_weight_can_be_off_and_never_fails_a_run(run, tmp_path, capsys):
    plain = trpo_kfac.train(run.path / "config.yaml", ["eval.final=false"], tmp_path / "off", progress=False)
    assert_identical(weights(plain), weights(run))
    assert "eval_return_mean" not in plain.history
    made = iter([Target() for _ in range(4)])
    assert trpo_kfac.train(FINAL, out=tmp_path / "once", env=lambda: next(made)).reason == "steps"
    assert "evaluation failed" in capsys.readouterr().err
