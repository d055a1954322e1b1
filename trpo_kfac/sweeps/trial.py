"""The program that runs one trial: `python -m trpo_kfac.sweeps.trial`, with its order on standard input."""

import json
import os
import shutil
import sys
import threading
from pathlib import Path
from typing import Any, Dict, Optional

import trpo_kfac
from trpo_kfac.config.identity import MACHINE_KEYS
from trpo_kfac.messages.errors import InputError, RunError
from trpo_kfac.rundir import folder


def _exit_with_sweep(scratch: Optional[str]) -> None:
    """The pipe closes when the sweep ends, however that happens. An orphan would keep the run's folder locked."""
    os.read(0, 1)
    if scratch:
        shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


def _run(order: Dict[str, Any]) -> None:
    run, settings = Path(order["run"]), order["settings"]
    machine = {**{name: settings.get(name) for name in MACHINE_KEYS}, "threads": order["threads"]}
    if (run / folder.CONFIG).exists():
        trpo_kfac.resume(run, machine)
    else:
        trpo_kfac.train(settings, machine, run)


def main() -> int:
    order = json.loads(sys.stdin.buffer.readline())
    threading.Thread(target=_exit_with_sweep, args=(order["scratch"],), daemon=True).start()
    try:
        _run(order)
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
