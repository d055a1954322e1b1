"""An agent in the middle of some episodes. Every kind of playing goes through this."""

from typing import Any, Optional

import numpy as np

from trpo_kfac.agents.agent import Agent
from trpo_kfac.envs.actions import ActionCodec
from trpo_kfac.envs.observations import Observations
from trpo_kfac.envs.vector import VectorEnv
from trpo_kfac.rollouts.inputs import Inputs, InputStream


class Player:
    """With `rng` it samples its actions. With `envs` it checks their spaces, and keeps to their action bounds."""

    def __init__(
        self, agent: Agent, rows: int, rng: Optional[np.random.Generator] = None, envs: Optional[VectorEnv] = None
    ) -> None:
        self.rows, self.rng = rows, rng
        self._agent, self._actions = agent, agent.actions
        if envs is not None:
            rescales = agent.config.policy.rescale_actions
            agent.spaces.require_fit(envs.spaces, agent.config.env.id, rescales)
            self._actions = ActionCodec(envs.spaces.action, rescales)
        self._stream = InputStream(agent.config.inputs, agent.spaces, agent.observations, rows)
        self._memory = {
            name: np.zeros((rows, int(state.shape[1])), np.float32) for name, state in agent.models.memory.items()
        }

    def inputs(self, observation: Observations) -> Inputs:
        """Changes nothing."""
        return {**self._stream.inputs(observation), **self._memory}

    def act(self, inputs: Inputs) -> np.ndarray:
        """Actions that are ready for the env. The episodes move on by a step."""
        samples = self._agent.choose(inputs, self.rng)
        self._stream.advance(inputs, samples)
        if self._memory:
            self._memory = self._agent.next_memory(inputs)
        return self._actions.to_env(samples)

    def restart(self, rows: Any) -> None:
        self._stream.restart(rows)
        for state in self._memory.values():
            state[rows] = 0
