import numpy as np
import pytest

import trpo_kfac
from tests.support.helpers import KNAC, SAC, TINY, Rig, column
from trpo_kfac.envs import gym
from trpo_kfac.storage.store import open_source

WALK = "env.id=tests.integration.algorithms.test_hindsight:Walk"
RAW = [WALK, "inputs.normalize=false", "rewards.scale=none", "steps=1000"]


class Walk(gym.Env):
    """It walks one place a step, whatever the action. It falls at place 5, and an episode has at most 4 steps."""

    space = gym.spaces.Box(0, 99, (1,), np.float32)
    observation_space = gym.spaces.Dict(achieved_goal=space, desired_goal=space, observation=space)
    action_space = gym.spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, success_ends=True, effort=0.0, goals=(12, 50)):
        self.success_ends, self.effort, self.goals = success_ends, effort, goals

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.start = self.place = self.np_random.choice([0, 3, 10])
        self.goal = self.np_random.choice(self.goals)
        return self.seen(), {}

    def step(self, action):
        self.place += 1
        reward = self.compute_reward([self.place], [self.goal], {})
        has_ended = self.place == 5 or (self.success_ends and reward == 0)
        return self.seen(), reward - self.effort * abs(action[0]), has_ended, self.place == self.start + 4, {}

    def compute_reward(self, achieved, desired, info):
        return -float(achieved[0] != desired[0])  # it takes no batch

    def seen(self):
        return dict(
            zip(("achieved_goal", "desired_goal", "observation"), np.float32([[self.place], [self.goal], [self.start]]))
        )


@pytest.mark.parametrize("success_ends", [True, False])
def test_relabelled_steps_are_what_the_env_would_have_given_for_a_goal_reached_later(success_ends):
    rig = Rig(
        *SAC, *RAW, f"env.kwargs.success_ends={success_ends}", "inputs.stack=2", "sac.return_steps=3", "gamma=0.5"
    )
    rig.iterate(6)
    drawn = rig.learner.buffer.sample(4000, np.random.default_rng(0))
    (place, goal, start, _, past_goal, _), following = drawn.inputs["vector"].T, drawn.next_inputs["vector"]
    np.testing.assert_array_equal(following[:, :5], np.transpose([place + 1, goal, start, place, goal]))
    np.testing.assert_array_equal(past_goal, goal * (place > start))
    np.testing.assert_array_equal(drawn.returns, -1.0 * (place + 1 != goal))
    has_ended = (place + 1 == 5) | (success_ends & (place + 1 == goal))
    np.testing.assert_array_equal(drawn.discounts, 0.5 * ~has_ended)
    is_new = (start < 10) & (goal < 12)
    assert 0.75 < is_new[start < 10].mean() < 0.85
    futures = {
        (start, place, goal)
        for start, last in ((0, 4), (3, 5))
        for place in range(start, last)
        for goal in range(place + 1, last + 1)
    }
    assert set(zip(start[is_new], place[is_new], goal[is_new])) == futures


def test_knac_fits_one_step_targets_on_relabelled_segments():
    rig = Rig(*KNAC, *RAW)
    rig.iterate(6)
    segments = rig.learner.draw_segments()
    place, goal, _ = np.moveaxis(segments.inputs["vector"], -1, 0)
    np.testing.assert_array_equal(segments.rewards, -1.0 * (place + 1 != goal))
    assert segments.ends.all() and (goal < 12).any()


@pytest.mark.parametrize("backend", ["gym", "process"])
def test_it_is_on_by_default_says_so_and_resumes(tmp_path, capsys, backend):
    run = trpo_kfac.train(TINY, [*KNAC, WALK, f"env.backend={backend}"], tmp_path)
    assert "Relabels: 80%" in capsys.readouterr().err and column(run, "gamma")[-1] == 0.95
    trpo_kfac.resume(run, ["steps=160"])
    assert "warning" not in capsys.readouterr().err and open_source(run).state["learner"]["hindsight"]["is_sound"]


def test_it_can_be_off_and_then_be_turned_on(tmp_path, capsys):
    run = trpo_kfac.train(TINY, [*SAC, WALK, "replay.hindsight=false"], tmp_path)
    assert "Relabels" not in capsys.readouterr().err and column(run, "gamma")[-1] == 0.99
    trpo_kfac.resume(run, ["steps=192", "replay.hindsight=true"])
    assert "Relabels" in capsys.readouterr().err


def test_rewards_that_the_goals_do_not_explain_turn_it_off(capsys):
    rig = Rig(*SAC, *RAW, "env.kwargs.effort=0.5")
    rig.iterate(2)
    assert capsys.readouterr().err.count("no goals are relabelled") == 1
    assert set(rig.learner.buffer.sample(200, np.random.default_rng(0)).inputs["vector"][:, 1]) <= {12, 50}


def test_relabelled_goals_stay_apart_where_the_envs_own_never_moves():
    rig = Rig(*SAC, WALK, "env.kwargs.goals=[50]")
    rig.iterate(3)
    goals = rig.learner.buffer.sample(500, np.random.default_rng(0)).inputs["vector"][:, 1]
    assert len(set(goals)) == 10 and np.abs(goals).max() < 3
