"""From a policy and logged steps to its estimated score, an interval, and how much of its play the logs cover.

A critic learns from one half of the logs, and its values sort the steps of the other half into the cells of a table.
A critic that had seen those steps would sort them by their luck.
"""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from typing import Callable, List, NamedTuple

import numpy as np
import scipy.spatial

from trpo_kfac.agents.agent import Agent
from trpo_kfac.algorithms.fitted_q.critic import Critic, Transitions
from trpo_kfac.algorithms.fitted_q.table import Table, expected_returns
from trpo_kfac.algorithms.imitation.cloning import Cloning, examples, refresh_recurrent_states
from trpo_kfac.datasets.steps import Demonstrations
from trpo_kfac.envs.resolver import resolve
from trpo_kfac.envs.seeding import generator
from trpo_kfac.optim.arithmetic import without_float_warnings
from trpo_kfac.system.cores import thread_count

SPLITS = 2  # of the logs into halves. Each half has a critic.
BLOCKS = 100  # of consecutive steps, which stay together in a split and in the bootstrap
RESAMPLES = 15  # for each critic
STEPS_PER_CELL, FEWEST_CELLS, MOST_CELLS = 50, 20, 4000
MOST_LEVELS = 32  # a column with no more values than this, such as the hour, is also given one-hot
MOST_COMPONENTS = 20  # of the next observation, which a critic also predicts
PLACING_OUTCOMES = 2  # the first signals, which are the reward and the end
RARE_SHARE = 0.01  # an action is unlike the logs if it is less likely under their clone than all but these of theirs


class Estimates(NamedTuple):
    """Each has a number for every resample, of one episode."""

    returns: np.ndarray
    lengths: np.ndarray
    unlike_steps: np.ndarray  # those in which the policy's action is unlike the logs
    logged_returns: np.ndarray  # of the logged behaviour, estimated in the same way


@without_float_warnings
def estimates(agent: Agent, logs: Demonstrations, horizon: int, is_stochastic: bool) -> Estimates:
    """`logs` come from `with_known_outcomes`. Episodes begin as theirs do, and are cut after `horizon` steps."""
    assert logs.rewards is not None
    rng = generator(agent.config.seed, "playing")
    rows = examples(agent, logs)
    refresh_recurrent_states(agent, rows)
    chosen = (agent.sample(rows, rng) if is_stochastic else agent.mode(rows))["samples"]
    chosen = agent.actions.from_env(agent.actions.to_env(chosen))  # within the bounds
    states = np.hstack([*(rows[name] for name in ("vector", *agent.next_memory)), *_one_hots(logs)])
    logged, own = (np.hstack([states, agent.actions.features(actions)]) for actions in (logs.samples, chosen))
    logged, own = _standardized(logged, logged), _standardized(own, logged)
    rewards = np.column_stack([logs.rewards, np.ones(len(own)), _is_unlike_the_logs(agent, logs, chosen)])

    used = np.flatnonzero(~logs.truncated)  # the row after each of these is its next step, unless it terminates
    following = own[(used + 1) % len(own)]
    continues = ~logs.terminated[used]
    outcomes = np.column_stack([logs.rewards[used], ~continues])
    width = logs.observations["vector"].shape[1]
    next_observations = main_components(following[:, :width] * continues[:, None])  # predicting them steadies a critic
    signals = np.hstack([_standardized(outcomes, outcomes), next_observations])
    steps = Transitions(logged[used], following, continues, signals)
    blocks = np.arange(len(used)) * min(BLOCKS, len(used)) // len(used)

    # The inputs that follow each step, and those that begin an episode: with the policy's actions, and with the logs'.
    players = [(inputs[(used + 1) % len(own)], inputs[logs.steps == 0]) for inputs in (own, logged)]

    @without_float_warnings
    def resamples(is_counted: np.ndarray, seed: int) -> List[List[float]]:
        """From one half of the steps, in the cells of a critic that has learnt from the other half."""
        own_rng = np.random.default_rng(seed)
        critic = Critic(own.shape[1], signals.shape[1], own_rng)
        with contextlib.closing(critic.runtime):
            critic.fit(_part(steps, ~is_counted))
            counted = _part(steps, is_counted)
            cells_of = _cell_finder(critic, counted, own_rng)
            cells, earned = cells_of(counted.logged), rewards[used[is_counted]]
            tables = [
                Table(cells, cells_of(later[is_counted]), counted.continues, earned, cells_of(first))
                for later, first in players
            ]
        results = []
        for weights in own_rng.exponential(size=(RESAMPLES, BLOCKS)):  # the Bayesian bootstrap
            of_policy, of_logs = (expected_returns(table, weights[blocks[is_counted]], horizon) for table in tables)
            results.append([*of_policy, of_logs[0]])
        return results

    halves = _halves(blocks, rng)
    with ThreadPoolExecutor(thread_count(agent.config.threads)) as pool:
        by_half = list(pool.map(resamples, halves, rng.integers(2**63, size=len(halves))))
    return Estimates(*np.concatenate(by_half).T)


def main_components(columns: np.ndarray) -> np.ndarray:
    """Of standardised columns, with a total variance of at most 1. A critic's time grows with its outputs' cube."""
    directions = np.linalg.eigh(columns.T @ columns)[1][:, -MOST_COMPONENTS:]
    return columns @ directions / columns.shape[1] ** 0.5


def _halves(blocks: np.ndarray, rng: np.random.Generator) -> List[np.ndarray]:
    """Masks of the steps. Each is followed by its opposite."""
    splits = [rng.permutation(blocks[-1] + 1)[blocks] % 2 for _ in range(SPLITS)]
    return [split == side for split in splits for side in (0, 1)]


def _part(steps: Transitions, is_kept: np.ndarray) -> Transitions:
    return Transitions(*(field[is_kept] for field in steps))


def _cell_finder(critic: Critic, steps: Transitions, rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
    """A function from inputs to their cells. Those lie around random steps, by the critic's rewards and ends."""
    outcomes = 1 if steps.continues.all() else PLACING_OUTCOMES

    def places(inputs: np.ndarray) -> np.ndarray:
        return critic(inputs)[:, 1:, :outcomes].reshape(len(inputs), -1)

    logged = places(steps.logged)
    count = np.clip(len(logged) // STEPS_PER_CELL, FEWEST_CELLS, MOST_CELLS)
    centres = scipy.spatial.cKDTree(np.unique(rng.choice(_standardized(logged, logged), count), axis=0))
    return lambda inputs: centres.query(_standardized(places(inputs), logged))[1]


def _one_hots(logs: Demonstrations) -> List[np.ndarray]:
    columns = [(column, np.unique(column)) for column in logs.observations["vector"].T]
    return [column[:, None] == levels for column, levels in columns if 2 < len(levels) <= MOST_LEVELS]


def _standardized(columns: np.ndarray, reference: np.ndarray) -> np.ndarray:
    spread = reference.std(axis=0, dtype=np.float64)
    return np.float32((columns - reference.mean(axis=0, dtype=np.float64)) / np.where(spread, spread, 1))


def _is_unlike_the_logs(agent: Agent, logs: Demonstrations, chosen: np.ndarray) -> np.ndarray:
    """[B], for the policy's actions. KNAC's policy is the clone, because its spread depends on the observation."""
    config = agent.config
    same = {
        "policy.rescale_actions": config.policy.rescale_actions,
        "policy.widest_rescaled": config.policy.widest_rescaled,
    }
    cloning = Cloning(resolve({"algo": "knac", "seed": config.seed, **same}, agent.spaces), agent.spaces, logs)
    with contextlib.closing(cloning.agent.runtime):
        for _ in cloning.rounds():
            pass
        return cloning.log_likelihoods(chosen) < np.quantile(cloning.log_likelihoods(logs.samples), RARE_SHARE)
