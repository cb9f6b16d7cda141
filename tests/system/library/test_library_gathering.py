"""Every way in which the library takes planes to a step that gathers, and brings its items back."""

import ctypes
import itertools

import numpy as np
import pytest

from rowpipe import _library as c
from support import library
from support.accuracy import Expected
from support.library import Connection, RowpipeError
from support.signals import noise

CHAIN = "fbp center=11"
VIEWS = noise((150, 20, 24))


@pytest.fixture
def volume(pipe):
    return pipe.run(CHAIN, VIEWS).data


@pytest.mark.engine
@pytest.mark.parametrize("chunk_rows", [0, 1, 7, 63])
def test_the_bits_do_not_depend_on_the_chunks(pipe, volume, chunk_rows):
    assert np.array_equal(pipe.run(CHAIN, VIEWS, chunk_rows=chunk_rows).data, volume)


def test_views_along_any_axis_in_either_order(pipe, volume):
    for places, order in itertools.product(itertools.permutations(range(3)), "CF"):
        array = np.asarray(np.moveaxis(VIEWS, range(3), places), order=order)
        for given in array, pipe.shared_copy(array):
            result = pipe.run(CHAIN, given, places[1:], out=pipe.empty(volume.shape, "f4"))
            assert result.axes == (1, 2)
            assert np.array_equal(result.data, volume), (places, order)


def test_views_over_two_axes_count_in_c_order(pipe, volume):
    assert np.array_equal(pipe.run(CHAIN, np.asfortranarray(VIEWS.reshape(10, 15, 20, 24))).data, volume)


@pytest.mark.parametrize("order", "CF")
def test_a_sinogram_is_a_detector_of_one_row(pipe, order):
    expected = pipe.run(CHAIN, np.ascontiguousarray(VIEWS[:, :1])).data
    assert expected.shape == (1, 24, 24)
    assert np.array_equal(pipe.run(CHAIN, np.asarray(VIEWS[:, 0], order=order)).data, expected)
    assert np.array_equal(pipe.run(CHAIN, np.asarray(VIEWS[:, 0].T, order=order), 0).data, expected)


def test_a_sinogram_that_is_not_gathered_keeps_its_two_axes(pipe):
    sinogram = np.ascontiguousarray(VIEWS[:, 0])
    cleaned = pipe.run("rings", sinogram)
    assert (cleaned.shape, cleaned.axes, cleaned.height) == (sinogram.shape, (1,), 0)
    assert np.array_equal(pipe.run("rings | max", sinogram).data, cleaned.data.max(1))


def test_a_plan_is_not_reused_for_another_count_of_views(pipe):
    for count in 150, 90:
        views = VIEWS[:count, :2].copy()
        Expected(CHAIN, views).check(pipe.run(CHAIN, views).data)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize(
    "later",
    [
        "mul @plane",
        "stencil 1,2,1 origin=1",
        "max",
        "max | max",
        "peak2 | pick value",
        "total mean",
        "total | mul @plane | max",
    ],
)
def test_later_steps_take_the_slices_as_planes(pipe, volume, later, shared):
    operands = {"plane": noise((24, 24))} if "@" in later else {}
    expected = pipe.run(later, volume, (1, 2), operands=operands)
    out = pipe.empty(expected.shape, "f4") if shared else None
    result = pipe.run(f"{CHAIN} | {later}", np.asfortranarray(VIEWS), operands=operands, out=out)
    assert (result.shape, result.axes) == (expected.shape, expected.axes)
    np.testing.assert_allclose(result.data, expected.data, rtol=1e-5, atol=1e-6)


@pytest.mark.engine
def test_a_rest_may_gather_again(pipe, volume):
    expected = pipe.run(CHAIN, volume).data  # whose columns count from 0, not from -11.5
    np.testing.assert_allclose(pipe.run(f"{CHAIN} | fbp center=-0.5", VIEWS).data, expected, atol=1e-6)


def test_earlier_steps_have_their_halos_and_streamed_operands(pipe):
    earlier, operands = "mul @gain | stencil 1,2,1 origin=1", {"gain": noise((150, 1, 24))}
    expected = pipe.run(CHAIN, pipe.run(earlier, VIEWS, (1, 2), operands=operands).data).data
    result = pipe.run(f"{earlier} | {CHAIN}", VIEWS, operands=operands, chunk_rows=7).data
    np.testing.assert_allclose(result, expected, atol=1e-5)


def test_angles_are_read_in_double_wherever_they_lie(pipe, volume):
    angles, chain = np.arange(150) * 1.2 + 360e4, f"{CHAIN} angles=@angles"
    pipe.keep("angles", angles)
    for operands in {}, {"angles": angles}, {"angles": pipe.shared_copy(angles)}:
        np.testing.assert_allclose(pipe.run(chain, VIEWS, operands=operands).data, volume, atol=1e-5)


def test_it_cannot_run_in_place(cpu_pipe):
    cube = noise((24, 24, 24)).copy()
    for array in cube, cpu_pipe.shared_copy(cube):
        with pytest.raises(RowpipeError, match="overlaps the input"):
            cpu_pipe.run(CHAIN, array, out=array)
        assert np.array_equal(array, cube)


@pytest.mark.engine
@pytest.mark.parametrize("way", ["ring", "threads", "pausing", "stripes"])
def test_a_large_stream(start_daemon, way):
    daemon = start_daemon()  # its report counts the regions of all clients
    views, chain = noise((140, 128, 256)), "fbp center=128 size=16 voxel=2"
    with Connection(daemon.tcp_address if way == "stripes" else daemon.address, stripes=4) as pipe:
        expected, pieces, told = pipe.run(chain, views).data, [], []

        def read(first, rows, piece):
            piece[:] = views[first : first + rows].ravel()

        def write(first, rows, piece):
            assert first == sum(map(len, pieces))
            assert rows <= told[0].chunk_rows
            pieces.append(piece.reshape(rows, 16, 16).copy())

        options = {"read_threads": 3 * (way == "threads"), "may_pause": way == "pausing", "begin": told.append}
        pipe.stream(chain, views.shape, "f4", read, write, (1, 2), repeatable=True, **options)
        assert bool(pipe.report().region_bytes) == (way in ("ring", "threads"))
    assert np.array_equal(np.concatenate(pieces), expected)


@pytest.mark.engine
def test_a_long_fold_leaves_the_connection_free(start_daemon):
    """Left alone, it would take many minutes, and its views would fill the connection's share of the pool."""
    daemon = start_daemon(cpu_threads=1, cpu_isa="scalar", engine_pool="16MiB", engine_chunk="128KiB")
    with Connection(daemon.tcp_address) as pipe:
        long_job = pipe.submit("fbp center=4 size=512 voxel=0.01 slices=0:256", np.ones((6000, 256, 8), "f4"))
        assert not long_job.poll(300)
        assert pipe.run("max", np.ones((3, 4), "f4"), deadline_ms=20000).shape == (3,)
        long_job.cancel()
        with pytest.raises(RowpipeError, match="cancelled"):
            long_job.wait()


@pytest.mark.engine
def test_progress_is_told_up_to_the_end(cpu_pipe):
    told = []
    callback = c.Progress(lambda _, done: told.append(done))
    options = c.JobOptions(ctypes.sizeof(c.JobOptions), chunk_rows=10, progress=callback)
    described = library.describe(VIEWS.shape, "f4", data=VIEWS.ctypes.data)
    c.result_free(library.call(library.run, cpu_pipe.handle, CHAIN.encode(), described, -1, options))
    assert told == sorted(told)
    assert told[0] < 0.2 < 0.99 < told[-1] <= 1


def test_a_chain_may_gather_or_total_three_times(pipe):
    views, thrice = VIEWS[:8], f"{CHAIN} | {CHAIN} | render max azimuth=0:90:30"
    assert np.array_equal(
        pipe.run(thrice, views).data,
        pipe.run("render max azimuth=0:90:30", pipe.run(f"{CHAIN} | {CHAIN}", views).data).data,
    )
    with pytest.raises(RowpipeError, match="the most is 3 times"):
        pipe.run(f"{thrice} | total mean | abs", views)
