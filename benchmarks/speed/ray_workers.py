"""How collection on `env.backend=ray` scales with workers, for an env that waits 5 ms at each step."""

import time
from typing import Any

from trpo_kfac.agents.collector import Collector
from trpo_kfac.algorithms.learner import make_learner
from trpo_kfac.config.load import load_config
from trpo_kfac.envs import gym
from trpo_kfac.envs.factory import make_envs
from trpo_kfac.system.ray.cluster import LOCAL, connected

WAIT_SECONDS, TIMED_SECONDS = 0.005, 4.0


class Waiting(gym.Wrapper):
    def __init__(self) -> None:
        super().__init__(gym.make("Pendulum-v1"))

    def step(self, action: Any) -> Any:
        time.sleep(WAIT_SECONDS)
        return self.env.step(action)


def steps_per_second(num_envs: int, workers: int) -> float:
    """Of whole batches, with the policy's actions."""
    settings = {
        "env": {"id": f"{__file__}:Waiting", "backend": "ray", "num_envs": num_envs, "workers": workers},
        "rollout.steps": 8,
    }
    config = load_config(settings, ["inputs.warmup_steps=0"])
    with make_envs(config.env, 0) as envs:
        collector = Collector(config, envs, make_learner(config, envs.spaces).actor(envs))
        collector.collect()
        steps, started = 0, time.perf_counter()
        while time.perf_counter() - started < TIMED_SECONDS:
            steps += collector.collect().rewards.size
        return steps / (time.perf_counter() - started)


def main() -> None:
    print(f"An env that waits {1e3 * WAIT_SECONDS:g} ms a step, on a local Ray cluster; steps a second")
    with connected(LOCAL):
        for num_envs in (16, 32, 64):
            one, eight = (steps_per_second(num_envs, workers) for workers in (1, 8))
            print(f"  {num_envs} envs   1 worker {one:5,.0f}   8 workers {eight:6,.0f}   {eight / one:.1f} times")


if __name__ == "__main__":
    main()
