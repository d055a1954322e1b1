"""A user's own Python files: importing one by its path, and noticing that it has changed."""

import hashlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, Dict, Optional, Set

from trpo_kfac.messages import say

_folders: Set[Path] = set()  # of the files that were imported by their paths
_digests: Dict[Path, str] = {}  # of each file, as this process runs it


def import_file(file: Path) -> ModuleType:
    name = f"{file.stem}_{hashlib.sha256(os.fsencode(file)).hexdigest()[:8]}"
    if name not in sys.modules:
        _prefer_neighbours(file.parent)
        _digests[file] = _digest(file)
        spec: Any = importlib.util.spec_from_file_location(name, str(file))
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def source_digest(path: str) -> Optional[str]:
    """A short hash of the code that an import path names. None if it names none, or a module that isn't loaded."""
    location = path.rpartition(":")[0]
    found = location if location.endswith(".py") else getattr(sys.modules.get(location), "__file__", None)
    if not (found and os.path.isfile(found)):
        return None
    file = Path(found).resolve()
    now = _digest(file)
    if location.endswith(".py") and file not in _digests:  # not imported yet
        return now
    if _digests.setdefault(file, now) != now:
        say(f"warning: {location} has changed, but this process runs the code it first imported. Restart Python.")
    return _digests[file]


def _digest(file: Path) -> str:
    files = sorted(file.parent.rglob("*.py")) if file.name == "__init__.py" else [file]
    return hashlib.sha256(b"".join(each.read_bytes() for each in files if each.is_file())).hexdigest()[:16]


def _prefer_neighbours(folder: Path) -> None:
    """Lets a file import its neighbours, also where an earlier file's folder has modules of the same names."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    for other in _folders - {folder}:
        names = {path.stem for path in [*folder.glob("*.py"), *(each.parent for each in folder.glob("*/*.py"))]}
        for name, module in list(sys.modules.items()):
            top = name.partition(".")[0]
            if top in names and str(getattr(module, "__file__", "")).startswith(str(other / top)):
                del sys.modules[name]
        if str(other) in sys.path[: sys.path.index(str(folder))]:
            sys.path.remove(str(folder))
            sys.path.insert(sys.path.index(str(other)), str(folder))
    _folders.add(folder)
