"""median and medfilt."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from support.cases import check
from support.signals import noise


def awkward_rows(length, dtype):
    """Noise, ties, no signal, sorted rows, the ends of a float's range, and infinities and NaNs of either sign."""
    rows, limits = noise((21, length), dtype).copy(), np.finfo(dtype)
    rows[1], rows[2], rows[3], rows[4] = np.rint(rows[1]), 0, -7, np.where(rows[4] > 0, 0.0, -0.0)
    rows[5], rows[6], rows[7] = np.sort(rows[5]), np.sort(rows[6])[::-1], np.arange(length) % 2
    rows[8], rows[9] = np.where(rows[8] > 0, np.inf, -np.inf), np.where(rows[9] > -1, np.inf, rows[9])
    rows[10], rows[11] = limits.max / 2, np.rint(3 * rows[11]) * 2 * limits.smallest_subnormal
    rows[12] = 1 + limits.eps * 2 * np.rint(rows[12])
    rows[13, length // 2], rows[14, 0], rows[15, -1], rows[16] = -np.inf, np.nan, -np.nan, np.nan
    rows[17, length // 3 :: max(length // 3, 1)] = -np.nan
    return rows


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_median_is_numpys_to_the_bit(pipe, dtype):
    for length in (1, 2, 3, 4, 127, 128, 1030):
        rows = awkward_rows(length, dtype)
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(pipe.run("median", rows).data, np.median(rows, 1), strict=True)


def test_the_mean_of_the_middle_two_does_not_overflow(pipe):
    assert pipe.run("median", np.array([[2.0**127, 1.5 * 2.0**127]], "f4")).data == 1.25 * 2.0**127


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("length", "size"), [(1, 1), (3, 3), (40, 1), (128, 5), (130, 127), (300, 129), (900, 771)])
def test_medfilt_is_the_median_of_each_window(pipe, dtype, length, size):
    rows = awkward_rows(length, dtype)
    windows = sliding_window_view(np.pad(rows, ((0, 0), (size // 2, size // 2)), "edge"), size, 1)
    expected = np.where(np.isnan(windows).any(2), np.nan, np.sort(windows, 2)[..., size // 2])
    np.testing.assert_array_equal(pipe.run(f"medfilt {size}", rows).data, expected, strict=True)


def test_medfilt_of_frames_in_place(pipe):
    check(pipe, "coords start=3 step=-2 | medfilt 7", noise((50, 19)), 0, route="shared", in_place=True)


@pytest.mark.parametrize("chain", ["median", "medfilt 9", "medfilt 4001"])
def test_long_rows(pipe, chain):
    rows = noise((2, 40_000)).copy()
    rows[1].sort()
    check(pipe, chain, rows)


@pytest.mark.large
def test_a_window_as_long_as_a_long_row(pipe):
    """Work that grew with the window would take hours."""
    row = np.arange(1_000_001, dtype="f4")
    np.testing.assert_array_equal(pipe.run("medfilt 1000001", row).data, row)


@pytest.mark.large
def test_a_wide_window_on_more_rows_than_one_launch_takes(pipe):
    check(pipe, "medfilt 129", noise((4000, 130)), chunk_rows=4000)
