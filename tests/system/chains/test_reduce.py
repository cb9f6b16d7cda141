"""sum, mean, std, min, max, peak and dot."""

import numpy as np
import pytest

from support.cases import Sent, check
from support.signals import PRECISE_DTYPES, noise

OF_REAL_ROWS = ["std", "min", "max", "coords step=0.25 start=-3 | peak"]
LENGTHS = [1, 2, 31, 33, 128, 1025, 10007]


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("dtype", PRECISE_DTYPES)
def test_noise(pipe, dtype, length):
    for chain in ["sum", "mean", *(OF_REAL_ROWS if dtype[0] == "f" else [])]:
        check(pipe, chain, noise((35, length), dtype))


@pytest.mark.parametrize("chain", ["sum", "mean", *OF_REAL_ROWS, "slice 3::2 | peak | pick position"])
def test_frames(pipe, chain):
    for order in "CF":
        check(pipe, chain, noise((5, 37, 9), "i2"), 1, order=order, route="shared", chunk_rows=19)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_rows_of_one_sign(pipe, dtype):
    """A lane or thread that has no sample must not offer a 0."""
    for length in (1, 5, 37):
        rows = np.abs(noise((19, length), dtype)) + 1
        check(pipe, "min", rows)
        check(pipe, "max", -rows)
        check(pipe, "peak", -rows)


@pytest.mark.parametrize("length", [7, 128, 5000])
@pytest.mark.parametrize("dtype", ["u1", "f8"])
def test_the_first_of_equal_samples_is_the_peak(pipe, dtype, length):
    rows = (noise((35, length), "u1") % 50).astype(dtype)
    rows[3] = 9
    np.testing.assert_array_equal(check(pipe, "peak | pick position", rows).data, rows.argmax(1))


@pytest.mark.parametrize("length", [5, 300, 5000])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_extremes_of_bad_samples(pipe, dtype, length):
    rows = noise((19, length), dtype).copy()
    rows[[0, 1, 2], [0, length // 2, -1]] = np.nan
    rows[[2, 3, 3, 4], [0, 1, 3, 2]] = np.inf, np.inf, np.inf, -np.inf
    rows[5], rows[6] = -np.inf, np.inf
    for chain in ("min", "max", "peak"):
        check(pipe, chain, rows)


@pytest.mark.parametrize(("dtype", "offset"), [("f4", 60000), ("f8", 1e9)])
def test_std_does_not_subtract_squares(pipe, dtype, offset):
    check(pipe, "std", (noise((35, 750), "u1") % 3).astype(dtype) + offset)
    assert not pipe.run("std", np.full((3, 750), offset, dtype)).data.any()


@pytest.mark.parametrize("operand_dtype", ["i1", "f8", "c8"])
@pytest.mark.parametrize("dtype", PRECISE_DTYPES)
def test_dot(pipe, dtype, operand_dtype):
    for length in (1, 37, 1025):
        for shape in ((length,), (1,), (19, length), (19, 1)):
            operand = Sent(noise(shape, operand_dtype, seed=1), order="F")
            check(pipe, "dot @b", noise((19, length), dtype), operands={"b": operand})


@pytest.mark.parametrize("number", ["2", "1-0.5j"])
def test_dot_with_a_number(pipe, number):
    check(pipe, f"dot {number}", noise((19, 37)))


@pytest.mark.parametrize("dtype", PRECISE_DTYPES)
def test_a_million_samples(pipe, dtype):
    """Terms of one sign are the hard case for a sum, and the last sample for a position."""
    row = noise((1, 1_000_000), dtype) + np.array(3.1, dtype)
    row[0, -1] = 20
    for chain in ["sum", "mean", *(OF_REAL_ROWS if dtype[0] == "f" else [])]:
        check(pipe, chain, row)
    check(pipe, "dot @b", row, operands={"b": row[0].conj()})
