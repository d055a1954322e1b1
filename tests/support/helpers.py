import contextlib
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from trpo_kfac.agents.collector import Collector
from trpo_kfac.algorithms.learner import make_learner
from trpo_kfac.config.load import load_config
from trpo_kfac.envs.factory import make_envs
from trpo_kfac.envs.resolver import kinds_of
from trpo_kfac.envs.wrappers.skills import with_skills
from trpo_kfac.graph.backend import IS_REFERENCE_STACK
from trpo_kfac.interop.foreign_configs import in_our_keys
from trpo_kfac.storage.logs.table_readers import read_progress
from trpo_kfac.storage.store import open_source

ROOT = Path(__file__).parents[2]
ALGORITHMS = ["acktr", "trpo", "a2c", "ppo"]
needs_package = pytest.mark.skipif(not IS_REFERENCE_STACK, reason="the kfac package needs TensorFlow 1.15")
on_ray = pytest.mark.xdist_group("ray")  # such a test gets a cluster, and one process runs them all
ENGINES = ["builtin", pytest.param("package", marks=needs_package)]

# Four iterations of 32 steps.
TINY = {
    "steps": 128,
    "threads": 1,
    "eval.final": False,
    "env.id": "tests.support.toy_envs:Target",
    "env.num_envs": 4,
    "rollout.steps": 8,
    "inputs.warmup_steps": 32,
    "policy.hidden": [8],
    "critic.hidden": [8],
    "critic.epochs": 2,
    "critic.minibatches": 2,
}
# Over TINY: one batch of uniform actions, and 8 updates for each batch.
SAC = [
    "algo=sac",
    "sac.random_steps=32",
    "sac.batch_size=16",
    "sac.updates_per_step=0.25",
    "inputs.warmup_steps=0",
    "sac.return_steps=1",
]
# Over TINY: 4 steps of each critic and 1 of the policy, for each batch.
KNAC = ["algo=knac", "knac.replay_ratio=4", "knac.batch_size=32", "inputs.warmup_steps=0"]
TINY_WORDS = [f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in TINY.items()]


class Rig:
    """A learner and its collector, without a folder."""

    def __init__(self, *overrides, env=None, source=TINY):
        first = load_config(source, overrides)
        self.envs = make_envs(first.reporting_cost(first.env), seed=0, threads=1, factory=env)
        self.envs = with_skills(self.envs, first.skills.count)
        self.config = load_config(source, overrides, kinds_of(self.envs.spaces))
        self.learner = make_learner(self.config, self.envs.spaces)
        self.agent = self.learner.agent
        self.collector = Collector(self.config, self.envs, self.learner.actor(self.envs))

    def iterate(self, iterations=1):
        return [self.learner.update(self.collector.collect(), 0.0) for _ in range(iterations)]

    def advantages(self, batch):
        """[T * N], as the next update would have them."""
        values, next_values = self.learner.values(batch)
        rewards = self.learner.shape_rewards(batch, 0.0)
        return self.learner.estimator(batch, rewards, values, next_values)[0]

    def sample(self, count):
        """Transitions from SAC's replay buffer."""
        return self.learner.transitions(self.learner.draw_uniformly(count))

    def state(self):
        return {"agent": self.agent.state(), "learner": self.learner.state()}


def load_foreign(source, overrides=None):
    """Another tool's settings, as `train` reads them."""
    return load_config(in_our_keys(source, overrides), overrides)


def leaves(tree, name=""):
    if not isinstance(tree, dict):
        return {name: tree}
    return {path: leaf for key, value in tree.items() for path, leaf in leaves(value, f"{name}/{key}").items()}


def assert_identical(left, right):
    left, right = leaves(left), leaves(right)
    assert left.keys() == right.keys()
    for name in left:
        np.testing.assert_array_equal(left[name], right[name], err_msg=name)


def assert_finite(tree):
    for name, leaf in leaves(tree).items():
        if isinstance(leaf, (np.ndarray, float)):
            assert np.isfinite(leaf).all(), name


def weights(run, which="last"):
    return open_source(run, which).state["agent"]


def learnt_state(run):
    """Without the list of a replay buffer's files, which shows where a run was stopped."""
    state = open_source(run).state
    return {"agent": state["agent"], "learner": {**state["learner"], "pieces": None}}


def column(run, name):
    return [row[name] for row in read_progress(Path(run))]


def monitor(run):
    """Rows of return, length and time."""
    return np.loadtxt(Path(run) / "monitor.csv", delimiter=",", skiprows=2, ndmin=2)


def command(*words):
    return [sys.executable, str(ROOT / "run.py"), *map(str, words)]


def run_command(*words, cwd=ROOT, **keywords):
    return subprocess.run(command(*words), cwd=cwd, capture_output=True, text=True, timeout=300, **keywords)


def is_ours(line):
    """Whether a healthy run may print this."""
    return (
        line.startswith(("Training", "  Sees:", "  Acts:", "  Learns:", "  Explores:", "Finished")) or "steps/s" in line
    )


@contextlib.contextmanager
def background(*words):
    process = subprocess.Popen(command(*words), cwd=ROOT, stderr=subprocess.PIPE, text=True, start_new_session=True)
    try:
        yield process
    finally:
        process.kill()
        process.communicate()


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


def printed_summary(capsys):
    """All that the latest run has said since its last step."""
    return re.split(r"^(?=Finished after )", capsys.readouterr().err, flags=re.MULTILINE)[-1].rstrip()
