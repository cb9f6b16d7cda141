"""Steps after `total`, in one job."""

import numpy as np
import pytest

from support.cases import ROUTES, Sent, check
from support.expecting import failing
from support.library import Code
from support.signals import PRECISE_DTYPES, fringes, noise

ROWS = noise((131, 37)) + 1


@pytest.mark.parametrize("dtype", PRECISE_DTYPES)
def test_the_result_may_be_narrower_or_wider_than_the_total(pipe, dtype):
    for rest in ("abs | max", "fft n=4096", "slice 3:9", "coords step=2"):
        check(pipe, f"total mean | {rest}", noise((131, 37), dtype), chunk_rows=50)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("order", "CF")
def test_layouts(pipe, order, route):
    for axis in (0, 1, 2):
        check(pipe, "total | rfft n=200", noise((5, 7, 9), "u1"), axis, order=order, route=route, chunk_rows=11)


@pytest.mark.parametrize(
    "chain",
    [
        "coords start=3 step=0.5 | dc | rfft | power | total mean | peak",
        "coords step=80 | dc | rfft | abs | peak | total mean | pick position",
        "mean | total | map x*2",
        "dc | total mean | rfft",
        "fft | total | fftshift | band -0.25:0.25",
    ],
)
def test_coordinates_and_names_pass_through(pipe, chain):
    check(pipe, chain, fringes(131, 128) + 1, chunk_rows=50)


def test_the_rest_gets_the_total_unrounded(pipe):
    """The offset leaves a float no digits for the ramp."""
    rows = np.stack([np.full(4, 2.0**30), np.arange(4)]).astype("f4")
    assert pipe.run("total | dc", rows).data.tolist() == [-1.5, -0.5, 0.5, 1.5]


@pytest.mark.parametrize("via", ["socket", "region", "kept"])
def test_operands_before_after_and_on_both_sides(pipe, via):
    operands = {name: Sent(noise((37,), seed=seed), via) for seed, name in enumerate(["early", "late", "both"], 1)}
    operands |= {"each": noise((131, 37), seed=4), "matrix": Sent(noise((37, 3), seed=5), via)}
    chain = "add @each | mul @early | sub @both | total mean | mul @late | add @both | matmul @matrix"
    check(pipe, chain, ROWS, operands=operands, chunk_rows=50)


def test_an_operand_may_be_values_before_and_positions_after(pipe):
    check(pipe, "mul @at | total | resample @at", ROWS, operands={"at": np.linspace(1, 35, 37)})
    check(pipe, "resample @at | total | mul @at", ROWS, operands={"at": np.linspace(1, 35, 20)})


def test_a_column_is_streamed_before_and_shared_after(pipe):
    check(pipe, "mul @c | total | add @c", ROWS[:37], operands={"c": noise((37, 1), seed=1)})


def test_an_operand_for_each_row_is_refused(pipe):
    with failing(Code.INVALID, "total has left one row"):
        pipe.explain("total | sub @each", ROWS, operands={"each": ROWS})


@pytest.mark.parametrize(
    "rest", ["total", "total mean | mul 2", "stencil 1,2,3 origin=1", "stencil 1,2,3 edge=nearest", "map x + row"]
)
def test_steps_across_rows_see_a_single_row(pipe, rest):
    result = check(pipe, f"total | {rest}", noise((5, 7, 9)), 1, order="F")
    assert (result.total, result.halo, result.row_order_matters) == ("sum", (0, 0), False)


@pytest.mark.parametrize("route", ROUTES)
def test_no_rows(pipe, route):
    nothing = np.zeros((0, 37), "f4")
    assert np.isnan(check(pipe, "total mean | max", nothing, route=route).data)
    for via in ("socket", "region", "kept"):
        result = check(pipe, "total | add @b", nothing, operands={"b": Sent(ROWS[0], via)}, route=route)
        assert np.array_equal(result.data, ROWS[0])


def test_explain_goes_on_past_the_total(pipe):
    plan = pipe.explain("rfft | total mean | abs | max", ROWS)
    assert [step.shape for step in plan.steps] == [(131, 19), (19,), (19,), ()]
    assert (plan.shape, plan.total) == ((), "mean")


@pytest.mark.engine
def test_a_row_that_outgrows_the_overflow_is_refused(pipe):
    with failing(Code.LIMIT, "engine.overflow"):
        pipe.explain("total | fft n=1000000000", ROWS)
