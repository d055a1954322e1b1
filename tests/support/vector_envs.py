"""CartPole as each library's vector env."""

import functools
import multiprocessing

import numpy as np

from trpo_kfac.envs import gym
from trpo_kfac.envs.python.contract import owner_of

IS_GYMNASIUM = hasattr(gym.vector, "AutoresetMode")


class VecEnv:
    """A stand-in for stable-baselines' DummyVecEnv, which would bring PyTorch along."""

    def __init__(self, makers):
        self.envs = [make() for make in makers]
        self.num_envs, self.seeds, self.reset_infos = len(makers), [None] * len(makers), [{}] * len(makers)
        self.observation_space, self.action_space = self.envs[0].observation_space, self.envs[0].action_space

    def seed(self, seed):
        self.seeds = range(seed, seed + self.num_envs)

    def reset(self):
        observations, infos = zip(*(env.reset(seed=seed) for env, seed in zip(self.envs, self.seeds)))
        self.seeds, self.reset_infos = [None] * self.num_envs, list(infos)
        return np.array(observations)

    def step(self, actions):
        rows = []
        for index, env in enumerate(self.envs):
            observation, reward, terminated, truncated, info = env.step(actions[index])
            info = {**info, "TimeLimit.truncated": truncated and not terminated}
            if terminated or truncated:
                info["terminal_observation"] = observation
                observation, self.reset_infos[index] = env.reset()
            rows.append((observation, reward, terminated or truncated, info))
        *arrays, infos = zip(*rows)
        return (*map(np.array, arrays), infos)

    def close(self):
        pass


def _serve(pipe, make):
    env = make()
    for name, arguments, keywords in iter(pipe.recv, None):
        if name == "setattr":
            pipe.send(setattr(env, *arguments))
        else:  # a name that it lacks ends the worker
            pipe.send(getattr(owner_of(env, name), name)(*arguments, **keywords))


class _Remote:
    def __init__(self, make):
        first = make()
        self.observation_space, self.action_space = first.observation_space, first.action_space
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(target=_serve, args=(theirs, make), daemon=True)
        self.process.start()
        theirs.close()

    def call(self, name, *arguments, **keywords):
        self.pipe.send((name, arguments, keywords))
        return self.pipe.recv()

    reset, step = functools.partialmethod(call, "reset"), functools.partialmethod(call, "step")


class WorkersVecEnv(VecEnv):
    """A stand-in for the SubprocVecEnv of stable-baselines3 2.5, which has no `has_attr`."""

    envs = property(lambda self: self.remotes, lambda self, remotes: setattr(self, "remotes", remotes))

    def __init__(self, makers):
        super().__init__([functools.partial(_Remote, make) for make in makers])
        self.processes = [remote.process for remote in self.remotes]

    def set_attr(self, name, value):
        self.env_method("setattr", name, value)

    def env_method(self, name, *arguments, indices=None):
        return [self.remotes[index].call(name, *arguments) for index in indices or range(self.num_envs)]

    def close(self):
        for remote in self.remotes:
            remote.pipe.send(None)
            remote.process.join()


class Late(gym.vector.VectorEnv):
    """It resets an env in the step after its end, and can't reset some alone. gymnasium's batched CartPole is so."""

    def __init__(self, makers):
        self.metadata, self.copies = {"autoreset_mode": "NextStep"}, [make() for make in makers]
        self.num_envs, first = len(makers), self.copies[0]
        self.single_observation_space, self.single_action_space = first.observation_space, first.action_space

    def reset(self, *, seed=None, options=None):
        self.ended = np.zeros(self.num_envs, bool)
        seeds = [None if seed is None else seed + index for index in range(self.num_envs)]
        observations, infos = zip(*(env.reset(seed=each) for env, each in zip(self.copies, seeds)))
        return np.array(observations), self._columns(infos)

    def step(self, actions):
        rows = []
        for env, action, has_ended in zip(self.copies, actions, self.ended):
            observation, *rest, info = env.reset() if has_ended else env.step(action)
            rows.append((observation, *(rest or (0.0, False, False)), info))
        *arrays, infos = zip(*rows)
        self.ended = np.logical_or(*arrays[2:])
        return (*map(np.array, arrays), self._columns(infos))

    def close(self):
        pass

    def _columns(self, infos):
        return {key: np.array([info[key] for info in infos]) for key in infos[0]}


def of_the_library(kind, mode=None):
    return lambda makers: getattr(gym.vector, kind)(makers, **({"autoreset_mode": mode} if mode else {}))


KINDS = {"sync": of_the_library("SyncVectorEnv"), "async": of_the_library("AsyncVectorEnv"), "vec_env": VecEnv}
if IS_GYMNASIUM:
    KINDS.update({mode: of_the_library("SyncVectorEnv", mode) for mode in ("SameStep", "Disabled")})


def batch(kind, make, count):
    return {**KINDS, "late": Late, "vec_env in workers": WorkersVecEnv}[kind]([make] * count)


def cart_poles(kind="sync", count=3, limit=500):
    return batch(kind, lambda: gym.make("CartPole-v1", max_episode_steps=limit), count)
