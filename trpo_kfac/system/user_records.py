"""Small notes that belong to this user on this machine, and that a shared run folder must not carry."""

import contextlib
import hashlib
import os
from pathlib import Path
from typing import Optional


def key_of(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:24]


def write(kind: str, key: str, text: str = "") -> None:
    """Where the home folder can't be written, nothing is noted."""
    with contextlib.suppress(OSError):
        _folder(kind).mkdir(0o700, parents=True, exist_ok=True)
        if read(kind, key) != text:
            (_folder(kind) / key).write_bytes(os.fsencode(text))


def read(kind: str, key: str) -> Optional[str]:
    with contextlib.suppress(OSError):
        return os.fsdecode((_folder(kind) / key).read_bytes()) if key.isalnum() else None
    return None


def _folder(kind: str) -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "trpo_kfac", kind)
