"""A client of version 1 of the wire. Like the release's library, it refuses a reply that has an unknown field."""

import fcntl
import mmap
import os
import socket
import struct

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, unknown_fields

from .. import today
from . import RECORDED, SHIPPED
from .calls import CHAINS, OPERANDS, ROWS, STACK
from .compare import assert_same

_pool = descriptor_pool.DescriptorPool()
_pool.Add(descriptor_pb2.FileDescriptorSet.FromString((SHIPPED / "rowpipe.desc").read_bytes()).file[0])
Request = message_factory.GetMessageClass(_pool.FindMessageTypeByName("rowpipe.Request"))
Reply = message_factory.GetMessageClass(_pool.FindMessageTypeByName("rowpipe.Reply"))

PREFIX = struct.Struct("<4sIQ")
TYPES = [None, "b1", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
OK, INVALID, LIMIT, CANCELLED, PROTOCOL, EXPIRED = 1, 2, 3, 6, 7, 9
RESULTS = dict(np.load(RECORDED / "results.npz"))


def assert_all_known(message):
    unknown = [field.field_number for field in unknown_fields.UnknownFieldSet(message)]
    assert not unknown, f"{message.DESCRIPTOR.name} has fields that version 1 lacks: {unknown}"
    for field, value in message.ListFields():
        if field.enum_type:
            assert value in field.enum_type.values_by_number, f"version 1 has no {field.name} of {value}"
        elif field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                assert_all_known(part)


def describe(array):
    return {"type": TYPES.index(array.dtype.str[1:]), "shape": array.shape}


class Client:
    def __init__(self, connected):
        self.socket, self.replies = connected, connected.makefile("rb")
        self.welcome = self.ask(hello={"version": 1, "token": ""}).welcome

    def send(self, payload=b"", descriptors=(), **request):
        message = Request(id=1, **request).SerializeToString()
        frame = PREFIX.pack(b"RPIP", len(message), len(payload)) + message + payload
        assert socket.send_fds(self.socket, [frame], descriptors) == len(frame)

    def receive(self):
        magic, message_size, payload_size = PREFIX.unpack(self.replies.read(PREFIX.size))
        reply = Reply.FromString(self.replies.read(message_size))
        assert (magic, reply.id) == (b"RPIP", 1)
        assert_all_known(reply)
        self.payload = self.replies.read(payload_size)
        return reply

    def ask(self, *arguments, **request):
        self.send(*arguments, **request)
        return self.receive()

    def open(self, chain, array, **job):
        reply = self.ask(job={"chain": chain, "input": describe(array), "axis": -1} | job)
        assert reply.HasField("acceptance"), reply
        return reply.acceptance

    def finish(self, payload, first, count, dtype):
        """Sends the job's one chunk, and returns its result."""
        result = self.ask(payload, data={"first": first, "count": count}).result
        assert (result.first, result.count) == (first, count)
        samples = np.frombuffer(self.payload, dtype)
        self.status = self.receive().status
        assert self.status.code == OK, self.status
        return samples

    def run(self, chain, array, axis=-1, operands=(), **job):
        listed = [{"name": name, "array": describe(OPERANDS[name])} for name in operands]
        plan = self.open(chain, array, axis=axis, operands=listed, **job)
        order = "F" if job.get("fortran") else "C"
        payload = array.tobytes(order)
        for name, role in zip(operands, plan.roles, strict=True):
            if role.shared:
                self.send(OPERANDS[name].tobytes(), operand={"name": name})
            if role.streamed_length:
                payload += OPERANDS[name].tobytes()
        samples = self.finish(payload, 0, array.size // array.shape[axis], TYPES[plan.result.array.type])
        return samples.reshape(plan.result.array.shape, order=order)


@pytest.fixture
def client(addresses):
    with socket.socket(socket.AF_UNIX) as connected:
        connected.settimeout(today.PATIENCE_S)
        connected.connect(addresses["unix"].removeprefix("unix:"))
        client = Client(connected)
        with client.replies:
            yield client


def test_the_welcome_speaks_version_1(client):
    welcome = client.welcome
    assert (welcome.version, welcome.max_jobs, welcome.max_message_bytes, welcome.max_regions) == (1, 256, 65536, 64)
    assert welcome.chunk_bytes > 0


def test_every_chain_runs_and_is_explained(client):
    for chain in CHAINS:
        operands = [name for name in OPERANDS if f"@{name} " in f"{chain} "]
        assert_same(client.run(chain, ROWS, operands=operands), RESULTS[chain])
        listed = [{"name": name, "array": describe(OPERANDS[name])} for name in operands]
        plan = client.open(chain, ROWS, operands=listed, explain=True)
        assert tuple(plan.steps[-1].form.array.shape) == RESULTS[chain].shape
        assert client.receive().status.code == OK


def test_a_job_that_is_probably_a_mistake_gets_its_result_and_no_new_field(client):
    row, column, square = ROWS[:1], ROWS[:, :1], np.resize(ROWS, (16, 16))
    assert_same(client.run("stencil 2,1", row), 2 * row)
    assert_same(client.run("fft | band -0.1:0.1", ROWS), np.fft.fft(ROWS)[:, :2])
    assert_same(client.run("mean", column), column[:, 0])
    assert_same(client.run("sub @row", square, operands=["row"]), square - OPERANDS["row"])


def test_types_orders_axes_and_precisions(client):
    for name in TYPES[1:]:
        array = (STACK % 100).astype(name)
        wide = array.astype(complex if array.dtype.kind == "c" else float)
        assert_same(client.run("sum", array, axis=0, precision=2), wide.sum(axis=0))
    assert_same(client.run("mul 2", STACK, axis=1, fortran=True), STACK * np.float32(2))
    assert_same(client.run("mul 2", ROWS, precision=1), (2 * ROWS).astype(np.float32))
    assert client.status.device.startswith("cpu")
    assert client.status.timings.chunks == 1
    assert client.status.timings.total_ns > 0


def test_a_range_of_rows_with_its_halo(client):
    plan = client.open("stencil 1,2,3 origin=1", ROWS, rows={"first": 1, "count": 1}, chunk_rows=1, deadline_ms=10**5)
    assert (plan.chunk_rows, plan.halo_before, plan.halo_after, plan.row_order_matters) == (1, 1, 1, True)
    assert_same(client.finish(ROWS.tobytes(), 1, 1, "f8"), [1, 2, 3] @ ROWS)


def test_a_partial_mean_is_a_sum_in_double(client):
    rows = STACK[:, 0].copy()
    assert client.open("total mean", rows, partial=True).total == 2
    assert_same(client.finish(rows.tobytes(), 0, len(rows), "f8"), rows.sum(axis=0, dtype=float))


def test_an_explanation(client):
    plan = client.open("coords step=0.5 | rfft | slice 2: | phasefit | pick delay,rms", ROWS, explain=True)
    assert (list(plan.result.columns), plan.result.length) == (["delay", "rms"], 2)
    step = plan.steps[2]
    assert (step.text, step.form.start, step.form.step, step.form.length) == ("slice 2:", 0.25, 0.125, 7)


def test_a_kept_operand(client):
    row = OPERANDS["row"]
    assert client.ask(row.tobytes(), keep={"name": "kept", "array": describe(row)}).status.code == OK
    assert_same(client.run("mul @kept", ROWS), ROWS * row)
    assert client.ask(forget={"name": "kept"}).status.code == OK
    assert client.ask(forget={"name": "kept"}).status.code == INVALID


def test_a_job_in_place_in_shared_memory(client):
    with open(os.memfd_create("rows", os.MFD_ALLOW_SEALING), "r+b", buffering=0) as file:
        file.write(ROWS.tobytes() + OPERANDS["row"].tobytes())
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        assert client.ask(descriptors=[file.fileno()], share={"number": 5}).status.code == OK
        rows = np.frombuffer(mmap.mmap(file.fileno(), 0), count=ROWS.size).reshape(ROWS.shape)
    place = {"region": 5, "size": ROWS.nbytes}
    row = {"name": "row", "array": describe(OPERANDS["row"]), "place": place | {"offset": ROWS.nbytes, "size": 128}}
    client.open("mul @row", ROWS, input_place=place, result_place=place, operands=[row])
    assert client.receive().status.code == OK
    assert_same(rows, ROWS * OPERANDS["row"])
    assert client.ask(unshare={"number": 5}).status.code == OK


def test_the_report_and_the_catalogue(client):
    report = client.ask(report={}).report
    assert (report.pool_bytes, report.devices[0][:3]) == (256 << 20, "cpu")
    catalogue = client.ask(catalogue={}).catalogue
    assert "rfft" in {operation.name for operation in catalogue.operations}
    assert ("spectrum", "dc | rfft | abs") in {(preset.name, preset.chain) for preset in catalogue.presets}


def test_a_failure_keeps_its_code_and_spares_the_connection(client):
    assert client.ask(job={"chain": "rftt", "input": describe(ROWS)}).status.code == INVALID
    assert client.ask(job={"chain": "dc", "input": {"type": 12, "shape": [1 << 30]}}).status.code == LIMIT
    assert client.ask(share={"number": 1, "allocation": {"handle": bytes(64), "gpu": bytes(16)}}).status.code == INVALID
    client.open("dc", ROWS)
    assert client.ask(cancel={}).status.code == CANCELLED
    client.open("dc", ROWS)
    assert client.ask(ROWS[1].tobytes(), data={"first": 1, "count": 1}).status.code == PROTOCOL
    client.open("dc", ROWS, deadline_ms=1)
    assert client.receive().status.code == EXPIRED
