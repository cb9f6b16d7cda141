"""Volumes from Python and Dask."""

from concurrent.futures import wait

import dask.array as da
import numpy as np
import pytest

import rowpipe
import rowpipe.dask
from support.accuracy import Expected
from support.gpu import Gpu
from support.signals import noise

CHAIN = "fbp center=11"
VIEWS = noise((70, 20, 24))


@pytest.fixture
def volume(pipe):
    return np.array(pipe.run(CHAIN, VIEWS))


def test_a_volume_knows_its_coordinates(pipe):
    volume = pipe.run(f"{CHAIN} voxel=2", np.asfortranarray(VIEWS))
    Expected(f"{CHAIN} voxel=2", VIEWS).check(np.asarray(volume))
    assert volume.flags.c_contiguous
    assert np.array_equal(volume.coordinates, np.arange(-11, 12, 2))
    assert np.array_equal(volume.down_coordinates, np.arange(-11, 12, 2))


@pytest.mark.parametrize("largest_copy", [0, 2**27], ids=["streamed", "copied"])
@pytest.mark.parametrize("later", ["", "| max | max", "| total"])
def test_arrays_that_lie_anyhow(pipe, monkeypatch, largest_copy, later):
    expected = np.array(pipe.run(CHAIN + later, VIEWS))
    monkeypatch.setattr("rowpipe._session.LARGEST_COPY", largest_copy)
    gapped = np.repeat(VIEWS, 2, axis=2)[..., ::2]
    out = np.zeros((*expected.shape, 2), "f4")[..., 0]
    assert np.array_equal(pipe.run(CHAIN + later, gapped.swapaxes(0, 1), (0, 2)), expected)
    assert np.array_equal(pipe.run(CHAIN + later, gapped, out=out), expected)


def test_the_volume_may_replace_its_views(pipe):
    cube = noise((24, 24, 24)).copy()
    expected = np.array(pipe.run(CHAIN, cube))
    assert np.array_equal(pipe.run(CHAIN, cube, out=cube), expected)


def test_inspecting_shows_the_middle_slice(pipe, volume):
    steps = pipe.inspect(f"mul -1 | mul -1 | {CHAIN} | max", VIEWS, row=(3,)).steps
    assert [step.is_total for step in steps] == [False, False, False, True, True]
    assert np.array_equal(steps[2].values, VIEWS[3])
    assert np.array_equal(steps[3].values, volume[10])
    assert np.array_equal(steps[4].values, volume[10].max(1))


@pytest.mark.parametrize("largest_copy", [0, 2**27], ids=["streamed", "copied"])
def test_a_future_tells_how_far_its_job_has_got(start_daemon, monkeypatch, largest_copy):
    monkeypatch.setattr("rowpipe._session.LARGEST_COPY", largest_copy)
    views = np.zeros((8000, 16, 16), "f4")[..., ::2]
    with rowpipe.connect(start_daemon(cpu_threads=1, cpu_isa="scalar").address) as pipe:
        long_job = pipe.submit("fbp center=4 size=256 voxel=0.03 slices=:8", views)  # for many seconds
        while not long_job.progress:
            assert not wait([long_job], 0.001).done
        assert long_job.cancel()
        assert 0 < long_job.progress < 1
        short_job = pipe.submit("mean", VIEWS)
        short_job.result()
        assert short_job.progress == 1


def test_live_input_is_refused(pipe):
    with pytest.raises(rowpipe.InvalidError, match="whole array"):
        list(pipe.stream(CHAIN, iter(VIEWS)))


def test_dask_gives_all_the_blocks_to_one_worker(daemon, monkeypatch, volume):
    monkeypatch.setenv("ROWPIPE_ADDRESS", daemon.address)
    angles = da.arange(70, chunks=9) * (180 / 70)
    lazy = rowpipe.dask.run(f"{CHAIN} angles=@angles", da.from_array(VIEWS, (9, 7, 5)), angles=angles)
    assert (lazy.shape, lazy.numblocks) == (volume.shape, (1, 1, 1))
    np.testing.assert_allclose(lazy.compute(), volume, atol=1e-5)


def test_arrays_on_a_gpu(volume):
    gpu = Gpu()
    with gpu.start_daemon() as daemon, rowpipe.connect(daemon.address) as pipe:
        out, angles = gpu.put(np.zeros_like(volume)), gpu.put(np.arange(70) * (180 / 70))
        pipe.run(f"{CHAIN} angles=@angles", gpu.put(np.asfortranarray(VIEWS)), out=out, angles=angles)
        np.testing.assert_allclose(out.get(), volume, atol=1e-5)
    gpu.free()
