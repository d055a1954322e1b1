"""Plays episodes on one env and hands each step to writers."""

import contextlib
import re
from pathlib import Path
from typing import Callable, Iterator, List, NamedTuple, Optional, Sequence

import numpy as np

from trpo_kfac.agents.actor import Actor
from trpo_kfac.agents.agent import Agent
from trpo_kfac.envs.rendering.viewing import Viewed
from trpo_kfac.messages.errors import InputError
from trpo_kfac.playback.writers import FrameWriter, Moment, VideoWriter, Writer
from trpo_kfac.rollouts.episodes import EpisodeTracker

WriterFactory = Callable[[Agent, Path, float], Writer]


class Recorded(NamedTuple):
    stem: Path
    score: float
    length: int


def configured_writers(agent: Agent) -> List[WriterFactory]:
    """Those that the `record` section asks for."""
    config = agent.config.record
    if config.view == "agent" and not agent.has_images:
        raise InputError("This agent sees numbers, not pictures, so record.view=agent has nothing to show. Use full.")
    return [writer for writer, wanted in ((FrameWriter, config.frames), (VideoWriter, config.video)) if wanted]


def moments(agent: Agent, viewed: Viewed, rng: Optional[np.random.Generator]) -> Iterator[Moment]:
    """One episode, to its end or to `record.max_steps`."""
    tracker, actor = EpisodeTracker(viewed.envs, [], "recording"), Actor(agent, 1, rng, viewed.envs)
    observation, lives = tracker.reset(), -np.inf
    for _ in range(agent.config.record.max_steps):
        frame, inputs = viewed.frame() if viewed.frame else None, actor.inputs(observation)
        action = actor.act(inputs).actions
        step = tracker.step(action)
        terminated = bool(step.terminated[0])
        if agent.config.env.end_on_life_loss:
            terminated, lives = terminated or bool(step.info["lives"][0] < lives), step.info["lives"][0]
        yield Moment(frame, observation, inputs, action, float(step.score[0]), float(step.reward[0]), terminated)
        if tracker.finished:
            return
        actor.restart(step.terminated | step.truncated)
        observation = step.observation


def record_episode(
    agent: Agent,
    viewed: Viewed,
    out: Path,
    factories: Sequence[WriterFactory],
    rng: Optional[np.random.Generator] = None,
) -> Recorded:
    """Its files are numbered after whatever is in `out` already."""
    taken = [int(match[1]) for match in (re.match(r"episode_(\d+)", path.name) for path in out.glob("*")) if match]
    stem, scores = out / f"episode_{max(taken, default=-1) + 1}", []
    with contextlib.ExitStack() as stack:
        writers = [stack.enter_context(contextlib.closing(make(agent, stem, viewed.fps))) for make in factories]
        for index, moment in enumerate(moments(agent, viewed, rng)):
            scores.append(moment.score)
            for writer in writers:
                writer.add(index, moment)
    return Recorded(stem, sum(scores), len(scores))
