"""Renders a MuJoCo env headless, straight at the size that is wanted."""

import copy
import hashlib
import weakref
from typing import Any, Dict, NamedTuple, Optional, Tuple

import numpy as np

from trpo_kfac.envs.rendering import gl
from trpo_kfac.messages import InputError, nearest


class View(NamedTuple):
    look_at: Tuple[float, float, float]
    distance: float
    elevation: float = 0.0
    follows: Tuple[float, float] = (0, 0)  # the share of the robot's x and y that the camera moves along
    thickened: Tuple[Tuple[str, float], ...] = ()  # geoms drawn with a larger radius; the physics is untouched


# Close enough that the joints show at 42 x 42. The tasks' own cameras are much further away.
# The pendulums' cameras lag the cart, so that its position shows. Reacher's target would be smaller than a pixel.
VIEWS = {
    "InvertedPendulum": View((0, 0, 0.3), 1.25, follows=(0.6, 0)),
    "InvertedDoublePendulum": View((0, 0, 0.6), 2.0, follows=(0.4, 0)),
    "Reacher": View(
        (0, 0, 0), 0.58, -90, thickened=(("target", 2.8), ("link0", 1.6), ("link1", 1.6), ("fingertip", 2.2))
    ),
    "Pusher": View((0.2, -0.3, -0.2), 1.7, -70),
    "HalfCheetah": View((0, 0, 0.5), 2.2, -8, (1, 0)),
    "Hopper": View((0, 0, 0.85), 2.3, -8, (1, 0)),
    "Walker2d": View((0, 0, 0.85), 2.3, -8, (1, 0)),
    "Swimmer": View((0, 0, 0), 4.0, -90, (1, 1)),
    "Ant": View((0, 0, 0.4), 3.0, -50, (1, 1)),
    "Humanoid": View((0, 0, 0.85), 2.4, -10, (1, 1)),
    "HumanoidStandup": View((0, 0, 0.5), 2.5, -25, (1, 1)),
}
_COARSE = {"shadowsize": 0, "numslices": 6, "numstacks": 4, "numquads": 1}
_FINE = {"shadowsize": 1024, "numslices": 16, "numstacks": 8, "numquads": 1}  # finer meshes look the same
_CONTEXTS: "weakref.WeakValueDictionary[Any, _SharedContext]" = weakref.WeakValueDictionary()  # by model and settings


class _SharedContext:
    """A model's textures and meshes in OpenGL. Copies of an env share them: DeepMind Control's take 22 MB.

    They are freed when the last camera drops its reference.
    """

    def __init__(self, mujoco: Any, model: Any, size: int, quality: Dict[str, int]) -> None:
        model = copy.copy(model)  # a context reads its settings from the model, and the env's must not change
        model.vis.global_.offwidth = model.vis.global_.offheight = size
        for name, value in quality.items():
            setattr(model.vis.quality, name, value)
        self.context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        self._terrain: Optional[np.ndarray] = None
        weakref.finalize(self, self.context.free).atexit = False  # at exit, OpenGL may be gone already

    @classmethod
    def of(cls, mujoco: Any, model: Any, size: int, quality: Dict[str, int]) -> "_SharedContext":
        """The one for this model and these settings, which is made if no camera has it."""
        saved = np.zeros(mujoco.mj_sizeModel(model), np.uint8)
        mujoco.mj_saveModel(model, None, saved)
        key = (hashlib.sha1(saved.data).digest(), size, *quality.items())
        return _CONTEXTS.get(key) or _CONTEXTS.setdefault(key, cls(mujoco, model, size, quality))

    def show_terrain(self, mujoco: Any, model: Any) -> None:
        """A task may draw new height fields for each episode, and so each copy has its own."""
        if model.nhfield and not np.array_equal(self._terrain, model.hfield_data):  # type: ignore[arg-type]
            self._terrain = model.hfield_data.copy()
            for index in range(model.nhfield):
                mujoco.mjr_uploadHField(model, self.context, index)


class MujocoCamera:
    """`fast` is for an agent's small frames, with no shadows and with coarse meshes. `smooth` is multisampling."""

    def __init__(self, env: Any, size: int, camera: Optional[str], fast: bool, smooth: bool) -> None:
        if fast:
            gl.render_in_one_thread()
        gl.context().make_current()
        import mujoco

        self._mujoco = mujoco
        self._model, self._data = env.model, env.data
        self._view = None if camera else _standard_view(env)
        self._camera = self._make_camera(mujoco, env.model, camera)
        factors = dict(self._view.thickened if self._view else ())
        self._thickening = np.array([factors.get(env.model.geom(index).name, 1.0) for index in range(env.model.ngeom)])
        self._scene = mujoco.MjvScene(env.model, 1000 + env.model.ngeom)
        self._options = mujoco.MjvOption()
        self._rectangle = mujoco.MjrRect(0, 0, size, size)
        self._scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = not fast
        self._scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False  # it would draw the whole scene again
        quality = {**(_COARSE if fast else _FINE), "offsamples": 4 if smooth else 0}
        self._shared: Any = _SharedContext.of(mujoco, env.model, size, quality)

    def __call__(self) -> np.ndarray:
        """uint8 [size, size, 3]."""
        mujoco, model, data = self._mujoco, self._model, self._data
        gl.context().make_current()
        self._shared.show_terrain(mujoco, model)
        if self._view:
            self._camera.lookat[:2] = self._view.look_at[:2] + self._view.follows * data.subtree_com[1, :2]
        radii = model.geom_size[:, 0].copy()
        model.geom_size[:, 0] = radii * self._thickening
        mujoco.mjv_updateScene(model, data, self._options, None, self._camera, mujoco.mjtCatBit.mjCAT_ALL, self._scene)
        model.geom_size[:, 0] = radii
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._shared.context)
        mujoco.mjr_render(self._rectangle, self._scene, self._shared.context)
        frame = np.empty((self._rectangle.height, self._rectangle.width, 3), np.uint8)
        mujoco.mjr_readPixels(frame, None, self._rectangle, self._shared.context)
        return frame[::-1]

    def close(self) -> None:
        gl.context().make_current()
        self._shared = None

    def _make_camera(self, mujoco: Any, model: Any, name: Optional[str]) -> Any:
        camera = mujoco.MjvCamera()
        mujoco.mjv_defaultFreeCamera(model, camera)
        names = [model.camera(index).name for index in range(model.ncam)]
        if self._view:
            camera.lookat[:], camera.distance, camera.elevation = self._view[:3]
            camera.azimuth = 90
        elif name in names or (name is None and "track" in names):
            camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, names.index(name or "track")
        elif name not in (None, "free"):
            raise InputError(
                f"env.image.camera: the model has no camera '{name}'. {nearest(str(name), [*names, 'free'])}"
            )
        return camera


def _standard_view(env: Any) -> Optional[View]:
    names = [base.__name__[: -len("Env")] for base in type(env).__mro__]
    return next((VIEWS[name] for name in names if name in VIEWS), None)
