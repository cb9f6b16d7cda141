import numpy as np
import pytest

from support.cases import check
from support.library import RowpipeError
from support.marks import either_precision
from support.signals import noise, wrapped

TAU = 2 * np.pi


def hill(height, width):
    """On a slope, which with it rises by up to 2.5 rad a sample."""
    y, x = np.indices((height, width))
    return 1.7 * x - 1.1 * y + 12 * np.exp(-((y - height / 2) ** 2 + (x - width / 3) ** 2) / 200)


def assert_recovers(got, truth, where=True):
    """Up to the whole turns that leave the first sample as it was."""
    first = truth[np.isfinite(truth)][0]
    expected = truth - TAU * np.rint(first / TAU)
    np.testing.assert_allclose(np.where(where, got, 0), np.where(where, expected, 0), rtol=1e-6, atol=1e-5)


@either_precision
@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (70, 1), (2, 2), (7, 7), (33, 17), (18, 300), (300, 66)])
def test_a_smooth_surface(pipe, dtype, shape):
    truth = hill(*shape) + 4
    assert_recovers(check(pipe, "unwrap2", wrapped(truth, dtype)).data, truth)


@pytest.mark.parametrize("shape", [(2, 100_000), (30_000, 2)])
def test_a_long_steep_ramp_does_not_drift(pipe, shape):
    truth = 2.5 * np.indices(shape).sum(0)
    assert_recovers(pipe.run("unwrap2", wrapped(truth)).data, truth)


@either_precision
@pytest.mark.parametrize("shape", [(5, 2, 3), (3, 7, 7), (2, 33, 20), (17, 127), (260, 65)])
def test_noise_gets_the_least_squares_surface(pipe, dtype, shape):
    check(pipe, "unwrap2", wrapped(10 * noise(shape, "f8"), dtype))


@pytest.mark.parametrize("shape", [(3, 9000), (9000, 3)])
def test_a_long_narrow_plane(pipe, shape):
    check(pipe, "unwrap2", wrapped(10 * noise(shape, "f8"), "f8"))
    truth = 2.5 * np.indices(shape).sum(0)
    truth[1, 1] = np.nan
    assert_recovers(pipe.run("unwrap2", wrapped(truth)).data, truth)


def test_a_noisy_patch_spoils_nothing_far_from_it(pipe):
    truth = hill(200, 180) / 2
    phases = truth.copy()
    phases[60:70, 100:110] += 1.5 * noise((10, 10), "f8")
    far = np.ones(truth.shape, bool)
    far[55:75, 95:115] = False
    assert_recovers(check(pipe, "unwrap2", wrapped(phases)).data, truth, far)


def masks():
    y, x = np.indices((96, 100))
    radius = np.hypot(y - 47, x - 52)
    ring = (radius < 45) & (radius > 15)
    return {
        "disc": radius < 45,
        "ring": ring,
        "ring with a slit": ring & ((y != 47) | (x < 52)),
        "dead pixels": (y * 7 + x * 13) % 29 != 0,
    }


@either_precision
@pytest.mark.parametrize("name", masks())
def test_a_steep_surface_within_a_mask(pipe, dtype, name):
    truth = np.where(masks()[name], hill(96, 100), np.nan)
    assert_recovers(check(pipe, "unwrap2", wrapped(truth, dtype)).data, truth)


def test_noise_within_a_mask(pipe):
    truth = np.where(masks()["ring"], hill(96, 100) / 2 + 0.55 * noise((96, 100), "f8"), np.nan)
    error = pipe.run("unwrap2", wrapped(truth)).data - truth
    assert np.array_equal(np.isnan(error), np.isnan(truth))
    assert np.mean(np.abs(error - np.nanmedian(error))[np.isfinite(truth)] > 1) < 0.002


@pytest.mark.parametrize("gap", [np.s_[20:22], np.s_[:, 30:32]])
def test_islands_meet_across_a_gap(pipe, gap):
    truth = hill(50, 64) / 4
    truth[gap] = np.nan
    assert_recovers(pipe.run("unwrap2", wrapped(truth)).data, truth)


@pytest.mark.parametrize("shape", [(12, 9), (200, 128)])
def test_planes_of_every_kind_in_one_chunk(pipe, shape):
    planes = np.tile(wrapped(hill(*shape)), (6, 1, 1))
    planes[1] = wrapped(10 * noise(shape, "f8"))
    planes[2, :3, :4] = np.nan
    planes[3] = np.nan
    planes[4, 0, 0], planes[4, 5, 5] = np.inf, -np.inf
    got = check(pipe, "unwrap2 | stencil 1", planes, (1, 2), chunk_rows=6).data
    assert np.array_equal(np.isnan(got), ~np.isfinite(planes))
    np.testing.assert_array_equal(got[0], got[5])


def test_a_step_of_half_a_turn_stays(pipe):
    phases = np.pi * (np.indices((6, 20)).sum(0) % 2).astype("f4")
    np.testing.assert_array_equal(pipe.run("unwrap2", phases).data, phases)


def test_complex_planes_are_refused(pipe):
    with pytest.raises(RowpipeError, match='put "phase" between them'):
        pipe.run("fft2 | unwrap2", noise((4, 4)))


@pytest.mark.large
def test_a_large_steep_aperture(pipe):
    y, x = np.indices((2048, 2048))
    truth = np.where(np.hypot(y - 1000, x - 1030) < 990, hill(2048, 2048), np.nan)
    assert_recovers(pipe.run("unwrap2", wrapped(truth)).data, truth)


@pytest.mark.parametrize("precision", ["f32", "f64"])
def test_the_hologram_of_a_cell(pipe, data_dir, precision):
    field = "fft2 | fftshift2 | keep -0.29:-0.11,-0.22:-0.03 | ifftshift2 | ifft2"
    with np.load(data_dir / "hologram/hologram_cell.npz") as file:
        cell, background = file["data"], file["bg_data"]
    rim = np.ones(cell.shape, "f4")
    rim[15:-15, 15:-15] = 0
    operands = {"b": pipe.run(field, background, precision=precision).data, "rim": rim}
    chain = f"{field} | mulconj @b | phase | unwrap2 | level weights=@rim"
    assert check(pipe, chain, cell, operands=operands, precision=precision).data.max() == pytest.approx(5.04, abs=0.005)
