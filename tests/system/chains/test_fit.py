"""linfit, phasefit and pick."""

import numpy as np
import pytest

from support.cases import BAND_JOB, LINE_JOB, Sent, check
from support.signals import divisors, fringe_band, fringe_delays, fringes, noise, spectra

WEIGHTS = ["", "weights=power", "weights=magnitude", "weights=none"]


@pytest.mark.parametrize("options", ["", "x=coord intercept=yes", "x=index", "intercept=no", "X=Index Intercept=NO"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("length", [2, 3, 63, 1025])
def test_linfit(pipe, options, dtype, length):
    lines = noise((35, length), dtype) + noise((35, 1), dtype, seed=1) * np.arange(length, dtype=dtype)
    check(pipe, f"coords step=0.25 start=-3 | linfit {options}", lines)


@pytest.mark.parametrize("coords", ["step=1e6 start=1e9", "step=40e-9 start=1e-5", "step=1e-25", "step=1e25"])
@pytest.mark.parametrize("options", ["", "intercept=no"])
def test_linfit_in_the_users_units(pipe, coords, options):
    check(pipe, f"coords {coords} | slice 5::2 | linfit {options}", noise((19, 100)) + np.arange(100, dtype="f4"))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_perfect_line_has_no_residual(pipe, dtype):
    check(pipe, "linfit", (1000 + 3.7 * np.arange(1, 20)[:, None] * np.arange(200)).astype(dtype))


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("options", ["", "range=positive around=4", "range=centered", "around=1", "around=100000"])
@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_phasefit(pipe, weights, options, dtype):
    for length in (2, 3, 10, 301):
        check(pipe, f"coords step=1e6 start=3e6 | phasefit {weights} {options}", spectra(35, length, dtype))


@pytest.mark.parametrize(
    "chain", [LINE_JOB, BAND_JOB, "dc | rfft | phasefit weights=none", "dc | rfft | phasefit around=3"]
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_rows_of_noise(pipe, chain, dtype):
    check(pipe, chain, noise((4000, 128), dtype))


@pytest.mark.parametrize("length", [128, 750, 1024])
@pytest.mark.parametrize("dtype", ["u1", "f8"])
def test_the_band_job_finds_known_delays(pipe, length, dtype):
    chain = f"coords step=80 | dc | rfft | {fringe_band(length)} | phasefit | pick delay"
    delays = check(pipe, chain, fringes(100, length, dtype)).data
    np.testing.assert_allclose(delays / 80, fringe_delays(100, length), atol=1.5)


@pytest.mark.parametrize("ending", ["slice 1:-1 | phase | unwrap | linfit", "slice 1:-1 | phasefit"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_an_impulse_in_a_million_samples(pipe, ending, dtype):
    row = 1e-5 * noise((1, 1_000_000), dtype)
    row[0, 345_678] = 1
    check(pipe, f"dc | rfft | {ending}", row)


@pytest.mark.parametrize("options", ["", "range=centered"])
@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize("step", [1, 1 / 10240, 0.3])
def test_a_delay_a_hair_from_the_end_of_its_range_stays_inside(pipe, options, dtype, step):
    hairs = np.logspace(-20, -5, 31)
    turns = (0.5 if options else 0) + np.r_[-hairs, 0, hairs]
    rows = np.exp(-2j * np.pi * turns[:, None] * np.arange(10)).astype(dtype)
    check(pipe, f"coords step={step!r} | phasefit {options} | pick delay", rows)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_a_delay_a_hair_below_0_is_0(pipe, dtype):
    assert pipe.run("phasefit | pick delay", np.exp(1e-20j * np.arange(10)).astype(dtype)).data == 0


@pytest.mark.parametrize("options", [*WEIGHTS, "around=2"])
@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_a_row_with_fewer_than_two_bins_gives_only_its_amplitude(pipe, options, dtype):
    rows = spectra(19, 12, dtype).copy()
    rows[[3, 4, 5]] = 0
    rows[4, 7], rows[5, 6:8] = 3 + 4j, [1, 2j]
    fits = check(pipe, f"phasefit {options}", rows).data
    np.testing.assert_allclose(fits[3:5], [[*[np.nan] * 4, amplitude, np.nan] for amplitude in (0, 5)], rtol=1e-5)
    assert np.isfinite(fits[5]).all()


def test_bins_outside_around_do_not_revive_a_row(pipe):
    row = np.array([1, 0, 0, 0, 0, 2j, 0, 0, 0, 0, -1], "c8")
    assert np.isnan(check(pipe, "phasefit around=2 | pick delay", row).data)


@pytest.mark.parametrize("length", [128, 750, 1024])
def test_a_constant_row_has_no_delay(pipe, length):
    rows = fringes(35, length, "u1").copy()
    rows[[0, 7]] = [[0], [255]]
    fits = check(pipe, f"dc | rfft | {fringe_band(length)} | phasefit", rows).data
    assert np.isnan(fits[[0, 7], 0]).all()


@pytest.mark.parametrize("options", [*WEIGHTS, "around=3"])
def test_phasefit_from_1e_minus_15_to_1e15(pipe, options):
    scales = np.logspace(-15, 15, 31)[:, None]
    for length in (10, 301):
        rows = spectra(31, length, "c16")
        check(pipe, f"phasefit {options}", (rows / np.abs(rows).max(1, keepdims=True) * scales).astype("c8"))


@pytest.mark.parametrize("length", [128, 1024])
def test_the_band_job_from_1e_minus_15_to_1e15(pipe, length):
    scales = np.logspace(-15, 15, 31)[:, None] / 375  # the bursts' strongest bin
    check(pipe, f"dc | rfft | {fringe_band(length)} | phasefit", (fringes(31, length) * scales).astype("f4"))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "chain",
    [
        *(f"{BAND_JOB} | pick {name}" for name in ("delay", "error", "phase", "freq", "amplitude", "rms")),
        *(f"{LINE_JOB} | pick {name}" for name in ("slope", "intercept", "rms", "rms,intercept,slope")),
        f"{BAND_JOB} | pick rms,delay",
        f"{BAND_JOB} | PICK Amplitude,freq,DELAY | pick delay,amplitude",
        f"{BAND_JOB} | pick amplitude,rms | power",
        f"{LINE_JOB} | pick slope | abs",
    ],
)
def test_pick(pipe, chain, dtype):
    check(pipe, chain, fringes(35, 128, dtype))


@pytest.mark.parametrize("intercept", ["yes", "no"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("length", [2, 63, 1025])
def test_linfit_with_operands(pipe, intercept, dtype, length):
    for x_shape, w_shape in (((length,), (35, length)), ((35, length), (length,)), ((length, 1), (35, 1))):
        x = 3 * np.abs(divisors(x_shape, dtype)).cumsum(0 if x_shape[0] == length else 1)
        w = Sent(np.abs(divisors(w_shape, "f2", seed=1)), "region", "F")
        rows = noise((35, length), dtype) + np.arange(length, dtype=dtype)
        check(pipe, f"linfit x=@x intercept={intercept}", rows, operands={"x": x})
        check(pipe, f"coords step=0.25 start=-3 | linfit weights=@w intercept={intercept}", rows, operands={"w": w})
        check(pipe, f"linfit x=@x weights=@w intercept={intercept}", rows, operands={"x": x, "w": w}, chunk_rows=16)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_weight_of_0_leaves_a_sample_out(pipe, dtype):
    rows, used = noise((19, 40), dtype).copy(), np.arange(40) % 3 > 0
    rows[:, ~used] = 100
    check(pipe, "linfit weights=@used", rows, operands={"used": used})
    assert np.isnan(check(pipe, "linfit weights=@none", rows, operands={"none": used & False}).data).all()


def test_x_far_from_0_and_one_operand_as_both(pipe):
    x = np.arange(5000, 5100, dtype="u2")
    check(pipe, "linfit x=@x weights=@x", noise((19, 100)) + np.arange(100, dtype="f4"), operands={"x": x})


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_linfit_with_operands_of_a_million_samples(pipe, dtype):
    x = np.linspace(1, 3, 1_000_000, dtype=dtype)
    check(pipe, "linfit x=@x weights=@x", noise((1, 1_000_000), dtype) + 5 * x, operands={"x": x})


def test_an_x_that_single_precision_can_hardly_tell_apart(pipe):
    x = 3 + 0.001 * noise((35, 6), "f8", seed=1)
    check(pipe, "linfit x=@x", noise((35, 6), "u1"), operands={"x": x})


@pytest.mark.parametrize(
    ("dtype", "start", "step"),
    [("f8", 1.7e9, 1), ("f8", 1.7e9, 1 / 1024), ("u4", 1_700_000_000, 1), ("i8", 1_700_000_000 << 30, 1 << 20)],
)
def test_x_keeps_its_precision_beside_narrow_samples(pipe, dtype, start, step):
    counts = np.tile(3 * np.arange(41, dtype="u2"), (35, 1))
    times = (start + step * np.arange(41)).astype(dtype)
    each = times + (step * 8 * np.arange(35)).astype(dtype)[:, None]
    for x, rows, axis in ((times, counts, -1), (each, counts, -1), (each.T, counts.T, 0)):
        fit = check(pipe, "linfit x=@t | pick slope", rows, axis, operands={"t": x}, chunk_rows=16).data
        assert fit.dtype == "f4"
        np.testing.assert_allclose(fit, 3 / step, rtol=1e-6)
    check(pipe, "linfit x=@t intercept=no", counts, operands={"t": each})
    check(pipe, "stencil 1,2,1 origin=1 | linfit x=@t", counts, operands={"t": each}, chunk_rows=16)


@pytest.mark.parametrize("shape", [(41,), (35, 41)])
def test_an_x_that_other_steps_read_too(pipe, shape):
    times, counts = (
        np.broadcast_to(1.7e9 + np.arange(41), shape).copy(),
        np.tile(3 * np.arange(41, dtype="u2"), (35, 1)),
    )
    fit = check(pipe, "mul @t | div @t | linfit x=@t weights=@t | pick slope", counts, operands={"t": times})
    np.testing.assert_allclose(fit.data, 3, rtol=1e-5)


def test_a_kept_x_serves_every_precision(pipe):
    pipe.keep("t", 1.7e9 + np.arange(41))
    for dtype in ("u2", "f8", "f4"):
        counts = 3 * np.arange(41, dtype=dtype)
        np.testing.assert_allclose(pipe.run("linfit x=@t | pick slope", counts).data, 3, rtol=1e-6)
        np.testing.assert_allclose(pipe.run("add @t", counts).data, 1.7e9 + 4 * np.arange(41), rtol=1e-6)
