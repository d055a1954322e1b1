"""Envs that wait at each step, with the habits that decide whether workers give the same run."""

import os
import sys
import tempfile
import time

import numpy as np

from trpo_kfac.envs import gym

LENGTH = 20


class Slow(gym.Env):
    observation_space = action_space = gym.spaces.Box(-1, 1, (1,), np.float32)
    level = 1.0
    ends = []  # noqa: RUF012

    def __init__(self, habit=None):
        if habit == "opens here only" and "pytest" not in sys.modules:
            raise OSError("no licence is left")
        self.habit, self.gain, self.drift = habit, 1.0, np.zeros(1)
        self.log = tempfile.TemporaryFile() if habit == "writes" else None  # noqa: SIM115

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.place = 0, self.np_random.uniform(-1, 1, 1)
        return self.seen(), {}

    def step(self, action):
        time.sleep(0.0015)
        self.steps += 1
        self.place = np.clip(self.place + 0.1 * self.gain * action + self.drift, -1, 1)
        reward, is_over = -self.level * abs(self.place[0]), self.steps == LENGTH
        if self.habit == "draws" or (self.habit == "draws late" and is_over):
            reward += np.random.rand()
        if self.habit == "logs ends" and is_over:
            Slow.ends.append(reward)
        if self.habit == "knows its process":
            reward += os.getpid()
        return self.seen(), reward, False, is_over, {}

    def seen(self):
        return np.float32(self.place)

    def close(self):
        if self.log:
            self.log.close()


class SlowGoals(Slow):
    observation_space = gym.spaces.Dict(achieved_goal=Slow.action_space, desired_goal=Slow.action_space)

    def compute_reward(self, achieved, desired, info):
        return -np.abs(achieved - desired).sum(-1)

    def seen(self):
        return {"achieved_goal": np.float32(self.place), "desired_goal": np.float32([0])}
