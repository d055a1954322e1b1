"""Pixel observations against gym's own render(), and ACKTR on Pong against our A2C and stable-baselines' ACKTR.

All get every core, and take turns. `make peers` installs the peer, which runs on envpool too.
"""

import argparse
import os
import statistics
import time
from typing import Any, Callable, Tuple

import numpy as np
from peers import PEERS, run_peer
from speed.timing import alone, peak_megabytes, rows_until, steps_per_second

from trpo_kfac.config.load import load_config
from trpo_kfac.envs import gym
from trpo_kfac.envs.factory import make_envs
from trpo_kfac.envs.rendering import gl
from trpo_kfac.messages import silenced
from trpo_kfac.system.cores import usable_cores

TASK = "HalfCheetah-v4"
SKIPPED, TIMED = 8, 24  # iterations: past the start, and one whole cycle of factor updates and inversion


def rate(action: Callable[[], Any], seconds: float = 3.0) -> float:
    action()
    count, started = 0, time.perf_counter()
    while time.perf_counter() - started < seconds:
        action()
        count += 1
    return count / (time.perf_counter() - started)


def gyms_frames() -> float:
    os.environ.setdefault("MUJOCO_GL", gl.backend())
    with silenced():
        env = gym.make(TASK, render_mode="rgb_array")
        env.reset()
        return rate(env.render)


def our_observations(smooth: bool) -> float:
    """On one core, with the simulation step included."""
    config = load_config("pixels/acktr", {"env": {"id": TASK, "image": {"smooth": smooth}}}).env
    with make_envs(config, seed=0, threads=1) as envs:
        envs.reset()
        return envs.num_envs * rate(lambda: envs.step(np.zeros((envs.num_envs, *envs.spaces.action.shape))))


def pong(algo: str) -> Tuple[float, float]:
    """Steps a second, and peak memory in MB."""
    rows = rows_until("atari/acktr", {"algo": algo}, lambda rows: len(rows) == SKIPPED + TIMED)
    return steps_per_second(rows[SKIPPED - 1], rows[-1]), peak_megabytes()


def peers_pong() -> float:
    """32 envs x 20 steps and the Nature network, with a tenth of its default inversions. Its first steps are SGD."""
    order = {
        "env": "Pong-v5",
        "pool": {},
        "envs": 32,
        "normalize": False,
        "policy": "CnnPolicy",
        "arguments": {"kfac_update": 10},
    }
    limits = {"seed": 0, "target": float("inf"), "seconds": float("inf"), "steps": 22 * 640, "untimed": 11}
    return run_peer(PEERS["stable-baselines ACKTR"], **order, **limits, threads=usable_cores())["rate"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    theirs = alone(gyms_frames)
    print(f"{TASK}, frames a second\n  gym's render()        {theirs:7,.1f}")
    for name, smooth in (("env.pixels", False), ("env.pixels, smooth", True)):
        ours = alone(our_observations, smooth)
        print(f"  {name:22}{ours:7,.0f}   {ours / theirs:.0f} times")
    print(f"Pong-v5 on {usable_cores()} cores, steps a second\n    ACKTR    A2C   peer     MB")
    over_a2c, over_peer = [], []
    for _ in range(repeats):
        (acktr, memory), (a2c, _), peer = alone(pong, "acktr"), alone(pong, "a2c"), peers_pong()
        print(f"  {acktr:7,.0f}{a2c:7,.0f}{peer:7,.0f}{memory:7,.0f}", flush=True)
        over_a2c.append(acktr / a2c)
        over_peer.append(acktr / peer)
    print(f"  medians: {statistics.median(over_a2c):.0%} of A2C's, {statistics.median(over_peer):.1f} times the peer's")


if __name__ == "__main__":
    main()
