"""The arrays of a state dict that `torch.save` wrote."""

import io
import zipfile
from typing import Any, Dict

import numpy as np

from trpo_kfac.interop import pickles
from trpo_kfac.messages.errors import InputError

_STORAGES = {"torch.FloatStorage": "<f4", "torch.DoubleStorage": "<f8", "torch.LongStorage": "<i8"}


def unpacked(data: bytes) -> Dict[str, bytes]:
    """A zip archive's files, by name."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > pickles.MAX_BYTES:
            raise InputError(f"it unpacks to more than the {pickles.MAX_BYTES // 2**20} MB that `import` reads.")
        return {name: archive.read(name) for name in archive.namelist()}


def read_state_dict(data: bytes) -> Dict[str, np.ndarray]:
    if data.startswith(b"PK"):
        files = {name.partition("/")[2]: content for name, content in unpacked(data).items()}
        tensors = pickles.describe(io.BytesIO(files["data.pkl"]))
        return {name: _array(tensor, files[f"data/{_storage(tensor)[2]}"]) for name, tensor in tensors.items()}
    # Before PyTorch 1.6: three pickles about the file, the tensors, the storages' keys, and then each one's bytes.
    stream = io.BytesIO(data)
    *_, tensors, keys = (pickles.describe(stream) for _ in range(5))
    dtypes, storages = {_storage(tensor)[2]: _dtype(tensor) for tensor in tensors.values()}, {}
    for key in keys:
        storages[key] = stream.read(int.from_bytes(stream.read(8), "little") * dtypes[key].itemsize)
    return {name: _array(tensor, storages[_storage(tensor)[2]]) for name, tensor in tensors.items()}


def _storage(tensor: pickles.Described) -> Any:
    """The word "storage", its type, its key, and more."""
    return tensor.arguments[0]


def _dtype(tensor: pickles.Described) -> np.dtype:
    name = _storage(tensor)[1].name
    if name not in _STORAGES:
        raise InputError(f"its weights are of the type {name}. Save them as float32.")
    return np.dtype(_STORAGES[name])


def _array(tensor: pickles.Described, data: bytes) -> np.ndarray:
    (_, offset, shape, strides), dtype = tensor.arguments[:4], _dtype(tensor)
    steps = [stride * dtype.itemsize for stride in strides]
    view: np.ndarray = np.ndarray(shape, dtype, data, offset * dtype.itemsize, steps)  # NumPy checks the bounds
    if view.nbytes > len(data):
        raise ValueError("a tensor is larger than its storage")
    return view.copy()
