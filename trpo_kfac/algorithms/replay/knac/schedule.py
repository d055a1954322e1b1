"""The settings that move over a run of KNAC. `progress` runs from 0 to 1."""

import math
from typing import NamedTuple, Optional, Tuple

from trpo_kfac.agents.agent import Agent
from trpo_kfac.algorithms.replay.knac.networks import is_wide
from trpo_kfac.config import Config

# Each pair is a value at the start of the run and at its end.
TRACE_DECAYS = (0.85, 0.5)
PESSIMISMS = (1.0, 0.5)
BOX_ENTROPIES = (-0.5, -1.0)  # for each element of the action
DISCRETE_ENTROPIES = (0.3, 0.03)  # as a share of the most that the allowed actions can have
STEP_SHARES = (1.0, 0.1)

# These two are multiples of the horizon of `gamma`. Under a long horizon, a robot settles for a slow, safe gait.
FIRST_HORIZON = 0.5
LAST_HORIZON_IF_ENDLESS = 1.5
RECENT_SHARE = 0.8  # of the segments, at most. Old falls would hold the policy at a safe gait.
RECENT_SHARE_IF_WIDE = 0.4  # critics with many inputs need more varied data
SETTLING_STEPS = 100_000  # each new batch changes a larger buffer less, so steps shorten with the run's age too
DELTAS = (0.01, 30.0)  # in scaled rewards, in which no return is above 3. So a run ends on the squared error.
SHORT_EPISODE = 30  # steps. In so few, no fall can drown a gait's small gains, and the robust loss could only mislead.
LEAST_DELTA_STEPS = 60_000  # that it takes to grow: a policy needs data to unlearn what the robust loss has taught it


class Schedule(NamedTuple):
    horizon_factor: float  # the horizon 1 / (1 - gamma), over the configured one
    gamma: float
    trace_decay: float  # lambda
    pessimism: float  # 0 takes the twins' mean, and 1 their minimum
    delta: float  # a critic's error counts by its square within this, and by its size beyond it
    corrects_for_older_policy: bool  # whether the returns' baseline is the Q value of the action that was played
    recent_share: float  # of the segments
    box_entropy: float  # the targets, in the units of BOX_ENTROPIES and DISCRETE_ENTROPIES
    discrete_entropy: float
    critic_share: float  # of critic.learning_rate
    policy_share: float  # of knac.kl_target
    temperature_share: float  # of the temperature's rate


class Task(NamedTuple):
    """What the run has seen of it so far."""

    has_box_actions: bool
    is_wide: bool  # the observation has more columns than the critics' layers
    has_terminated: bool  # any episode
    can_end_early: bool  # an episode has terminated, and not all have one length
    is_endless: bool  # a time limit has cut an episode
    longest_episode: int
    staleness: float = 0.0  # of the buffer's old steps, from 0 to 1

    @classmethod
    def of(cls, agent: Agent, has_terminated: bool, has_been_cut: bool, longest_episode: int) -> "Task":
        return cls(
            has_box_actions=bool(agent.spaces.action.low),
            is_wide=is_wide(agent.config, agent.sensors),
            has_terminated=has_terminated,
            can_end_early=has_terminated and not agent.rewards.fixed_length.value,
            is_endless=has_been_cut,
            longest_episode=longest_episode,
        )


def schedule_at(
    config: Config, progress: float, timesteps: int, inherited_steps: int, task: Task, effort_multiple: float
) -> Schedule:
    """`timesteps` are this run's so far. `progress` counts the `inherited_steps` of `init_from` too."""

    def between(ends: Tuple[float, float], fixed: Optional[float] = None) -> float:
        return ends[0] + progress * (ends[1] - ends[0]) if fixed is None else fixed

    knac = config.knac
    horizon_factor = _horizon_factor(config, progress, task)
    # A limit holds the policy back already. With pessimism too, a robot only stands.
    is_cautious = task.can_end_early and config.constraint.limit is None
    is_robust = is_cautious and task.has_box_actions and task.longest_episode > SHORT_EPISODE
    recent_share = RECENT_SHARE_IF_WIDE if task.is_wide else RECENT_SHARE
    slowing = effort_multiple * (1 + (inherited_steps + timesteps) / SETTLING_STEPS)
    return Schedule(
        horizon_factor=horizon_factor,
        gamma=config.gamma + (1 - config.gamma) * (1 - 1 / horizon_factor),
        trace_decay=between(TRACE_DECAYS, knac.trace_decay),
        pessimism=between(PESSIMISMS if is_cautious else (0.0, 0.0), knac.pessimism),
        delta=_delta(progress, inherited_steps + config.steps) if is_robust else math.inf,
        corrects_for_older_policy=not task.has_terminated,  # without it, HalfCheetah often runs on its back
        recent_share=recent_share * (1.0 if task.can_end_early else task.staleness),
        box_entropy=between(BOX_ENTROPIES, knac.target_entropy),
        discrete_entropy=between(DISCRETE_ENTROPIES, None if task.has_box_actions else knac.target_entropy),
        critic_share=between(STEP_SHARES) / slowing**0.5,
        policy_share=between(STEP_SHARES) / slowing,
        temperature_share=1 / effort_multiple**0.5,
    )


def _horizon_factor(config: Config, progress: float, task: Task) -> float:
    """It grows geometrically. Where all episodes end by themselves, a discount would only make the policy impatient."""
    last = (config.exploration.longest_horizon or 0) * (1 - config.gamma)
    if not last:
        return 1.0
    if task.is_endless:
        last = min(last, LAST_HORIZON_IF_ENDLESS)
    first = min(FIRST_HORIZON, last)
    return max(first * (last / first) ** progress, 1 - config.gamma)  # no horizon is shorter than one step


def _delta(progress: float, all_steps: int) -> float:
    """It grows geometrically over the second half of the run. A short run begins partway."""
    first, last = DELTAS
    span = max(0.5, LEAST_DELTA_STEPS / all_steps)
    return max(first, last * (first / last) ** ((1 - progress) / span))
