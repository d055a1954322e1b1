"""What the `process` and `ray` back ends have in common: each worker hosts a share of the envs."""

from typing import Any, List, NamedTuple, Optional, Sequence

import cloudpickle
import numpy as np

from trpo_kfac.config import EnvConfig
from trpo_kfac.envs.backends.python_backend import open_here
from trpo_kfac.envs.python.orders import Order
from trpo_kfac.envs.python.single import EnvFactory
from trpo_kfac.envs.python.watchdog import DEAF_SECONDS, Watchdog
from trpo_kfac.envs.seeding import seed_global_generators
from trpo_kfac.envs.vector import VectorEnv
from trpo_kfac.messages import InputError, RunError, one_line

PROTOCOL = 4  # on Python 3.7, cloudpickle writes 5 in processes that loaded Ray first, and reads it only in those


class Share(NamedTuple):
    config: EnvConfig
    packed_factory: bytes
    indices: range
    seed: int

    def of(self, actions: np.ndarray) -> np.ndarray:
        return actions[self.indices.start : self.indices.stop]

    def open(self) -> VectorEnv:
        """Call in the worker."""
        try:
            factory = cloudpickle.loads(self.packed_factory)
        except Exception as error:
            raise InputError(f"A worker can't load the env factory: {one_line(error)}. Use env.backend=gym.") from error
        seed_global_generators(self.seed + self.indices.start)
        return open_here(self.config, factory, self.indices, self.seed)

    def __str__(self) -> str:
        return f"envs {self.indices[0]} to {self.indices[-1]}"


def split(config: EnvConfig, factory: Optional[EnvFactory], seed: int, workers: int) -> List[Share]:
    try:
        packed = cloudpickle.dumps(factory, PROTOCOL)
    except Exception as error:
        raise InputError(f"The env factory can't be sent to a worker ({error}). Use env.backend=gym.") from error
    parts = np.array_split(np.arange(config.num_envs), min(workers, config.num_envs))
    return [Share(config, packed, range(int(part[0]), int(part[-1]) + 1), seed) for part in parts]


def packed_order(order: Order) -> bytes:
    """Unlike plain pickle, cloudpickle can send a lambda, or an object of a class in the user's script."""
    try:
        return cloudpickle.dumps(order, PROTOCOL)
    except Exception as error:
        raise InputError(
            f"The arguments for '{order.name}' can't be sent to a worker ({error}). Use env.backend=gym."
        ) from error


def answer(envs: VectorEnv, request: Any) -> Any:
    """Call in the worker. A request is an array of actions, a packed order, "reset" or "spaces"."""
    if isinstance(request, np.ndarray):
        return envs.step(request)
    if isinstance(request, bytes):
        return _answer_order(envs, request)
    return envs.spaces if request == "spaces" else envs.reset()


def _answer_order(envs: VectorEnv, packed: bytes) -> bytes:
    """An error is an answer too, so that a callback which catches it finds the worker alive."""
    try:
        return cloudpickle.dumps(envs.carry_out(cloudpickle.loads(packed)), PROTOCOL)
    except (InputError, RunError) as error:
        return cloudpickle.dumps(error, PROTOCOL)
    except Exception as error:
        cause = f"A call's arguments or its result can't cross to a worker: {one_line(error)}. Use env.backend=gym."
        return cloudpickle.dumps(InputError(cause), PROTOCOL)


def joined_answers(replies: Sequence[bytes]) -> List[Any]:
    answers = []
    for reply in map(cloudpickle.loads, replies):
        if isinstance(reply, Exception):
            raise reply
        answers += reply
    return answers


def trainers_watchdog(config: EnvConfig, shares: Sequence[Share]) -> Watchdog:
    """Each worker has its own, which names the env. This one catches a worker that is stuck beyond that one's reach."""
    limit = config.timeout_seconds
    return Watchdog(limit and limit * max(len(share.indices) for share in shares) + 2 * DEAF_SECONDS, config.id)


def joined(replies: Sequence[Any]) -> Any:
    """The workers' arrays, or dicts of arrays, end to end. A reply of None is left out."""
    replies = [reply for reply in replies if reply is not None]
    if not replies:
        return None
    if isinstance(replies[0], dict):
        mask = next((reply["mask"] for reply in replies if "vector" in reply and "mask" in reply), None)
        if mask is not None:  # observations; a worker whose envs have given no mask yet allows everything
            replies = [{"mask": np.ones((len(reply["vector"]), mask.shape[1]), bool), **reply} for reply in replies]
        return {name: np.concatenate([reply[name] for reply in replies]) for name in replies[0]}
    return np.concatenate(replies)
