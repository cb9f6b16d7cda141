"""The family of chains that a GPU runs in one kernel: every length with every ending."""

import numpy as np
import pytest

from support.cases import check, is_fused
from support.signals import fringe_band, fringes

LENGTHS = [32, 64, 128, 256, 512, 1024]
ENDINGS = [
    "",
    "| abs",
    "| {band} | power",
    "| slice 1::3 | phase",
    "| slice 1:-1 | phase | unwrap | linfit",
    "| phase | unwrap | linfit x=index intercept=no",
    "| {band} | phase | unwrap | linfit | pick rms,slope",
    "| {band} | phasefit",
    "| phasefit weights=magnitude range=centered",
    "| {band} | slice ::2 | phasefit weights=none | pick delay",
    "| slice 2: | phasefit around=3",
]
OPENINGS = [
    "rfft",
    "detrend | rfft",
    "window hamming | rfft",
    "coords step=80 | dc | window tukey alpha=0.2 | rfft",
    "slice 3:-2 | dc | rfft n={n}",
    "slice 1::2 | detrend | window hann | rfft n={n}",
    "slice 9:10 | rfft n={n}",
]


def check_fused(pipe, chain, rows, n, axis=-1, **options):
    chain = chain.format(band=fringe_band(n), n=n)
    assert is_fused(pipe, chain, rows, axis)
    check(pipe, chain, rows, axis, **options)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("n", LENGTHS)
def test_endings(pipe, n, ending):
    check_fused(pipe, f"dc | rfft {ending}", fringes(131, n), n)


@pytest.mark.parametrize("opening", OPENINGS)
@pytest.mark.parametrize("n", LENGTHS)
def test_openings(pipe, n, opening):
    check_fused(pipe, opening, fringes(35, n), n)
    check_fused(pipe, opening + " | {band} | phasefit", fringes(35, n), n)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
@pytest.mark.parametrize("n", LENGTHS)
def test_frames(pipe, n, dtype):
    stack = np.moveaxis(fringes(3 * 45, n, dtype).reshape(3, 45, n), 2, 1).copy()
    for ending in ("", "| {band} | phasefit"):
        check_fused(pipe, f"dc | rfft {ending}", stack, n, axis=1, route="shared", offset=1)


@pytest.mark.parametrize("n", LENGTHS)
def test_rows_longer_than_the_part_in_use(pipe, n):
    check_fused(pipe, "slice 5:{n} | dc | rfft n={n} | abs", fringes(35, 3001), n)
