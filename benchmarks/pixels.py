"""Pixel observations against gym's own render(), and ACKTR against A2C on Pong."""

import os
import time
from typing import Any, Callable, Tuple

import numpy as np
from timing import alone, peak_megabytes, rows_until, steps_per_second

from trpo_kfac.config.loading import load_config
from trpo_kfac.envs import gym
from trpo_kfac.envs.factory import make_envs
from trpo_kfac.envs.rendering import gl
from trpo_kfac.messages.quiet import silenced

TASK = "HalfCheetah-v4"
SKIPPED, TIMED = 20, 20  # iterations: past the early inversions, and one whole cycle of factor updates and inversion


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


def main() -> None:
    theirs = alone(gyms_frames)
    print(f"{TASK}, frames a second\n  gym's render()        {theirs:7,.1f}")
    for name, smooth in (("env.pixels", False), ("env.pixels, smooth", True)):
        ours = alone(our_observations, smooth)
        print(f"  {name:22}{ours:7,.0f}   {ours / theirs:.0f} times")
    (acktr, memory), (a2c, _) = alone(pong, "acktr"), alone(pong, "a2c")
    print(f"Pong-v5 with atari/acktr, steps a second\n  A2C    {a2c:7,.0f}")
    print(f"  ACKTR  {acktr:7,.0f}   {acktr / a2c:.0%} of A2C's, in {memory:,.0f} MB")


if __name__ == "__main__":
    main()
