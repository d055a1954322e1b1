"""Plays whole episodes with an agent, and sums them up."""

from typing import Any, Dict, List, NamedTuple, Optional

import numpy as np

from trpo_kfac.agents.actor import Actor
from trpo_kfac.agents.agent import Agent
from trpo_kfac.envs.vector import VectorEnv
from trpo_kfac.rollouts.episodes import Episode, EpisodeTracker, mean_info


class Played(NamedTuple):
    episode: Episode
    capped: bool  # cut at `max_steps`


def play(
    agent: Agent,
    envs: VectorEnv,
    episodes: int,
    max_steps: int,
    info_keys: List[str],
    rng: Optional[np.random.Generator] = None,
) -> List[Played]:
    """Exactly `episodes` episodes; with `rng`, of sampled actions.

    Each env gives one episode a round. Taking the first to finish would favour short episodes.
    """
    tracker = EpisodeTracker(envs, info_keys, "evaluation")
    played: List[Played] = []
    while len(played) < episodes:
        played += _round(agent, tracker, min(envs.num_envs, episodes - len(played)), max_steps, rng)
    return played


def _round(
    agent: Agent, tracker: EpisodeTracker, count: int, max_steps: int, rng: Optional[np.random.Generator]
) -> List[Played]:
    actor, observation = Actor(agent, tracker.envs.num_envs, rng, tracker.envs), tracker.reset()
    done: Dict[int, Played] = {}
    for _ in range(max_steps):
        step = tracker.step(actor.act(actor.inputs(observation)).actions)
        actor.restart(step.terminated | step.truncated)
        observation = step.observation
        for row, episode in tracker.finished.items():
            if row < count:
                done.setdefault(row, Played(episode, False))
        if len(done) == count:
            break
    return [done.get(row) or Played(tracker.so_far(row, step), True) for row in range(count)]


def summarize(played: List[Played], info_keys: List[str]) -> Dict[str, Any]:
    episodes = [entry.episode for entry in played]
    returns, lengths = [episode.score for episode in episodes], [episode.length for episode in episodes]
    return {
        "episodes": len(played),
        "returns": returns,
        "return_mean": float(np.mean(returns)),
        "return_std": float(np.std(returns)),
        "lengths": lengths,
        "length_mean": float(np.mean(lengths)),
        "capped": [entry.capped for entry in played],
        "info": {key: None if np.isnan(value) else value for key, value in mean_info(episodes, info_keys).items()},
    }
