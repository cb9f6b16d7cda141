"""Operands, halos, totals and jobs in place, as docs/wire.md has them, spoken by hand."""

import numpy as np
import pytest

from support import reference
from support.exchanges import (
    ROWS,
    check_works,
    expect_status,
    job,
    place,
    send_rows,
    share,
    wait_until_all_is_back,
)
from support.wire import Request, frame, greet

pytestmark = pytest.mark.engine

WHOLE = np.arange(40 * 16, dtype="f4").reshape(40, 16) % 37  # whole numbers, so that every sum is exact
GAIN = np.arange(16, dtype="u1")


def operand(name, array, **fields):
    kind = {"uint8": "U8", "int16": "I16", "float32": "F32", "float64": "F64"}[array.dtype.name]
    return {"name": name, "array": {"type": f"TYPE_{kind}", "shape": array.shape}} | fields


def keep(client, name, array, code="OK", cause=""):
    client.send(50, array.tobytes(), keep=operand(name, array))
    expect_status(client, 50, code, cause)


def result_of(client, id=2):
    """All of a job's payloads, as one flat array."""
    payloads = b""
    while True:
        reply, payload = client.receive()
        assert reply.id == id
        payloads += payload
        if reply.HasField("status"):
            assert reply.status.message == ""
            return np.frombuffer(payloads, "f4")


def run_whole(client, chain, **fields):
    client.send(2, job=job(chain=chain, **fields))
    send_rows(client, 2, 0, 40, WHOLE)
    return result_of(client).reshape(40, -1)


def test_a_frame_holds_each_streamed_operand_after_the_input_with_the_halo(client):
    dark, scale = (WHOLE[:, :1] % 5).astype("u1"), WHOLE[::-1].astype("f8")
    chain = "mul @scale | sub @dark | mul @gain | stencil 1,2,3,4 origin=1"
    operands = [operand("dark", dark), operand("gain", GAIN), operand("scale", scale)]
    client.send(2, job=job(chain=chain, operands=operands))
    accepted = client.expect(2, "acceptance")
    assert [(role.shared, role.streamed_length) for role in accepted.roles] == [(False, 1), (True, 0), (False, 16)]
    assert (accepted.halo_before, accepted.halo_after, accepted.row_order_matters) == (1, 2, True)

    client.send(2, GAIN.tobytes(), operand={"name": "gain"})
    for first, end in [(0, 1), (1, 20), (20, 39), (39, 40)]:
        rows = slice(max(first - 1, 0), end + 2)
        payload = WHOLE[rows].tobytes() + dark[rows].tobytes() + scale[rows].tobytes()
        client.send(2, payload, data={"first": first, "count": end - first})
    expected = reference.run(chain, WHOLE, dark=dark, gain=GAIN, scale=scale)
    assert np.array_equal(result_of(client), expected.ravel())


def test_a_range_s_halo_reaches_outside_the_range(client):
    share(client, 7, WHOLE.nbytes)[:] = WHOLE.tobytes()
    client.send(2, job=job(chain="stencil 1,1,1 origin=1", rows={"first": 10, "count": 5}, input_place=place(0)))
    assert np.array_equal(result_of(client), (WHOLE[9:14] + WHOLE[10:15] + WHOLE[11:16]).ravel())


def test_frames_bring_only_what_has_no_place(client):
    share(client, 7, 4096)[: WHOLE.nbytes + 16] = WHOLE.tobytes() + GAIN.tobytes()
    operands = [operand("gain", GAIN, place=place(WHOLE.nbytes, 16)), operand("b", WHOLE)]
    client.send(2, job=job(chain="mul @gain | add @b", input_place=place(0), operands=operands))
    send_rows(client, 2, 0, 40, WHOLE * 2)
    assert np.array_equal(result_of(client), (WHOLE * GAIN + WHOLE * 2).ravel())


def test_a_total_comes_in_the_last_result_frame(client):
    client.send(2, job=job(chain="total mean", rows={"first": 4, "count": 32}))
    accepted = client.expect(2, "acceptance")
    assert (tuple(accepted.result.array.shape), accepted.total, accepted.row_order_matters) == ((16,), 2, False)
    send_rows(client, 2, 4, 30, WHOLE)
    assert client.receive()[1] == b""
    send_rows(client, 2, 34, 2, WHOLE)
    assert np.array_equal(result_of(client), WHOLE[4:36].mean(0))


def test_a_partial_total_is_its_sums_in_double(client):
    client.send(2, job=job(chain="total mean", rows={"first": 4, "count": 32}, partial=True))
    client.expect(2, "acceptance")
    send_rows(client, 2, 4, 32, WHOLE)
    assert client.receive()[1] == WHOLE[4:36].sum(0, np.float64).tobytes()


@pytest.mark.parametrize(("how", "value"), [("sum", 0), ("mean", np.nan)])
def test_no_rows_have_a_total(client, how, value):
    client.send(2, job=job((0, 16), f"mul @gain | total {how}", operands=[operand("gain", GAIN)]))
    assert np.array_equal(result_of(client), np.full(16, value), equal_nan=True)


def test_a_fortran_job_is_told_when_it_must_come_in_c_order(client):
    client.send(2, job=job((4, 5, 16), "map row", fortran=True))
    assert client.expect(2, "acceptance").row_order_matters
    expect_status(client, 2, "INVALID", "send the array in C order")
    client.send(2, job=job((1, 2, 1), "map row", fortran=True))
    client.send(2, bytes(8), data={"count": 2})
    assert list(result_of(client)) == [0, 1]


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        ([(WHOLE.tobytes(), {"data": {"count": 40}})], 'came before the operand "gain"'),
        ([(bytes(16), {"operand": {"name": "other"}})], "which is not the one due"),
        ([(bytes(15), {"operand": {"name": "gain"}})], "came with 15 bytes, but takes 16"),
        ([(bytes(16), {"operand": {"name": "gain"}})] * 2, "which is not the one due"),
    ],
)
def test_an_operand_out_of_turn_costs_the_job(client, frames, cause):
    client.send(2, job=job(chain="mul @gain", operands=[operand("gain", GAIN)]))
    for payload, kind in frames:
        client.send(2, payload, **kind)
    client.expect(2, "acceptance")
    expect_status(client, 2, "PROTOCOL", cause)
    check_works(client)


def described(name, *shape):
    return {"name": name, "array": {"type": "TYPE_U8", "shape": shape}}


@pytest.mark.parametrize(
    ("chain", "operands", "code", "cause"),
    [
        ("add @a", [described("a", 16)] * 2, "INVALID", 'two operands named "a"'),
        ("add @a", [described("@a", 16)], "INVALID", '"@a" cannot name an operand'),
        ("add @a", [{"name": "a"}], "INVALID", "does not give its operand's type"),
        ("add @a", [described("a", 2**40, 2**40)], "LIMIT", "63 bits"),
        ("add @a", [described(f"a{i}", 16) for i in range(17)], "LIMIT", "the most is 16"),
        ("lut @a", [described("a", 2**26 + 1)], "LIMIT", "limits.operands is 256 MiB"),
        ("lut @a", [described("a", 2**62)], "LIMIT", "limits.operands is 256 MiB"),
        ("matmul @a", [described("a", 16, 2**58)], "LIMIT", "engine.overflow allows"),
    ],
)
def test_a_bad_operand_is_refused_before_it_is_sent(client, chain, operands, code, cause):
    client.send(2, job=job(chain=chain, operands=operands))
    expect_status(client, 2, code, cause)


class TestKeeping:
    def test_later_jobs_name_it_in_either_precision_without_waiting(self, client):
        client.send(50, GAIN.tobytes(), keep=operand("gain", GAIN))
        client.send(2, job=job(chain="mul @gain", precision="PRECISION_F64"))
        send_rows(client, 2, 0, 40, WHOLE)
        expect_status(client, 50, "OK")
        assert np.array_equal(result_of(client).view("f8"), (WHOLE * GAIN).ravel())
        assert np.array_equal(run_whole(client, "mul @gain"), WHOLE * GAIN)
        check_works(client)

    def test_a_job_keeps_the_one_that_it_began_with(self, client):
        keep(client, "gain", GAIN)
        client.send(2, job=job(chain="mul @gain"))
        client.expect(2, "acceptance")
        keep(client, "gain", np.full(1, 3, "i2"))
        send_rows(client, 2, 0, 40, WHOLE)
        assert np.array_equal(result_of(client), (WHOLE * GAIN).ravel())
        assert np.array_equal(run_whole(client, "mul @gain"), WHOLE * 3)

    def test_it_is_the_connection_s_own_until_it_is_forgotten(self, daemon, client):
        keep(client, "gain", GAIN)
        run_whole(client, "mul @gain")
        with greet(daemon.address) as other:
            other.send(2, job=job(chain="mul @gain"))
            expect_status(other, 2, "INVALID", "has no operand @gain")
        for code in ("OK", "INVALID"):
            client.send(3, forget={"name": "gain"})
            expect_status(client, 3, code)
        client.send(2, job=job(chain="mul @gain"))
        expect_status(client, 2, "INVALID", "has no operand @gain")

    def test_it_cannot_differ_from_row_to_row(self, client):
        keep(client, "b", WHOLE)
        client.send(2, job=job(chain="add @b"))
        expect_status(client, 2, "INVALID", "send it with the job")

    def test_its_limits(self, start_daemon):
        daemon = start_daemon(limits_kept=2, limits_operands="3KiB", limits_operand_memory="4KiB")
        with greet(daemon.address) as client:
            keep(client, "a", np.zeros(3073, "u1"), "LIMIT", "limits.operands is 3 KiB")
            keep(client, "a", np.zeros(3000, "u1"))
            keep(client, "b", np.zeros(3000, "u1"), "BUSY", "limits.operand_memory is 4 KiB")
            keep(client, "b", GAIN)
            keep(client, "c", GAIN, "LIMIT", "limits.kept is 2")
            keep(client, "b", GAIN + 1)
            assert np.array_equal(run_whole(client, "mul @b"), WHOLE * (GAIN + 1))
        wait_until_all_is_back(daemon)


def test_a_client_that_dies_at_any_point_leaves_no_operand_behind(start_daemon):
    daemon = start_daemon()
    chain = "mul @kept | add @own | stencil 1,1 | total"
    stream = frame(Request(id=5, keep=operand("kept", GAIN)), GAIN.tobytes())
    stream += frame(Request(id=2, job=job(chain=chain, operands=[operand("own", GAIN)])))
    stream += frame(Request(id=2, operand={"name": "own"}), GAIN.tobytes())
    stream += frame(Request(id=2, data={"count": 1}), WHOLE[:2].tobytes())
    for cut in range(len(stream), 0, -5):
        with greet(daemon.address) as dying:
            dying.socket.sendall(stream[:cut])
    wait_until_all_is_back(daemon)


class TestInPlace:
    @pytest.mark.parametrize("chunk_rows", [1, 2, 7, 0])
    @pytest.mark.parametrize(("shape", "axis"), [((40, 16), 1), ((16, 40), 0), ((5, 16, 8), 1)])
    @pytest.mark.parametrize(
        "chain",
        [
            "stencil 1,2,3,4,5 origin=3 | stencil 1,-1,2 origin=1 edge=nearest",
            "stencil 1,2,3",
            "stencil 1,2,3 origin=2",
        ],
    )
    def test_neighbours_are_saved_before_they_are_overwritten(self, client, chain, shape, axis, chunk_rows):
        memory = share(client, 7, WHOLE.nbytes)
        memory[:] = WHOLE.tobytes()
        places = {"input_place": place(0), "result_place": place(0)}
        client.send(2, job=job(shape, chain, axis=axis, chunk_rows=chunk_rows, **places))
        result_of(client)
        assert np.array_equal(np.frombuffer(memory, "f4"), reference.run(chain, WHOLE.reshape(shape), axis).ravel())

    @pytest.mark.parametrize(
        ("fields", "cause"),
        [
            ({"chain": "slice :8"}, "each row's result must lie exactly on that row"),
            ({"chain": "total"}, "each row's result must lie exactly on that row"),
            ({"chain": "fft n=20", "axis": 0}, "each row's result must lie exactly on that row"),
            ({"chain": "stencil 1,1", "rows": {"count": 5}}, "must cover the whole array"),
            ({"chain": "add @b", "operands": [operand("b", ROWS, place=place(0))]}, 'overlaps the operand "b"'),
        ],
    )
    def test_what_cannot_run_in_place_is_refused(self, client, fields, cause):
        share(client, 7, WHOLE.nbytes)
        client.send(2, job=job(input_place=place(0), result_place=place(0), **fields))
        expect_status(client, 2, "INVALID", cause)

    def test_once_begun_it_is_not_worth_a_retry(self, start_daemon):
        daemon = start_daemon()
        with greet(daemon.address) as client:
            share(client, 7, WHOLE.nbytes)
            places = {"input_place": place(0), "result_place": place(0)}
            client.send(2, job=job(chain="add @b", operands=[operand("b", WHOLE)], **places))
            send_rows(client, 2, 0, 10)
            client.expect(2, "acceptance")
            client.expect(2, "result")
            daemon.stop()
            status = client.expect(2, "status")
            assert status.spent and not status.retry
            assert status.message == "the daemon is stopping; the job ran in place, so its data is spent"
