"""One interface over PettingZoo's two: who must act now, who has ended, and what each has earned."""

import abc
import copy
from typing import Any, Dict, Mapping, NamedTuple, Optional

from trpo_kfac.envs.python.contract import one_number
from trpo_kfac.messages import InputError, brief


class Turn(NamedTuple):
    observation: Any
    info: Mapping[str, Any]
    terminated: bool = False
    truncated: bool = False


class Game(abc.ABC):
    """A seat is an agent's place in `possible_agents`."""

    def __init__(self, env: Any, seed: int) -> None:
        self.env, self._agents = env, list(env.possible_agents)
        self._seed: Optional[int] = seed
        self._seats = {agent: seat for seat, agent in enumerate(self._agents)}
        self.to_act: Dict[int, Turn] = {}
        self.ended: Dict[int, Turn] = {}
        self.totals: Dict[int, float] = {}  # of the rewards, for those who have been in this game

    def start(self) -> None:
        self.to_act, self.ended, self.totals = {}, {}, {}
        result, self._seed = self.env.reset(seed=self._seed), None
        self._earn(dict.fromkeys(self.env.agents, 0.0))
        self._begin(result)
        if not self.to_act:
            raise InputError("no agent can act after its reset.")

    @abc.abstractmethod
    def play(self, moves: Dict[int, Any]) -> None:
        """An action for each seat in `to_act`."""

    @abc.abstractmethod
    def _begin(self, result: Any) -> None: ...

    def _seat(self, agent: Any) -> int:
        if agent not in self._seats:
            raise InputError(f"the agent {brief(agent)} is not among its possible_agents.")
        return self._seats[agent]

    def _earn(self, rewards: Mapping[Any, Any]) -> None:
        for agent, reward in rewards.items():
            seat = self._seat(agent)
            self.totals[seat] = self.totals.get(seat, 0.0) + one_number(reward, "the reward")


class ParallelGame(Game):
    def play(self, moves: Dict[int, Any]) -> None:
        result = self.env.step({self._agents[seat]: action for seat, action in moves.items()})
        if not (isinstance(result, tuple) and len(result) == 5):
            raise InputError("step must give (observations, rewards, terminations, truncations, infos), by agent.")
        observations, rewards, terminations, truncations, infos = result
        self._earn(rewards)
        alive = [agent for agent in self.env.agents if not (terminations.get(agent) or truncations.get(agent))]
        for seat, before in self.to_act.items():
            agent = self._agents[seat]
            if agent not in alive:  # one that has left without a word has had a true end
                is_cut = bool(truncations.get(agent)) and not terminations.get(agent)
                last = observations.get(agent)
                self.ended[seat] = Turn(
                    before.observation if last is None else last, infos.get(agent) or {}, not is_cut, is_cut
                )
        self._show(alive, observations, infos)

    def _begin(self, result: Any) -> None:
        observations, infos = result if isinstance(result, tuple) else (result, {})  # before 1.23, there were no infos
        self._show(self.env.agents, observations, infos or {})

    def _show(self, agents: Any, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> None:
        self.to_act = {self._seat(agent): Turn(observations[agent], infos.get(agent) or {}) for agent in agents}


class TurnBasedGame(Game):
    """Each step's rewards go to all agents' totals at once. So one that comes on another's turn is counted too."""

    def play(self, moves: Dict[int, Any]) -> None:
        self.env.step(*moves.values())
        self._earn(self.env.rewards)
        self._begin(None)

    def _begin(self, result: Any) -> None:
        """Find the next to act. An agent that has ended has one more turn, in which it passes."""
        env, self.to_act = self.env, {}
        while env.agents and not self.to_act:
            seat, (observation, _, terminated, truncated, info) = self._seat(env.agent_selection), env.last()
            if not (terminated or truncated):
                self.to_act = {seat: Turn(observation, info or {})}
            elif seat in self.ended and all(map(self.ended.__contains__, map(self._seat, env.agents))):
                return  # it doesn't remove those who have ended
            else:
                self.ended[seat] = Turn(copy.deepcopy(observation), dict(info or {}), bool(terminated), not terminated)
                env.step(None)


def game_of(env: Any, seed: int) -> Game:
    if not getattr(env, "possible_agents", None):
        raise InputError("The PettingZoo env has no possible_agents. List there every agent that it can have.")
    if type(env).__name__ == "turn_based_aec_to_parallel_wrapper":
        raise InputError(
            "This parallel env only wraps a turn-based one, so some of its actions are ignored. Give that one."
        )
    return (TurnBasedGame if hasattr(type(env), "last") else ParallelGame)(env, seed)
