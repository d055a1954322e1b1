"""One batched interface over envpool, gym and worker processes. `gym` is this stack's library: gym or gymnasium."""

from trpo_kfac.envs.python.library import gym

__all__ = ["gym"]
