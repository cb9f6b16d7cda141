"""Streams with operands, halos and totals."""

import math
from collections import defaultdict

import numpy as np
import pytest

from support.expecting import failing
from support.fake_daemon import ROW_BYTES, ROWS
from support.library import WHOLE, Code, RowpipeError, describe
from support.row_jobs import LAYOUTS, STENCIL, numbered, rows_of, stencil_of

STREAMABLE = [(shape, axis, order) for shape, axis, order in LAYOUTS if order == "C" or len(shape) == 2]


def piece_of(array, axis, order, first, rows):
    """These rows, as the header lays them out."""
    if order == "F":
        array, axis = array.T, array.ndim - 1 - axis
    blocks = array.reshape(math.prod(array.shape[:axis]), array.shape[axis], -1)
    inner = blocks.shape[2]
    return np.concatenate(
        [
            block[:, max(first - n * inner, 0) : max(first + rows - n * inner, 0)].ravel()
            for n, block in enumerate(blocks)
        ]
    )


class Recorder:
    """Streams arrays, and notes each callback's rows."""

    def __init__(self, array, axis=1, order="C", **through_callback):
        self.arrays, self.axis, self.order = {"input": array, **through_callback}, axis, order
        self.calls, self.pieces = defaultdict(list), []

    def read(self, name, first, rows, piece):
        self.calls[name].append((first, rows))
        array = self.arrays[name]
        piece[:] = array.ravel("K") if rows == WHOLE else piece_of(array, self.axis, self.order, first, rows)

    def write(self, first, rows, piece):
        self.calls["result"].append((first, rows))
        self.pieces.append(piece.copy())

    def run(self, pipe, chain, operands=(), **options):
        described = {
            name: describe(each.shape, each.dtype, "C" if each.flags.c_contiguous else "F")
            for name, each in self.arrays.items()
        }
        del described["input"]
        array = self.arrays["input"]
        options |= {"order": self.order, "operands": described | dict(operands), "read_operand": self.read}
        return pipe.stream(
            chain, array.shape, array.dtype, lambda *piece: self.read("input", *piece), self.write, self.axis, **options
        )

    def has_written(self, expected):
        pieces = [piece_of(expected, self.axis, self.order, *rows) for rows in self.calls["result"]]
        return np.array_equal(np.concatenate(self.pieces), np.concatenate(pieces))

    def rows_seen(self, name):
        return [row for first, rows in self.calls[name] for row in range(first, first + rows)]


@pytest.mark.parametrize("chunk_rows", [1, 4, 1000])
@pytest.mark.parametrize(("shape", "axis", "order"), STREAMABLE)
def test_under_a_stencil_each_row_is_read_once_and_in_order(cpu_pipe, shape, axis, order, chunk_rows):
    array, other = numbered(shape, order), numbered(shape, "F", "i2")
    recorder = Recorder(array, axis, order, b=other)
    recorder.run(cpu_pipe, f"add @b | {STENCIL}", chunk_rows=chunk_rows)
    assert recorder.has_written(stencil_of(array + other, axis))
    for name in "input", "b", "result":
        assert recorder.rows_seen(name) == list(range(array.size // shape[axis]))
        assert max(rows for _, rows in recorder.calls[name]) <= chunk_rows


def test_operands_with_data_and_without_mix(cpu_pipe):
    array, square = numbered((6, 6)), numbered((6, 6), "F") + 1
    recorder = Recorder(array, m=square, column=numbered((6, 1)), v=numbered(6, dtype="u1"))
    with_data = {"transposed": square, "placed": cpu_pipe.shared_copy(array), "w": array[1]}
    chain = "add @m | matmul @m | add @column | add @v | add @transposed | add @placed | add @w"
    recorder.run(cpu_pipe, chain, with_data, chunk_rows=4)
    assert recorder.has_written((array + square) @ square + numbered((6, 1)) + numbered(6) + square + array + array[1])
    assert recorder.calls["m"] == recorder.calls["v"] == [(0, WHOLE)]
    assert recorder.calls["column"] == [(0, 4), (4, 2)]


@pytest.mark.parametrize("rows", [0, 11])
def test_a_total_is_written_once_as_one_row(cpu_pipe, rows):
    array = numbered((4, rows))
    recorder = Recorder(array, 0, v=numbered(4))
    recorder.run(cpu_pipe, "add @v | total", chunk_rows=3)
    assert recorder.calls["result"] == [(0, 1)] and len(recorder.calls["v"]) == (rows > 0)
    assert np.array_equal(recorder.pieces[0], (rows_of(array, 0) + numbered(4)).sum(0))


def test_a_retry_repeats_neither_the_total_nor_a_shared_operand(fake_daemon):
    pipe, client = fake_daemon.connect()

    def script():
        for value, code in enumerate(["UNAVAILABLE", "OK"]):
            job = client.take("job")
            client.accept(
                job, plan={"total": "TOTAL_SUM", "roles": [{"shared": True}]}, array={"type": "TYPE_F32", "shape": [4]}
            )
            client.take("operand")
            assert client.payload == ROWS[1].tobytes()
            client.send(job.id, bytes([value]) * ROW_BYTES, result=client.take("data").data)
            client.end(job, code)

    fake_daemon.start(script)
    recorder = Recorder(ROWS, v=ROWS[1])
    recorder.run(pipe, "copy", repeatable=True)
    assert [piece.tobytes() for piece in recorder.pieces] == [b"\1" * ROW_BYTES]
    assert (len(recorder.calls["v"]), len(recorder.calls["input"])) == (1, 2)


def test_a_fortran_stream_whose_row_order_matters_is_refused_before_any_callback(cpu_pipe):
    recorder, begun = Recorder(numbered((3, 4, 5), "F"), 0, "F"), []
    with failing(Code.INVALID, r"order of rows matters.*\(3, 4, 5\).*stream it in C order"):
        recorder.run(cpu_pipe, STENCIL, begin=begun.append)
    assert not recorder.calls and not begun
    recorder.run(cpu_pipe, "add 1")
    assert recorder.has_written(numbered((3, 4, 5), "F") + 1)


def test_an_operand_with_no_data_needs_its_callback(cpu_pipe):
    with failing(Code.INVALID, "no read_operand callback"):
        cpu_pipe.stream("add @b", ROWS.shape, "f4", None, None, operands={"b": describe((4,), "f4")})


@pytest.mark.parametrize("failing_at", ["shared", "streamed", "total"])
def test_a_failure_in_these_callbacks_fails_the_job_alone(cpu_pipe, failing_at):
    def fail_at(what):
        if what == failing_at:
            raise RowpipeError(Code.FAILED, f"the {what} failed")

    with failing(Code.FAILED, f"the {failing_at} failed"):
        cpu_pipe.stream(
            "add @shared | add @streamed | total",
            ROWS.shape,
            "f4",
            lambda *_: None,
            lambda *_: fail_at("total"),
            read_operand=lambda name, *_: fail_at(name),
            operands={"shared": describe((4,), "f4"), "streamed": describe(ROWS.shape, "f4")},
        )
    assert np.array_equal(cpu_pipe.run("add 1", ROWS).data, ROWS + 1)


def test_two_long_arrays_are_added_through_one_piece_each(cpu_pipe):
    shape, addresses = (100_000, 16), set()

    def read(first, _rows, piece):
        addresses.add(piece.ctypes.data)
        piece[:] = first

    def write(first, _rows, piece):
        addresses.add(piece.ctypes.data)
        assert np.all(piece == 2 * first)

    options = {"operands": {"b": describe(shape, "f4")}, "read_operand": lambda _, *piece: read(*piece)}
    result = cpu_pipe.stream("add @b", shape, "f4", read, write, chunk_rows=1000, **options)
    assert (result.timings.chunks, len(addresses)) == (100, 3)
