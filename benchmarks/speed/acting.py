"""Microseconds for one action: of an exported NumPy module, of `load(...).act`, and of SB3's `predict`.

Usage: python benchmarks/speed/acting.py. The last needs `make peers`. All networks have two layers of 128.
It also times what we add to each env's step of a batched NumPy simulator.
"""

import runpy
import subprocess
import tempfile
import timeit
from pathlib import Path

import numpy as np

import trpo_kfac
from trpo_kfac.cli.main import main
from trpo_kfac.config import EnvConfig
from trpo_kfac.envs.factory import make_envs

ROOT = Path(__file__).parents[2]
PEER = """import sys, timeit, torch, stable_baselines3 as sb3
torch.set_num_threads(1)
model = sb3.PPO("MlpPolicy", sys.argv[1], policy_kwargs={"net_arch": [128, 128]}, device="cpu")
seen = model.observation_space.sample()
print(min(timeit.repeat(lambda: model.predict(seen, deterministic=True), number=200, repeat=20)) / 200 * 1e6)"""


def microseconds(function):
    return min(timeit.repeat(function, number=200, repeat=20)) / 200 * 1e6


def acting(task, width, folder):
    run = trpo_kfac.train(task, {"steps": 1, "threads": 1}, folder / "run", progress=False)
    main(["export", str(run.path), "--format", "numpy", "--out", str(folder / "policy.py")])
    act, seen = runpy.run_path(str(folder / "policy.py"))["act"], np.zeros(width, np.float32)
    peer = float(subprocess.check_output([str(ROOT / ".venv-sb3/bin/python"), "-c", PEER, task]))
    ours = microseconds(lambda: act(seen)), microseconds(lambda: run.policy.act(seen))
    print(f"{task}: NumPy {ours[0]:.0f}, load {ours[1]:.0f}, SB3 {peer:.0f}")


def stepping(folder):
    example = ROOT / "examples/envs/batched.py"
    bare, actions = runpy.run_path(str(example))["Points"](), np.zeros((1024, 2), np.float32)
    with make_envs(EnvConfig(id=f"{example}:Points"), 0) as envs:
        bare.reset(seed=0), envs.reset()
        alone, ours = microseconds(lambda: bare.step(actions)), microseconds(lambda: envs.step(actions))
    run = trpo_kfac.train(f"{example}:Points", {"steps": 5e5}, folder, progress=False)
    print(f"1,024 envs, for one step of all: {alone:.0f} alone, and {ours:.0f} through our back end")
    whole = 1e6 / run.metrics["steps_per_second"]
    print(f"For each env's step, the back end adds {(ours - alone) / 1024:.2f}. A whole run takes {whole:.1f}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        acting("CartPole-v1", 4, Path(place, "discrete"))
        acting("Pendulum-v1", 3, Path(place, "box"))
        stepping(Path(place, "batched"))
