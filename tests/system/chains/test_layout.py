"""Shapes, axes, orders, routes and chunks: the same rows must come out wherever they lie."""

import numpy as np
import pytest

from support.cases import BAND_JOB, LINE_JOB, ROUTES, check
from support.signals import noise

# One that keeps the row's length, one that shortens it, one that widens its samples, and one that drops the axis.
CHAINS = ["detrend", LINE_JOB, "dc | rfft", f"{BAND_JOB} | pick delay"]
OTHER_EXTENTS = {1: (), 2: (45,), 3: (5, 9), 4: (3, 5, 7)}
AXES = [(rank, axis) for rank in OTHER_EXTENTS for axis in range(rank)]


def along(axis, others, dtype="f4", length=128):
    return noise((*others[:axis], length, *others[axis:]), dtype)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("rank", "axis"), AXES)
def test_every_axis(pipe, rank, axis, order, route):
    array = along(axis, OTHER_EXTENTS[rank])
    for chain in CHAINS:
        check(pipe, chain, array, axis, order=order, route=route)
    # Chunks of 11 rows begin and end in the middle of a frame, and span several.
    check(pipe, "dc | rfft", array, axis - rank, order=order, route=route, chunk_rows=11)


@pytest.mark.parametrize("route", ["socket", "shared"])
@pytest.mark.parametrize(
    "shape", [(1, 128, 1), (1, 128, 70), (70, 128, 1), (70, 128, 2), (2, 128, 300), (2, 128, 1, 2, 1, 2, 1, 3)]
)
def test_thin_and_wide_frames(pipe, shape, route):
    for chunk_rows in (0, 64):
        check(pipe, BAND_JOB, noise(shape, "u1"), 1, route=route, chunk_rows=chunk_rows)
        check(pipe, "slice 3::5 | power", noise(shape, "c16"), 1, route=route, chunk_rows=chunk_rows)


@pytest.mark.parametrize("offset", [1, 2, 3])
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
@pytest.mark.parametrize("length", [127, 128])
def test_odd_alignments(pipe, length, dtype, offset):
    for axis in (0, 1):
        for route in ("socket", "shared"):
            check(pipe, "dc | rfft", along(axis, (67,), dtype, length), axis, route=route, offset=offset, chunk_rows=33)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("shape", "axis"), [((0, 128), 1), ((128, 0), 0), ((3, 128, 0), 1), ((0, 128, 3), 1)])
def test_no_rows(pipe, shape, axis, route):
    for chain in CHAINS:
        check(pipe, chain, np.zeros(shape, "f4"), axis, route=route)


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 127, 128, 129])
def test_rows_around_a_tile(pipe, rows):
    for axis in (0, 1):
        check(pipe, BAND_JOB, along(axis, (rows,)), axis, route="shared")
        check(pipe, "dc | rfft", along(axis, (rows,), "f8"), axis, route="shared")


@pytest.mark.parametrize("route", ["socket", "shared"])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("spare", [-1, 0, 1])
def test_rows_around_a_chunk(pipe, spare, axis, route):
    chain = f"{BAND_JOB} | pick delay,amplitude"
    chunk_rows = pipe.explain(chain, np.empty((128, 10**6) if axis == 0 else (10**6, 128), "f4"), axis).chunk_rows
    most_rows = chunk_rows if route == "shared" else 0  # or a GPU would take these rows as one long chunk
    result = check(pipe, chain, along(axis, (chunk_rows + spare,)), axis, route=route, chunk_rows=most_rows)
    assert result.timings.chunks >= 1 + (spare > 0)


@pytest.mark.parametrize("route", ROUTES)
def test_one_row_in_each_chunk(pipe, route):
    assert check(pipe, LINE_JOB, along(1, (5, 9)), 1, route=route, chunk_rows=1).timings.chunks == 45


@pytest.mark.parametrize("route", ["socket", "shared"])
def test_long_rows_across_frames(pipe, route):
    check(pipe, "detrend | slice ::1000", noise((300_001, 5), "i2"), 0, route=route)
