"""Steps that only choose columns or rename their coordinates."""

import numpy as np
import pytest

from support.cases import check
from support.signals import noise


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
@pytest.mark.parametrize(
    "chain",
    [
        "coords",
        "coords step=0.25 start=-3",
        "COORDS Start=1e9 STEP=40e-9 | Slice 3:",
        "slice :",
        "slice 5:6",
        "slice -7:",
        "slice :-7",
        "slice ::3",
        "slice 2:-2:5",
        "slice -1000:1000",
        "slice 4::1000",
        "slice 3: | slice ::2 | slice 1:-1:3",
        "band 3:9",
        "band 2.5:",
        "band :0",
        "coords step=0.1 start=-1 | band -0.3:0.7",
        "slice 1::2 | band 10:20",
        "slice 2:30 | coords step=2 | band 8:",
    ],
)
def test_columns_keep_their_values_and_coordinates(pipe, chain, dtype):
    check(pipe, chain, noise((19, 37), dtype))


@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.parametrize(
    "chain", ["dc | slice 3:-3:2", "power | band 5:20 | dc", "window hann | slice 1::4 | slice 2:"]
)
def test_slices_after_arithmetic(pipe, chain, dtype):
    check(pipe, chain, noise((19, 37), dtype))


def test_bad_samples_that_are_sliced_off_do_no_harm(pipe):
    rows = noise((19, 130)).copy()
    rows[:, 0], rows[:, -1] = np.nan, np.inf
    assert np.isfinite(check(pipe, "slice 1:-1 | dc | rfft", rows).data).all()
