"""Messages to a Ray actor and back. A Ray call costs milliseconds of CPU, so they take a TCP connection of their own.

The actor listens on its node's address until the trainer has connected, and admits only the holder of a random key
that Ray carried. Where that port can't be reached, the messages go as Ray calls.
"""

import abc
import contextlib
import secrets
import socket
import struct
from multiprocessing.connection import Connection
from typing import Any, Optional, Tuple

from trpo_kfac.messages.errors import RunError

_CONNECT_SECONDS = 5.0
_CHECK_SECONDS = 1.0  # of silence, before Ray is asked whether the actor lives: a dead machine closes no connection
_STALL_SECONDS = 60  # within one message


class Lost(Exception):
    """The actor or its node is gone."""


class Responder(abc.ABC):
    """The far end, and the base of an actor's class."""

    @abc.abstractmethod
    def answer(self, message: bytes) -> bytes: ...

    def listen(self) -> Tuple[Tuple[str, int], bytes]:
        """The address and the key."""
        from ray.util import get_node_ip_address

        host = get_node_ip_address()
        self._listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        self._listener.bind((host, 0))
        self._listener.listen()
        self._listener.settimeout(_CONNECT_SECONDS)
        self._key = secrets.token_bytes(32)
        return self._listener.getsockname()[:2], self._key

    def stop_listening(self) -> None:
        self._listener.close()

    def serve(self) -> None:
        """Answer the trainer, which has connected already, until it hangs up."""
        with self._listener:
            line = self._admit()
        with line, contextlib.suppress(EOFError, ConnectionError):
            while True:
                line.send_bytes(self.answer(line.recv_bytes()))

    def _admit(self) -> Connection:
        while True:
            caller, _ = self._listener.accept()
            with caller, contextlib.suppress(OSError):
                caller.settimeout(_CONNECT_SECONDS)
                if secrets.compare_digest(caller.recv(len(self._key)), self._key):
                    return _as_line(caller)


class Link:
    """The near end. Each `send` is followed by one `receive`, which alone reports a loss."""

    def __init__(self, ray: Any, actor: Any) -> None:
        self._ray, self.actor = ray, actor
        self._invitation: Any = actor.listen.remote()  # not awaited here, so that actors start side by side
        self._line: Optional[Connection] = None
        self._call: Any = None  # `serve`, or with no line the latest `answer`

    def send(self, message: bytes) -> None:
        if self._invitation is not None:
            self._connect()
        if self._line is None:
            self._call = self.actor.answer.remote(message)
        else:
            with contextlib.suppress(OSError):
                self._line.send_bytes(message)

    def receive(self) -> bytes:
        if self._line is None:
            return self._result()
        with contextlib.suppress(EOFError, OSError):
            while not self._line.poll(_CHECK_SECONDS):
                if self._ray.wait([self._call], timeout=0)[0]:
                    break
            else:
                return self._line.recv_bytes()
        self._result(_CONNECT_SECONDS)
        raise Lost("Its connection broke.")

    def hang_up(self) -> None:
        """The actor is then free for other calls."""
        if self._line is not None:
            self._line.close()

    def _connect(self) -> None:
        invitation, self._invitation = self._invitation, None
        try:
            address, key = self._ray.get(invitation)
            with socket.create_connection(address, _CONNECT_SECONDS) as caller:
                caller.sendall(key)
                for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                    caller.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", _STALL_SECONDS, 0))
                self._line = _as_line(caller)
        except (self._ray.exceptions.RayError, OSError):
            self.actor.stop_listening.remote()
        else:
            self._call = self.actor.serve.remote()

    def _result(self, timeout: Optional[float] = None) -> bytes:
        try:
            return self._ray.get(self._call, timeout=timeout)
        except self._ray.exceptions.RayTaskError as error:
            raise RunError(f"A Ray worker failed. Is the same trpo_kfac on every node?\n{error}") from error
        except self._ray.exceptions.RayError as error:
            raise Lost(str(error).strip()) from error


def _as_line(connected: socket.socket) -> Connection:
    connected.setblocking(True)
    connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return Connection(connected.detach())
