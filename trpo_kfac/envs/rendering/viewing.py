"""One env together with a full view of it, for recording."""

import contextlib
import dataclasses
import functools
from typing import Callable, Iterator, NamedTuple, Optional

import numpy as np

from trpo_kfac.config.schema import EnvConfig
from trpo_kfac.envs.backends.gym_backend import GymEnvs
from trpo_kfac.envs.factory import kind_of, make_envs
from trpo_kfac.envs.games.arguments import procgen_game, procgen_options
from trpo_kfac.envs.games.procgen_twin import ProcgenTwin, procgen_package
from trpo_kfac.envs.observations import Observations
from trpo_kfac.envs.rendering.cameras import full_camera
from trpo_kfac.envs.single import EnvFactory, make_single
from trpo_kfac.envs.vector import Step, VectorEnv
from trpo_kfac.envs.wrappers.corruption import corrupted
from trpo_kfac.messages.notes import say

GAME_FPS, DEFAULT_FPS = 15.0, 30.0
_ATARI_SCREEN = {"img_height": 210, "img_width": 160, "gray_scale": False, "stack_num": 1}


class Viewed(NamedTuple):
    envs: VectorEnv  # of one env
    frame: Optional[Callable[[], np.ndarray]]  # uint8 [H, W, 3], of the env as it is now
    fps: float  # actions in a second of the env's own time


class _WithScreen(VectorEnv):
    """envpool can't render. But a twin with the same seed and actions, observed in full, shows the same game."""

    def __init__(self, envs: VectorEnv, twin: VectorEnv) -> None:
        self.backend, self.num_envs, self.spaces = envs.backend, envs.num_envs, envs.spaces
        self._envs, self._twin = envs, twin

    def reset(self) -> Observations:
        self._screen = self._twin.reset()
        return self._envs.reset()

    def step(self, actions: np.ndarray) -> Step:
        self._screen = self._twin.step(actions).observation
        return self._envs.step(actions)

    def frame(self) -> np.ndarray:
        return self._screen["image"][0]

    def close(self) -> None:
        self._envs.close()
        self._twin.close()


@contextlib.contextmanager
def open_viewed(
    config: EnvConfig, seed: int, size: Optional[int], factory: Optional[EnvFactory] = None
) -> Iterator[Viewed]:
    """A task that trains on envpool is shown on its gym twin. `size` is for MuJoCo; None means no view."""
    config, kind = dataclasses.replace(config, num_envs=1), kind_of(config)
    if kind == "procgen" and size and procgen_package():
        factory, kind = functools.partial(ProcgenTwin, procgen_game(config.id) or ""), None
        config = dataclasses.replace(config, kwargs=procgen_options(config), pixels=False)
    with contextlib.ExitStack() as stack:
        if kind:
            yield _view_game(stack, config, seed, kind, bool(size))
        elif size is None and not config.pixels:
            yield Viewed(stack.enter_context(make_envs(config, seed, 1, factory)), None, DEFAULT_FPS)
        else:
            single = make_single(config, factory)
            envs = stack.enter_context(corrupted(GymEnvs(lambda: single, range(1), seed, config), config, seed))
            camera = None
            if size:
                camera = stack.enter_context(contextlib.closing(full_camera(single.adapter, size, config.image.camera)))
                envs.reset()
                camera()  # fails now, and not hours into a run
            rates = [single.adapter.metadata.get(key) for key in ("render_fps", "video.frames_per_second")]
            yield Viewed(envs, camera, next(filter(None, rates), DEFAULT_FPS) / config.action_repeat)


def _view_game(stack: contextlib.ExitStack, config: EnvConfig, seed: int, kind: str, shown: bool) -> Viewed:
    envs = stack.enter_context(make_envs(config, seed, 1))
    fps = GAME_FPS * 4 / config.kwargs.get("frame_skip", 4)
    if not shown:
        return Viewed(envs, None, fps)
    if kind == "procgen":
        say("The full view is 64 x 64: 512 x 512 needs the procgen package (the extra `video`, on Python 3.7).")
    screen = _ATARI_SCREEN if kind == "atari" else {}
    twin = dataclasses.replace(config, kwargs={**config.kwargs, **screen}, corruption="none")
    both = _WithScreen(envs, stack.enter_context(make_envs(twin, seed, 1)))
    return Viewed(both, both.frame, fps)
