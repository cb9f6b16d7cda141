"""No reply makes librowpipe touch memory that it was not given."""

import numpy as np
import pytest

from support import wire
from support.expecting import failing
from support.fake_daemon import ROW_BYTES, ROWS, stream_rows
from support.library import Code


def array(shape, type="TYPE_F32"):
    return {"type": type, "shape": shape}


def result(first, count, payload_bytes=None):
    """A lie that follows an honest acceptance of 3 rows a chunk, and both frames."""

    def lie(client, job):
        client.accept(job, chunk_rows=3)
        client.take("data"), client.take("data")
        payload = b"\xff" * (count * ROW_BYTES if payload_bytes is None else payload_bytes)
        client.send(job.id, payload, result={"first": first, "count": count})

    return lie


def total(*frames):
    """An honest acceptance of a total in two chunks, these frames as (first, count, bytes), and success."""

    def lie(client, job):
        client.accept(job, 3, {"total": "TOTAL_SUM"}, array=array([4]))
        client.take("data"), client.take("data")
        replies = [
            wire.frame(wire.Reply(id=job.id, result={"first": first, "count": count}), b"\xff" * size)
            for first, count, size in frames
        ]
        client.socket.sendall(b"".join(replies) + wire.frame(wire.Reply(id=job.id, status={"code": "CODE_OK"})))

    return lie


LIES = {
    "no form": lambda client, job: client.send(job.id, acceptance={"chunk_rows": 1}),
    "no type": lambda client, job: client.accept(job, array=array([6, 4], 0)),
    "an unknown type": lambda client, job: client.accept(job, array=array([6, 4], 99)),
    "nine dimensions": lambda client, job: client.accept(job, array=array([6, 4] + [1] * 7)),
    "a shape that overflows": lambda client, job: client.accept(job, array=array([1 << 62, 1 << 62])),
    "too few rows": lambda client, job: client.accept(job, array=array([5, 4])),
    "rows longer than the shape's": lambda client, job: client.accept(job, length=5),
    "a length that wraps round": lambda client, job: client.accept(job, length=(1 << 63) + 4),
    "too few names": lambda client, job: client.accept(job, columns=["one"]),
    "empty chunks": lambda client, job: client.accept(job, chunk_rows=0),
    "two acceptances": lambda client, job: (client.accept(job), client.accept(job)),
    "another result on a retry": lambda client, job: (
        client.accept(job),
        client.take("data"),
        client.end(job, "BUSY"),
        client.accept(client.take("job"), array=array([6, 4], "TYPE_C128")),
    ),
    "another halo on a retry": lambda client, job: (
        client.accept(job),
        client.take("data"),
        client.end(job, "BUSY"),
        client.accept(client.take("job"), plan={"halo_before": 1}),
    ),
    "a role for no operand": lambda client, job: client.accept(job, plan={"roles": [{"shared": True}]}),
    "an unknown total": lambda client, job: client.accept(job, plan={"total": 7}, array=array([4])),
    "a total of many rows": lambda client, job: client.accept(job, plan={"total": "TOTAL_SUM"}),
    "a total's row with no total": lambda client, job: client.accept(job, plan={"total_row": array([4], "TYPE_F64")}),
    "a total's row of floats": lambda client, job: client.accept(
        job, plan={"total": "TOTAL_SUM", "total_row": array([4])}, array=array([4])
    ),
    "a total too soon": total((0, 3, ROW_BYTES), (3, 3, ROW_BYTES)),
    "an empty total": total((0, 3, 0), (3, 3, 0)),
    "a long total": total((0, 3, 0), (3, 3, 3 * ROW_BYTES)),
    "a second total": total((0, 3, 0), (3, 3, ROW_BYTES), (6, 0, ROW_BYTES)),
    "success with no total": total((0, 3, 0)),
    "a result before the acceptance": lambda client, job: client.send(job.id, result={"count": 1}),
    "rows out of order": result(3, 3),
    "rows past the end": result(1 << 40, 1),
    "more rows than a chunk": result(0, 4),
    "a count that wraps round": result(0, (1 << 60) + 1, ROW_BYTES),
    "no rows": result(0, 0),
    "a long payload": result(0, 3, 1000),
    "a short payload": result(0, 3, 1),
    "success with no acceptance": lambda client, job: client.end(job),
    "success with rows missing": lambda client, job: (result(0, 3)(client, job), client.end(job)),
    "a status with no code": lambda client, job: client.end(job, "UNSPECIFIED"),
    "a status with a payload": lambda client, job: client.send(job.id, b"x", status={"code": "CODE_BUSY"}),
    "another job's id": lambda client, job: client.send(job.id + 1, status={"code": "CODE_OK"}),
    "a reply of another kind": lambda client, job: client.send(job.id, report={}),
    "an endless message": lambda client, job: client.socket.sendall(wire.PREFIX.pack(b"RPIP", 1 << 31, 0)),
}


@pytest.mark.parametrize("lie", LIES.values(), ids=LIES)
def test_a_lie_is_a_protocol_error_and_stays_inside_the_result(fake_daemon, lie):
    pipe, client = fake_daemon.connect()
    guarded = np.zeros((3, *ROWS.shape), "f4")
    told = fake_daemon.start(lambda: lie(client, client.take("job")))
    with failing(Code.PROTOCOL):
        pipe.run("copy", ROWS, out=guarded[1])
    told.result()
    assert not guarded[::2].any()


def test_a_result_too_large_for_memory_fails_the_job_alone(fake_daemon):
    pipe, client = fake_daemon.connect()
    job = pipe.submit("copy", ROWS, out=np.zeros_like(ROWS))
    request = client.take("job")
    client.accept(request, array=array([6, 1 << 40]), length=1 << 40)
    client.send(request.id, b"\xff" * 1000, result={"count": 1})
    client.end(request)
    with failing(Code.INVALID, f"needs {24 << 40} bytes, but has room for 96"):
        job.wait()


@pytest.mark.parametrize(
    ("shape", "roles"),
    [
        ((6, 4), []),
        ((6, 4), [{}]),
        ((6, 4), [{"streamed_length": 5}]),
        ((6, 4), [{"shared": True, "streamed_length": 1 << 62}]),
        ((6, 1), [{"streamed_length": 4}]),
        ((5, 4), [{"streamed_length": 4}]),
        ((4,), [{"streamed_length": 1}]),
        ((), [{"streamed_length": 1}]),
    ],
)
def test_a_role_that_would_read_past_an_operand_is_refused(fake_daemon, shape, roles):
    pipe, client = fake_daemon.connect()
    job = pipe.submit("copy", ROWS, operands={"b": np.zeros(shape, "f4")})
    client.accept(client.take("job"), plan={"roles": roles})
    with failing(Code.PROTOCOL, "role"):
        job.wait()
    assert client.socket.recv(1) == b""


@pytest.mark.parametrize("way", ["memory", "in place", "stream"])
def test_an_endless_halo_stops_at_the_arrays_ends(fake_daemon, way):
    pipe, client = fake_daemon.connect()

    def script():
        job, payloads = client.take("job"), []
        client.accept(job, 2, {"halo_before": 2**64 - 1, "halo_after": 2**64 - 1})
        for _ in range(3):
            request = client.take("data")
            payloads.append(client.payload)
            client.send(job.id, bytes(2 * ROW_BYTES), result=request.data)
        client.end(job)
        return payloads

    payloads, rows = fake_daemon.start(script), ROWS.copy()
    if way == "stream":
        stream_rows(pipe)
    else:
        pipe.run("copy", rows, out=rows if way == "in place" else None)
    assert payloads.result() == [ROWS.tobytes()] * 3


def test_the_total_of_no_rows_must_come(fake_daemon):
    pipe, client = fake_daemon.connect()
    job = pipe.submit("copy", ROWS[:0])
    request = client.take("job")
    client.accept(request, plan={"total": "TOTAL_SUM"}, array=array([4]))
    client.end(request)
    with failing(Code.PROTOCOL, "before the whole result"):
        job.wait()
