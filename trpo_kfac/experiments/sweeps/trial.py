"""The program that runs one trial: `python -m trpo_kfac.experiments.sweeps.trial`, with a request on standard input.

It writes its outcome as JSON to the file descriptor that the request names. A trial can fail before it has a folder,
so run.json can't carry that.
"""

import json
import os
import shutil
import sys
import threading
import traceback
from pathlib import Path
from typing import Any, Dict, Optional

import trpo_kfac
from trpo_kfac.config import KEYS, MACHINE_KEYS, anchored, flat_values, load_config
from trpo_kfac.config.code import stored_paths, trust
from trpo_kfac.messages import RESUME_ADVICE, InputError, RunError, gist, one_line
from trpo_kfac.storage import folder
from trpo_kfac.system.garbage import collect_seldom


def _exit_with_sweep(scratch: Optional[str]) -> None:
    """Ends this process when the sweep's end closes its pipe. An orphan would keep the run's folder locked."""
    os.read(0, 1)
    if scratch:
        shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


def _run(request: Dict[str, Any]) -> None:
    run = Path(request["run"])
    settings = request["settings"]
    machine = {**{name: settings.get(name, KEYS[name].default) for name in MACHINE_KEYS}, "threads": request["threads"]}
    trust.remember(flat_values(anchored(load_config(settings))))  # the sweep's command named it, maybe on another node
    if request["home"]:
        stored_paths.stand_in(run, request["home"])
    if (run / folder.CONFIG).exists():
        trpo_kfac.resume(run, machine)
    else:
        trpo_kfac.train(settings, machine, run)


def main() -> int:
    collect_seldom()
    request = json.loads(sys.stdin.buffer.readline())
    threading.Thread(target=_exit_with_sweep, args=(request["scratch"],), daemon=True).start()
    failure = None
    try:
        _run(request)
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        failure = gist(str(error).partition(RESUME_ADVICE)[0])
    except Exception as error:
        traceback.print_exc()
        failure = one_line(error)
    os.write(request["outcome"], json.dumps({"failure": failure}).encode("ascii"))
    return int(failure is not None)


if __name__ == "__main__":
    sys.exit(main())
