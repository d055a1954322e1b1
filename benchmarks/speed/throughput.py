"""Training speed on HalfCheetah-v4 against envpool alone, and peak memory.

After every few iterations of one real run, a plain envpool with the same envs, options and threads takes as many steps
with random actions. Alternating like this exposes both to the same load from the rest of the machine.
"""

import argparse
import resource
import tempfile
import time

import numpy as np

import trpo_kfac
from trpo_kfac.config.load import load_config
from trpo_kfac.envs.backends.envpool_backend import env_options
from trpo_kfac.messages import silenced
from trpo_kfac.system.cores import usable_cores

ITERATIONS_PER_TURN = 5


class Alternation:
    """A callback that times training between its calls, and envpool alone within them."""

    def __init__(self, env_id: str, num_envs: int, steps: int) -> None:
        with silenced():
            import envpool

            options = {"num_envs": num_envs, "num_threads": usable_cores(), **env_options(env_id)}
            self._pool = envpool.make(env_id, env_type="gymnasium", **options)
            shape = (ITERATIONS_PER_TURN * steps, num_envs, *self._pool.action_space.shape)
        self._pool.reset()
        self._actions = np.random.default_rng(0).uniform(-1, 1, shape)
        self._turn_started = 0.0
        self.steps, self.training_seconds, self.envpool_seconds = 0, 0.0, 0.0

    def __call__(self, iteration: trpo_kfac.Iteration) -> None:
        if iteration.metrics["iteration"] % ITERATIONS_PER_TURN:
            return
        turn_ended = time.perf_counter()
        if self._turn_started:
            for actions in self._actions:
                self._pool.step(actions)
            self.steps += self._actions.shape[0] * self._actions.shape[1]
            self.training_seconds += turn_ended - self._turn_started
            self.envpool_seconds += time.perf_counter() - turn_ended
        self._turn_started = time.perf_counter()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    parser.add_argument("--config", default="mujoco/acktr")
    arguments = parser.parse_args()
    overrides = ["steps=4e5", *arguments.overrides]
    config = load_config(arguments.config, overrides)
    timer = Alternation(config.env.id, config.env.num_envs, config.rollout.steps)
    with tempfile.TemporaryDirectory() as folder:
        trpo_kfac.train(arguments.config, overrides, folder, callbacks=[timer], progress=False)
    print(f"{config.env.id}, {config.env.num_envs} envs, {usable_cores()} cores, {timer.steps:,} steps each")
    print(f"  envpool alone  {timer.steps / timer.envpool_seconds:8,.0f} steps/s")
    print(f"  training       {timer.steps / timer.training_seconds:8,.0f} steps/s")
    print(f"  ratio          {timer.envpool_seconds / timer.training_seconds:8.1%}")
    print(f"  peak memory    {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:8,.0f} MB")


if __name__ == "__main__":
    main()
