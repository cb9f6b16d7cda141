"""cumsum, hilbert, phasor and a refined peak."""

import numpy as np
import pytest

from support.cases import check
from support.signals import noise


@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_running_sums_of_any_length(pipe, dtype):
    for length in (1, 33, 1500, 40_000):
        check(pipe, "cumsum", noise((5, length), dtype))


def test_a_long_running_sum_does_not_drift(pipe):
    check(pipe, "cumsum", np.full(1_000_000, 0.1, "f4"))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_analytic_signals_of_any_length(pipe, dtype):
    for length in (1, 2, 3, 128, 127, 243, 750):
        check(pipe, "coords start=3 step=0.5 | hilbert", noise((19, length), dtype))
    check(pipe, "hilbert", noise((1, 32768), dtype))
    check(pipe, "slice 1: | hilbert | fft | ifft | imag | rfft | irfft | hilbert", noise((19, 129), dtype))


def test_the_analytic_signal_of_a_cosine_is_its_phasor(pipe):
    angles = 2 * np.pi * 5 * np.arange(64) / 64
    np.testing.assert_allclose(pipe.run("hilbert", np.cos(angles)).data, pipe.run("phasor", angles).data, atol=1e-13)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_phasors_of_large_angles_and_of_results(pipe, dtype):
    check(pipe, "phasor", noise((19, 37), dtype) * np.logspace(-9, 15, 37, dtype=dtype))
    check(pipe, "peak | phasor | pick value", noise((19, 37), dtype))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_refined_peak_is_a_parabolas_top(pipe, dtype):
    centres = np.linspace(12, 20, 19)[:, None]
    rows = (7 - (10 + 0.5 * np.arange(30) - centres) ** 2).astype(dtype)
    found = pipe.run("coords start=10 step=0.5 | peak refine=yes", rows).data
    np.testing.assert_allclose(found, np.hstack([centres, np.full_like(centres, 7)]), rtol=1e-6)


def test_a_peak_stays_where_no_parabola_fits(pipe):
    rows = np.array([[3, 2, 0], [0, 2, 3], [1, 1, 1], [0, np.inf, 1], [-np.inf, 2, 1], [0, 2, 2], [0, np.nan, 1]], "f4")
    expected = [[0, 3], [2, 3], [0, 1], [1, np.inf], [1, 2], [1.5, 2.25], [np.nan, np.nan]]
    np.testing.assert_array_equal(pipe.run("peak refine=yes", rows).data, expected)


@pytest.mark.parametrize("chain", ["cumsum", "hilbert", "phasor", "bin 3", "flip", "peak refine=yes"])
def test_a_bad_row_harms_no_other(pipe, chain):
    clean = noise((19, 100))
    spoiled = clean.copy()
    spoiled[3, 40], spoiled[4, 70] = np.nan, np.inf
    found, expected = (np.delete(check(pipe, chain, rows).data, [3, 4], 0) for rows in (spoiled, clean))
    np.testing.assert_array_equal(found, expected)
