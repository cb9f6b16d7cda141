import numpy as np
import pytest

from support.cases import ROUTES, Sent, check
from support.signals import PRECISE_DTYPES, noise

EDGES = ["zero", "nearest"]
MOST_TAPS = ",".join(f"{tap:.3f}" for tap in noise((64,), seed=9))
TWICE = "stencil 1,-2,0.5 origin=2 edge={0} | add 1 | stencil 3,1,-1,2 origin=1 edge={1}"


@pytest.mark.parametrize("edge", EDGES)
@pytest.mark.parametrize("dtype", PRECISE_DTYPES)
def test_taps(pipe, dtype, edge):
    for taps in ("2", "1,1", "1,-1 origin=1", "0.25,0.5,0.25 origin=1", "0,0,1", "1,2,3,4,5 origin=4"):
        check(pipe, f"stencil {taps} edge={edge}", noise((70, 37), dtype), chunk_rows=33)


@pytest.mark.parametrize("edge", EDGES)
@pytest.mark.parametrize("origin", [0, 20, 63])
def test_64_taps(pipe, origin, edge):
    for rows, chunk_rows in ((1, 0), (5, 2), (150, 0), (150, 7)):
        check(pipe, f"stencil {MOST_TAPS} origin={origin} edge={edge}", noise((rows, 9)), chunk_rows=chunk_rows)


@pytest.mark.parametrize("second", EDGES)
@pytest.mark.parametrize("first", EDGES)
@pytest.mark.parametrize("route", ["socket", "shared"])
def test_twice_in_one_chain(pipe, route, first, second):
    """Each meets the array's ends afresh: past them lie neither the first one's sums nor the 1 that was added."""
    for rows, chunk_rows in ((1, 0), (2, 1), (20, 1), (20, 2), (70, 0), (70, 33)):
        check(pipe, TWICE.format(first, second), noise((rows, 5)), route=route, chunk_rows=chunk_rows)


def test_between_steps_that_change_the_row(pipe):
    for chain in (
        "dc | rfft | stencil 1,2,1 origin=1 | abs | slice 3:9 | stencil 1,-1 edge=nearest | sum",
        "linfit | stencil 1,1,1 origin=1 edge=nearest | pick slope | stencil 1,-1",
        "slice 5::2 | stencil 1,1 | peak",
        "dc | stencil 1,1 | rfft",
    ):
        check(pipe, chain, noise((70, 128)), chunk_rows=19)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_rows_are_neighbours_in_c_order(pipe, axis, order, route):
    for chunk_rows in (0, 4):
        options = {"order": order, "route": route, "chunk_rows": chunk_rows, "offset": 1}
        check(pipe, TWICE.format(*EDGES), noise((5, 7, 9), "i2"), axis, **options)


@pytest.mark.parametrize("via", ["socket", "region"])
@pytest.mark.parametrize("route", ["socket", "shared"])
@pytest.mark.parametrize("order", "CF")
def test_beside_streamed_operands(pipe, order, route, via):
    operands = {"a": Sent(noise((5, 7, 9), "c8", seed=1), via), "b": Sent(noise((5, 9), "u1", seed=2), via, "F")}
    chain = "mul @a | stencil 1,2,3 origin=1 | add @b | stencil 1,-1,2 origin=2 edge=nearest | sub @a"
    for chunk_rows in (0, 2, 11):
        check(pipe, chain, noise((5, 7, 9)), 1, operands=operands, order=order, route=route, chunk_rows=chunk_rows)


@pytest.mark.engine
@pytest.mark.parametrize("route", ["socket", "shared"])
@pytest.mark.parametrize(
    ("shape", "axis", "order"),
    [
        ((70, 9), 1, "C"),
        ((9, 70), 0, "C"),
        ((70, 9), 1, "F"),
        ((7, 5, 9), 1, "C"),
        ((7, 5, 9), 0, "F"),
        ((7, 5, 9), 1, "F"),
    ],
)
def test_in_place(pipe, shape, axis, order, route):
    for chunk_rows in (0, 2, 16):
        options = {"order": order, "route": route, "chunk_rows": chunk_rows, "in_place": True}
        check(pipe, "stencil 1,1", noise(shape), axis, **options)
        check(pipe, TWICE.format(*EDGES), noise(shape, "c16"), axis, **options)
        check(pipe, f"stencil {MOST_TAPS} origin=40 edge=nearest", noise(shape), axis, **options)


@pytest.mark.engine
@pytest.mark.parametrize("route", ["socket", "shared"])
@pytest.mark.parametrize("axis", [0, 1])
def test_in_place_with_many_large_chunks_in_flight(pipe, axis, route):
    """Small whole numbers add up exactly, and a row read after its result was written would show."""
    rows = noise((30_000, 128), "u1").astype("f4")
    padded = np.pad(rows, ((1, 1), (0, 0)))
    sums = padded[:-2] + 2 * rows + 4 * padded[2:]
    array = (pipe.empty if route == "shared" else np.empty)(rows.shape if axis else rows.shape[::-1], "f4")
    for chunk_rows in (0, 1000):
        array[:] = rows if axis else rows.T
        pipe.run("stencil 1,2,4 origin=1", array, axis, out=array, chunk_rows=chunk_rows)
        assert np.array_equal(array if axis else array.T, sums)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_sample_reaches_only_the_rows_that_use_it(pipe, bad):
    rows = noise((70, 9)).copy()
    rows[[0, 32, 69], [1, 4, 8]] = bad
    result = check(pipe, "stencil 1,0,2 origin=1", rows, chunk_rows=33).data
    assert np.flatnonzero(~np.isfinite(result).all(1)).tolist() == [0, 1, 31, 32, 33, 68, 69]


def test_no_rows_and_long_rows(pipe):
    check(pipe, "stencil 1,1 edge=nearest", np.zeros((0, 9), "f4"))
    check(pipe, "stencil 1,2,3 origin=1", noise((4, 200_003)), chunk_rows=1)
