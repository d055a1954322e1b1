"""Calls the callbacks after each iteration: first the trainer's own, and then the user's."""

from pathlib import Path
from typing import Any, Callable, List, Sequence

from trpo_kfac.agents.policy import Policy
from trpo_kfac.config.code.user_files import function_digest
from trpo_kfac.messages import InputError, say
from trpo_kfac.storage.logs.columns import Metrics, with_own_columns
from trpo_kfac.training.callbacks.notices import Adviser, DivergenceGuard, Notices
from trpo_kfac.training.callbacks.stored import all_callbacks, import_path
from trpo_kfac.training.checkpoints import RunState
from trpo_kfac.training.console.display import Display
from trpo_kfac.training.environments import Environments
from trpo_kfac.training.results import Callback, Iteration


class CallbackChain:
    def __init__(self, state: RunState, envs: Environments, display: Display, users: Sequence[Callback]) -> None:
        agent = state.learner.agent
        self._policy, self._state = Policy(agent, agent.config.seed), state
        own: List[Callback] = [Notices(agent, display.say), display.show, Adviser(state.learner), DivergenceGuard()]
        if envs.viewed:
            from trpo_kfac.training.callbacks.recorder import Recorder  # it imports TensorFlow

            own.append(Recorder(agent, envs.viewed))
        self._callbacks, self._has_warned_of_metrics = [*own, *all_callbacks(agent.config.callbacks, users)], False
        state.callbacks = sorted(map(function_digest, self._callbacks[len(own) :]))
        state.unnamed_callbacks = [
            getattr(each, "__name__", type(each).__name__) for each in users if not import_path(each)
        ]

    def call(self, row: Metrics, path: Path, amend: Callable[[Metrics, Sequence[str]], None]) -> bool:
        """Whether any of them asks to stop. What they log joins `row`, and goes to `amend`."""
        logged: Metrics = {}
        try:
            answers = [self._call(callback, row, logged, path) for callback in self._callbacks]
        finally:
            if logged:
                row.update(logged)
                amend(row, list(logged))
        return any(answers)

    def _call(self, callback: Callback, row: Metrics, logged: Metrics, path: Path) -> Any:
        def log(name: str, value: float) -> None:
            if not is_open:
                raise InputError("This Iteration is over, and its row is closed. Use the one that the callback gets.")
            logged[name] = with_own_columns(row, {name: value}, "A callback")[name]

        before, is_open = {**row, **logged}, True
        metrics, control = dict(before), self._state.env_control
        changes = control.changes
        answer = callback(Iteration(metrics, self._policy, path, control, log))
        is_open = False
        if control.changes > changes:
            self._state.begin_stage(function_digest(callback))
        changed = [name for name, value in metrics.items() if before.get(name) is not value]
        if changed and not self._has_warned_of_metrics:
            self._has_warned_of_metrics = True
            say(
                f"warning: a callback set metrics[{changed[0]!r}], which has no effect: the row is logged already. "
                "To add a column, call iteration.log(name, value)."
            )
        return answer
