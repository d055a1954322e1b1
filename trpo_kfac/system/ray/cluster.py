"""The one place that imports Ray, and connects to a cluster or starts one."""

import contextlib
import logging
import os
import secrets
import signal
import socket
import threading
from typing import Any, Dict, Iterator, Optional

from trpo_kfac.messages import InputError, how_to_install, import_if_installed, one_line, silenced
from trpo_kfac.system.cores import thread_variables, usable_cores

LOCAL = "local"
_CONNECT_SECONDS = 5.0


def import_ray() -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray = import_if_installed("ray")
    if ray is None:
        raise InputError(f"Ray is not installed. {how_to_install('ray')}")
    return ray


@contextlib.contextmanager
def private_nodes() -> Iterator[None]:
    """Nodes that start inside this take the loopback address, and have no dashboard process.

    Ray's settings don't achieve either, so two of its private names are patched. With the dashboard and usage
    statistics off, that process still starts, and asks cloud metadata services where it runs. The variable for
    loopback is read only when Ray is imported, which the user's program may have done already.
    Newer Ray wants a token, and would write one into the home folder. The nodes get a random one in a variable.
    """
    from unittest import mock  # slow to import, and most runs start no cluster

    if "RAY_AUTH_TOKEN_PATH" not in os.environ and not os.path.exists(os.path.expanduser("~/.ray/auth_token")):
        os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    ray = import_ray()
    with contextlib.ExitStack() as stack:
        stack.enter_context(
            mock.patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
        )
        try:
            stack.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
            stack.enter_context(mock.patch("ray._private.node.Node.start_api_server"))
        except (AttributeError, ImportError):
            raise InputError(
                f"A local cluster of Ray {ray.__version__} can't be kept to this machine. Install the Ray that "
                "requirements/ pins, or start a cluster with `ray start --head` and give its address."
            ) from None
        yield


@contextlib.contextmanager
def connected(address: Optional[str]) -> Iterator[Any]:
    """The `ray` module. A connection that this process has already is used, and left open."""
    address = address or os.environ.get("RAY_ADDRESS") or LOCAL
    with private_nodes() if address == LOCAL else contextlib.nullcontext():
        ray = import_ray()
        is_ours = not ray.is_initialized()
        if is_ours:
            _connect(ray, address)
    try:
        yield ray
    finally:
        if is_ours:
            ray.shutdown()


def actor_class(ray: Any, host: type, cpus: int) -> Any:
    """Its actors see their node's GPUs. Ray 2.7 would hide those from an actor that reserves none."""
    variables = {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1", **thread_variables(cpus or 1)}
    return ray.remote(num_cpus=cpus, runtime_env={"env_vars": variables})(host)


def node_cpus(ray: Any) -> Dict[str, float]:
    """By node id, for the living nodes that offer any."""
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    return {node["NodeID"]: node["Resources"]["CPU"] for node in nodes}


def _connect(ray: Any, address: str) -> None:
    options = {"num_cpus": usable_cores(), "include_dashboard": False} if address == LOCAL else {}
    if address not in (LOCAL, "auto"):
        _require_listener(address)
    handler = signal.getsignal(signal.SIGTERM)
    try:
        with silenced():
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(
            f"Ray can't use the cluster '{address}': {one_line(error)}. This machine must be one of its nodes, "
            "with the same Python and Ray, and with the cluster's token if it has one."
        ) from error
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)  # Ray's own would exit without saving


def _require_listener(address: str) -> None:
    """Ray itself tries a wrong address for minutes."""
    host, _, port = address.rpartition("://")[2].rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(f"'{address}' is no Ray address. Write HOST:PORT as `ray start` prints it, `auto` or `local`.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"No Ray cluster answers at {address} ({error}). Start one with `ray start --head`, or use `local`."
        ) from None
