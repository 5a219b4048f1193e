"""A running program: batches of calls come from it, and commands go to it. runtime/transport.h is the other end."""

import os
import socket
import struct
import subprocess
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tilemu.emulator.sites import Site

HOST = -1  # as the target of a command: the program's main, or the end of a launch
_COMMAND = struct.Struct("<qQ")
_HEADER = struct.Struct("<4Q")
_INBOX = 1 << 17

# The calls of a batch, the attachment of the last of them, and whether the sender has finished.
Batch = tuple[memoryview, memoryview, bool]


class Reader(NamedTuple):
    """How to carry out the calls of one site."""

    site: Site
    size: int  # of a call in a batch, in bytes
    unpack: Callable[[memoryview, int], tuple[Any, ...]]
    handle: Callable[..., Any]


class Ended(Exception):
    """The program has exited."""


class Process:
    def __init__(
        self,
        program: Path,
        define: Callable[[str], Reader],
        argv: Sequence[str] | None = None,
        stdout: int | None = None,
    ) -> None:
        """With `argv` it is the user's program in the user's terminal; without, it only serves launches."""
        self.program, self.readers, self._define = program, list[Reader](), define
        self._unread = memoryview(b"")
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(None)
        with theirs:
            self._child = subprocess.Popen(
                argv or [str(program)],
                executable=program,
                stdin=None if argv else subprocess.DEVNULL,
                stdout=stdout,
                env=os.environ | {"TILEMU_SOCKET": str(theirs.fileno())},
                pass_fds=[theirs.fileno()],
                process_group=None if argv else 0,  # an idle one must outlive a notebook's interrupt
            )
        self.owner = os.getpid()
        self.close = weakref.finalize(self, _close, self._child, self._socket, self.owner)

    @property
    def is_alive(self) -> bool:
        return self.owner == os.getpid() and self._child.poll() is None

    def wait(self) -> int:
        """Its exit status, as a shell would give it."""
        status = self._child.wait()
        return status if status >= 0 else 128 - status

    def command(self, target: int, payload: bytes | memoryview = b"") -> None:
        header = _COMMAND.pack(target, len(payload))
        if len(payload) < _INBOX:
            self.send(header + payload)
        else:
            self.send(header)
            self.send(payload)

    def start_cores(self, indices: range) -> None:
        self.send(b"".join([_COMMAND.pack(index, 0) for index in indices]))

    def send(self, data: bytes | memoryview) -> None:
        try:  # noqa: SIM105
            self._socket.sendall(data, socket.MSG_NOSIGNAL)
        except ConnectionError:
            pass  # the next receive says that it has ended

    def receive(self) -> Batch:
        data = self._unread if len(self._unread) >= _HEADER.size else self._fill(self._unread, _HEADER.size)
        definitions, calls, attached, is_last = _HEADER.unpack_from(data)
        start = _HEADER.size + definitions
        end = start + calls
        if len(data) < end + attached:
            data = self._fill(data, end + attached)
        if definitions:
            self.readers += map(self._define, str(data[_HEADER.size : start], "ascii").splitlines())
        self._unread = data[end + attached :]
        return data[start:end], data[end : end + attached], is_last

    def _fill(self, data: memoryview, size: int) -> memoryview:
        """Read on until there are `size` bytes at least."""
        try:
            if not data and len(data := memoryview(self._socket.recv(_INBOX))) >= size:
                return data
            whole = memoryview(bytearray(size))
            whole[: len(data)], rest = data, whole[len(data) :]
            while rest and (got := self._socket.recv_into(rest)):
                rest = rest[got:]
        except ConnectionError:
            raise Ended from None
        if rest:
            raise Ended
        return whole


def _close(child: "subprocess.Popen[bytes]", connection: socket.socket, owner: int) -> None:
    if owner == os.getpid():  # a forked worker leaves its parent's programs alone
        child.kill()
        child.wait()
    connection.close()
