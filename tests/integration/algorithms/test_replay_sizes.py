"""The learners with very many or very few envs, observations and actions."""

import numpy as np
import pytest

from tests.support.cases import slow_case
from tests.support.helpers import KNAC, TINY, Rig, assert_finite
from trpo_kfac.algorithms.replay.buffer import Steps, require_buffer_memory
from trpo_kfac.envs import gym
from trpo_kfac.envs.resolver import resolve
from trpo_kfac.envs.spaces import Space, Spaces
from trpo_kfac.messages import InputError
from trpo_kfac.storage.checkpoint import read_checkpoint


class Shelf(gym.Env):
    """Item 5 pays. From step `closes` on, the last item is forbidden, if there is such a step."""

    observation_space = gym.spaces.Box(0, np.inf, (1,), np.float32)

    def __init__(self, items=11, closes=None):
        self.action_space, self.closes, self.time = gym.spaces.Discrete(items), closes, 0

    def reset(self, *, seed=None, options=None):
        return np.float32([self.time]), self.info()

    def step(self, action):
        self.time += 1
        return np.float32([self.time]), float(action == 5), False, self.time % 5 == 0, self.info()

    def info(self):
        if self.closes is None:
            return {}
        return {"action_mask": np.arange(self.action_space.n) < self.action_space.n - (self.time >= self.closes)}


SHELF = f"env.id={__name__}:Shelf"


def trained(rig):
    return rig.learner.rounds.policy_updater.policy.parameters.values


def test_random_initial_weights_have_no_part_in_the_average():
    rig = Rig(*KNAC)
    initial = rig.agent.policy.parameters.values
    rig.iterate(1)
    assert np.abs(trained(rig) - initial).max() > 1e-3
    np.testing.assert_allclose(rig.agent.policy.parameters.values, trained(rig), atol=1e-6)


@pytest.mark.parametrize("steps", [16, slow_case(128), slow_case(512)])
def test_the_average_forgets_as_quickly_for_any_batch(monkeypatch, steps):
    rig = Rig(*KNAC, f"rollout.steps={steps}", "steps=1e4")
    rig.learner.load_state({**rig.learner.state(), "average": {"weight": 1.0, "earlier": {}}, "warmup_steps": 0})
    parameters = rig.agent.policy.parameters
    parameters.assign(np.ones_like(parameters.values))
    monkeypatch.setattr(rig.learner.rounds, "policy_weights", lambda: np.zeros_like(parameters.values))
    rig.iterate(512 // steps)  # 2,048 steps
    np.testing.assert_allclose(parameters.values, 0.656, atol=1e-3)


def test_a_large_batch_gets_new_targets_as_often_as_several_usual_ones(monkeypatch):
    rig, drawn = Rig(*KNAC, "knac.replay_ratio=0.25", "env.num_envs=64", "rollout.steps=24"), []
    targets = rig.learner.rounds.targets
    monkeypatch.setattr(
        rig.learner.rounds, "targets", lambda *given: drawn.append(given[0].rewards.size) or targets(*given)
    )
    assert rig.iterate(1)[0]["updates"] == 12 and drawn == [128] * 3


@pytest.mark.parametrize("algo", ["knac", "sac"])
@pytest.mark.parametrize(
    "observation",
    [
        Space("Box", (1500,)),
        Space("Box", (700,), "float64"),
        Space("Box", (128, 128, 9), "uint8", layout="HWC", white=255.0),
    ],
)
def test_the_default_buffer_fits_and_a_size_that_is_set_is_kept(algo, observation):
    spaces = Spaces(observation, Space("Box", (1,), low=(-1.0,), high=(1.0,)))
    given = {"algo": algo, "env.id": TINY["env.id"], "limits.replay_gb": 0.9}
    size = resolve(given, spaces).replay.size
    require_buffer_memory(resolve(given, spaces), spaces, observation.dtype)
    with pytest.raises(InputError, match=r"replay\.size"):
        require_buffer_memory(resolve({**given, "replay.size": int(1.2 * size)}, spaces), spaces, observation.dtype)


def test_masks_are_saved_only_if_they_forbid_something(train):
    run = train(*KNAC, SHELF)
    arrays = read_checkpoint(min((run.path / "replay").iterdir()), "trpo_kfac replay piece").state["arrays"]
    assert set(arrays) == {"vector", "step", "action", "reward", "terminated", "truncated"}


def test_masks_that_begin_to_forbid_late_are_replayed_as_given():
    rig = Rig(*KNAC, SHELF, "env.kwargs.closes=19")
    rig.iterate(4)
    buffer = rig.learner.buffer
    times = buffer.steps(0, 128).arrays["vector"][:, 0]
    masks = buffer.segments(np.arange(128), 1, True).inputs["mask"][0]
    assert masks[:, :-1].all() and (masks[:, -1] == (times < 19)).all() and not masks.all()


def test_saved_steps_with_whole_masks_are_taken_in():
    rig = Rig(*KNAC, SHELF)
    rig.iterate(1)
    buffer, rng = rig.learner.buffer, np.random.default_rng(0)
    old = Steps(*({**part, "mask": rng.random((len(part["vector"]), 11)) < 0.5} for part in buffer.steps(0, 32)))
    buffer.add(old)
    np.testing.assert_array_equal(buffer.segments(np.arange(32, 64), 1, True).inputs["mask"][0], old.arrays["mask"])


@pytest.mark.parametrize("words", [slow_case(["algo=acktr"]), KNAC])
def test_ten_thousand_actions_train(words):
    rig = Rig(*words, SHELF, "env.kwargs.items=10000")
    before = rig.agent.policy.parameters.values
    assert rig.iterate(2)[-1]["non_finite_steps"] == 0
    assert np.abs(rig.agent.policy.parameters.values - before).max() > 0
    assert_finite(rig.state())
