"""Each example is run by the command in its own docstring."""

import ast
import re
import runpy
import shlex
import sys

import pytest

from tests.support.helpers import ROOT, column, weights
from trpo_kfac.cli.main import main

pytestmark = pytest.mark.slow

STAND_IN = """
import numpy as np

class make:
    def __init__(self, task):
        assert task == "SafetyPointGoal1-v0"

    def reset(self, seed):
        self.steps = 0
        return np.zeros(3), {}

    def step(self, action):
        self.steps += 1
        return np.array([self.steps, *action]), action[0], 0.5, False, self.steps == 10, {}
"""


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    def run(name, *more):
        docstring = ast.get_docstring(ast.parse((ROOT / "examples" / name).read_text()))
        _, *words = shlex.split(docstring.splitlines()[-1])
        monkeypatch.chdir(ROOT)
        assert main([*words, "threads=1", *more, "--out", str(tmp_path)]) == 0
        monkeypatch.chdir(tmp_path)
        assert main(["resume", ".", f"steps={column(tmp_path, 'timesteps')[-1] + 1}"]) == 0
        assert main(["eval", ".", "--episodes", "1"]) == 0
        return tmp_path

    return run


def test_subclass(run_example):
    rates = column(run_example("subclass.py", "steps=8192"), "step_size")
    assert rates[2] > rates[1]


def test_target(run_example):
    assert column(run_example("target.py", "steps=2048"), "explained_variance")[-1] > 0.5


def test_safety_bridge(tmp_path, monkeypatch):
    """The package can't be installed here, so a stand-in with its six step values is served."""
    (tmp_path / "safety_gymnasium.py").write_text(STAND_IN)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    env = f"{ROOT}/examples/envs/safety_bridge.py:Safety"
    settings = [f"env.kwargs.python={sys.executable}", "constraint.limit=25", "env.num_envs=2", "steps=512"]
    assert main(["train", env, *settings, "--out", str(tmp_path / "run")]) == 0
    assert column(tmp_path / "run", "cost_mean")[-1] == 5


def test_callback(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["callback.py", str(tmp_path)])
    runpy.run_path(str(ROOT / "examples/callback.py"), run_name="__main__")
    assert "it pushes right" in capsys.readouterr().out
    assert column(tmp_path, "return_mean")[-2] < 100 <= column(tmp_path, "return_mean")[-1]


def test_supervised(capsys):
    example = ROOT / "examples/supervised.py"
    runpy.run_path(str(example), run_name="__main__")
    kfac, eigen_adam, adam = map(int, re.findall(r"(\d+) steps", capsys.readouterr().out))
    assert max(kfac, eigen_adam) < adam < 2000 and len(example.read_text().splitlines()) < 60


def test_four_goals(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["four_goals.py", str(tmp_path)])
    runpy.run_path(str(ROOT / "examples/four_goals.py"), run_name="__main__")
    arrivals = ast.literal_eval(re.search(r"\[.*\]", capsys.readouterr().out)[0])
    assert sum(arrivals) > 70 and min(arrivals) > 4 and (tmp_path / "four_goals.png").stat().st_size > 10_000


def test_wrapper(run_example):
    assert 0 < column(run_example("wrapper.py", "steps=4000", "env.info_keys=cost"), "info_cost")[-1] <= 2


def test_torso(run_example):
    run = run_example("torso.py", "steps=20000")
    assert weights(run)["policy"]["branch/weight"].shape == (32, 32) and column(run, "return_mean")[-1] > 80


def test_layer(run_example):
    run = run_example("layer.py", "steps=20000")
    assert weights(run)["policy"]["waves/weight"].shape == (6, 8) and column(run, "return_mean")[-1] > 80


def test_algorithm(run_example):
    run = run_example("algorithm.py", "steps=30000")
    assert min(column(run, "gradient_norm")) > 0
    assert column(run, "step_size")[0] == 0.02 and column(run, "return_mean")[-1] > 80


def test_trpo(run_example):
    run = run_example("trpo.py", "steps=20000")
    assert 0.005 < max(column(run, "kl")) <= 0.02 and column(run, "return_mean")[-1] > 80
    assert len((ROOT / "examples/trpo.py").read_text().splitlines()) <= 60


def test_loss(run_example):
    assert min(column(run_example("loss.py", "steps=4000"), "loss_effort")) > 0


@pytest.mark.parametrize("name", ["estimator.py", "critic_loss.py", "fisher_block.py"])
def test_hooks(run_example, name):
    assert column(run_example(name, "steps=20000"), "return_mean")[-1] > 80
    assert len((ROOT / "examples" / name).read_text().splitlines()) < 30


@pytest.mark.parametrize(
    "name, more, score, least",
    [
        ("team.py", [], "return_mean", -3.2),
        ("board_games.py", ["steps=4e4"], "rating", 150),
        ("mixed_actions.py", [], "return_mean", 1.75),
        ("batched.py", [], "return_mean", -8),
        ("privileged.py", [], "return_mean", 150),
        ("bit_flipping.py", ["env.kwargs.bits=8", "steps=3e4"], "info_is_success", 0.8),
    ],
)
def test_other_kinds_of_env(run_example, name, more, score, least):
    assert column(run_example(f"envs/{name}", *more), score)[-1] > least
