"""Chooses a back end and makes the envs."""

from typing import Optional

from trpo_kfac.config import EnvConfig
from trpo_kfac.envs.backends import envpool_backend
from trpo_kfac.envs.backends.gym_backend import GymEnvs
from trpo_kfac.envs.backends.process_backend import ProcessEnvs
from trpo_kfac.envs.backends.python_backend import open_here
from trpo_kfac.envs.backends.ray_backend import RayEnvs
from trpo_kfac.envs.backends.spreading import SpreadingEnvs
from trpo_kfac.envs.games.arguments import procgen_game
from trpo_kfac.envs.python.single import EnvFactory, find_factory
from trpo_kfac.envs.vector import VectorEnv
from trpo_kfac.envs.wrappers.corruption import corrupted
from trpo_kfac.messages import InputError
from trpo_kfac.system.cores import thread_count


def kind_of(config: EnvConfig) -> Optional[str]:
    """Returns "atari" or "procgen" for those games, which only envpool runs. None for any other env."""
    if config.backend not in ("auto", "envpool"):
        return None
    if procgen_game(config.id):
        return "procgen"
    return envpool_backend.game_ids().get(config.id) if config.id.endswith("-v5") else None


def _exists_only_on_envpool(config: EnvConfig) -> bool:
    """Whether there is no Python version of the env to fall back to."""
    is_plain = config.backend in ("auto", "envpool") and not (config.wrappers or config.pixels)
    return bool(kind_of(config)) or (is_plain and envpool_backend.is_control_suite(config.id))


def runs_on_envpool(config: EnvConfig, factory: Optional[EnvFactory] = None) -> bool:
    """Whether envpool will run the env. Raises InputError if the env needs envpool and envpool can't run it."""
    needs_envpool = config.backend == "envpool" or _exists_only_on_envpool(config)
    if not (needs_envpool or (config.backend == "auto" and config.id in envpool_backend.AUTOMATIC_TASKS)):
        return False
    obstacle = "it takes no Python factory." if factory else envpool_backend.obstacle(config)
    if obstacle and needs_envpool:
        remedy = "" if _exists_only_on_envpool(config) else " env.backend=auto falls back to gym."
        raise InputError(f"envpool can't run {config.id}: {obstacle}{remedy}")
    return obstacle is None


def require_known(config: EnvConfig) -> None:
    """Refuse an id that names no env, without making one."""
    if not (
        _exists_only_on_envpool(config) or config.backend == "envpool" or config.id in envpool_backend.AUTOMATIC_TASKS
    ):
        find_factory(config.id, dict(config.kwargs))


def make_envs(config: EnvConfig, seed: int, threads: int = 0, factory: Optional[EnvFactory] = None) -> VectorEnv:
    """`factory`, if given, stands in for `config.id`. `threads=0` means all cores."""
    envs = _make_backend(config, seed, thread_count(threads), factory)
    if envs.backend in ("process", "ray") and (envs.spaces.agents or envs.spaces.copies):
        envs.close()
        raise InputError(
            f"{config.id} is a {'PettingZoo' if envs.spaces.agents else 'vector'} env, which runs in the trainer's own "
            "process. Leave out env.backend."
        )
    return corrupted(envs, config, seed)


def _make_backend(config: EnvConfig, seed: int, threads: int, factory: Optional[EnvFactory]) -> VectorEnv:
    if runs_on_envpool(config, factory):
        return envpool_backend.make_pool(config, seed, threads)
    if config.backend == "ray":
        return RayEnvs(config, factory, seed)
    can_render_in_parallel = config.pixels and min(threads, config.num_envs) > 1
    if config.backend == "process" or (config.backend == "auto" and can_render_in_parallel):
        return ProcessEnvs(config, factory, seed, config.workers or threads)
    envs = open_here(config, factory, range(config.num_envs), seed)
    if config.backend == "auto" and isinstance(envs, GymEnvs) and min(config.workers or threads, config.num_envs) > 1:
        return SpreadingEnvs(envs, config, factory, seed, threads)
    return envs
