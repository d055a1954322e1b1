"""Games give what PettingZoo's own loop gives, or one line that says what they break."""

import dataclasses

import numpy as np
import pytest
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import wrappers
from pettingzoo.utils.conversions import parallel_to_aec

from tests.support.games import RESET_GIVES_INFOS, Lives, Turns
from tests.support.toy_envs import Target, gym, spaces
from trpo_kfac import InputError
from trpo_kfac.config import EnvConfig
from trpo_kfac.envs.factory import make_envs
from trpo_kfac.rollouts.episodes import EpisodeTracker

COST = "sum(cost)"


def episodes(factory, steps=24, action=0, **settings):
    """Of two seats that always take one action. The others play at random."""
    config = dataclasses.replace(EnvConfig(id="game", num_envs=2), **settings)
    with make_envs(config, 0, 1, factory) as envs:
        tracker = EpisodeTracker(envs, [], "a test", cost_key=COST if config.info_keys else None)
        tracker.reset()
        found = []
        for _ in range(steps):
            tracker.step(np.full((2, *envs.spaces.action.shape), action))
            found += tracker.finished.values()
    return found


def by_agent(found, field):
    return {(episode.seat.agent, round(getattr(episode, field), 6)) for episode in found}


def by_their_loop(env):
    env.reset(seed=0)
    totals = dict.fromkeys(env.possible_agents, 0)
    for agent in env.agent_iter():
        _, reward, terminated, truncated, _ = env.last()
        totals[agent] += reward
        env.step(None if terminated or truncated else 0)
    return set(totals.items())


class Relay(AECEnv):
    """Three runners take two turns each. A turn pays its runner 2, and each of the others 1."""

    metadata, possible_agents = {}, ["x", "y", "z"]

    def observation_space(self, agent):
        return spaces.Discrete(7)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self, agent):
        return self.turn

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.turn = list(self.possible_agents), "x", 0
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos = {agent: {"cost": 0} for agent in self.agents}

    def step(self, action):
        runner = self.agent_selection
        if self.terminations[runner]:
            return self._was_dead_step(action)
        self.turn += 1
        self.pay(runner)
        self.charge(runner)
        self.terminations = dict.fromkeys(self.agents, self.turn == 6)
        self.agent_selection = self.possible_agents[self.turn % 3]

    def pay(self, runner):
        self.rewards = {agent: 1 + (agent == runner) for agent in self.agents}
        self._cumulative_rewards[runner] = 0
        self._accumulate_rewards()

    def charge(self, runner):
        pass


def variant(base, **methods):
    return type(base.__name__, (base,), methods)


def pay_and_clear(self, runner):
    Relay.pay(self, runner)
    self._clear_rewards()


def pay_only_the_books(self, runner):
    self._cumulative_rewards[runner] = 3


def pay_with_an_ante(self, seed=None, options=None):
    Relay.reset(self)
    self._cumulative_rewards["y"] = -5


@pytest.mark.parametrize(
    "methods", [{}, {"pay": pay_and_clear}, {"pay": pay_only_the_books}, {"reset": pay_with_an_ante}]
)
def test_returns_are_those_of_pettingzoos_loop(methods):
    game = variant(Relay, **methods)
    assert by_agent(episodes(game), "score") == by_their_loop(game())


class Sprint(Relay):
    """The first turn ends it, so two never move. Only the action 0 is allowed."""

    def reset(self, seed=None, options=None):
        super().reset()
        self.infos = {agent: {"action_mask": [1, 0]} for agent in self.agents}

    def step(self, action):
        assert action in (0, None)
        super().step(action)
        self.terminations = dict.fromkeys(self.agents, True)


class Rematches(wrappers.BaseWrapper):
    """Starts again twice, as PettingZoo's MultiEpisodeEnv does."""

    def reset(self, seed=None, options=None):
        self._left = 2
        super().reset(seed=seed)

    def step(self, action):
        super().step(action)
        if not self.env.agents and self._left:
            self._left -= 1
            super().reset()


@pytest.mark.parametrize("game", [Relay, Sprint])
def test_games_in_a_row_are_one_episode(game):
    def make():
        return wrappers.MultiEpisodeEnv(game(), 3) if hasattr(wrappers, "MultiEpisodeEnv") else Rematches(game())

    assert by_agent(episodes(make), "score") == by_their_loop(make())


def anew_for_all(self, runner):
    self.infos = {agent: {"cost": 3 * (agent == runner)} for agent in self.agents}


def in_place_for_the_runner(self, runner):
    self.infos[runner]["cost"] = 3


def in_place_for_all(self, runner):
    for info in self.infos.values():
        info["cost"] = 1


def in_one_shared_dict(self, runner):
    self.infos = dict.fromkeys(self.agents, {"cost": 1})  # noqa: RUF024


def added_up_as_rewards_are(self, runner):
    self.infos[runner]["cost"] = 0
    for info in self.infos.values():
        info["cost"] += 1


def for_the_next_runner(self, runner):
    self.infos = {agent: {"cost": 3 * (agent == "xyz"[self.turn % 3])} for agent in self.agents}


@pytest.mark.parametrize(
    "charge",
    [
        anew_for_all,
        in_place_for_the_runner,
        in_place_for_all,
        in_one_shared_dict,
        added_up_as_rewards_are,
        for_the_next_runner,
    ],
)
def test_each_cost_of_a_turn_based_game_counts_once(charge):
    found = episodes(variant(Relay, charge=charge), info_keys=[COST])
    assert by_agent(found, "cost") == {("x", 6), ("y", 6), ("z", 6)}


class Pair(ParallelEnv):
    """Four steps, each of which pays 1 and costs 2."""

    metadata, possible_agents, render_mode = {}, ["p", "q"], None

    def observation_space(self, agent):
        return spaces.Discrete(5)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def observe(self):
        return dict.fromkeys(self.possible_agents, self.time)

    def reset(self, seed=None, options=None, return_info=RESET_GIVES_INFOS):
        self.agents, self.time = list(self.possible_agents), 0
        return (self.observe(), {"p": {}, "q": {}}) if return_info else self.observe()

    def step(self, actions):
        self.time += 1
        self.agents = self.agents if self.time < 4 else []
        infos = {agent: {"cost": 2} for agent in actions}
        return (self.observe(), *(dict.fromkeys(actions, each) for each in (1, self.time == 4, False)), infos)


def test_a_parallel_game_costs_the_same_in_its_turn_based_form():
    for make in (Pair, lambda: parallel_to_aec(Pair())):
        assert by_agent(episodes(make, info_keys=[COST]), "cost") == {("p", 8), ("q", 8)}


def spoilt(index, value):
    def step(self, actions):
        result = list(Pair.step(self, actions))
        result[index] = value
        return tuple(result)

    return variant(Pair, step=step)


def with_masks(inner):
    return lambda self: {agent: {"observation": inner(self), "action_mask": [0, 1]} for agent in "pq"}


def only_ones(self, actions):
    assert set(actions.values()) == {1}
    return Pair.step(self, actions)


@pytest.mark.parametrize(
    "game",
    [
        variant(Pair, observation_space=lambda self, agent: spaces.Discrete(5 + self.time)),
        variant(Relay, action_space=lambda self, agent: spaces.Discrete(len(self.agents))),
        variant(Pair, observe=with_masks(lambda self: self.time), step=only_ones),
        variant(
            Pair,
            observation_space=lambda self, agent: spaces.Dict(agent=spaces.Discrete(5)),
            observe=with_masks(lambda self: {"agent": self.time}),
            step=only_ones,
        ),
    ],
)
def test_spaces_may_need_a_reset_and_may_leave_out_the_mask(game):
    assert {episode.score for episode in episodes(game, action=1)} == {4 if issubclass(game, Pair) else 8}


@pytest.mark.parametrize("name", ["classic/tictactoe-v3", "pettingzoo:classic/tictactoe_v3", "classic/rps-v2"])
def test_an_id_of_pettingzoo(name):
    with make_envs(EnvConfig(id=name, num_envs=1), 0, 1) as envs:
        assert len(envs.spaces.agents) == 2 and len(envs.reset()["vector"]) == 1


def test_a_mistyped_id_of_pettingzoo_gets_the_right_one():
    with pytest.raises(InputError, match="classic/connect_four-v3"):
        make_envs(EnvConfig(id="classic/connect_for-v3"), 0, 1)


class MultiAgentEnv(gym.Env):
    observation_space = action_space = spaces.Discrete(2)


class Respawns(Lives):
    def step(self, actions):
        result = super().step(actions)
        if self.time == 3:
            self.agents.insert(0, 0)
            result[0][0], result[2][0] = np.zeros(2, np.float32), False
        return result


def forgets_to_accumulate(self, runner):
    self.rewards = dict.fromkeys(self.agents, 1)


def forgets_to_start_again(self, runner):
    forgets_to_accumulate(self, runner)
    self._accumulate_rewards()


def without(name):
    def reset(self, seed=None, options=None):
        Turns.reset(self)
        delattr(self, name)

    return variant(Turns, reset=reset)


@pytest.mark.parametrize(
    ("game", "cause"),
    [
        (MultiAgentEnv, "several agents.*PettingZoo"),
        (variant(Target, action_space=None, possible_agents=[0, 1]), "several agents.*PettingZoo"),
        (variant(Target, step=lambda self, _: (self.observe(), {0: 1}, {0: False}, {}, {})), "several agents"),
        (variant(Pair, reset=lambda self: None), "reset.*seed"),
        (variant(Pair, reset=lambda self, seed: {}), "`agents`"),
        (variant(Pair, observe=lambda self: [0, 0]), "observations of reset.*dict"),
        (variant(Pair, observe=lambda self: {"p": 0}), "no observation for 'q'"),
        (variant(Pair, action_space=spaces.Discrete(2)), "action_space must be a method"),
        (variant(Pair, action_space=lambda self, agent: {}[agent]), "KeyError"),
        (variant(Pair, possible_agents=["p", "p"]), "possible_agents"),
        (spoilt(1, 1.0), "rewards of step.*dict"),
        (spoilt(2, False), "terminations of step.*dict"),
        (spoilt(2, {"__all__": True}), "__all__"),
        (spoilt(3, {"p": np.zeros(2)}), "truncation has shape"),
        (spoilt(4, {"p": 3}), "info is 3"),
        (Respawns, "agent 0 has a turn after its end"),
        (without("infos"), "`infos`"),
        (without("_cumulative_rewards"), "`_cumulative_rewards`"),
        (without("agent_selection"), "`agent_selection`"),
        (variant(Relay, pay=forgets_to_accumulate), r"`rewards`.*last\(\)"),
        (variant(Relay, pay=forgets_to_start_again), r"`rewards`.*last\(\)"),
        (variant(Relay, _was_dead_step=lambda self, action: None), r"step\(None\)"),
    ],
)
def test_a_broken_contract_is_named_in_one_line(game, cause):
    with pytest.raises(InputError, match=cause) as caught:
        episodes(game)
    assert "\n" not in str(caught.value)


class TwoCosts(Target):
    def step(self, action):
        return (*super().step(action)[:4], {"cost": np.ones(2)})


@pytest.mark.parametrize(
    ("factory", "settings"),
    [
        (TwoCosts, {}),
        (TwoCosts, {"action_repeat": 2}),
        (TwoCosts, {"backend": "process", "workers": 1}),
        (lambda: gym.vector.SyncVectorEnv([TwoCosts] * 2), {}),
        (spoilt(4, {"p": {"cost": [1, 2]}, "q": {"cost": [1, 2]}}), {}),
        (variant(Relay, charge=lambda self, runner: self.infos[runner].update(cost=(1, 2))), {}),
    ],
)
def test_the_shape_of_several_costs_is_named(factory, settings):
    with pytest.raises(InputError, match=r"info\['cost'\] has shape \(2,\)"):
        episodes(factory, info_keys=[COST], **settings)


@pytest.mark.skipif(gym.__name__ == "gym", reason="this stack's envpool has no RAM in its info")
def test_envpool_names_the_shape_too():
    with pytest.raises(InputError, match=r"sum\(ram\).*shape \(128,\)"):
        make_envs(EnvConfig(id="Pong-v5", info_keys=["sum(ram)"]), 0, 1)


class OneAccident(AECEnv):
    """Five moves each. The second costs 1, and the info is left as it is after that."""

    metadata, possible_agents = {}, ["a", "b"]

    def observation_space(self, agent):
        return spaces.Discrete(2)

    action_space = observation_space

    def observe(self, agent):
        return 0

    def reset(self, seed=None, options=None, return_info=False):
        self.agents, self.agent_selection, self.moves = ["a", "b"], "a", 0
        self.rewards, self._cumulative_rewards = dict.fromkeys("ab", 0), dict.fromkeys("ab", 0)
        self.terminations, self.truncations = dict.fromkeys("ab", False), dict.fromkeys("ab", False)
        self.infos = {agent: {"cost": 0} for agent in "ab"}

    def step(self, action):
        agent = self.agent_selection
        self.agent_selection = "b" if agent == "a" else "a"
        if self.terminations[agent]:
            self.agents.remove(agent)
            return
        if self.moves // 2 == 1:
            self.infos[agent]["cost"] = 1
        self.moves += 1
        self.terminations = dict.fromkeys("ab", self.moves == 10)


def test_a_cost_that_stays_in_the_info_for_several_turns_counts_once():
    assert by_agent(episodes(OneAccident, info_keys=[COST]), "cost") == {("a", 1), ("b", 1)}
