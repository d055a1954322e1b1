"""How much KNAC computes for each step of the env."""

from typing import NamedTuple

from trpo_kfac.config import Config

ROUND_STEPS = 512  # the steps of the env for each round, at the base replay ratio
BASE_REPLAY_RATIO = 16  # that of a long run, for which the rates are given
LONG_RUN = 1_000_000
MOST_FOR_SHORT_RUNS = 5  # times the base replay ratio
ROUNDS_PER_BASIS = 4  # between two eigendecompositions of a network's factors, at the base replay ratio


class Effort(NamedTuple):
    multiple: float  # the replay ratio over the base one, and at least 1. Steps are shorter where there are more.
    rounds: int  # in each iteration
    samples: int  # in each round
    rounds_per_basis: int


def replay_ratio(config: Config) -> float:
    """A short run can afford more samples for each step, and needs them."""
    for_length = min(max(LONG_RUN / config.steps, 1) ** (2 / 3), MOST_FOR_SHORT_RUNS)
    return config.knac.effort * (config.knac.replay_ratio or BASE_REPLAY_RATIO * for_length)


def effort_of(config: Config) -> Effort:
    """More samples make more rounds and not longer ones, because each round has new targets."""
    ratio = replay_ratio(config)
    multiple = max(1.0, ratio / BASE_REPLAY_RATIO)
    rounds = max(1, round(multiple * config.batch_size / ROUND_STEPS))
    samples = max(1, round(ratio * config.batch_size / rounds))
    return Effort(multiple, rounds, samples, round(ROUNDS_PER_BASIS * multiple))
