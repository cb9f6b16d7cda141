"""Rows that no tile of a GPU can hold, which many blocks share. The lengths end part of the way through a block."""

import numpy as np
import pytest

from support.cases import check
from support.signals import noise

LENGTH = 70_001

OF_ANY_ROWS = ["sum", "mean", "dot @w", "dc", "detrend", "detrend order=3"]
OF_REAL_ROWS = ["std", "min", "max", "peak", "linfit", "linfit x=@w"]


@pytest.mark.parametrize(
    ("chain", "dtype"),
    [(chain, dtype) for chain in OF_ANY_ROWS + OF_REAL_ROWS for dtype in ("f4", "f8")]
    + [(chain, "c8") for chain in OF_ANY_ROWS],
)
def test_reductions(pipe, chain, dtype):
    operands = {"w": noise((LENGTH,), dtype)} if "@w" in chain else None
    check(pipe, chain, noise((2, LENGTH), dtype) + np.linspace(3, 5, LENGTH, dtype=dtype), operands=operands)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_median(pipe, dtype):
    row = noise((1, 33_000), dtype)
    assert pipe.run("median", row).data == pytest.approx(np.median(row), rel=1e-6)


def test_a_peak_is_the_first_of_its_equals_wherever_they_lie(pipe):
    places = [(0, LENGTH - 1), (511, 512), (2559, 2560), (40_000, 69_000), (LENGTH - 1, LENGTH - 1)]
    rows = np.full((len(places), LENGTH), -2, "f4")
    for row, columns in zip(rows, places, strict=True):
        row[list(columns)] = -1
    assert pipe.run("peak", rows).data.tolist() == [[first, -1] for first, _ in places]


@pytest.mark.parametrize("chain", ["mean", "std", "max", "dc | slice :1"])
def test_a_nan_spoils_its_own_row_alone(pipe, chain):
    rows = noise((3, LENGTH)).copy()
    rows[1, -1] = np.nan
    assert np.isnan(pipe.run(chain, rows).data).ravel().tolist() == [False, True, False]


def test_std_under_an_offset_and_after_an_outlier(pipe):
    rows = np.stack([np.full(LENGTH, 0.1), 1e6 + noise((LENGTH,)), noise((LENGTH,))]).astype("f4")
    rows[2, 0] = 1e30
    np.testing.assert_allclose(pipe.run("std", rows).data, rows.astype("f8").std(1), rtol=1e-4, atol=1e-12)


def test_turns_add_up_across_pieces(pipe):
    ramps = np.arange(LENGTH) * np.array([[2.5], [-1.0]])
    np.testing.assert_allclose(pipe.run("unwrap", np.angle(np.exp(1j * ramps))).data, ramps, atol=1e-6)


def test_bits_do_not_depend_on_the_chunk(pipe):
    rows = noise((3, LENGTH), "f8")
    assert np.array_equal(pipe.run("std", rows).data, pipe.run("std", rows, chunk_rows=1).data)
