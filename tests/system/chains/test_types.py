"""Every input type reaches the working precision unharmed."""

import numpy as np
import pytest

from support.cases import BAND_JOB, check
from support.signals import DTYPES, noise

PRECISIONS = [None, "f32", "f64"]


def extremes(dtype):
    if dtype.kind == "b":
        return np.array([False, True, True])
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([low, low + 1, 0, 1, high // 2, high // 2 + 1, high - 1, high], dtype)
    limits = np.finfo(dtype)
    reals = np.array(
        [0, 1, limits.eps, limits.smallest_subnormal, limits.tiny, limits.max, np.inf, np.nan], limits.dtype
    )
    reals = np.r_[reals, -reals]
    return np.c_[reals, reals[::-1]].ravel().view(dtype) if dtype.kind == "c" else reals


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_extreme_values_convert_as_in_numpy(pipe, dtype, precision):
    rows = np.tile(extremes(dtype), (35, 3))
    for array, axis in ((rows, 1), (rows.T.copy(), 0)):
        converted = pipe.run("coords", array, axis, precision=precision).data
        with np.errstate(over="ignore"):
            expected = array.astype(converted.dtype)
        np.testing.assert_array_equal(converted.view(converted.real.dtype), expected.view(converted.real.dtype))


def test_every_half(pipe):
    halves = np.arange(2**16, dtype="u2").view("f2").reshape(-1, 128)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(pipe.run("coords", halves).data, halves.astype("f4"))


def test_any_byte_but_0_is_true(pipe):
    flags = np.arange(256, dtype="u1").reshape(2, 128)
    np.testing.assert_array_equal(pipe.run("coords", flags.view(bool)).data, flags != 0)
    np.testing.assert_allclose(pipe.run("rfft", flags.view(bool)).data[:, 0], [127, 128], rtol=1e-5)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_type_in_every_precision(pipe, dtype, precision):
    rows = noise((67, 128), dtype).copy()
    if dtype.kind in "iu":
        rows[5, :8] = extremes(dtype)
    chains = ["slice 1::3 | dc", "phasefit"] if dtype.kind == "c" else ["slice 1::3 | dc", "rfft", "dc | rfft | abs"]
    for chain in chains:
        check(pipe, chain, rows, precision=precision)
        check(pipe, chain, rows.T, axis=0, precision=precision, route="shared", offset=1)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "f2"])
def test_narrow_types_through_the_band_job(pipe, dtype):
    check(pipe, BAND_JOB, noise((67, 128), dtype))
