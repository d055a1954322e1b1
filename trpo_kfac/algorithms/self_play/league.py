"""Keeps the pool of a self-play run, and scores the learner by the games that it trains on."""

import copy
import math
from typing import Any, Dict, List

import numpy as np

from trpo_kfac.agents.agent import Agent
from trpo_kfac.agents.players import seat_others
from trpo_kfac.algorithms.learner import make_agent
from trpo_kfac.algorithms.self_play.pool import Member, Pool
from trpo_kfac.algorithms.self_play.rating import SCALE, Result, expected_points, rating_from
from trpo_kfac.envs.seeding import generator
from trpo_kfac.envs.vector import VectorEnv
from trpo_kfac.rollouts.trajectory import Trajectory
from trpo_kfac.storage.logs.columns import Metrics

RATED_GAMES = 1000  # the latest
LEAST_RATED_GAMES = 30
RANDOM_GAMES = 200
SELVES = 50  # that join the pool in a run


class League:
    def __init__(self, agent: Agent, envs: VectorEnv) -> None:
        config, self._agent = agent.config, agent
        self._rng, self._spare = generator(config.seed, "opponents"), make_agent(config, agent.spaces)
        self._spare.runtime.start()
        self.pool = Pool(self._spare, envs, self._rng, config.selfplay.pool_size)
        self._results: List[Result] = []
        self._against_random: List[int] = []  # outcomes
        seat_others(envs, self.pool)

    def begin(self) -> None:
        """Call once the agent has its first weights."""
        if not self.pool.members:
            self._add_self(0)
        self.pool.draw_older()

    def scored(self, batch: Trajectory) -> Trajectory:
        """Take in the batch's games. In what it returns, an episode's score is the rating that its game suggests.

        So the rules that adapt to a task follow the rating, and not a return that stays near 0.
        """
        seats = [episode.seat for episode in batch.episodes if episode.seat]
        results = [(seat.opponent or 0.0, (seat.outcome + 1) / 2) for seat in seats]
        self._results = (self._results + results)[-RATED_GAMES:]
        outcomes = [seat.outcome for seat in seats if seat.opponent is None]
        self._against_random = (self._against_random + outcomes)[-RANDOM_GAMES:]
        rating, (ratings, points) = rating_from(self._results), np.reshape(results, (-1, 2)).T
        scores = rating + 4 * SCALE * (points - expected_points(rating - ratings))
        return batch._replace(
            episodes=[each._replace(score=float(score)) for each, score in zip(batch.episodes, scores)]
        )

    def after_update(self, timesteps: int) -> Metrics:
        if timesteps - self.pool.members[-1].timesteps >= self._agent.config.steps / SELVES:
            self._add_self(timesteps)
        self.pool.draw_older()
        outcomes, names = self._against_random, {"random_wins": 1, "random_draws": 0, "random_losses": -1}
        return {
            "rating": rating_from(self._results) if len(self._results) >= LEAST_RATED_GAMES else math.nan,
            **{name: outcomes.count(each) / len(outcomes) if outcomes else math.nan for name, each in names.items()},
            "pool_size": len(self.pool.members),
        }

    def state(self) -> Dict[str, Any]:
        return {
            "members": {str(index): member._asdict() for index, member in enumerate(self.pool.members)},
            "results": np.reshape(self._results, (-1, 2)),
            "against_random": list(self._against_random),
            "rng": self._rng.bit_generator.state,
        }

    def load_state(self, state: Dict[str, Any]) -> None:
        self.pool.members = []
        for index in sorted(state["members"], key=int):
            self.pool.add(Member(**state["members"][index]))
        self._results = [(rating, points) for rating, points in state["results"].tolist()]
        self._against_random, self._rng.bit_generator.state = state["against_random"], state["rng"]

    def close(self) -> None:
        self._spare.runtime.close()

    def _add_self(self, timesteps: int) -> None:
        critics = set(self._agent.parameters) - {"policy"}
        state = {name: part for name, part in self._agent.state().items() if name not in critics}
        self.pool.add(Member(timesteps, rating_from(self._results), copy.deepcopy({**state, "has_values": False})))
