"""Whatever goes wrong inside an env becomes a message that names the env."""

from typing import Any, Callable

from trpo_kfac.envs.python.contract import ExitsRaise
from trpo_kfac.envs.python.watchdog import Watchdog
from trpo_kfac.messages import InputError, RunError, SignalExit, users_traceback


class EnvError(RunError):
    """The env's own code has raised an exception."""


class Guard:
    def __init__(self, watchdog: Watchdog, name: Callable[[], str], place: Callable[[], str]) -> None:
        """`name` gives the env that was called last, and `place` says where that one is."""
        self._watchdog, self._name, self._place = watchdog, name, place

    def __call__(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            with self._watchdog, ExitsRaise():
                return function(*arguments)
        except (RunError, SignalExit):
            raise
        except InputError as error:
            raise InputError(f"{self._place()}: {error}") from None
        except SystemExit as error:
            raise RunError(
                f"{self._place()}: it called exit({error.code!r}). An env must not end the program."
            ) from None
        except Exception as error:
            raise EnvError(f"{self._name()} raised an exception:\n{users_traceback(error)}") from error
