"""The settings that move over a run of KNAC."""

from typing import NamedTuple, Tuple

from trpo_kfac.config import Config

# Each pair is a value at the start of the run and at its end.
TRACE_DECAYS = (0.7, 0.4)
PESSIMISMS = (1.0, 0.6)
BOX_ENTROPIES = (-0.5, -1.0)  # for each element of the action
DISCRETE_ENTROPIES = (0.3, 0.03)  # as a share of the most that the allowed actions can have
LAST_STEP_SHARE = 0.1  # steps keep their length for half of the run, and then fall to this share
FULL_STEPS = 150_000  # the share is at most this over the steps so far, or a long run stalls on its own noise
SETTLING_STEPS = 100_000  # each new batch changes a larger buffer less, so steps shorten with the run's age too
SHORTENING = 0.7  # of the horizon while no episode terminates: standing still is safe, and a long horizon clings to it
SHORTENING_STEPS = 400_000  # by then, that has faded
EPISODE_SHARE = 0.25  # of the longest episode, which the horizon grows to
LEAST_GROWTH_STEPS = 600_000  # where staying alive pays, a horizon that grows sooner teaches standing still


class Schedule(NamedTuple):
    horizon_factor: float  # the horizon 1 / (1 - gamma), over the configured one
    gamma: float
    trace_decay: float  # lambda
    pessimism: float  # 0 takes the twins' mean, and 1 their minimum
    entropy: float  # the target, in the units of BOX_ENTROPIES or DISCRETE_ENTROPIES
    critic_share: float  # of critic.learning_rate
    policy_share: float  # of knac.kl_target


class Task(NamedTuple):
    """What the run has seen of it so far."""

    has_box_actions: bool
    longest_episode: int
    living_pays: bool  # episodes can terminate, and the recent mean reward is positive
    survival: float  # the share of the latest episodes that reached their time limit; 0 if rewards give no guidance


def schedule_at(config: Config, progress: float, timesteps: int, task: Task, inherited_steps: int = 0) -> Schedule:
    """Pessimism acts as a cost on each step, so unless living pays it would teach the agent to end its episode."""
    timesteps += inherited_steps
    all_steps = config.steps + inherited_steps

    def between(ends: Tuple[float, float]) -> float:
        return ends[0] + progress * (ends[1] - ends[0])

    last_horizon = min(EPISODE_SHARE * task.longest_episode, config.exploration.longest_horizon or 0)
    growth = progress * (min(1.0, all_steps / LEAST_GROWTH_STEPS) if task.living_pays else 1.0)
    horizon_factor = 1 + growth * max(0.0, last_horizon * (1 - config.gamma) - 1)
    if task.living_pays and task.has_box_actions and config.exploration.longest_horizon:
        horizon_factor *= 1 - SHORTENING * task.survival * max(0.0, 1 - timesteps / SHORTENING_STEPS)
    share = min(1.0, LAST_STEP_SHARE + 2 * (1 - LAST_STEP_SHARE) * (1 - progress))
    share = min(share, FULL_STEPS / max(1, timesteps))
    age = 1 + timesteps / SETTLING_STEPS
    return Schedule(
        horizon_factor=horizon_factor,
        gamma=config.gamma + (1 - config.gamma) * (1 - 1 / horizon_factor),
        trace_decay=between(TRACE_DECAYS),
        pessimism=between(PESSIMISMS) if task.living_pays else 0.0,
        entropy=between(BOX_ENTROPIES if task.has_box_actions else DISCRETE_ENTROPIES),
        critic_share=share / age**0.5,
        policy_share=share / age,
    )
