"""KNAC on logged steps alone. Its policy starts as a clone of the logged behaviour, and stays within a KL of it.

The critics know only actions like the logged ones, and the clone's spread says which those are. So the bound is in
units of the logs' own noise, and needs no tuning. The temperature is its multiplier.
"""

import contextlib
import dataclasses
import functools
import math
from typing import Any, Dict, Generator

import numpy as np

from trpo_kfac.agents.agent import Agent
from trpo_kfac.algorithms.imitation.cloning import Cloning
from trpo_kfac.algorithms.learner import make_agent
from trpo_kfac.algorithms.replay.knac.average import PolicyAverage
from trpo_kfac.algorithms.replay.knac.effort import effort_of
from trpo_kfac.algorithms.replay.knac.policy_updater import clone_inputs
from trpo_kfac.algorithms.replay.knac.round import Drawn, Rounds, generator_names, helper_threads
from trpo_kfac.algorithms.replay.knac.sampling import SEGMENT_STEPS
from trpo_kfac.algorithms.replay.knac.schedule import Schedule, Task, schedule_at
from trpo_kfac.algorithms.replay.logged_steps import LoggedSteps
from trpo_kfac.config import Config
from trpo_kfac.config.algorithms import steps_for_logs, weight_decay_for_logs
from trpo_kfac.datasets.steps import Demonstrations
from trpo_kfac.envs.seeding import generator
from trpo_kfac.envs.spaces import Spaces
from trpo_kfac.graph.chunks import keep_freed_memory
from trpo_kfac.nets.model import Rows, take
from trpo_kfac.storage.logs.columns import Metrics

BOX_KL = 0.5  # for each element of a Box: that of a mean which has moved by one standard deviation
DISCRETE_KL = 2.0  # as a multiple of the clone's entropy
WIDENING = 0.3  # the share of the fit over which the bound grows from 0, while the critics know little
TEMPERATURE_SHARE = 3.0  # the multiplier must find its level within a short fit


def learn_from_logs(config: Config, spaces: Spaces, logs: Demonstrations) -> Dict[str, Any]:
    """The state of an agent that has learnt as `offline` does, with at most the work of `config.steps`."""
    rows = len(logs.steps)
    critic = dataclasses.replace(config.critic, weight_decay=weight_decay_for_logs(rows))
    config = dataclasses.replace(config, critic=critic, steps=min(steps_for_logs(rows), config.steps))
    cloning = Cloning(config, spaces, logs)
    with contextlib.closing(cloning.agent.runtime):
        list(cloning.rounds())
        with contextlib.closing(Offline(config, cloning.agent, logs)) as fit:
            list(fit.iterations())
            return fit.agent.state()


class Offline:
    def __init__(self, config: Config, clone: Agent, logs: Demonstrations) -> None:
        self.config = config
        self._clone = clone
        self.agent = agent = make_agent(config, clone.spaces)
        rngs = {name: generator(config.seed, name) for name in generator_names(config)}
        self._rng = rngs["replay"]
        self._effort = effort_of(config)
        self._average = PolicyAverage(config, agent.policy.parameters, has_learnt=True)
        self._helpers = helper_threads(config)
        with agent.runtime.graph.as_default():
            self._rounds = Rounds(agent, rngs, self._helpers, stays_near_clone=True)
        agent.runtime.start()
        agent.load_state(clone.state_without_critics())
        agent.has_values = True
        self._rounds.begin()
        self._logged = LoggedSteps(agent, logs)
        self._logged.begin()
        agent.follow_steps(logs.observations["vector"], logs.steps)
        self._task = Task.of(agent, logs.terminated.any(), logs.truncated.any(), logs.longest_episode)
        keep_freed_memory()

    def iterations(self) -> Generator[Metrics, None, None]:
        """Learn as much as an online run of `steps` would, and yield a row of offline.csv after each iteration."""
        config = self.config
        for timesteps in range(0, config.steps, config.batch_size):
            schedule = self._schedule(timesteps)
            self.agent.rewards.horizon_factor = schedule.horizon_factor
            draw = functools.partial(self._draw, schedule)
            columns = self._rounds.learn(draw, self._effort.rounds, self._average.take_in)
            columns["kl_from_clone"] = -columns.pop("entropy")
            temperature = self._rounds.policy_updater.temperature
            yield {"steps": timesteps + config.batch_size, **columns, "temperature": temperature}

    def close(self) -> None:
        if self._helpers:
            self._helpers.shutdown()
        self.agent.runtime.close()

    def _schedule(self, timesteps: int) -> Schedule:
        progress = timesteps / self.config.steps
        online = schedule_at(self.config, progress, timesteps, 0, self._task, self._effort.multiple)
        width = min(1.0, progress / WIDENING)
        return online._replace(
            box_entropy=-width * BOX_KL,
            discrete_entropy=-width * DISCRETE_KL,
            delta=math.inf,
            temperature_share=TEMPERATURE_SHARE,
        )

    def _draw(self, schedule: Schedule) -> Drawn:
        segments = self._logged.draw(math.ceil(self._effort.samples / SEGMENT_STEPS), SEGMENT_STEPS, self._rng)
        segments = segments._replace(
            inputs=self._with_clone(segments.inputs),
            next_inputs=self._with_clone(segments.next_inputs),
            rewards=self.agent.rewards(segments.rewards, segments.raw_steps["terminated"]),
        )
        return Drawn(segments, schedule)

    def _with_clone(self, inputs: Rows) -> Rows:
        """Adds the parameters of the clone's distribution to these inputs [L, S, ...]."""
        rows = [self._clone.distribution(take(inputs, t)) for t in range(SEGMENT_STEPS)]
        return {**inputs, **clone_inputs({name: np.stack([row[name] for row in rows]) for name in rows[0]})}
