"""Claims a run's folder, and keeps its config and its record of commands and versions."""

import collections
import contextlib
import fcntl
import itertools
import json
import os
import platform
import re
import sys
import time
from pathlib import Path
from typing import Any, Counter, Dict, Iterator, List, NamedTuple, Optional, Sequence

from trpo_kfac.config import TASK_KEYS, Config, nested_values, yaml_text
from trpo_kfac.config.code.stored_paths import CODE_KEYS, entries, relative_to, without_absolute_paths
from trpo_kfac.config.code.user_files import source_digest
from trpo_kfac.messages import InputError, RunError, say_once
from trpo_kfac.storage.atomic import PARTIAL_SUFFIX, write_json, write_text

FOLDER_VERSION = 1
CONFIG, RECORD, LOCK = "config.yaml", "run.json", ".lock"
_PACKAGES = ("trpo_kfac", "tensorflow", "numpy", "scipy", "gym", "gymnasium", "mujoco", "envpool")


def new_default_folder(config: Config) -> Path:
    """Make runs/<env>_<algo>_seed<seed>_<time>, with a number after it if that is taken."""
    env, algo = (re.sub(r"[^\w.-]+", "-", name.rpartition(":")[2]) for name in (config.env.id, config.algo))
    stem = f"{env}_{algo}_seed{config.seed}_{time.strftime('%Y%m%d-%H%M%S')}"
    for number in itertools.count(1):
        path = Path("runs", stem if number == 1 else f"{stem}_{number}")
        with _writable(path), contextlib.suppress(FileExistsError):
            path.mkdir(parents=True)
            break
    return path


def is_content(name: str) -> bool:
    """False for the lock and for a half-written file, so that a folder with only those counts as empty."""
    return name != LOCK and not name.endswith(PARTIAL_SUFFIX)


def require_unused(path: Path) -> None:
    if os.path.isfile(path):
        raise InputError(f"{path} is a file. --out takes a new or empty folder.")
    if os.path.exists(path / CONFIG) and os.path.exists(path / LOCK):
        raise InputError(f"{path} already holds a run. Continue it with `trpo-kfac resume`, or choose another --out.")
    if os.path.isdir(path) and any(map(is_content, os.listdir(path))):
        raise InputError(f"{path} is not empty, and nothing in it will be overwritten. Choose a new or empty --out.")


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Makes the folder, and keeps other processes from writing it. The system drops the lock however this one ends."""
    with _writable(path):
        path.mkdir(parents=True, exist_ok=True)
        file = (path / LOCK).open("ab")
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Windows lacks this, and so is not supported
        except (BlockingIOError, PermissionError):
            raise InputError(f"{path} is in use by another process. Wait for that run, or stop it.") from None
        except OSError as error:
            say_once(f"warning: {path} can't be locked ({error.strerror}). Start only one command at a time in it.")
        yield


class FolderGuard:
    """Notices that a run's locked folder has been removed, moved or replaced."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = os.stat(path / LOCK)  # while it is open, no other file gets its inode

    def holds(self) -> bool:
        """Whether the path still leads to the folder that was locked."""
        try:
            return os.path.samestat(self._lock, os.stat(self._path / LOCK))
        except (FileNotFoundError, NotADirectoryError):
            return False

    def require(self) -> None:
        if not self.holds():
            raise RunError(
                f"{self._path} was removed, moved or replaced while this run was writing to it, so the run has "
                "stopped. If it was moved, resume it there."
            )


def read_record(path: Path) -> Dict[str, Any]:
    """Reads run.json. A missing or damaged one counts as empty, because a run can continue without it."""
    try:
        record = json.loads((path / RECORD).read_bytes())
        version = int(record["version"])
        record["commands"] = list(record["commands"])
    except (OSError, ValueError, KeyError, TypeError):
        return {"version": FOLDER_VERSION, "commands": []}
    if version > FOLDER_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads {FOLDER_VERSION}. Upgrade trpo_kfac."
        )
    return record


class Command(NamedTuple):
    """One `train` or `resume`, as run.json holds it."""

    argv: Sequence[str]  # its own arguments, and never those of a program that calls it
    from_iteration: int
    changed: Sequence[str]  # the keys that a resume has changed
    lost_replay: bool  # whether it resumed without all of its replay buffer
    backend: str
    env_digest: Optional[str]
    weights_digest: Optional[str] = None  # of those that `init_from` gave
    dataset_checksum: Optional[int] = None  # of the datasets that the run learns from


def record_start(path: Path, config: Config, command: Command) -> None:
    """Writes config.yaml, and adds the command to run.json. That keeps the config too, because users edit the file."""
    record = read_record(path)
    settings = nested_values(config)
    versions = {name: getattr(sys.modules[name], "__version__", None) for name in _PACKAGES if name in sys.modules}
    method_keys = set(CODE_KEYS) - {"env.id", "eval.env_id", "callbacks"}
    digests = [source_digest(text) for key, text in entries(settings) if key in method_keys]
    record["commands"].append(
        {
            **command._asdict(),
            "argv": [without_absolute_paths(word, path) for word in command.argv],
            "started": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            "code_digests": [digest for digest in digests if digest],
            "versions": {"python": platform.python_version(), **versions},
        }
    )
    record["config"] = relative_to(path, settings)
    write_text(path / CONFIG, yaml_text.dump(record["config"]))
    write_json(path / RECORD, record)
    for folder in (path, path / "checkpoints", path / "replay"):
        for leftover in filter(Path.is_file, folder.glob(f".*{PARTIAL_SUFFIX}")):
            leftover.unlink()


def record_failure(path: Path, message: str) -> None:
    """Note why the latest command failed."""
    add_to_command(path, failure=without_absolute_paths(message, path))


def add_to_command(path: Path, **entries: Any) -> None:
    """Adds to the latest command's entry, if the disk allows."""
    record = read_record(path)
    with contextlib.suppress(OSError, IndexError):
        record["commands"][-1].update(entries)
        write_json(path / RECORD, record)


def extra_steps(path: Path) -> Dict[str, int]:
    """The env steps that `steps` doesn't count, by activity, over all commands."""
    counts: Counter[str] = collections.Counter()
    for entry in read_record(path)["commands"]:
        counts.update(entry.get("extra_steps", {}))
    return dict(counts)


def random_return(path: Path) -> Optional[float]:
    """The latest score of random play, unless a resume has changed the env since."""
    scores = [entry["random_return"] for entry in _commands_on_this_env(path) if "random_return" in entry]
    return scores[-1] if scores else None


def iteration_of_last_change(path: Path) -> int:
    """From which the run has had its present env."""
    return next((entry.get("from_iteration", 0) for entry in _commands_on_this_env(path)), 0)


def _commands_on_this_env(path: Path) -> List[Dict[str, Any]]:
    commands = read_record(path)["commands"]
    of_the_env = {*TASK_KEYS, "env.wrappers", "env.action_repeat"}
    changing = [index for index, entry in enumerate(commands) if of_the_env & set(entry.get("changed", ()))]
    return commands[max(changing, default=0) :]


def changed_keys(path: Path) -> List[str]:
    """The keys of the task and the method that differ within the run's logs. A longer `steps` is not among them."""
    return sorted({key for entry in read_record(path)["commands"] for key in entry.get("changed", ())})


def read_failure(path: Path) -> str:
    """Why the latest command failed; empty if it didn't, or couldn't say."""
    return str([{}, *read_record(path)["commands"]][-1].get("failure", ""))


@contextlib.contextmanager
def _writable(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Can't write to {path}: {error.strerror}. Choose another folder, or make room.") from None
