"""Envs that break the contract, each in one way."""

import ctypes
import os
import sys
import time

import numpy as np

from tests.support.toy_envs import Target, Toy, box, spaces


class NeedsDetaching:
    def __array__(self, *arguments, **keywords):
        raise RuntimeError("detach it first")


def spin():
    while True:
        try:
            time.sleep(60)
        except Exception:
            continue


def block_outside_python():
    lock = ctypes.create_string_buffer(64)
    for _ in range(2):  # the second waits for the first, and no signal ends that
        ctypes.CDLL(None).pthread_mutex_lock(lock)


FAULTS = {
    "no reward": lambda result: (result[0], None, *result[2:]),
    "two rewards": lambda result: (result[0], np.ones(2), *result[2:]),
    "three values": lambda result: result[:3],
    "two flags": lambda result: (*result[:2], np.array([True, False]), *result[3:]),
    "text for info": lambda result: (*result[:4], "fine"),
    "a tensor": lambda result: (NeedsDetaching(), *result[1:]),
    "another shape": lambda result: (np.zeros(3), *result[1:]),
    "a huge reward": lambda result: (result[0], 1e30, *result[2:]),
    "sys.exit": lambda result: sys.exit(),
    "os._exit": lambda result: os._exit(0),
    "C's exit": lambda result: ctypes.CDLL(None)._exit(0),
    "hang": lambda result: spin(),
    "deep hang": lambda result: block_outside_python(),
}


class Odd(Target):
    """Its 27th step has the fault. With the tests' tiny config, that is in the third iteration."""

    def __init__(self, fault):
        super().__init__()
        self.fault, self.calls = FAULTS[fault], 0

    def step(self, action):
        self.calls += 1
        result = super().step(action)
        return self.fault(result) if self.calls == 27 else result


class Counting(Toy):
    """Shows its step, and is cut off after three. It can start its next episode itself, and tell of that or not."""

    observation_space, action_space = box(0, 3, (1,)), spaces.Discrete(2)

    def __init__(self, key=None):
        self.key = key

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.float32([0]), {}

    def step(self, action):
        self.t += 1
        observation = np.float32([self.t])
        if self.t < 3:
            return observation, 1.0, False, False, {}
        return self.reset()[0], 1.0, False, True, {self.key: observation} if self.key else {}


class Chatty(Target):
    def __init__(self):
        super().__init__()
        print("from Python")
        ctypes.CDLL(None).puts(b"from C")


class OpensOnce(Target):
    is_open = False

    def __init__(self):
        super().__init__()
        if OpensOnce.is_open:
            raise RuntimeError("only one connection")
        OpensOnce.is_open = True

    def close(self):
        OpensOnce.is_open = False
