"""Small PettingZoo envs whose every reward is known."""

import numpy as np
import pettingzoo
from pettingzoo import AECEnv, ParallelEnv

from trpo_kfac.envs import gym

RESET_GIVES_INFOS = not pettingzoo.__version__.startswith("1.22")


class Turns(AECEnv):
    """Seven moves, in the order a a b a b b a. Move m with the action x pays its mover 1 + x, and the other m / 10.

    An observation is the move's index. The mask in the info forbids the action 2, and forbids 1 at even moves.
    """

    metadata = {"render_fps": 2}  # noqa: RUF012
    possible_agents = ("a", "b")
    order = "aababba"

    def observation_space(self, agent):
        return gym.spaces.Box(0, 9, (2,), np.float32)

    def action_space(self, agent):
        return gym.spaces.Discrete(3)

    def observe(self, agent):
        return np.float32([self.move, agent == "b"])

    def reset(self, seed=None, options=None):
        self.agents, self.move, self.agent_selection = list(self.possible_agents), 0, self.order[0]
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0.0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self._show_mask()

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            return self._was_dead_step(action)
        assert self.infos[mover]["action_mask"][action]
        self._cumulative_rewards[mover] = 0
        self.rewards = {agent: 1.0 + action if agent == mover else self.move / 10 for agent in self.agents}
        self._accumulate_rewards()
        self.move += 1
        self.terminations = dict.fromkeys(self.agents, self.move == len(self.order))
        self.agent_selection = self.order[self.move % len(self.order)]
        self._show_mask()

    def render(self):
        return np.full((16, 16, 3), 30 * self.move, np.uint8)

    def _show_mask(self):
        mask = np.int8([1, self.move % 2, 0])
        self.infos = {agent: {"action_mask": mask * (agent == self.agent_selection)} for agent in self.agents}


class Folds(Turns):
    """The game is over before b has had a turn."""

    order = "aa"


class Unequal(Turns):
    def action_space(self, agent):
        return gym.spaces.Discrete(3 if agent == "a" else 4)


class Lives(ParallelEnv):
    """Agent i earns i + 1 at each step of its life. The last of them meets a time limit, and joins at step `late`."""

    possible_agents = (0, 1, 2)

    def __init__(self, lives=(2, 3, 5), late=0):
        self.lives, self.late = lives, late

    def observation_space(self, agent):
        return gym.spaces.Box(0, 9, (2,), np.float32)

    def action_space(self, agent):
        return gym.spaces.Box(-1, 1, (1,), np.float32)

    def reset(self, seed=None, options=None):
        self.time, self.agents = 0, [0, 1] if self.late else [0, 1, 2]
        return self._seen(self.agents), {}

    def step(self, actions):
        assert sorted(actions) == self.agents
        self.time += 1
        over = {agent: self.time == self.lives[agent] for agent in actions}
        self.agents = [agent for agent in actions if not over[agent]] + [2] * (self.time == self.late)
        self.agents.sort()
        terminated, truncated = ({agent: over[agent] and (agent == 2) == cut for agent in over} for cut in (0, 1))
        infos = {agent: {"cost": 1.0} for agent in actions}
        return self._seen([*actions, *self.agents]), {each: each + 1 for each in actions}, terminated, truncated, infos

    def _seen(self, agents):
        return {agent: np.float32([self.time, agent]) for agent in agents}
