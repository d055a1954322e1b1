"""Short real runs, with thresholds well below what the seeds tried give and far above an untrained policy."""

import numpy as np
import pytest

import trpo_kfac
from tests.support.helpers import ALGORITHMS, ENGINES, IS_REFERENCE_STACK, column
from trpo_kfac.config.load import shipped_configs

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_each_algorithm_learns_cartpole_with_the_defaults(tmp_path, algo):
    settings = ["eval.every=40" if algo == "a2c" else "eval.every=3", "eval.target_return=400", "threads=1"]
    task = {"algo": algo, "env.id": "CartPole-v1", "steps": 200_000}
    assert trpo_kfac.train(task, settings, tmp_path, progress=False).reason == "target_return"


@pytest.mark.parametrize("engine", ENGINES)
def test_acktr_learns_the_inverted_pendulum(tmp_path, engine):
    settings = ["env.id=InvertedPendulum-v4", "steps=1e5", "eval.every=5", "eval.target_return=900", "threads=1"]
    run = trpo_kfac.train(None, [*settings, f"kfac.engine={engine}"], tmp_path, progress=False)
    assert run.reason == "target_return"


def test_the_classic_recipe_learns_and_its_policy_remembers_the_episode(tmp_path):
    engine = "package" if IS_REFERENCE_STACK else "builtin"
    settings = ["env.id=InvertedPendulum-v4", "steps=15000", "rollout.steps=500", f"kfac.engine={engine}", "threads=1"]
    run = trpo_kfac.train("classic/acktr", settings, tmp_path, progress=False)
    assert run.metrics["return_mean"] > 2 * column(run, "return_mean")[0]
    policy, observation = trpo_kfac.load(run), np.full(4, 0.02)
    value, first, second = policy.value(observation), policy.act(observation), policy.act(observation)
    assert first != second and policy.value(observation) != value
    with pytest.raises(trpo_kfac.InputError, match="reset"):
        policy.act([observation] * 2)
    policy.reset()
    assert (policy.value(observation), policy.act(observation)) == (value, first)


@pytest.mark.parametrize("name", [name for name in shipped_configs() if name.startswith(("mujoco/", "classic/ppo"))])
def test_the_mujoco_configs_train(tmp_path, name):
    task = "Hopper-v4" if IS_REFERENCE_STACK else "Hopper-v5"
    run = trpo_kfac.train(name, [f"env.id={task}", "steps=12000", "threads=1"], tmp_path, progress=False)
    assert run.metrics["return_mean"] > 1.3 * np.nanmean(column(run, "return_mean")[:2])


@pytest.mark.parametrize(("task", "steps", "least"), [("Pendulum-v1", 40_000, -250), ("MountainCar-v0", 100_000, -130)])
def test_knac_learns_with_nothing_set(tmp_path, task, steps, least):
    settings = {"algo": "knac", "env.id": task, "steps": steps, "eval.every": 10**9, "eval.episodes": 32}
    assert trpo_kfac.train(settings, None, tmp_path, progress=False).metrics["eval_return_mean"] > least
