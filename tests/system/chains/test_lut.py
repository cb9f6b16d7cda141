import numpy as np
import pytest

from support.cases import Sent, check
from support.signals import DTYPES, noise


@pytest.mark.parametrize("ends", ["", "low=-2", "high=1.5", "low=-2 high=2", "LOW=-0.3 High=-0.1"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_tables(pipe, dtype, ends):
    for shape in ((2,), (3, 1), (1, 17), (256,)):
        check(pipe, f"lut @t {ends}", 2 * noise((35, 37), dtype), operands={"t": noise(shape, dtype, seed=1)})


def test_tables_of_every_real_type_by_every_way(pipe):
    for dtype, via in zip(DTYPES[:-2], ["socket", "region", "kept"] * 4, strict=True):
        check(pipe, "lut @t low=-3 high=3", noise((19, 37)), operands={"t": Sent(noise((9,), dtype, seed=1), via)})


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_whole_numbers_find_their_own_entries(pipe, dtype):
    table, rows = noise((np.iinfo(dtype).max + 1,), seed=1), noise((35, 128), dtype)
    np.testing.assert_allclose(pipe.run("lut @t", rows, operands={"t": table}).data, table[rows], rtol=0, atol=1e-5)


@pytest.mark.parametrize("entries", [4097, 65536, 1_000_001])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_large_table_with_an_offset(pipe, dtype, entries):
    """The samples are small and precise, but their places in the table are large. A float would lose the fraction."""
    operands = {"t": noise((entries,), dtype, seed=1)}
    half = (entries - 1) // 2
    check(pipe, f"lut @t low={-half} high={entries - 1 - half}", 3 * noise((35, 128), dtype), operands=operands)
    check(pipe, "lut @t low=999 high=1001", noise((35, 128), dtype) + 1000, operands=operands)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_ends_and_beyond(pipe, dtype):
    largest, table = np.finfo(dtype).max, np.array([7, -1, 4], dtype)
    row = np.array([-np.inf, -largest, -1e10, 0.5, 1, 2, 3, 3.5, 1e10, largest, np.inf, np.nan], dtype)
    found = pipe.run("lut @t low=1 high=3", row, operands={"t": table}).data
    np.testing.assert_array_equal(found, [7, 7, 7, 7, 7, -1, 4, 4, 4, 4, 4, np.nan])


def test_a_bad_entry_spoils_only_the_samples_that_lean_on_it(pipe):
    row = np.arange(-1, 6.5, 0.5, dtype="f4")
    check(pipe, "lut @t", row, operands={"t": np.array([1, 2, 3, np.nan, 5, 6], "f4")})


def test_two_tables_and_results(pipe):
    operands = {"a": noise((9,), seed=1), "b": noise((30,), seed=2)}
    check(pipe, "lut @a low=-3 high=3 | peak | lut @b", noise((19, 37)), operands=operands)
