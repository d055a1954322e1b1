"""What `env.backend=auto` gains on slow envs, and costs on a quick one, against `gym`. Run it on a quiet machine."""

import tempfile
import time
from typing import Any, Tuple

import numpy as np
from timing import alone

import trpo_kfac
from trpo_kfac.envs import gym
from trpo_kfac.storage.store import open_source

CASES = [("waits", 0.01, 8192), ("computes", 0.003, 16384), ("waits", 0.0, 102400)]  # with a step's seconds, and steps


class Busy(gym.Wrapper):
    def __init__(self, habit: str, seconds: float) -> None:
        super().__init__(gym.make("Pendulum-v1"))
        self._habit, self._seconds = habit, seconds

    def step(self, action: Any) -> Any:
        if self._habit == "computes":
            end = time.process_time() + self._seconds
            while time.process_time() < end:
                pass
        elif self._seconds:
            time.sleep(self._seconds)
        return self.env.step(action)


def timed_run(backend: str, habit: str, seconds: float, steps: int) -> Tuple[float, Any]:
    """The seconds of the whole call, and the policy's weights."""
    env = {"id": f"{__file__}:Busy", "backend": backend, "kwargs": {"habit": habit, "seconds": seconds}}
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        trpo_kfac.train({"env": env, "steps": steps, "eval.final": False}, out=folder, progress=False)
        return time.perf_counter() - started, open_source(folder, "last").state["agent"]


def main() -> None:
    print("16 copies; the seconds of a whole run")
    for habit, seconds, steps in CASES:
        (serial, expected), (auto, weights) = (
            alone(timed_run, name, habit, seconds, steps) for name in ("gym", "auto")
        )
        np.testing.assert_equal(weights, expected)
        case = f"{habit} {1e3 * seconds:g} ms, {steps:,} steps"
        print(f"  {case:30} gym {serial:6.1f}   auto {auto:6.1f}   {serial / auto:.2f} times, with the same weights")


if __name__ == "__main__":
    main()
