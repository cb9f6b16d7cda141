"""Measured data, with answers that come from elsewhere."""

import gzip

import h5py
import numpy as np
import pytest
import scipy.io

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


def roughness(heights, size=16):
    """The rms of each square patch, less its own least-squares plane."""
    patches = heights.astype(float).reshape(len(heights) // size, size, -1, size).swapaxes(1, 2).reshape(-1, size**2)
    plane = np.linalg.qr(np.column_stack([np.ones(size**2), *np.indices((size, size)).reshape(2, -1)]))[0]
    return (patches - patches @ plane @ plane.T).std(1)


def test_the_interferometers_height_map_to_a_nanometre(pipe, stack, data_dir):
    heights = pipe.run("coords step=80 | height", stack, 0).data
    assert np.median(roughness(heights)) < 1.6
    assert share_within_a_fringe(heights, data_dir) >= 0.997
    check(pipe, "coords step=80 | burst", stack[:, ::5, ::5], axis=0, route="shared")


@pytest.mark.parametrize("precision", ["f32", "f64"])
def test_the_microstrips_delays(pipe, data_dir, precision):
    chain = "coords step=1e6 start=1e6 | band :5e9 | phasefit weights=none | pick delay"
    delays = check(pipe, chain, np.load(data_dir / "microstrip/s21.npy"), precision=precision).data
    np.testing.assert_allclose(delays * 1e9, [0.6915, 1.3041], rtol=0, atol=0.00005)


def test_the_interferometers_envelope(pipe, stack, data_dir):
    chain = "coords step=80 | dc | fft | keep 0.0029:0.0039 | ifft | abs | peak | pick position"
    assert round(100 * share_within_a_fringe(pipe.run(chain, stack, 0).data, data_dir), 1) >= 99.9
    check(pipe, chain, stack[:, ::5, ::5], axis=0, route="shared")


def test_the_interferometers_mean_spectrum_shows_its_drift_and_its_fringes(pipe, stack):
    spectrum = check(pipe, "dc | rfft | abs | total mean", stack[:, ::5, ::5], axis=0).data
    assert spectrum.argmax() == 1
    assert 30 <= 10 + spectrum[10:].argmax() < 40


def test_the_aluminium_blocks_thickness(pipe, data_dir):
    """The second echo from the back wall against the first, each trace with its own."""
    scan = scipy.io.loadmat(data_dir / "ultrasound/contact_notch_aluminium.mat", simplify_cells=True)["exp_data"]
    traces, sample_s, sound_m_per_s = scan["time_data"], 40e-9, 6320
    first = check(pipe, "coords step=40e-9 | slice 259:387 | dc | rfft", traces, 0, order="F").data
    chain = (
        "coords step=40e-9 | slice 572:700 | dc | rfft | mulconj @first | band 3e6:7e6"
        " | phasefit range=centered weights=none | pick delay"
    )
    delays = check(pipe, chain, traces, 0, order="F", operands={"first": first}).data[scan["tx"] == scan["rx"]]
    assert len(delays) == 64
    thickness_mm = 1e3 * np.median(delays + (572 - 259) * sample_s) * sound_m_per_s / 2
    assert thickness_mm == pytest.approx(39.46, abs=0.005)


@pytest.mark.parametrize("precision", ["f32", "f64"])
def test_the_oct_mirror_is_sharp_once_it_is_calibrated(pipe, data_dir, precision):
    scan = {path.stem: np.load(path) for path in (data_dir / "oct").glob("*.npy")}
    fringe = scan["mirror1"] - scan["dark_ref"] - scan["dark_sample1"] + scan["dark_not"]
    operands = {"k": scan["positions"], "d": check(pipe, "phasor", scan["dispersion"], precision=precision).data}
    depths, padding = "window hann | fft n=32768 | slice :16384 | abs", 32

    def width_in_bins(profile):
        return np.sum(profile >= profile.max() / 2) / padding

    sharp = check(pipe, f"resample @k | mulconj @d | {depths}", fringe, operands=operands, precision=precision).data
    assert sharp.argmax() / padding == pytest.approx(48.41, abs=0.005)
    assert width_in_bins(sharp) == pytest.approx(2.22, abs=0.005)
    assert width_in_bins(check(pipe, depths, fringe, precision=precision).data) == pytest.approx(7.38, abs=0.006)


def test_the_terahertz_pulses_delay(pipe, data_dir):
    with h5py.File(data_dir / "terahertz/PVDF_520um.thz") as file:
        sample, reference = (file[f"1:PVDF_T01/{name}"][()] for name in ("ds1", "ds2"))
    spectrum = "coords step=0.02 | dc | rfft"
    operands = {"ref": check(pipe, spectrum, reference, 0).data}
    chain = f"{spectrum} | mulconj @ref | band 0.3:1.2 | phasefit range=centered weights=none | pick delay"
    _, field_delay_ps = check(pipe, chain, sample, 0, operands=operands).data
    assert field_delay_ps == pytest.approx(0.923, abs=0.0005)
