"""Speaks the wire with no help from librowpipe, so that a test can break any of its rules."""

import fcntl
import mmap
import os
import socket
import struct

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from support.programs import BUILD

PREFIX = struct.Struct("<4sIQ")

_pool = descriptor_pool.DescriptorPool()
_pool.Add(descriptor_pb2.FileDescriptorSet.FromString((BUILD / "proto/rowpipe.desc").read_bytes()).file[0])
Request = message_factory.GetMessageClass(_pool.FindMessageTypeByName("rowpipe.Request"))
Reply = message_factory.GetMessageClass(_pool.FindMessageTypeByName("rowpipe.Reply"))


def code_of(status):
    """The status's code by its short name, such as "OK"."""
    return _pool.FindEnumTypeByName("rowpipe.Code").values_by_number[status.code].name.removeprefix("CODE_")


def frame(message, payload=b""):
    packed = message if isinstance(message, bytes) else message.SerializeToString()
    return PREFIX.pack(b"RPIP", len(packed), len(payload)) + packed + payload


def dial(address):
    kind, where = address.split(":", 1)
    if kind == "tcp":
        host, port = where.rsplit(":", 1)
        return socket.create_connection((host, int(port)), timeout=30)
    peer = socket.socket(socket.AF_UNIX)
    peer.settimeout(30)
    peer.connect(where)
    return peer


def memfd(size, sealed=True):
    """A descriptor that can be shared, and its memory."""
    descriptor = os.memfd_create("test", os.MFD_ALLOW_SEALING)
    os.ftruncate(descriptor, size)
    if sealed:
        fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    return descriptor, mmap.mmap(descriptor, size) if size else None


class Peer:
    """One end of a connection: a client's, or with `incoming=Request` a daemon's."""

    def __init__(self, connected, incoming=Reply):
        self.socket = connected
        self.incoming = incoming
        self.outgoing = Request if incoming is Reply else Reply

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, id, payload=b"", descriptors=(), **kind):
        data = frame(self.outgoing(id=id, **kind), payload)
        sent = socket.send_fds(self.socket, [data], descriptors) if descriptors else 0
        if data[sent:]:
            self.socket.sendall(data[sent:])

    def read(self, size):
        data = bytearray()
        while len(data) < size:
            piece = self.socket.recv(size - len(data))
            if not piece:
                raise EOFError("the connection was closed")
            data += piece
        return bytes(data)

    def receive(self):
        """The next message and its payload."""
        magic, message_bytes, payload_bytes = PREFIX.unpack(self.read(PREFIX.size))
        assert magic == b"RPIP"
        return self.incoming.FromString(self.read(message_bytes)), self.read(payload_bytes)

    def expect(self, id, kind):
        """The body of the next message, which must be of this kind."""
        message, _ = self.receive()
        assert (message.id, message.WhichOneof("kind")) == (id, kind), message
        return getattr(message, kind)


def greet(address, token="", version=1):
    """A client whose hello has been answered."""
    client = Peer(dial(address))
    client.send(1, hello={"version": version, "token": token})
    client.expect(1, "welcome")
    return client
