import numpy as np
import pytest

from support.cases import ROUTES, Sent, check
from support.library import Connection
from support.signals import PRECISE_DTYPES, fringes, noise


@pytest.mark.parametrize("dtype", PRECISE_DTYPES)
def test_sums_and_means(pipe, dtype):
    for chain in ("total", "total sum", "TOTAL Mean"):
        for shape, chunk_rows in (((37,), 0), ((131, 1), 0), ((131, 37), 33), ((5, 5000), 1), ((5000, 3), 0)):
            check(pipe, chain, noise(shape, dtype), chunk_rows=chunk_rows)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("order", "CF")
def test_layouts(pipe, order, route):
    for axis in (0, 1, 2):
        check(pipe, "total mean", noise((5, 7, 9), "u1"), axis, order=order, route=route, chunk_rows=11)


@pytest.mark.parametrize("before", ["dc | rfft | abs", "rfft", "sum", "linfit", "peak | pick value", "map x + 1 + row"])
def test_after_other_steps(pipe, before):
    """A tile's spare lanes hold no rows, whatever the chain makes of them."""
    check(pipe, f"{before} | total mean", fringes(131, 128), chunk_rows=50)


@pytest.mark.parametrize("route", ["socket", "shared"])
@pytest.mark.parametrize("chunk_rows", [0, 1, 16])
def test_a_halo_is_not_counted(pipe, chunk_rows, route):
    operands = {"b": Sent(noise((5, 9), seed=1), "region")}
    chain = "stencil 1,2,3,4 origin=1 edge=nearest | add @b | total mean"
    check(pipe, chain, noise((5, 7, 9)) + 1, 1, operands=operands, order="F", route=route, chunk_rows=chunk_rows)


@pytest.mark.parametrize("dtype", ["f4", "c8"])
@pytest.mark.parametrize("chunk_rows", [0, 100])
def test_it_adds_in_double(pipe, dtype, chunk_rows):
    """In a float, however the sum is ordered, most of the ones would be lost beside the large values."""
    rows = np.ones((3000, 5), dtype)
    rows[:1500:3], rows[1500::3] = 2.0**30, -(2.0**30)
    np.testing.assert_array_equal(pipe.run("total", rows, chunk_rows=chunk_rows).data, np.full(5, 2000, dtype))


def test_a_sum_past_a_floats_range_still_has_a_mean(pipe):
    check(pipe, "total mean", np.full((100, 3), 3e38, "f4"), chunk_rows=40)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_no_rows(pipe, dtype, route):
    for shape, axis in (((0, 7), 1), ((3, 7, 0), 1)):
        nothing = np.zeros(shape, dtype)
        assert not check(pipe, "stencil 1,1 | total", nothing, axis, route=route).data.any()
        assert np.isnan(check(pipe, "total mean", nothing, axis, route=route).data).all()
        assert check(pipe, "sum | total", nothing, axis, route=route).data == 0


def test_a_bad_sample_spoils_its_column_alone(pipe):
    rows = noise((70, 5)).copy()
    rows[[3, 40, 41, 69], [0, 1, 2, 2]] = np.nan, np.inf, np.inf, -np.inf
    assert np.isfinite(check(pipe, "total", rows, chunk_rows=33).data[3:]).all()


@pytest.mark.engine
@pytest.mark.parametrize("route", ["socket", "shared"])
def test_the_same_bits_beside_other_load(backend, pipe, route):
    """In double nothing is rounded away at the end, so any change in the order of adding shows."""
    rows = noise((3000, 37), "f8") * np.exp(5 * noise((3000, 1), "f8", seed=1))
    load = noise((2000, 128))
    with Connection(backend.address) as other:
        totals = set()
        for busy in range(5):
            beside = [other.submit("detrend", load, chunk_rows=100) for _ in range(busy)]
            totals.add(check(pipe, "total", rows, route=route, chunk_rows=170).data.tobytes())
            for job in beside:
                job.wait()
    assert len(totals) == 1


@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.parametrize("chain", ["total", "stencil 1,2,3 origin=1 | total"])
def test_a_chunk_that_threads_share(pipe, chain, dtype):
    check(pipe, chain, noise((5003, 37), dtype))
    check(pipe, chain, noise((37, 5003), dtype), 0)
