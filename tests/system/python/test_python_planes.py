"""Planes from Python: NumPy's arrays in any layout, arrays on a GPU, and Dask's."""

import asyncio
import pickle

import numpy as np
import pytest

import rowpipe
from rowpipe import _session
from support.gpu import Gpu
from support.plane_jobs import (
    AFTER_TOTAL,
    LAYOUTS,
    ORDERED_JOBS,
    PLANE_JOBS,
    SHAPE,
    SLICE,
    TO_ROWS,
    TOTAL,
    frames_of,
    whole_numbers,
)

ARRAY = whole_numbers(SHAPE)
ALL_AXES = [axes for axes, order in LAYOUTS if order == "C"]


def layouts_of(array):
    yield array
    yield np.asfortranarray(array)
    yield np.ascontiguousarray(array.transpose(2, 0, 3, 1)).transpose(1, 3, 0, 2)
    yield np.repeat(array, 2, axis=1)[:, ::2]


@pytest.mark.parametrize("axes", ALL_AXES)
def test_any_two_axes_of_any_layout(pipe, axes):
    for job in PLANE_JOBS + ORDERED_JOBS:
        for array in layouts_of(ARRAY):
            job.check(pipe.run(job.chain, array, axes, **job.operands(SHAPE, axes)), ARRAY, axes)


@pytest.mark.parametrize("axes", [(1, 2), (3, 2), (0, 2), (3, 0)])
def test_arrays_too_large_to_copy(pipe, monkeypatch, axes):
    monkeypatch.setattr(_session, "LARGEST_COPY", 0)
    strided = np.repeat(ARRAY, 2, axis=3)[..., ::2]
    for job in PLANE_JOBS + ORDERED_JOBS:
        job.check(pipe.run(job.chain, strided, axes, **job.operands(SHAPE, axes)), ARRAY, axes)
    assert np.array_equal(pipe.run("frames 2 hop=1", strided, axes[0]), frames_of(ARRAY, axes[0], 2, 1))


@pytest.mark.parametrize("axes", [(0, 1), (1, 0)])
def test_the_operand_of_a_lone_plane_keeps_the_inputs_axes(daemon, monkeypatch, pipe, axes):
    import rowpipe.dask

    monkeypatch.setenv("ROWPIPE_ADDRESS", daemon.address)
    image, dark = whole_numbers((10, 5), "F")[::2], whole_numbers((5, 5), seed=1)
    assert np.array_equal(pipe.run("sub @dark", image, axes, dark=dark), image - dark)
    assert np.array_equal(rowpipe.dask.run("sub @dark", image, axes, dark=dark).compute(), image - dark)
    pipe.keep("dark", dark)
    assert np.array_equal(pipe.run("sub @dark", image, axes), image - dark)


def test_rows_of_any_layout_become_planes(pipe):
    for array in layouts_of(ARRAY):
        for axis in range(4):
            assert np.array_equal(pipe.run("frames 2 hop=1", array, axis), frames_of(ARRAY, axis, 2, 1))


@pytest.mark.parametrize("order", "CF")
def test_a_repeated_call_and_its_out(pipe, order):
    array = pipe.empty(SHAPE, "f4", order)
    for job in SLICE, TOTAL:
        out = np.empty(job.expected(ARRAY, (2, 1)).shape, "f4", order)
        for seed in range(3):
            array[...] = whole_numbers(SHAPE, seed=seed)
            job.check(pipe.run(job.chain, array, (2, 1)), array, (2, 1))
            job.check(pipe.run(job.chain, array, (2, 1), out=out), array, (2, 1))
    assert pipe._start().session.prepared_calls


def test_without_waiting(pipe):
    TO_ROWS.check(pipe.submit(TO_ROWS.chain, ARRAY, [-1, 0]).result(), ARRAY, (3, 0))
    assert np.array_equal(asyncio.run(pipe.run_async("transpose", ARRAY)), ARRAY.swapaxes(2, 3))


def test_a_result_knows_both_axes(pipe):
    result = pickle.loads(pickle.dumps(pipe.run("coords start=1,2 step=10,100", ARRAY, (1, 0))))
    assert result.down_coordinates.tolist() == [1, 11, 21, 31]
    assert result.coordinates.tolist() == [2, 102, 202]
    assert "at 1 to 31 in steps of 10 on axis 1, at 2 to 202 in steps of 100 on axis 0" in result._repr_html_()
    assert pipe.run("mean", ARRAY, (1, 0)).down_coordinates is None

    peaks = pipe.run("peak", ARRAY, (0, 2))
    assert np.array_equal(peaks.column("value"), ARRAY.max(2))
    plan = pipe.explain("fft2 | abs | peak2", ARRAY)
    assert (plan.input_axes, plan.axes, plan.shape, plan.columns) == ((2, 3), (2,), (3, 4, 3), ("y", "x", "value"))


@pytest.mark.parametrize(("axis", "error"), [((), "one axis for rows"), ((0, 1, 2), "two for planes"), ((9, 0), "9")])
def test_bad_axes(pipe, axis, error):
    with pytest.raises(rowpipe.InvalidError, match=error):
        pipe.run("mean", ARRAY, axis)


@pytest.mark.parametrize("axes", [(1, 2), (2, 1), (3, 1)])
def test_inspecting_a_plane(pipe, axes):
    stack = np.moveaxis(ARRAY, axes, (2, 3))
    seen = pipe.inspect("slice 1:,: | transpose | total | mul 2 | max | max", ARRAY, axes, row=(2, -1))
    plane, total = stack[2, -1], stack.sum((0, 1))[1:].T
    expected = [plane, plane[1:], plane[1:].T, total, 2 * total, 2 * total.max(1), 2 * total.max()]
    for step, values in zip(seen.steps, expected, strict=True):
        assert np.array_equal(step.values, values), step.text
    assert seen.steps[1].down_coordinates.tolist() == list(range(1, len(plane)))
    assert seen.steps[5].down_coordinates is None


def test_inspecting_picks_the_plane_with_a_signal(pipe):
    frames = np.zeros((5, 8, 9), "f4")
    frames[3] = np.arange(9)
    seen = pipe.inspect("transpose", frames)
    assert seen.row == (3,)
    assert np.array_equal(seen.steps[1].values, frames[3].T)


def test_arrays_on_a_gpu():
    gpu = Gpu()
    with gpu.start_daemon() as daemon, rowpipe.connect(daemon.address) as pipe:
        for order in "CF":
            array = gpu.put(np.asarray(ARRAY, order=order))
            for job in SLICE, TO_ROWS, TOTAL:
                expected = job.expected(ARRAY, (2, 1))
                out = gpu.put(np.zeros(expected.shape, "f4", "C" if job.is_total else order))
                job.check(pipe.run(job.chain, array, (2, 1), out=out).get(), ARRAY, (2, 1))
        with pytest.raises(rowpipe.InvalidError, match="axes next to each other"):
            pipe.run("abs", array, (0, 2), out=array)
        gpu.free()


@pytest.mark.parametrize("axes", [(2, 3), (1, 0), (0, 2), (3, 1)])
def test_dask(daemon, monkeypatch, axes):
    import dask.array as da

    import rowpipe.dask

    monkeypatch.setenv("ROWPIPE_ADDRESS", daemon.address)
    lazy = da.from_array(ARRAY, ((2, 1), (1, 3), (4, 1), (5, 1)))
    for job in PLANE_JOBS if axes == (3, 1) else (SLICE, TO_ROWS, AFTER_TOTAL):
        result = rowpipe.dask.run(job.chain, lazy, axes, **job.operands(SHAPE, axes))
        assert result.shape == job.expected(ARRAY, axes).shape
        job.check(result.compute(), ARRAY, axes)
    assert np.array_equal(rowpipe.dask.run("frames 2 hop=1", lazy, axes[0]).compute(), frames_of(ARRAY, axes[0], 2, 1))
    assert np.array_equal(rowpipe.dask.run("transpose", lazy).compute(), ARRAY.swapaxes(2, 3))
