"""Measured data, with answers that come from elsewhere."""

import gzip

import numpy as np
import pytest

from support.cases import BAND_JOB, check

HEIGHTS = f"coords step=80 | {BAND_JOB} | pick delay"


def share_within_a_fringe(heights, data_dir):
    return np.mean(np.abs(heights - np.load(data_dir / "interferometer/envelope_nm.npy")) <= 300)


def test_the_interferometers_height_map_from_file_to_file(backend, rowpipe, data_dir, tmp_path):
    stack, output = data_dir / "interferometer/stack.npy.gz", tmp_path / "heights.npy"
    done = rowpipe("run", HEIGHTS, stack, "--axis", 0, "-o", output, "--connect", backend.address)
    assert done.returncode == 0, done.stderr
    heights = np.load(output)
    assert (heights.shape, heights.dtype) == ((400, 400), np.float32)
    assert share_within_a_fringe(heights, data_dir) >= 0.99


@pytest.fixture(scope="session")
def stack(data_dir):
    with gzip.open(data_dir / "interferometer/stack.npy.gz") as file:
        return np.load(file)


@pytest.mark.parametrize("ending", ["slice 30:40 | phasefit", "slice 10: | phasefit around=5"])
def test_the_interferometers_pixels_match_the_reference(pipe, stack, ending):
    check(pipe, f"coords step=80 | dc | rfft | {ending}", stack[:, ::5, ::5], axis=0, route="shared")


@pytest.mark.parametrize("precision", ["f32", "f64"])
def test_the_microstrips_delays(pipe, data_dir, precision):
    chain = "coords step=1e6 start=1e6 | band :5e9 | phasefit weights=none | pick delay"
    delays = check(pipe, chain, np.load(data_dir / "microstrip/s21.npy"), precision=precision).data
    np.testing.assert_allclose(delays * 1e9, [0.6915, 1.3041], rtol=0, atol=0.00005)
