"""A job's bytes through a socket to another process, and its result's worth back, with nothing else done.

The sockets are tuned as the library's and the daemon's are. Memory is touched beforehand, and each side asks the
kernel for the whole payload in one call.
"""

import contextlib
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator

from support.programs import ROOT, environment

CLIENT_SEND_BUFFER, DAEMON_SEND_BUFFER = 1 << 20, 4 << 20


def connected_pair(transport: str) -> tuple[socket.socket, socket.socket]:
    if transport == "unix":
        near, far = socket.socketpair()
        near.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, CLIENT_SEND_BUFFER)
        far.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, DAEMON_SEND_BUFFER)
        return near, far
    with socket.create_server(("127.0.0.1", 0)) as listener:
        near, far = socket.create_connection(listener.getsockname()), listener.accept()[0]
    for end in (near, far):
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return near, far


def receive(end: socket.socket, room: memoryview) -> bool:
    """Fills the room, unless the other side has gone."""
    while room and (count := end.recv_into(room, 0, socket.MSG_WAITALL)):
        room = room[count:]
    return not room


def touched(size: int) -> memoryview:
    return memoryview(bytearray(b"\xff") * size)


def answer(descriptor: int, payload_bytes: int, reply_bytes: int) -> None:
    """The far side. Its reply is the payload's end, which shows that all of it arrived."""
    end, payload = socket.socket(fileno=descriptor), touched(payload_bytes)
    while receive(end, payload):
        end.sendall(payload[-reply_bytes:])


@contextlib.contextmanager
def exchange(transport: str, payload: memoryview, reply_bytes: int) -> Iterator[Callable[[], None]]:
    """Gives a function that makes one round trip."""
    near, far = connected_pair(transport)
    reply = touched(reply_bytes)

    def round_trip() -> None:
        near.sendall(payload)
        if not receive(near, reply):
            raise ConnectionError("the bare socket's far side has gone")

    command = [sys.executable, "-m", __name__, *map(str, (far.fileno(), len(payload), reply_bytes))]
    with subprocess.Popen(command, pass_fds=[far.fileno()], cwd=ROOT, env=environment()), near:
        far.close()
        yield round_trip
    assert reply == payload[-reply_bytes:], "the bare socket changed its bytes"


if __name__ == "__main__":
    answer(*map(int, sys.argv[1:]))
