"""Planes through librowpipe: on any two axes, in either order, by every route that an array can take."""

import numpy as np
import pytest

from support.expecting import failing
from support.library import Code, Connection, describe
from support.plane_jobs import (
    AFTER_TOTAL,
    LAYOUTS,
    ORDERED_JOBS,
    PLANE_JOBS,
    SHAPE,
    SLICE,
    STENCIL,
    STREAMED,
    TO_ROWS,
    TOTAL,
    TRANSPOSE,
    frames_of,
    whole_numbers,
)

pytestmark = pytest.mark.engine

ARRAY = whole_numbers(SHAPE)


@pytest.mark.parametrize(("axes", "order"), LAYOUTS)
def test_any_two_axes(cpu_pipe, axes, order):
    array = np.asarray(ARRAY, order=order)
    shared = cpu_pipe.shared_copy(array)
    for job in PLANE_JOBS + ORDERED_JOBS:
        for given, chunk_rows, operand_order in (array, 0, "C"), (array, 5, "F"), (shared, 5, order):
            operands = job.operands(SHAPE, axes, operand_order)
            result = cpu_pipe.run(job.chain, given, axes, chunk_rows=chunk_rows, operands=operands)
            job.check(result.data, array, axes)
            assert result.input_axes == axes


@pytest.mark.parametrize(("axes", "order"), [((1, 2), "C"), ((2, 1), "F"), ((3, 0), "C"), ((0, 2), "F")])
def test_results_in_shared_memory_and_in_place(cpu_pipe, axes, order):
    array = cpu_pipe.shared_copy(np.asarray(ARRAY, order=order))
    for job in TRANSPOSE, TO_ROWS, TOTAL:
        out = cpu_pipe.empty(job.expected(ARRAY, axes).shape, "f4", "C" if job.is_total else order)
        cpu_pipe.run(job.chain, array, axes, out=out)
        job.check(out, ARRAY, axes)
    cpu_pipe.run(STENCIL.chain, array, axes, out=array, chunk_rows=2)
    STENCIL.check(array, ARRAY, axes)


@pytest.mark.parametrize(("axes", "order"), [((2, 3), "C"), ((2, 1), "C"), ((0, 1), "F"), ((3, 0), "C")])
def test_every_device_reads_and_writes_planes_where_they_lie(pipe, axes, order):
    array = pipe.shared_copy(np.asarray(ARRAY, order=order))
    for job in PLANE_JOBS + ORDERED_JOBS:
        operands = {name: pipe.shared_copy(each) for name, each in job.operands(SHAPE, axes, order).items()}
        out = pipe.empty(job.expected(ARRAY, axes).shape, "f4", "C" if job.is_total else order)
        pipe.run(job.chain, array, axes, out=out, chunk_rows=7, operands=operands)
        job.check(out, ARRAY, axes)


@pytest.mark.parametrize("axes", [(1, 2), (2, 1), (0, 2), (2, 0)])
def test_the_operand_of_a_lone_plane_may_have_either_order(cpu_pipe, axes):
    shape = [4 + axis if axis in axes else 1 for axis in range(3)]
    for order, operand_order in "CF", "FC", "FF":
        array, operands = whole_numbers(shape, order), STREAMED.operands(shape, axes, operand_order)
        STREAMED.check(cpu_pipe.run(STREAMED.chain, array, axes, operands=operands).data, array, axes)


def test_planes_that_lie_apart_keep_their_shape_in_place(cpu_pipe):
    array = ARRAY.copy()
    with failing(Code.INVALID, "exactly on that row"):
        cpu_pipe.run("transpose", array, (0, 2), out=array)
    assert np.array_equal(array, ARRAY)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axis", range(4))
def test_rows_become_planes(cpu_pipe, axis, order):
    result = cpu_pipe.run("coords step=10 | frames 2 hop=1", np.asarray(ARRAY, order=order), axis, chunk_rows=7)
    assert np.array_equal(result.data, frames_of(ARRAY, axis, 2, 1))
    assert (result.input_axes, result.axes) == ((axis,), (axis, axis + 1))
    assert (result.height, result.down_start, result.down_step) == (SHAPE[axis] - 1, 10, 10)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("chunk_rows", [0, 5])
def test_a_chain_that_needs_planes_takes_the_last_two_axes(cpu_pipe, order, chunk_rows):
    array, failed = np.asarray(ARRAY, order=order), cpu_pipe.report().jobs_failed
    operand = cpu_pipe.shared_copy(whole_numbers(SHAPE, "C"))
    for given in array, cpu_pipe.shared_copy(array):
        result = cpu_pipe.run("transpose", given, chunk_rows=chunk_rows)
        assert np.array_equal(result.data, ARRAY.swapaxes(2, 3))
        assert result.input_axes == (2, 3)
        result = cpu_pipe.run("add @b | transpose", given, operands={"b": operand})
        assert np.array_equal(result.data, (ARRAY + operand).swapaxes(2, 3))
    assert cpu_pipe.report().jobs_failed == failed  # no guess had to be taken back


def test_each_step_tells_its_axes(cpu_pipe):
    plan = cpu_pipe.explain("coords start=1,2 step=3,4 | transpose | mean | total | frames 2", ARRAY, (3, 1))
    assert [(step.shape, step.axes, step.height) for step in plan.steps] == [
        (SHAPE, (3, 1), 6),
        ((3, 6, 5, 4), (3, 1), 4),
        ((3, 4, 5), (1,), 0),
        ((4,), (0,), 0),
        (plan.shape, (0, 1), plan.shape[0]),
    ]
    transposed = plan.steps[1]
    assert (transposed.down_start, transposed.down_step, transposed.start, transposed.step) == (2, 4, 1, 3)


def test_a_kept_plane(cpu_pipe):
    plane = whole_numbers((6, 4), "F")
    cpu_pipe.keep("dark", plane)
    assert np.array_equal(cpu_pipe.run("sub @dark", ARRAY, (3, 1)).data, ARRAY - plane.T[:, None])


@pytest.mark.parametrize(
    ("chain", "shape", "axis", "code", "cause"),
    [
        ("mean", (3, 4), (1, -1), Code.INVALID, "two different axes"),
        ("mean", (3, 4), (2, 1), Code.INVALID, "axis 2 is out of range"),
        ("mean", (4,), (0, 1), Code.INVALID, "planes need two axes"),
        ("fft2", (4,), -1, Code.INVALID, "plane"),
        ("fft2", (3, 4), 0, Code.INVALID, "plane"),
        ("frames 2", (2,) * 8, -1, Code.LIMIT, "adds an axis"),
    ],
)
def test_axes_that_do_not_fit(cpu_pipe, chain, shape, axis, code, cause):
    with failing(code, cause):
        cpu_pipe.run(chain, np.zeros(shape, "f4"), axis)


def test_no_planes(cpu_pipe):
    empty = np.zeros((4, 0, 5), "f4")
    assert cpu_pipe.run("transpose", empty, (0, 2)).data.shape == (5, 0, 4)
    assert np.array_equal(cpu_pipe.run("total", empty, (2, 0)).data, np.zeros((5, 4)))


# ---- Streams ----


def stream_planes(pipe, job, stack, axes, **options):
    """Streams a stack of whole planes, and gives their results, one after another."""
    planes, pieces = np.moveaxis(stack, sorted(axes), (1, 2)).reshape(-1), []
    size = stack.shape[axes[0]] * stack.shape[axes[1]]

    def read(first, count, piece):
        piece[:] = planes[first * size : (first + count) * size]

    def write(first, count, piece):
        pieces.append(piece.copy())

    result = pipe.stream(job.chain, stack.shape, stack.dtype, read, write, axes, **options)
    results = np.concatenate(pieces)
    if job.is_total:
        return results.reshape(result.shape)
    travelling = np.moveaxis(np.empty(result.shape, results.dtype), sorted(result.axes), range(1, len(result.shape)))
    return np.moveaxis(results.reshape(travelling.shape), range(1, len(result.shape)), sorted(result.axes))


@pytest.mark.parametrize("axes", [(1, 2), (2, 1), (0, 2), (2, 0)])
def test_a_stream(cpu_pipe, axes):
    stack = whole_numbers((7, 8, 9))
    for job in SLICE, TO_ROWS, STENCIL, STREAMED, AFTER_TOTAL:
        operands = job.operands(stack.shape, axes, "F")
        job.check(stream_planes(cpu_pipe, job, stack, axes, chunk_rows=3, operands=operands), stack, axes)


@pytest.mark.parametrize(("axes", "read_threads"), [((1, 2), 0), ((2, 0), 2)])
def test_a_stream_through_a_ring(cpu_pipe, axes, read_threads):
    stack = whole_numbers((160, 161, 170))
    result = stream_planes(cpu_pipe, TO_ROWS, stack, axes, repeatable=True, read_threads=read_threads)
    TO_ROWS.check(result, stack, axes)
    assert cpu_pipe.report().region_bytes


def test_a_stream_must_say_that_it_has_planes(cpu_pipe):
    with failing(Code.INVALID, "set planes and down_axis"):
        cpu_pipe.stream("transpose", SHAPE, "f4", pytest.fail, pytest.fail, begin=pytest.fail)


def test_an_operand_of_a_stream_comes_as_its_planes_do(cpu_pipe):
    stack = whole_numbers((7, 8, 9))
    planes = STREAMED.operands(stack.shape, (0, 2))["b"].swapaxes(0, 1).reshape(8, -1)

    def read_operand(name, first, count, piece):
        piece[:] = planes[first : first + count].ravel()

    operands = {"b": describe(stack.shape, "f4")}
    result = stream_planes(cpu_pipe, STREAMED, stack, (0, 2), operands=operands, read_operand=read_operand)
    STREAMED.check(result, stack, (0, 2))


# ---- Several sockets and daemons ----


@pytest.mark.parametrize(("axes", "order"), [((2, 1), "F"), ((0, 2), "C")])
def test_striping_over_two_daemons(daemon, start_daemon, axes, order):
    array, other = whole_numbers((38, 39, 40, 41), order), start_daemon()
    with Connection([daemon.tcp_address, other.address], stripes=2) as pipe, Connection(other.address) as watcher:
        for job in TRANSPOSE, STREAMED, TOTAL, AFTER_TOTAL, *ORDERED_JOBS:
            result = pipe.run(job.chain, array, axes, operands=job.operands(array.shape, axes, order))
            job.check(result.data, array, axes)
        assert np.array_equal(pipe.run("transpose", array).data, array.swapaxes(2, 3))
        assert watcher.report().jobs_done


# ---- Other daemons ----


def test_a_daemon_of_the_first_release_is_not_sent_planes(fake_daemon):
    pipe, client = fake_daemon.connect(version=1)
    with failing(Code.INVALID, "daemon is too old for a job on planes"):
        pipe.run("mean", ARRAY, (1, 2))
    assert client.is_quiet()


@pytest.mark.parametrize(
    ("axis", "plan", "form", "cause"),
    [
        ((0, 1), {}, {}, "other axes"),
        (1, {"planes": True}, {}, "other axes"),
        (1, {}, {"height": 3}, "a plane of 4 samples in 3 rows"),
    ],
)
def test_a_daemon_that_is_wrong_about_planes(fake_daemon, axis, plan, form, cause):
    pipe, client = fake_daemon.connect(version=2)
    fake_daemon.start(lambda: client.accept(client.take("job"), plan=plan, **form))
    with failing(Code.PROTOCOL, cause):
        pipe.run("abs", np.zeros((3, 4), "f4"), axis)
