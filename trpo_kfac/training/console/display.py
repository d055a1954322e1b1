"""What a run prints: how it reads the task, a progress bar on a terminal or plain lines elsewhere, and how it ended."""

import dataclasses
import math
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, Dict, Sequence, Tuple

from tqdm import tqdm

from trpo_kfac.agents.evaluation import half_interval
from trpo_kfac.config import Config
from trpo_kfac.envs.spaces import Space, Spaces
from trpo_kfac.envs.vector import VectorEnv
from trpo_kfac.messages import say, short_score
from trpo_kfac.storage.folder import extra_steps
from trpo_kfac.training.checkpoints import Counters
from trpo_kfac.training.console import notebook
from trpo_kfac.training.console.summary import Explanation, on_extra_steps
from trpo_kfac.training.results import Iteration, RunResult

if TYPE_CHECKING:
    from trpo_kfac.algorithms.learner import Description, Learner

MOST_PARTS = 6  # of an observation, that are listed
_REWARD_SCALES = {
    "return": "divided by the return's running standard deviation",
    "reward": "divided by their running standard deviation",
    "largest": "scaled by the largest return so far",
    "none": "unscaled",
}

SECONDS_BETWEEN_LINES = 5.0
_ENDINGS = {
    "steps": "Finished",
    "target_return": "Reached eval.target_return",
    "callback": "Stopped by a callback",
    "signal": "Stopped by a signal",
    "time_limit": "Stopped at time_limit_minutes",
}


@dataclasses.dataclass
class Display:
    """Its bar is drawn while it is entered."""

    config: Config
    first_step: int
    enabled: bool
    _bar: Any = None
    _said_at: float = -math.inf  # the time of the latest line, where there is no bar
    _evaluation: str = ""  # the latest, which stays in the line until the next

    def __enter__(self) -> "Display":
        counts: Dict[str, Any] = {"total": self.config.steps, "initial": min(self.first_step, self.config.steps)}
        if self.enabled and notebook.is_in_notebook():
            self._bar = tqdm(**counts, file=sys.stdout, miniters=1, **notebook.BAR_OPTIONS)
        elif self.enabled and sys.stderr.isatty():
            self._bar = tqdm(**counts, bar_format="{percentage:3.0f}%|{bar}| {desc}", dynamic_ncols=True, miniters=1)
        return self

    def __exit__(self, *exception: Any) -> None:
        if self._bar is not None:
            self._bar.close()

    def begin(self, learner: "Learner", envs: VectorEnv, spaces: Spaces, path: Path) -> None:
        """Says how the run reads its task. `spaces` are the envs', with what their first frames showed."""
        self.say(f"Training {self.config.algo} on {self.config.env.id} ({envs.num_envs} x {envs.backend}) into {path}")
        self.say(briefing(self.config, spaces, learner.describe()))

    def end(
        self, result: RunResult, counters: Counters, how_to_resume: str, faults: Sequence[str], explanation: Explanation
    ) -> None:
        """A line of steps and scores, and then one for each fault or remark, so that those stand out."""
        is_cut_short = result.reason in ("signal", "time_limit")
        ending = f"{_ENDINGS[result.reason]} after {counters.timesteps:,} steps in {counters.elapsed:,.1f} s."
        ending = " ".join([ending, *on_extra_steps(self.config, extra_steps(result.path))])
        if is_cut_short:
            ending += how_to_resume
        else:
            ending = " ".join([ending, *explanation.baseline]) + _final_score(self.config, result) + _verdict(result)
            ending = "\n".join([ending, *faults, *explanation.remarks])
        if self.enabled and notebook.is_in_notebook():
            notebook.show_result(result.path / "curve.png", ending)
        else:
            self.say(ending)

    def show(self, iteration: Iteration) -> None:
        """The callback that shows an iteration's row."""
        row = iteration.metrics
        total = self.config.steps
        done = min(row["timesteps"], total)
        speed = row["steps_per_second"]
        if math.isfinite(row.get("eval_return_mean", math.nan)):
            self._evaluation = f" eval {row['eval_return_mean']:.1f}"
        limit = self.config.constraint.limit
        cost = "" if limit is None else f"cost {_number(row['cost_mean'], '.4g')} of {limit:g}  "
        score = f"return {_number(row['return_mean'], '.1f')}"
        if self.config.selfplay.enabled:
            shares = "/".join(_number(row[f"random_{name}"], ".0%") for name in ("wins", "draws", "losses"))
            score = f"rating {_number(row['rating'], '.0f')}  against random {shares}"
        text = (
            f"{score}{self._evaluation}  {cost}"
            f"expl.var {_number(row['explained_variance'], '.2f')}  KL {_number(row['kl'], '.2g')}  "
            f"{speed:,.0f} steps/s  {tqdm.format_interval((total - done) / speed)} left"
        )
        if self._bar is not None:
            self._bar.set_description_str(text, refresh=False)
            self._bar.update(done - self._bar.n)
        elif done == total or time.monotonic() - self._said_at >= SECONDS_BETWEEN_LINES:
            self.say(f"{row['timesteps']:,}".rjust(len(f"{total:,}")) + f"/{total:,} steps  {text}")
            self._said_at = time.monotonic()

    def say(self, text: str) -> None:
        if self.enabled:
            say(text)


def _final_score(config: Config, result: RunResult) -> str:
    """A sentence on the final evaluation, or nothing if there was none."""
    row = result.metrics
    score = row.get("eval_return_mean", math.nan)
    if not math.isfinite(score):
        return ""
    count = int(row["eval_episodes"])
    against = " against random play" if config.selfplay.enabled else ""
    cost = f" at a cost of {row['eval_cost_mean']:.4g}" if math.isfinite(row.get("eval_cost_mean", math.nan)) else ""
    episodes = "1 episode" if count == 1 else f"{count} episodes"
    if row["eval_capped"]:
        episodes += f" ({row['eval_capped']:.0f} cut short, so a longer one would score otherwise)"
    if count > 1:
        half = half_interval(row["eval_return_std"], count)
        episodes += f" (95 % interval {short_score(score - half)} to {short_score(score + half)})"
    return f" The final policy scores {short_score(score)}{against}{cost}, over {episodes}."


def _verdict(result: RunResult) -> str:
    if result.limit_met is None:
        return ""
    if not result.limit_met:
        return " The limit is not met."
    return f" The limit is met: with 95 % confidence, the mean cost is at most {result.metrics['cost_bound']:.4g}."


def _number(value: float, layout: str) -> str:
    return format(value, layout) if math.isfinite(value) else "-"


def briefing(config: Config, spaces: Spaces, words: "Description") -> str:
    """The lines with which a run starts: what the policy sees, how it acts, and how it learns."""
    lines = {
        "Sees": _observations(config, spaces.observation),
        **_image_line(config, spaces),
        "Acts": f"{spaces.action}, {_actions(config, spaces.action, words)}",
        "Learns": f"from {words.data}, with {_gamma_text(config)} and rewards {_REWARD_SCALES[config.rewards.scale]}",
        "Explores": words.exploration,
        **_game_line(config, spaces),
        **words.more_lines,
    }
    return "\n".join(f"  {label + ':':<10}{text}" for label, text in lines.items())


def _actions(config: Config, space: Space, words: "Description") -> str:
    clauses = [
        f"Gaussian with {words.box_noise}" if space.low else "",
        "" if space.is_continuous else "each equally likely at first",
        f"each lasts {config.env.action_repeat} steps of the env" if config.env.action_repeat > 1 else "",
    ]
    return "; ".join(filter(None, clauses))


def _gamma_text(config: Config) -> str:
    highest = 1 - 1 / (config.exploration.longest_horizon or 1)
    if highest <= config.gamma:
        return f"gamma {config.gamma:g}"
    return f"gamma {config.gamma:g} to {highest:g} (exploration.longest_horizon)"


def _image_line(config: Config, spaces: Spaces) -> Dict[str, str]:
    if not any(leaf.layout for _, leaf in spaces.observation.leaves()):
        return {}
    seen = "the background changes between episodes; " if spaces.background_changes else ""
    less = "less the warm-up's mean image" if config.inputs.subtract_background else "whole"
    changes = ", as changes between frames (inputs.frame_differences)" if config.inputs.frame_differences else ""
    torso = f"policy.torso={config.policy.torso}"
    return {"Images": f"{seen}{torso} gets them {less} (inputs.subtract_background){changes}"}


def _game_line(config: Config, spaces: Spaces) -> Dict[str, str]:
    if not spaces.agents:
        return {}
    how = "each in turn, against random play and its earlier selves" if config.selfplay.enabled else "with one policy"
    return {"Plays": f"{len(spaces.agents)} agents, {how}; steps and episodes are one agent's"}


def _observations(config: Config, space: Space) -> str:
    parts = [_part(config, path, leaf) for path, leaf in space.leaves()]
    clauses = [
        *parts[:MOST_PARTS],
        f"and {len(parts) - MOST_PARTS} more parts" if len(parts) > MOST_PARTS else "",
        f"the latest {config.inputs.stack} observations" if config.inputs.stack > 1 else "",
        f"what its {config.policy.cell.upper()} keeps of the episode" if config.policy.cell else "",
        f"the policy only {', '.join(config.policy.keys)}" if config.policy.keys else "",
        f"the critic only {', '.join(config.critic.keys)}" if config.critic.keys else "",
    ]
    return "; ".join(filter(None, clauses))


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
