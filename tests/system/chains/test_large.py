"""Jobs far larger than the pool, and rows too long for a single float to add up."""

import numpy as np
import pytest

from support.cases import LINE_JOB, check
from support.library import Connection
from support.signals import fringes

pytestmark = pytest.mark.large

ROWS = 10_000_000  # of 128 floats: 5.12 GB
PERIOD = 9973  # a prime, so that no power of two of bytes or rows maps a row onto a copy of itself
POOL_BYTES = 256 << 20


def cycle(pattern, first, rows):
    """Pairs of a slice of `rows` rows from `first` on, and the rows of the repeating pattern that belong there."""
    done = 0
    while done < rows:
        start = (first + done) % len(pattern)
        part = pattern[start : start + rows - done]
        yield slice(done, done + len(part)), part
        done += len(part)


def fill(array, pattern, first=0):
    for where, part in cycle(pattern, first, len(array)):
        array[where] = part


def assert_repeats(array, pattern, first=0, tolerance=0.0):
    for where, part in cycle(pattern, first, len(array)):
        right = np.array_equal(array[where], part) or (np.abs(array[where] - part) <= tolerance).all()
        assert right, f"rows {first + where.start} to {first + where.stop} are wrong"


@pytest.fixture
def big_pipe(start_daemon, device):
    with Connection(start_daemon("--device", device).address) as connection:
        assert connection.report().pool_bytes == POOL_BYTES
        yield connection


def test_5_gb_streamed(big_pipe):
    pattern, written = fringes(PERIOD, 128), [0]
    fits = check(big_pipe, LINE_JOB, pattern).data

    def read(first, rows, piece):
        fill(piece.reshape(rows, 128), pattern, first)

    def write(first, rows, piece):
        assert first == written[0]
        assert_repeats(piece.reshape(rows, 3), fits, first, tolerance=1e-3)
        written[0] += rows

    big_pipe.stream(LINE_JOB, (ROWS, 128), "f4", read, write)
    assert written == [ROWS]


def test_5_gb_in_a_region(big_pipe):
    """One region is read as rows, read as frames, and then written, each time past 2^32 bytes."""
    pattern = fringes(PERIOD, 128)
    region = big_pipe.empty((ROWS, 128), "f4")
    fill(region, pattern)
    fits = big_pipe.run(LINE_JOB, region, out=big_pipe.empty((ROWS, 3), "f4")).data
    assert_repeats(fits, check(big_pipe, LINE_JOB, pattern).data, tolerance=1e-3)

    frames = region.reshape(128, ROWS)
    picked = big_pipe.run("slice 1::63", frames, axis=0, out=big_pipe.empty((3, ROWS), "f4")).data
    assert np.array_equal(picked, frames[1::63])

    small = fringes(PERIOD, 128, "u1")
    samples = np.empty((ROWS, 128), "u1")
    fill(samples, small)
    big_pipe.run("coords", samples, out=region)
    assert_repeats(region, small.astype("f4"))


def test_20_million_samples_in_single_precision(backend_choice):
    ones = np.ones(20_000_000, "f4")
    with backend_choice.start() as daemon, Connection(daemon.address) as pipe:
        for operation in ("dc", "detrend"):
            assert not pipe.run(f"{operation} | slice ::1000", ones).data.any()
        slope, intercept, rms = pipe.run("linfit", ones).data
        np.testing.assert_allclose([slope * len(ones), intercept, rms], [0, 1, 0], rtol=0, atol=1e-5)
        # No first sample is a good guess at this mean.
        ones[::2] = 3
        np.testing.assert_allclose(pipe.run("dc | slice :2", ones).data, [1, -1], rtol=1e-5)


def test_the_mean_of_20_million_ones(backend_choice):
    """One float that adds them up stops at 2^24, for a mean of 0.84."""
    ones = np.ones(20_000_000, "f4")
    with backend_choice.start() as daemon, Connection(daemon.address) as pipe:
        assert pipe.run("mean", ones).data == pytest.approx(1, rel=1e-5)
        assert pipe.run("sum", ones).data == pytest.approx(len(ones), rel=1e-5)
        assert pipe.run("dot @ones", ones, operands={"ones": ones}).data == pytest.approx(len(ones), rel=1e-5)
        assert pipe.run("total mean", ones[:, None]).data == 1
        # A float cannot tell these rows' numbers apart, but the expression is computed in double.
        assert pipe.run("map row - 2*floor(row/2) | total", ones[:, None]).data == len(ones) // 2
