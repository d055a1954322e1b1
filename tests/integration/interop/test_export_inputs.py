"""The NumPy export takes and refuses what `load` does."""

import runpy

import numpy as np
import pytest

import trpo_kfac
from tests.support.helpers import TINY
from trpo_kfac.cli.main import main
from trpo_kfac.envs import gym
from trpo_kfac.messages import InputError

spaces = gym.spaces


class Kiosk(gym.Env):
    action_space = spaces.MultiDiscrete([2, 3])
    observation_space = spaces.Dict(
        {
            "action_mask": spaces.MultiBinary(5),
            "stock": spaces.Tuple([spaces.Box(-9, 9, (2,), np.float32), spaces.Discrete(3)]),
        }
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        rng = self.np_random
        mask = np.int8([1, 1, *rng.permutation([1, 1, 0])])
        return {"action_mask": mask, "stock": (np.float32(rng.normal(size=2)), int(rng.integers(3)))}, {}

    def step(self, action):
        return self.reset()[0], float(action[0]), True, False, {}


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """The loaded policy's `act` and the export's."""
    folder = tmp_path_factory.mktemp("kiosk")
    run = trpo_kfac.train(TINY, [f"env.id={__name__}:Kiosk", "policy.output_scale=1"], folder / "run", progress=False)
    assert main(["export", str(run.path), "--format", "numpy", "--out", str(folder / "kiosk.py")]) == 0
    return run.policy.act, runpy.run_path(str(folder / "kiosk.py"))["act"]


def observations(count):
    return [Kiosk().reset(seed=seed)[0] for seed in range(count)]


@pytest.mark.parametrize("count", [1, 2, 5, 12])
@pytest.mark.parametrize("masks", ["observed", "split", "one for all"])
def test_a_list_of_dicts_is_a_batch(both, count, masks):
    given = observations(count)
    mask = {"observed": None, "split": [([0, 1], [1, 0, 1])] * count, "one for all": [0, 1, 1, 1, 0]}[masks]
    loaded, exported = (act(given, mask=mask) for act in both)
    assert exported.shape == (count, 2)
    np.testing.assert_array_equal(exported, loaded)


@pytest.mark.parametrize(
    "mask", [[0, -np.inf, 0, 0, -np.inf], [1, 0, np.nan, 1, 0], [1, 0, 0.5, 1, 1], [1, 1, 0, 0, 0], [1] * 10]
)
def test_both_refuse_a_mask_that_is_no_choice_of_allowed_actions(both, mask):
    for act, error in zip(both, (InputError, ValueError)):
        with pytest.raises(error, match="mask"):
            act(observations(1)[0], mask=np.array(mask))


@pytest.mark.parametrize("number", [np.nan, -np.inf, 1e300])
@pytest.mark.filterwarnings("ignore:overflow")
def test_both_refuse_an_observation_that_is_not_finite(both, number):
    given = observations(2)
    given[1]["stock"] = np.array([0, number]), 1
    for act, error in zip(both, (InputError, ValueError)):
        for each in (given, given[1]):
            with pytest.raises(error, match="finite"):
                act(each)
