"""dc and detrend."""

import numpy as np
import pytest

from support.cases import check
from support.signals import noise


@pytest.mark.parametrize("operation", ["dc", "detrend"])
@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("length", [1, 2, 3, 33, 128, 1025, 10007])
def test_sloping_rows(pipe, operation, dtype, length):
    check(pipe, operation, (noise((19, length), dtype) + np.linspace(2, 7, length)).astype(dtype))


@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.parametrize(
    ("order", "length"), [(0, 40), (2, 1), (2, 2), (2, 33), (5, 128), (8, 5), (8, 10), (8, 70_001)]
)
def test_polynomials(pipe, order, length, dtype):
    curve = 60000 + 5 * np.cos(np.linspace(0, 7, length))
    check(pipe, f"detrend order={order}", (noise((3, length), dtype) + curve).astype(dtype))


def test_a_polynomial_goes_with_its_own_order_and_no_lower(pipe):
    row = np.polynomial.Chebyshev.basis(8)(np.linspace(-1, 1, 100)) + np.linspace(0, 3, 100) ** 3
    assert np.abs(pipe.run("detrend order=8", row).data).max() < 1e-13
    assert np.abs(pipe.run("detrend order=7", row).data).max() > 0.5


def test_a_curve_goes_before_a_transform_that_could_be_fused(pipe):
    check(pipe, "detrend order=2 | rfft", noise((19, 128)) + np.linspace(0, 3, 128, dtype="f4") ** 2)


@pytest.mark.parametrize("chain", ["dc", "detrend", "slice 1: | dc", "dc | rfft", "detrend | window hann | rfft | abs"])
@pytest.mark.parametrize("length", [128, 750, 1024])
@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_counts_of_60000_that_vary_by_2(pipe, chain, length, dtype):
    check(pipe, chain, (noise((35, length), "u2") % 3 + 60000).astype(dtype))


@pytest.mark.parametrize("chain", ["dc", "detrend", "coords step=2 | slice 1::2 | dc", "dc | rfft", "detrend | rfft"])
@pytest.mark.parametrize(
    ("dtype", "offset"), [("i4", -(2**30)), ("u4", 2**32 - 9), ("i8", -(2**52)), ("u8", 2**52), ("f8", 1e12)]
)
@pytest.mark.parametrize("precision", ["f32", "f64"])
def test_a_wide_type_keeps_its_signal_under_an_offset(pipe, chain, dtype, offset, precision):
    rows = (noise((35, 128), "u1") % 8).astype(dtype) + np.array(offset, dtype)
    check(pipe, chain, rows, precision=precision)


@pytest.mark.parametrize("operation", ["dc", "detrend"])
@pytest.mark.parametrize(
    ("dtype", "offset", "precision"), [("c8", 6e4, None), ("c16", 1e12, None), ("c16", 1e12, "f32")]
)
def test_a_complex_offset(pipe, operation, dtype, offset, precision):
    check(pipe, operation, (noise((35, 100), dtype) + offset * (1 - 2j)).astype(dtype), precision=precision)


@pytest.mark.parametrize("chain", ["dc", "detrend", "detrend order=3", "dc | rfft"])
def test_a_first_sample_far_from_the_rest(pipe, chain):
    rows = noise((35, 1024)).copy()
    rows[:, 0] = 1e6
    check(pipe, chain, rows)


@pytest.mark.parametrize("operation", ["dc", "detrend", "detrend order=4"])
@pytest.mark.parametrize("value", [1, 0.1, 60000.7])
def test_a_constant_row_becomes_zeros(pipe, operation, value):
    assert not pipe.run(operation, np.full((3, 750), value, "f4")).data.any()


@pytest.mark.parametrize("operation", ["dc", "detrend"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_million_samples_on_an_offset(pipe, operation, dtype):
    check(pipe, operation, noise((1, 1_000_000), dtype) + np.array(60000, dtype))
