"""welch."""

import numpy as np
import pytest
from scipy import signal

from support.cases import check
from support.signals import noise


@pytest.mark.parametrize("dtype", ["f8", "c16"])
@pytest.mark.parametrize(
    ("options", "n", "hop", "window"),
    [
        ("", 64, 32, "hann"),
        ("", 33, 17, "hann"),
        ("hop=64 window=boxcar", 64, 64, "boxcar"),
        ("hop=1 window=blackman", 33, 1, "blackman"),
        ("hop=5 window=tukey alpha=0.25", 64, 5, ("tukey", 0.25)),
    ],
)
def test_it_is_scipys(pipe, dtype, options, n, hop, window):
    rows = noise((3, 300), dtype)
    density = signal.welch(rows, 48000, window, n, n - hop, return_onesided=dtype == "f8")[1]
    result = pipe.run(f"coords start=5 step=-1/48000 | welch {n} {options}", rows)
    np.testing.assert_allclose(result.data, density, rtol=1e-10, atol=1e-20)
    assert (result.start, result.step) == (0, pytest.approx(48000 / n))


@pytest.mark.parametrize("dtype", ["f4", "c8"])
def test_one_window_or_many_of_any_length(pipe, dtype):
    for arguments in ("1", "2", "3 window=hamming", "127 hop=2", "128", "128 hop=99999999999", "33 hop=40"):
        check(pipe, f"welch {arguments}", noise((19, 130), dtype))


@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.parametrize("count", [1, 2])
def test_long_rows(pipe, dtype, count):
    for arguments in ("2", "127", "128 hop=9", "4096"):
        check(pipe, f"welch {arguments}", noise((count, 70_001), dtype))


def test_an_offset_costs_nothing(pipe):
    wobble = noise((19, 300), "u1") % 3
    check(pipe, "welch 64", wobble.astype("u2") + 60000)
    check(pipe, "welch 64", wobble.astype("i8") + 2**40, precision="f32")


def test_a_bad_sample_spoils_its_row_unless_no_window_has_it(pipe):
    rows = noise((19, 140)).copy()
    rows[1, 0], rows[3, 127], rows[5, 128], rows[7] = np.nan, np.inf, np.nan, 0.1
    density = check(pipe, "welch 64", rows).data
    assert np.isnan(density[[1, 3]]).all() and np.isfinite(np.delete(density, [1, 3], 0)).all()
    assert not density[7].any()
