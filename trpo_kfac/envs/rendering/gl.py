"""One headless OpenGL context for the whole process."""

import ctypes.util
import functools
import importlib
import os
from typing import Any

from trpo_kfac.messages import InputError, one_line, silenced

_LIBRARIES = {"osmesa": "OSMesa", "egl": "EGL"}
_REMEDY = "Install OSMesa (Debian and Ubuntu: apt-get install libosmesa6; Fedora: dnf install mesa-libOSMesa)"


def backend() -> str:
    chosen = os.environ.get("MUJOCO_GL", "").strip().lower() or os.environ.get("PYOPENGL_PLATFORM", "").lower()
    found = [name for name, library in _LIBRARIES.items() if ctypes.util.find_library(library)]
    if not chosen and not found and not os.environ.get("DISPLAY"):
        raise InputError(f"MuJoCo can't render: there is no OpenGL library and no display. {_REMEDY}.")
    return chosen or (found[0] if found else "glfw")


def render_in_one_thread() -> None:
    """Mesa's threads cost more than they save on small frames. It reads this when the context is made."""
    os.environ.setdefault("LP_NUM_THREADS", "0")


@functools.lru_cache(maxsize=None)
def context() -> Any:
    """It is never freed: after one context is freed, the next can render blank frames."""
    name = backend()
    try:
        with silenced():
            made = importlib.import_module(f"mujoco.{name}").GLContext(1, 1)
            made.make_current()
    except Exception as error:
        raise InputError(
            f"MuJoCo can't render through '{name}': {one_line(error)}. {_REMEDY}, and unset MUJOCO_GL."
        ) from error
    made.free = lambda: None  # at exit, PyOpenGL is gone before this object is
    return made
