"""The three forms in which the two libraries save an agent."""

import base64
import contextlib
import io
import json
from typing import Any, Dict, NamedTuple, Optional

import numpy as np

from trpo_kfac.interop.pickles import describe
from trpo_kfac.interop.stable_baselines.torch_files import read_state_dict, unpacked
from trpo_kfac.messages.errors import InputError

_WANTED = ("observation_space", "action_space", "policy", "policy_class", "policy_kwargs")


class Saved(NamedTuple):
    settings: Dict[str, Any]  # the model's attributes. Classes and objects are `Described`.
    arrays: Dict[str, np.ndarray]  # in the library's names; numbered from "0" if the file has none
    is_sb3: bool


def read_saved(data: bytes) -> Optional[Saved]:
    """None if these bytes are neither a zip archive nor a pickle of stable-baselines."""
    if data.startswith(b"PK"):
        return _from_archive(unpacked(data))
    with contextlib.suppress(InputError):
        content = describe(io.BytesIO(data)) if b"observation_space" in data else None
        if isinstance(content, tuple) and len(content) == 2 and isinstance(content[0], dict):
            settings, arrays = content
            named = arrays if isinstance(arrays, dict) else {str(index): each for index, each in enumerate(arrays)}
            return Saved(settings, named, False)
    return None


def _from_archive(files: Dict[str, bytes]) -> Saved:
    if "manifest.npy" in files:
        raise InputError("it is a trpo_kfac checkpoint, which needs no import: use it as a SOURCE.")
    if "data" not in files or not {"policy.pth", "parameters"} & set(files):
        raise InputError("it is a zip archive that `model.save` didn't write. If it holds such a file, unpack it.")
    settings = json.loads(files["data"])
    for name in _WANTED:
        if isinstance(settings.get(name), dict) and ":serialized:" in settings[name]:
            settings[name] = describe(io.BytesIO(base64.b64decode(settings[name][":serialized:"])))
    if "policy.pth" in files:
        return Saved(settings, read_state_dict(files["policy.pth"]), True)
    arrays = unpacked(files["parameters"])
    names = json.loads(files["parameter_list"])
    return Saved(settings, {name: np.load(io.BytesIO(arrays[f"{name}.npy"])) for name in names}, False)
