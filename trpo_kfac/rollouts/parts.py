"""What a feature adds to a run, in place of a subclass: a part of the learner, or a callback of the trainer."""

from typing import Any, Dict, Mapping, Sequence

from trpo_kfac.rollouts.trajectory import Trajectory
from trpo_kfac.storage.logs.columns import Metrics


class Stored:
    """Checkpoints keep its state under its name, unless that state is empty."""

    def state(self) -> Dict[str, Any]:
        return {}

    def load_state(self, state: Dict[str, Any]) -> None:
        """Not called if the checkpoint has no entry for it, as when a resume adds the feature."""

    def forget_task(self) -> None:
        """Called after `load_state` if the resume has changed the task."""


class Part(Stored):
    """A learner is given it before the graph is finalised."""

    description: Mapping[str, str] = {}  # lines for the run's briefing, by their first word
    columns: Mapping[str, float] = {}  # of progress.csv, for the latest update

    def inherited(self, state: Dict[str, Any], changed: Sequence[str]) -> Dict[str, Any]:
        """What to load under `init_from`, given the source's state and the keys that differ since."""
        return state


class StoredCallback(Stored):
    """The trainer calls these methods in the order below. Those that return `Metrics` add to the iteration's row."""

    def begin(self) -> None:
        """Once the agent has its first weights. Nothing is written yet, so it may refuse the run."""

    def before_update(self, batch: Trajectory) -> Trajectory:
        """The batch for the learner. In a copy, the episodes may get a `proxy_score`."""
        return batch

    def after_update(self, timesteps: int) -> Metrics:
        return {}

    def evaluate(self, iteration: int, is_last: bool) -> Metrics:
        """It may play episodes. The row is logged even if that fails."""
        return {}

    def before_early_stop(self, iteration: int) -> Metrics:
        """If a user's callback or `eval.target_return` would end the run at this iteration."""
        return {}

    def report(self) -> None:
        """Say what the user should know of a run that has ended."""


def states_of(named: Mapping[str, Stored]) -> Dict[str, Any]:
    states = {name: each.state() for name, each in named.items()}
    return {name: state for name, state in states.items() if state}


def load_states(named: Mapping[str, Stored], states: Mapping[str, Any]) -> None:
    for name, each in named.items():
        if name in states:
            each.load_state(states[name])
