"""Agents in the other seats of a game."""

import types
from typing import TYPE_CHECKING, Any, Optional

import numpy as np

from trpo_kfac.agents.actor import Actor
from trpo_kfac.envs.multi_agent.others import Others
from trpo_kfac.envs.spaces import Observations
from trpo_kfac.envs.vector import VectorEnv

if TYPE_CHECKING:
    from trpo_kfac.agents.agent import Agent


class AgentPlay(Others):
    """One agent in all of them, with a recurrent state for each."""

    def __init__(self, agent: "Agent", envs: VectorEnv, rng: Optional[np.random.Generator]) -> None:
        seen: Any = types.SimpleNamespace(spaces=envs.table.sight.spaces, resets_late=False)
        self.actor = Actor(agent, envs.table.rows, rng, seen)

    def begin(self, rows: slice) -> None:
        self.actor.restart(rows)

    def act(self, observation: Observations, rows: np.ndarray) -> np.ndarray:
        return self.actor.act(self.actor.inputs(observation, rows), rows).actions


class SharedPlay(AgentPlay):
    """The learner's own policy, which acts just as its `leader` does."""

    are_opponents = False
    leader: Actor

    def act(self, observation: Observations, rows: np.ndarray) -> np.ndarray:
        own, leader = self.actor, self.leader
        own.rng, own.sample, own.is_uniform = leader.rng, leader.sample, leader.is_uniform
        return super().act(observation, rows)


def seat_others(envs: VectorEnv, others: Others) -> None:
    envs.table.others, envs.table.is_chosen = others, True


def actor_for(agent: "Agent", envs: VectorEnv, rng: Optional[np.random.Generator]) -> Actor:
    """In a game whose others nobody has chosen, it plays them too, or after self-play meets random play."""
    actor = Actor(agent, envs.num_envs, rng, envs)
    if envs.table and not (envs.table.is_chosen or agent.config.selfplay.enabled):
        seat_others(envs, SharedPlay(agent, envs, rng))
    if envs.table and isinstance(envs.table.others, SharedPlay):
        envs.table.others.leader = actor
    return actor
