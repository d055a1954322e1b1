"""Opens one env for recording: with a full view of it for videos, or with its raw observations for a dataset."""

import contextlib
import dataclasses
import functools
import importlib.util
from typing import Any, Callable, Iterator, List, NamedTuple, Optional

import numpy as np

from trpo_kfac.config import EnvConfig
from trpo_kfac.envs.backends.envpool_backend import BOX2D_TASKS, is_control_suite, make_pool
from trpo_kfac.envs.backends.python_backend import open_here
from trpo_kfac.envs.factory import kind_of, make_envs, runs_on_envpool
from trpo_kfac.envs.games.arguments import procgen_game, procgen_options
from trpo_kfac.envs.games.procgen_twin import ProcgenTwin
from trpo_kfac.envs.python.library import gym, registered_ids
from trpo_kfac.envs.python.single import EnvFactory, SingleEnv, find_factory, make_single
from trpo_kfac.envs.rendering.cameras import RenderCamera, agent_camera, full_camera
from trpo_kfac.envs.spaces import ObservationCodec, Observations
from trpo_kfac.envs.vector import Step, VectorEnv, VectorWrapper
from trpo_kfac.envs.wrappers.corruption import corrupted
from trpo_kfac.messages import InputError, how_to_install, import_if_installed, say

GAME_FPS = 15.0  # of Atari and procgen
DEFAULT_FPS = 30.0
_ATARI_SCREEN = {"img_height": 210, "img_width": 160, "gray_scale": False, "stack_num": 1}


class Viewed(NamedTuple):
    envs: VectorEnv  # of one env
    frame: Optional[Callable[[], np.ndarray]]  # uint8 [H, W, 3], of the env as it is now
    fps: float  # actions in a second of the env's own time
    unseen: Optional[List[np.ndarray]] = None  # in a game, it gains a frame for each position between the agent's turns


class _WithScreen(VectorWrapper):
    """envpool can't render. But a twin with the same seed and actions, observed at full size, shows the same game."""

    def __init__(self, envs: VectorEnv, twin: VectorEnv) -> None:
        super().__init__(envs)
        self._twin = twin

    def reset(self) -> Observations:
        self._screen = self._twin.reset()
        return self._envs.reset()

    def step(self, actions: np.ndarray) -> Step:
        self._screen = self._twin.step(actions).observation
        return self._envs.step(actions)

    def frame(self) -> np.ndarray:
        return self._screen["image"][0]


@contextlib.contextmanager
def open_viewed(
    config: EnvConfig, seed: int, size: Optional[int], factory: Optional[EnvFactory] = None
) -> Iterator[Viewed]:
    """A task that trains on envpool is shown on its gym twin. `size` is for MuJoCo; None means no view."""
    config = dataclasses.replace(config, num_envs=1)
    kind = kind_of(config)
    with contextlib.ExitStack() as stack:
        if kind == "procgen" and size and import_if_installed("procgen"):
            twin = dataclasses.replace(config, kwargs=procgen_options(config), pixels=False)
            yield _view_python_env(
                stack, twin, seed, size, functools.partial(ProcgenTwin, procgen_game(config.id) or "")
            )
        elif kind:
            yield _view_video_game(stack, config, seed, kind, bool(size))
        elif size is None and not config.pixels:
            envs = stack.enter_context(make_envs(config, seed, 1, factory))
            _refuse_vector_env(envs, config)
            yield Viewed(envs, None, DEFAULT_FPS)
        else:
            yield _view_python_env(stack, config if factory else gym_twin(config), seed, size, factory)


class RawEnv(NamedTuple):
    envs: VectorEnv
    observation_space: Any  # gym's, with its bounds
    frames: List[np.ndarray]  # gains one at each reset and each step, if they were asked for


class _FrameRecorder(gym.Wrapper):
    """A back end resets an env within its last step, so only a wrapper can take the frame of that step."""

    def __init__(self, env: Any, take_frame: Callable[[], None]) -> None:
        super().__init__(env)
        self._take_frame = take_frame

    def reset(self, **arguments: Any) -> Any:
        result = self.env.reset(**arguments)
        self._take_frame()
        return result

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._take_frame()
        return result


@contextlib.contextmanager
def open_raw(config: EnvConfig, seed: int, with_frames: bool) -> Iterator[RawEnv]:
    config = dataclasses.replace(config, num_envs=1)
    if with_frames and kind_of(config):
        raise InputError(f"The observations of {config.id} are its frames already. Leave out --frames.")
    frames: List[np.ndarray] = []
    uses_pool = runs_on_envpool(config) and not with_frames
    envs: Any = make_pool(config, seed, 1) if uses_pool else open_here(gym_twin(config), None, range(1), seed)
    with envs, contextlib.ExitStack() as stack:
        _refuse_vector_env(envs, config)
        if with_frames and envs.spaces.agents:
            raise InputError("A dataset of a PettingZoo env holds no frames. Leave out --frames.")
        if with_frames:
            outer, adapter = envs.singles[0]
            camera = stack.enter_context(contextlib.closing(agent_camera(adapter, config.image)))
            envs.singles[0] = SingleEnv(_FrameRecorder(outer, lambda: frames.append(np.array(camera()))), adapter)
        yield RawEnv(corrupted(envs, config, seed), envs.keep_raw(), frames)


def _refuse_vector_env(envs: VectorEnv, config: EnvConfig) -> None:
    if envs.spaces.copies:
        raise InputError(
            f"{config.id} is a vector env, and a recording is of one env. Record with the env.id of a single one."
        )


def _view_python_env(
    stack: contextlib.ExitStack, config: EnvConfig, seed: int, size: Optional[int], factory: Optional[EnvFactory]
) -> Viewed:
    envs: Any = stack.enter_context(open_here(config, factory, range(1), seed))
    _refuse_vector_env(envs, config)
    if envs.spaces.agents:
        return _view_match(envs, envs.games[0].env)
    adapter = envs.singles[0].adapter
    envs = corrupted(envs, config, seed)
    camera = stack.enter_context(contextlib.closing(full_camera(adapter, size, config.image.camera))) if size else None
    fps = adapter.metadata.get("render_fps") or adapter.metadata.get("video.frames_per_second") or DEFAULT_FPS
    return Viewed(envs, camera if camera and _works(camera, envs) else None, fps / config.action_repeat)


def _view_match(envs: VectorEnv, env: Any) -> Viewed:
    """`env` is the one PettingZoo env in `envs`."""
    camera = RenderCamera(env, None)
    env.reset()
    camera()  # so that it fails now, and not hours into a run
    unseen: List[np.ndarray] = []
    envs.opponents.watch = lambda: unseen.append(camera())
    return Viewed(envs, camera, getattr(env, "metadata", {}).get("render_fps") or DEFAULT_FPS, unseen)


def recording_obstacle(config: EnvConfig) -> Optional[str]:
    """Why a task that trains on envpool has no gym twin to be drawn on. None if it has, or never has one."""
    if kind_of(config) or is_control_suite(config.id) or not runs_on_envpool(config):
        return None
    if config.id in BOX2D_TASKS and importlib.util.find_spec("Box2D") is None:
        return f"That needs the Box2D package. {how_to_install('video')}"
    try:
        twin = gym_twin(config)
        find_factory(twin.id, {})
        if config.kwargs:
            make_single(twin).outer.close()
    except InputError as error:
        return f"Only gym's version of the task can be drawn, and that one fails: {error}"
    return None


def gym_twin(config: EnvConfig) -> EnvConfig:
    """The config of gym's version of an envpool task. For the landers' v2, gymnasium has v3, the same without wind."""
    later = config.id.replace("-v2", "-v3")
    is_dropped = config.id in BOX2D_TASKS and config.id not in registered_ids() and later in registered_ids()
    return dataclasses.replace(config, id=later) if is_dropped else config


def _works(camera: Callable[[], np.ndarray], envs: VectorEnv) -> bool:
    """Try the camera now, and not hours into a run. Its failure is an error, unless the env observes images."""
    envs.reset()
    try:
        camera()
    except InputError as error:
        if ObservationCodec(envs.spaces.observation).image is None:
            raise
        say(f"{error} Its image observations are saved in place of the full view.")
        return False
    return True


def _view_video_game(stack: contextlib.ExitStack, config: EnvConfig, seed: int, kind: str, shown: bool) -> Viewed:
    envs = stack.enter_context(make_envs(config, seed, 1))
    fps = GAME_FPS * 4 / config.kwargs.get("frame_skip", 4) / config.action_repeat
    if not shown:
        return Viewed(envs, None, fps)
    if kind == "procgen":
        say("The full view is 64 x 64: 512 x 512 needs the procgen package (the extra `video`, on Python 3.7).")
    screen = _ATARI_SCREEN if kind == "atari" else {}
    twin = dataclasses.replace(config, kwargs={**config.kwargs, **screen}, corruption="none")
    both = _WithScreen(envs, stack.enter_context(make_envs(twin, seed, 1)))
    return Viewed(both, both.frame, fps)
