import numpy as np
import pytest

from support.cases import Sent, check
from support.signals import DTYPES, PRECISE_DTYPES, noise


@pytest.mark.parametrize("matrix_dtype", ["f8", "c8"])
@pytest.mark.parametrize("dtype", PRECISE_DTYPES)
def test_shapes(pipe, dtype, matrix_dtype):
    for length, columns in ((1, 1), (1, 9), (37, 1), (2, 3), (37, 13), (128, 128), (17, 301), (1025, 7)):
        operands = {"m": noise((length, columns), matrix_dtype, seed=1)}
        check(pipe, "matmul @m", noise((35, length), dtype), operands=operands)


@pytest.mark.parametrize("via", ["socket", "region", "kept"])
@pytest.mark.parametrize("matrix_order", "CF")
@pytest.mark.parametrize("order", "CF")
def test_layouts(pipe, order, matrix_order, via):
    operands = {"m": Sent(noise((37, 13), seed=1), via, matrix_order)}
    check(pipe, "matmul @m", noise((5, 37, 9), "u1"), 1, operands=operands, order=order, offset=1, chunk_rows=19)


def test_matrices_of_every_type(pipe):
    for dtype in DTYPES:
        check(pipe, "matmul @m", noise((19, 37)), operands={"m": noise((37, 5), dtype, seed=1)})


@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_every_bit_of_a_float_counts(pipe, dtype):
    """Tensor cores would keep ten."""
    rows = noise((256, 128), dtype)
    np.testing.assert_allclose(
        pipe.run("matmul @m", rows, operands={"m": np.eye(128, dtype=dtype)}).data, rows, rtol=1e-6
    )


def test_within_a_chain(pipe):
    operands = {"up": noise((10, 64), "c8", seed=1), "down": noise((64, 3), seed=2)}
    check(
        pipe,
        "coords step=3 | rfft | slice 30:40 | matmul @up | abs | matmul @down",
        noise((35, 128)),
        operands=operands,
    )


@pytest.mark.parametrize("route", ["socket", "shared"])
def test_in_place(pipe, route):
    operands = {"m": noise((37, 37), seed=1)}
    check(pipe, "matmul @m", noise((70, 37)), operands=operands, route=route, in_place=True, chunk_rows=33)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_million_samples(pipe, dtype):
    row = noise((1, 1_000_000), dtype) + np.array(3.1, dtype)
    check(pipe, "matmul @m", row, operands={"m": np.c_[row[0], np.full_like(row[0], 0.1)]})
