"""resample, bin and flip, and coordinates that fall."""

import numpy as np
import pytest

from support.cases import Sent, check
from support.signals import fringes, noise

METHODS = "linear", "cubic", "lanczos"


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_positions_for_all_rows_and_for_each(pipe, method, dtype):
    chain, rows = f"coords start=5 step=-1/4 | resample @at method={method}", noise((19, 37), dtype)
    for shape, kind in (((1,), "f4"), ((90,), "f8"), ((19, 1), "f8"), ((19, 90), "f4"), ((19, 11), "i1")):
        check(pipe, chain, rows, operands={"at": (4 * noise(shape, "f8", seed=1)).astype(kind)})
    check(pipe, chain, rows.T, 0, operands={"at": Sent(4 * noise((50, 19), "f8"), "region")}, chunk_rows=5)


@pytest.mark.parametrize("method", METHODS)
def test_the_ends_are_held_and_a_nan_spoils_only_what_reads_it(pipe, method):
    rows, at = np.arange(60, dtype="f4").reshape(3, 20), [-np.inf, -1e300, 0, 1e-30, 10, 19, 1e300, np.inf, np.nan]
    rows[1, 10] = np.nan
    found = pipe.run(f"resample @at method={method}", rows, operands={"at": np.array(at)}).data
    expected = np.hstack([rows[:, [0, 0, 0, 0, 10, 19, 19, 19]], np.full((3, 1), np.nan)])
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)
    check(pipe, f"resample @at method={method}", rows[:, :1], operands={"at": np.array(at)})


def test_linear_is_numpys_and_cubic_follows_a_parabola(pipe):
    row, at = np.arange(20.0) ** 2, np.linspace(1, 18, 50)
    for method, expected in (("linear", np.interp(at, np.arange(20), row)), ("cubic", at**2)):
        np.testing.assert_allclose(pipe.run(f"resample @at method={method}", row, operands={"at": at}).data, expected)


@pytest.mark.parametrize("shape", [(70,), (3, 70)])
def test_positions_keep_their_digits_in_single_precision(pipe, shape):
    at = 1.7e9 + np.random.default_rng(0).uniform(0, 100, shape)
    check(pipe, "coords start=1.7e9 step=1/1000 | resample @at", noise((3, 100_000)), operands={"at": at})


@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_bins_of_any_size(pipe, dtype):
    for size in (1, 2, 3, 32, 33, 65, 130):
        check(pipe, f"coords start=3 step=0.5 | bin {size}", noise((19, 130), dtype))


def test_a_long_row_is_binned_flipped_and_resampled(pipe):
    rows = noise((2, 100_001), "c8") + 100
    for chain in ("bin 3", "bin 50000", "flip"):
        check(pipe, chain, rows)
    check(pipe, "resample @at", rows[:, :50], operands={"at": np.linspace(0, 49, 100_001)})


@pytest.mark.parametrize("length", [1, 2, 37])
def test_flip_in_place(pipe, length):
    for dtype in ("f4", "c16"):
        check(pipe, "coords start=3 step=0.5 | flip", noise((19, length), dtype), route="shared", in_place=True)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "ending",
    [
        "band 0.3:0.7",
        "keep :0.7",
        "linfit intercept=no",
        "peak refine=yes",
        "dc | rfft | band -3.1:-2.3 | phasefit",
        "dc | fft | band -3.1:-2.3 | phasefit range=centered around=3",
        "dc | rfft | band -3.1:-2.3 | flip | phasefit",
        "rfft | keep -3:-2 | irfft",
    ],
)
def test_falling_coordinates(pipe, dtype, ending):
    check(pipe, f"coords start=4 step=-1/10 | {ending}", fringes(19, 128, dtype))


def test_a_delay_is_the_same_place_from_either_end(pipe):
    rows = fringes(19, 128, "f8")
    rising = pipe.run("dc | rfft | band 0.23:0.31 | phasefit | pick delay", rows).data
    falling = pipe.run("flip | dc | rfft | band -0.31:-0.23 | phasefit | pick delay", rows).data
    np.testing.assert_allclose(127 + falling, rising)
