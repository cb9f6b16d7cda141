"""A client in fifty lines, from docs/wire.md and `protoc --python_out=. rowpipe.proto`. It sends no operands."""

import math
import socket
import struct
from typing import Any

import numpy as np
import rowpipe_pb2 as wire

TYPES = [None, "b1", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]


def blocks(array: np.ndarray, length: int, inner: int, first: int, end: int) -> list[np.ndarray]:
    cube = array.reshape(-1, length, inner)  # a payload has one block for each outer index that its rows touch
    return [cube[i, :, max(first - i * inner, 0) : end - i * inner] for i in range(first // inner, -(-end // inner))]


def run(connection: socket.socket, chain: str, array: np.ndarray, axis: int = -1, token: str = "") -> np.ndarray:
    def ask(payload: bytes = b"", **request: Any) -> tuple[Any, bytes]:
        if request:  # with none, it only reads the next reply
            message = wire.Request(id=1, **request).SerializeToString()
            connection.sendall(struct.pack("<4sIQ", b"RPIP", len(message), len(payload)) + message + payload)
        if len(prefix := replies.read(16)) < 16:
            raise ConnectionError("the daemon hung up")
        _, message_size, payload_size = struct.unpack("<4sIQ", prefix)
        reply = wire.Reply.FromString(replies.read(message_size))
        if reply.HasField("status") and reply.status.code != wire.CODE_OK:
            raise RuntimeError(f"{wire.Code.Name(reply.status.code)}: {reply.status.message}")
        return reply, replies.read(payload_size)

    with connection, connection.makefile("rb") as replies:
        array = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        described = wire.Array(type=TYPES.index(array.dtype.str[1:]), shape=array.shape)
        ask(hello=wire.Hello(version=1, token=token))
        plan = ask(job=wire.Job(chain=chain, input=described, axis=axis))[0].acceptance
        result = np.empty(plan.result.array.shape, f"<{TYPES[plan.result.array.type]}")
        length, inner = array.shape[axis], math.prod(array.shape[axis:][1:])
        rows = array.size // length
        for first in range(0, rows, plan.chunk_rows):
            end = min(first + plan.chunk_rows, rows)
            sent = blocks(array, length, inner, max(first - plan.halo_before, 0), min(end + plan.halo_after, rows))
            _, payload = ask(b"".join(map(np.ndarray.tobytes, sent)), data=wire.Rows(first=first, count=end - first))
            samples = np.frombuffer(payload, result.dtype)
            for block in [] if plan.total else blocks(result, plan.result.length, inner, first, end):
                block.flat[:], samples = samples[: block.size], samples[block.size :]
        if plan.total:  # it comes in the last result frame, which even a job with no rows gets
            result.flat[:] = np.frombuffer(payload if rows else ask()[1], result.dtype)
        ask()  # until the status, results are provisional
        return result
