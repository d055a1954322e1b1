"""What a run prints: how it reads the task, a progress bar on a terminal or plain lines elsewhere, and how it ended."""

import math
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, Dict, Optional, Tuple

from tqdm import tqdm

from trpo_kfac.agents.evaluation import half_interval
from trpo_kfac.config import Config
from trpo_kfac.envs.spaces import Space, Spaces
from trpo_kfac.envs.vector import VectorEnv
from trpo_kfac.messages import say, short_score
from trpo_kfac.training.checkpoints import Counters
from trpo_kfac.training.console import notebook
from trpo_kfac.training.results import Iteration, RunResult

if TYPE_CHECKING:
    from trpo_kfac.algorithms.learner import Learner

SECONDS_BETWEEN_LINES = 5.0
_ENDINGS = {
    "steps": "Finished",
    "target_return": "Reached eval.target_return",
    "callback": "Stopped by a callback",
    "signal": "Stopped by a signal",
    "time_limit": "Stopped at time_limit_minutes",
}


class Display:
    """Its bar is drawn while it is entered."""

    def __init__(self, config: Config, done: int, enabled: bool) -> None:
        self._config, self._total, self._done, self._enabled = config, config.steps, done, enabled
        self._bar: Any = None
        self._cell: Optional[notebook.Bar] = None
        self._unsaid: Optional[str] = None
        self._said_at = -math.inf
        self._evaluation = ""

    def __enter__(self) -> "Display":
        if self._enabled and notebook.is_in_notebook():
            self._cell = self._bar = notebook.Bar(self._total, min(self._done, self._total))
        elif self._enabled and sys.stderr.isatty():
            layout, done = "{percentage:3.0f}%|{bar}| {desc}", min(self._done, self._total)
            self._bar = tqdm(total=self._total, initial=done, bar_format=layout, dynamic_ncols=True, miniters=1)
        return self

    def __exit__(self, *exception: Any) -> None:
        if self._bar is not None:
            self._bar.close()
        self._flush()

    def begin(self, learner: "Learner", envs: VectorEnv, spaces: Spaces, path: Path) -> None:
        """`spaces` are the envs', with what their first frames showed."""
        config = self._config
        self.say(f"Training {config.algo} on {config.env.id} ({envs.num_envs} x {envs.backend}) into {path}")
        self.say(briefing(config, spaces, learner.describe()))

    def end(self, result: RunResult, counters: Counters, how_to_resume: str) -> None:
        ending = f"{_ENDINGS[result.reason]} after {counters.timesteps:,} steps in {counters.elapsed:,.1f} s."
        if result.reason in ("signal", "time_limit"):
            ending += how_to_resume
        else:
            ending += _final_score(self._config, result) + _verdict(result)
        if self._cell:
            self._cell.show_result(result.path / "curve.png", ending)
        else:
            self.say(ending)

    def show(self, iteration: Iteration) -> None:
        row = iteration.metrics
        done, speed = min(row["timesteps"], self._total), row["steps_per_second"]
        if math.isfinite(row.get("eval_return_mean", math.nan)):
            self._evaluation = f" eval {_number(row['eval_return_mean'], '.1f')}"
        limit = self._config.constraint.limit
        cost = "" if limit is None else f"cost {_number(row['cost_mean'], '.4g')} of {limit:g}  "
        score = f"return {_number(row['return_mean'], '.1f')}"
        if self._config.selfplay.enabled:
            shares = "/".join(_number(row[f"random_{name}"], ".0%") for name in ("wins", "draws", "losses"))
            score = f"rating {_number(row['rating'], '.0f')}  against random {shares}"
        text = (
            f"{score}{self._evaluation}  {cost}"
            f"expl.var {_number(row['explained_variance'], '.2f')}  KL {_number(row['kl'], '.4f')}  "
            f"{speed:,.0f} steps/s  {tqdm.format_interval((self._total - done) / speed)} left"
        )
        if self._bar is not None:
            self._bar.set_description_str(text, refresh=False)
            self._bar.update(done - self._bar.n)
        elif self._enabled:
            self._unsaid = f"{row['timesteps']:>{len(f'{self._total:,}')},}/{self._total:,} steps  {text}"
            if time.monotonic() - self._said_at >= SECONDS_BETWEEN_LINES:
                self._flush()

    def say(self, text: str) -> None:
        if self._enabled:
            say(text)

    def _flush(self) -> None:
        if self._unsaid:
            say(self._unsaid)
        self._unsaid, self._said_at = None, time.monotonic()


def _final_score(config: Config, result: RunResult) -> str:
    row = result.metrics
    if not math.isfinite(row.get("eval_return_mean", math.nan)):
        return ""
    count, capped = int(row["eval_episodes"]), int(row["eval_capped"])
    against = " against random play" * config.selfplay.enabled
    cost = f" at a cost of {row['eval_cost_mean']:.4g}" if math.isfinite(row.get("eval_cost_mean", math.nan)) else ""
    episodes = f"{count} episode{'s' * (count != 1)}" + f" ({capped} cut short)" * bool(capped)
    score, interval = row["eval_return_mean"], ""
    if count > 1:
        half = half_interval(row["eval_return_std"], count)
        interval = f" (95 % interval {short_score(score - half)} to {short_score(score + half)})"
    return f" The final policy scores {short_score(score)}{against}{cost}, over {episodes}{interval}."


def _verdict(result: RunResult) -> str:
    if result.limit_met is None:
        return ""
    if not result.limit_met:
        return " The limit is not met."
    return f" The limit is met: with 95 % confidence, the mean cost is at most {result.metrics['cost_bound']:.4g}."


def _number(value: float, layout: str) -> str:
    return format(value, layout) if math.isfinite(value) else "-"


if TYPE_CHECKING:
    from trpo_kfac.algorithms.learner import Description

MOST_PARTS = 6
_REWARD_SCALES = {
    "return": "divided by the return's running standard deviation",
    "reward": "divided by their running standard deviation",
    "largest": "scaled by the largest return so far",
    "none": "unscaled",
}


def briefing(config: Config, spaces: Spaces, words: "Description") -> str:
    starts = [f"Gaussian with {words.box_noise}"] * bool(spaces.action.low)
    start = "; ".join(starts + ["each equally likely at first"] * (not spaces.action.is_continuous))
    repeat = config.env.action_repeat
    lines = {
        "Sees": _observations(config, spaces.observation),
        **_image_line(config, spaces),
        "Acts": f"{spaces.action}, {start}" + f"; each lasts {repeat} steps of the env" * (repeat > 1),
        "Learns": f"from {words.data}, with {_gamma_text(config)} and rewards {_REWARD_SCALES[config.rewards.scale]}",
        "Explores": words.exploration,
        **_game_line(config, spaces),
        **words.more_lines,
    }
    return "\n".join(f"  {label + ':':<10}{text}" for label, text in lines.items())


def _gamma_text(config: Config) -> str:
    highest = 1 - 1 / (config.exploration.longest_horizon or 1)
    if highest <= config.gamma:
        return f"gamma {config.gamma:g}"
    return f"gamma {config.gamma:g} to {highest:g} (exploration.longest_horizon)"


def _image_line(config: Config, spaces: Spaces) -> Dict[str, str]:
    if not any(leaf.layout for _, leaf in spaces.observation.leaves()):
        return {}
    seen = "the background changes between episodes; " * spaces.background_changes
    less = "less the warm-up's mean image" if config.inputs.subtract_background else "whole"
    changes = ", as changes between frames (inputs.frame_differences)" * config.inputs.frame_differences
    torso = f"policy.torso={config.policy.torso}"
    return {"Images": f"{seen}{torso} gets them {less} (inputs.subtract_background){changes}"}


def _game_line(config: Config, spaces: Spaces) -> Dict[str, str]:
    if not spaces.agents:
        return {}
    how = "each in turn, against random play and its earlier selves" if config.selfplay.enabled else "with one policy"
    return {"Plays": f"{len(spaces.agents)} agents, {how}; steps and episodes are one agent's"}


def _observations(config: Config, space: Space) -> str:
    parts = [_part(config, path, leaf) for path, leaf in space.leaves()]
    more = [f"and {len(parts) - MOST_PARTS} more parts"] * (len(parts) > MOST_PARTS)
    past = [f"the latest {config.inputs.stack} observations"] * (config.inputs.stack > 1)
    memory = [f"what its {config.policy.cell.upper()} keeps of the episode"] if config.policy.cell else []
    views = (("policy", config.policy.keys), ("critic", config.critic.keys))
    keys = [f"the {network} only {', '.join(own)}" for network, own in views if own]
    return "; ".join(parts[:MOST_PARTS] + more + past + memory + keys)


def _part(config: Config, path: Tuple[Any, ...], leaf: Space) -> str:
    name = "".join(f"[{key!r}]" for key in path)
    if leaf.layout:
        reading = " (env.image.layout=flat reads it as numbers)"
    elif leaf.categories:
        reading = ", one-hot"
    else:
        reading = ", standardised" if leaf.kind == "Box" and config.inputs.normalize else ", as it is"
    if leaf.kind == "Box" and len(leaf.shape) > 1 and not leaf.layout and config.env.image.layout == "auto":
        reading += " (to read it as an image, set env.image.layout)"
    return f"{name} {leaf}{reading}".lstrip()
