"""A camera for any env that can be rendered: call it for a uint8 frame [H, W, 3]."""

import inspect
import os
import types
from typing import Any, Optional, Tuple, Union

import numpy as np
from PIL import Image

from trpo_kfac.config.schema import ImageConfig
from trpo_kfac.envs.rendering.mujoco_camera import MujocoCamera
from trpo_kfac.envs.wrappers.adapter import Adapter
from trpo_kfac.messages import InputError, brief, one_line

_HEADLESS_PYGAME = {
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
    "SDL_AUDIODRIVER": "dummy",
    "SDL_NO_SIGNAL_HANDLERS": "1",
}


class RenderCamera:
    """The env's own `render`, resized if a size is given."""

    def __init__(self, env: Any, size: Optional[int]) -> None:
        for name, value in _HEADLESS_PYGAME.items():
            os.environ.setdefault(name, value)
        if not {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ):
            os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        self._env = env
        self._size = size
        inner = getattr(env, "unwrapped", env)
        takes_mode = callable(getattr(inner, "render", None)) and "mode" in inspect.signature(inner.render).parameters
        self._arguments = {"mode": "rgb_array"} if takes_mode else {}
        if not takes_mode and getattr(inner, "render_mode", None) is None:
            inner.render_mode = "rgb_array"

    def __call__(self) -> np.ndarray:
        advice = "It needs a render() that returns an RGB array."
        try:
            frame = self._env.render(**self._arguments)
        except Exception as error:
            raise InputError(f"The env can't be rendered: {one_line(error)}. {advice}") from error
        if not isinstance(frame, np.ndarray) or frame.ndim not in (2, 3):
            raise InputError(f"The env can't be rendered: render() gave {brief(frame)}. {advice}")
        if frame.dtype.kind == "f" and frame.max() <= 1:
            frame = np.rint(255 * frame)
        picture = Image.fromarray(frame.astype(np.uint8)).convert("RGB")
        return np.asarray(picture.resize((self._size, self._size), Image.Resampling.BOX) if self._size else picture)

    def close(self) -> None:
        """It holds nothing."""


Camera = Union[MujocoCamera, RenderCamera]


def agent_camera(adapter: Adapter, config: ImageConfig) -> Camera:
    """The camera of `env.pixels`: small and fast."""
    simulation, camera = _simulation(adapter.unwrapped, config.camera)
    if simulation is not None:
        return MujocoCamera(simulation, config.size, camera, fast=True, smooth=config.smooth)
    if config.camera:
        raise InputError("env.image.camera names a camera of a MuJoCo model, and this env has none. Leave it out.")
    return RenderCamera(adapter.env, config.size)


def full_camera(adapter: Adapter, mujoco_size: int, name: Optional[str]) -> Camera:
    """The camera of recordings, with shadows and smooth edges."""
    simulation, camera = _simulation(adapter.unwrapped, name)
    if simulation is not None:
        return MujocoCamera(simulation, mujoco_size, camera, fast=False, smooth=True)
    return RenderCamera(adapter.env, None)


def _simulation(env: Any, camera: Optional[str]) -> Tuple[Any, Optional[str]]:
    """The holder of MuJoCo's model and data, or None, and the camera's name. dm_control's default is its first."""
    model: Any = getattr(getattr(getattr(env, "physics", None), "model", None), "ptr", None)
    if type(model).__name__ == "MjModel":
        simulation = types.SimpleNamespace(model=model, data=env.physics.data.ptr)
        return simulation, camera or (model.camera(0).name if model.ncam else None)
    is_mujoco = type(getattr(env, "model", None)).__name__ == "MjModel" and hasattr(env, "data")
    return env if is_mujoco else None, camera
