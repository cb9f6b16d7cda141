"""How librowpipe brings a job's operands to the daemon."""

import ctypes

import numpy as np
import pytest

from support import library
from support.expecting import failing
from support.fake_daemon import ROWS
from support.library import Code, Role, describe
from support.row_jobs import numbered

SHAPE = 5, 6, 7


@pytest.mark.parametrize("memory", ["own", "input shared", "operands shared", "all shared"])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
@pytest.mark.parametrize("axis", range(3))
def test_every_role_in_either_order_and_memory(cpu_pipe, axis, orders, memory):
    others = SHAPE[:axis] + SHAPE[axis + 1 :]
    array = numbered(SHAPE, orders[0])
    operands = {
        "rows": numbered(SHAPE, orders[1], "i2"),
        "vector": numbered(SHAPE[axis], dtype="f8"),
        "dark": numbered(others, orders[1], "u1"),
        "column": numbered((*others[:axis], 1, *others[axis:]), orders[1], "c16"),
    }
    vector = np.expand_dims(operands["vector"], [each for each in range(3) if each != axis])
    expected = (array + 3 * operands["rows"]) * vector - np.expand_dims(operands["dark"], axis) + operands["column"]
    if memory in ("input shared", "all shared"):
        array = cpu_pipe.shared_copy(array)
    if memory in ("operands shared", "all shared"):
        operands = {name: cpu_pipe.shared_copy(each) for name, each in operands.items()}
    out = cpu_pipe.shared_copy(np.zeros_like(array, "c8")) if memory != "own" else None

    chain = "add @rows | add @rows | add @rows | mul @vector | sub @dark | add @column"
    result = cpu_pipe.run(chain, array, axis, operands=operands, out=out, chunk_rows=19)
    assert np.array_equal(result.data, expected)
    assert result.roles == [Role(False, SHAPE[axis]), Role(True, 0), Role(False, 1), Role(False, 1)]


@pytest.mark.parametrize("dtype", library.TYPES, ids=str)
def test_a_transposed_operand_of_every_type(cpu_pipe, dtype):
    operand = np.asfortranarray(numbered((37, 3), dtype=dtype))
    assert np.array_equal(cpu_pipe.run("add @b", np.zeros((37, 3), "f4"), operands={"b": operand}).data, operand)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("in_region", [False, True])
def test_one_operand_may_be_both_shared_and_streamed(cpu_pipe, order, in_region):
    array, square = numbered((6, 6)), numbered((6, 6), order) + 1
    operands = {"m": cpu_pipe.shared_copy(square) if in_region else square}
    result = cpu_pipe.run("add @m | matmul @m", array, operands=operands, chunk_rows=4)
    assert result.roles == [Role(True, 6)]
    assert np.array_equal(result.data, (array + square) @ square)


def test_an_operand_with_no_dimensions_and_a_job_with_no_rows(cpu_pipe):
    five = np.array(5, "i1")
    for operand in five, cpu_pipe.shared_copy(five):
        assert np.array_equal(cpu_pipe.run("add @b", ROWS, operands={"b": operand}).data, ROWS + 5)
    assert cpu_pipe.run("add @b | mul @c", ROWS[:0], operands={"b": ROWS[0], "c": ROWS[:0]}).shape == (0, 4)


def test_frames_of_many_parts_outgrow_the_socket(cpu_pipe):
    array = numbered((3, 200_000)) % 1000
    operands = {f"b{n}": np.asarray(array + n, "i2", "CF"[n % 2]) for n in range(16)}
    result = cpu_pipe.run(" | ".join(f"add @{name}" for name in operands), array, 0, operands=operands)
    assert np.array_equal(result.data, 17 * array + 120)


def test_a_misaligned_operand_works_all_the_same(cpu_pipe):
    operand = cpu_pipe.empty(ROWS.nbytes + 1, "u1")[1:].view("f4").reshape(ROWS.shape)
    operand[...] = ROWS
    assert np.array_equal(cpu_pipe.run("add @b", ROWS, operands={"b": operand}).data, 2 * ROWS)


def test_explain_tells_the_roles_and_needs_no_data(cpu_pipe):
    operands = {"m": describe((4, 9), "f8"), "b": describe((6, 4), "u1")}
    result = cpu_pipe.explain("add @b | matmul @m", ROWS, operands=operands)
    assert (result.shape, result.roles) == ((6, 9), [Role(True, 0), Role(False, 4)])


@pytest.mark.parametrize(
    ("operands", "code", "text"),
    [
        ({"b": describe((4,), "f4")}, Code.INVALID, 'operand "b": its data is NULL'),
        ({"b": describe((1,) * 9, "f4")}, Code.LIMIT, 'operand "b": the array has 9 dimensions'),
        ({"b" * 64: ROWS}, Code.INVALID, "cannot name an operand"),
        ({f"b{n}": ROWS for n in range(17)}, Code.LIMIT, "17 operands; ROWPIPE_MAX_OPERANDS is 16"),
        ({"b": ROWS[:5]}, Code.INVALID, r"\(5, 4\)"),
    ],
)
def test_a_bad_operand_is_refused(cpu_pipe, operands, code, text):
    with failing(code, text):
        cpu_pipe.run("add @b", ROWS, operands=operands)


def test_null_in_place_of_operands_is_refused(cpu_pipe):
    array, nameless = describe(ROWS.shape, "f4", data=ROWS.ctypes.data), ctypes.pointer(library.c.Operand())
    for operands, text in (None, "operands is NULL"), (nameless, "name is NULL"):
        options = library.c.JobOptions(ctypes.sizeof(library.c.JobOptions), operands=operands, operand_count=1)
        with failing(Code.INVALID, text):
            library.call(library.run, cpu_pipe.handle, b"add @b", array, -1, options)


def test_an_operand_in_a_buffer_goes_by_place_also_to_the_next_daemon(fake_daemon):
    pipe, _ = fake_daemon.connect()
    buffer, _ = fake_daemon.share(pipe, (2, *ROWS.shape))

    def script():
        client = fake_daemon.restart()
        client.take_region()
        job = client.take("job")
        client.accept(job, plan={"roles": [{"shared": True, "streamed_length": 4}]})
        client.echo()
        client.end(job)
        return job.job.operands[0].place.offset

    offset = fake_daemon.start(script)
    assert np.array_equal(pipe.run("copy", ROWS, operands={"b": buffer[1]}).data, ROWS)
    assert offset.result() == ROWS.nbytes
