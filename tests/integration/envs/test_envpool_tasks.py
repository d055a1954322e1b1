"""Which of envpool's tasks agree with gym's on each stack. `env.backend=auto` takes envpool for those alone."""

import sys

import numpy as np
import pytest

from trpo_kfac.config import load_config
from trpo_kfac.envs.backends import envpool_backend
from trpo_kfac.envs.factory import make_envs, runs_on_envpool
from trpo_kfac.envs.python.library import gym
from trpo_kfac.envs.rendering.viewing import gym_twin
from trpo_kfac.envs.spaces import ActionCodec

# Whether they agree: on the reference stack, and on the current one. None is a task that its gym lacks.
AGREES = {
    **{task: (True if task.endswith("-v4") else None, True) for task in envpool_backend.MUJOCO_TASKS},
    **dict.fromkeys(envpool_backend.CONTROL_TASKS, (True, True)),
    "LunarLander-v2": (True, True),
    "LunarLanderContinuous-v2": (True, True),
    "LunarLander-v3": (None, True),
    "LunarLanderContinuous-v3": (None, True),
    "BipedalWalker-v3": (False, True),
    "BipedalWalkerHardcore-v3": (False, True),
}
HERE = {task: pair[sys.version_info >= (3, 8)] for task, pair in AGREES.items()}
ENVS, ROUNDS, STEPS = 8, 5, 16


def first_steps(config):
    """[episodes, STEPS, columns]: observations, rewards and ends under the same actions. The starts can't be shared."""
    with make_envs(config, 0, 1) as envs:
        rng, space, rounds = np.random.default_rng(0), envs.spaces.action, []
        samples = (
            rng.integers(space.categories, size=(4, 1)) if space.categories else rng.uniform(-1, 1, (4, space.size))
        )
        actions = [ActionCodec(space).to_env(np.tile(each, (ENVS, 1))) for each in samples.repeat(STEPS // 4, axis=0)]
        for _ in range(ROUNDS):
            envs.reset()
            steps = map(envs.step, actions)
            rounds.append(
                [np.column_stack([step.observation["vector"], step.reward, step.terminated]) for step in steps]
            )
        return envs.spaces, np.concatenate(rounds, axis=1).swapaxes(0, 1)


@pytest.mark.parametrize("task", [task for task, agrees in HERE.items() if agrees is not None])
def test_auto_takes_envpool_where_its_task_moves_as_gyms_does(task):
    pool, twin = (
        load_config({"env": {"id": task, "num_envs": ENVS, "backend": each}}).env for each in ("envpool", "gym")
    )
    (spaces, ours), (its_spaces, theirs) = first_steps(pool), first_steps(gym_twin(twin))
    spaces.require_fit(its_spaces, task)
    error = np.sqrt((ours.var(axis=0) + theirs.var(axis=0)) / len(ours)) + 1e-3 * (1 + np.abs(theirs).mean(axis=0))
    standard_errors = (np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) / error).max()
    assert (standard_errors < 6) == HERE[task] == runs_on_envpool(load_config({"env.id": task}).env), standard_errors


def test_no_other_task_of_gyms_is_given_to_envpool():
    assert {task for task in envpool_backend.AUTOMATIC_TASKS if task in gym.envs.registry} <= set(
        filter(HERE.get, HERE)
    )
