"""A scripted daemon for librowpipe's tests, which can be slow, go away, or lie.

The script's jobs copy their input: rows of LENGTH float32.
"""

import fcntl
import mmap
import os
import select
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from support import wire
from support.library import Connection
from support.programs import TIMEOUT_S

LENGTH = 4
ROW_BYTES = 4 * LENGTH
ROWS = np.arange(6 * LENGTH, dtype="f4").reshape(6, LENGTH)


class Client(wire.Peer):
    """The daemon's end of a connection."""

    def take(self, kind):
        request, self.payload = self.receive()
        assert request.WhichOneof("kind") == kind, request
        return request

    def welcome(self, **changes):
        welcome = {"version": 1, "max_jobs": 8, "max_message_bytes": 65536, "chunk_bytes": 0} | changes
        self.send(self.take("hello").id, welcome=welcome)
        return self

    def accept(self, request, chunk_rows=1000, plan=None, **changes):
        """`plan` adds fields to the acceptance, and the other keywords change its form."""
        shape = request.job.input.shape
        form = {"array": {"type": "TYPE_F32", "shape": shape}, "length": shape[-1]} | changes
        self.send(request.id, acceptance={"result": form, "chunk_rows": chunk_rows} | (plan or {}))

    def end(self, request, code="OK", message="", retry=None, spent=False):
        retry = code in ("BUSY", "UNAVAILABLE") if retry is None else retry
        status = {"code": f"CODE_{code}", "message": message, "retry": retry, "spent": spent, "device": "script"}
        self.send(request.id, status=status)

    def echo(self):
        request = self.take("data")
        self.send(request.id, self.payload, result=request.data)
        return request.data.count

    def serve(self, request=None, chunk_rows=1000):
        request = request or self.take("job")
        self.accept(request, chunk_rows)
        rows = request.job.input.shape[0]
        while rows:
            rows -= self.echo()
        self.end(request)
        return request

    def take_region(self, code="OK"):
        """Maps the memory of the next request, a `share`."""
        prefix, (descriptor,), *_ = socket.recv_fds(self.socket, wire.PREFIX.size, 1)
        request = wire.Request.FromString(self.read(wire.PREFIX.unpack(prefix)[1]))
        assert request.HasField("share")
        assert fcntl.fcntl(descriptor, fcntl.F_GET_SEALS) & fcntl.F_SEAL_SHRINK
        memory = np.frombuffer(mmap.mmap(descriptor, 0), "f4")
        os.close(descriptor)
        self.end(request, code, "no more regions")
        return memory

    def take_keep(self, code="OK"):
        """The name and the values of the next request, a `keep`."""
        request = self.take("keep")
        self.end(request, code, "no room to keep it")
        return request.keep.name, np.frombuffer(self.payload, "f4").tolist()

    def is_quiet(self):
        return not select.select([self.socket], [], [], 0.05)[0]


class FakeDaemon:
    """A socket, and a thread on which a test plays the daemon."""

    def __init__(self, path, stack):
        self.address, self._stack = f"unix:{path}", stack
        self._thread = stack.enter_context(ThreadPoolExecutor(1))
        self.listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        self.listener.bind(path)
        self.listener.listen()
        self.listener.settimeout(TIMEOUT_S)

    def answer(self):
        connected, _ = self.listener.accept()
        connected.settimeout(TIMEOUT_S)
        return self._stack.enter_context(Client(connected, incoming=wire.Request))

    def start(self, script):
        """Starts the script. If it fails, everything hangs up, so that the library does not wait for ever."""

        def guarded():
            try:
                return script()
            except BaseException:
                self.listener.close()
                self.client.socket.close()
                raise

        return self._thread.submit(guarded)

    def connect(self, **welcome):
        greeted = self.start(lambda: self.answer().welcome(**welcome))
        pipe = self._stack.enter_context(Connection(self.address))
        self.client = greeted.result()
        return pipe, self.client

    def share(self, pipe, shape):
        """A shared buffer, as the caller and as the daemon see it."""
        theirs = self.start(self.client.take_region)
        return pipe.empty(shape, "f4"), theirs.result()

    def restart(self):
        self.client.socket.close()
        self.client = self.answer().welcome()
        return self.client


def stream_rows(pipe, **options):
    """Streams ROWS. Returns the result, and what the callbacks were asked."""
    out, calls = np.zeros_like(ROWS), []

    def read(first, rows, piece):
        calls.append(("read", first, rows))
        piece[:] = ROWS[first : first + rows].ravel()

    def write(first, rows, piece):
        out[first : first + rows] = piece.reshape(rows, LENGTH)

    pipe.stream("copy", ROWS.shape, "f4", read, write, begin=lambda _: calls.append("begin"), **options)
    return out, calls
