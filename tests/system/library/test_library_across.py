"""librowpipe's part in steps across rows: halos, totals, and the order of rows."""

import numpy as np
import pytest

from support.fake_daemon import ROWS
from support.row_jobs import LAYOUTS, STENCIL, numbered, rows_of, stencil_of


@pytest.mark.parametrize("chunk_rows", [0, 1, 4])
@pytest.mark.parametrize(("shape", "axis", "order"), LAYOUTS)
def test_halos_of_the_input_and_of_an_operand_cross_chunks(cpu_pipe, shape, axis, order, chunk_rows):
    array, operand = numbered(shape, order), numbered(shape, "C", "i2")
    result = cpu_pipe.run(f"add @b | {STENCIL}", array, axis, operands={"b": operand}, chunk_rows=chunk_rows)
    assert np.array_equal(result.data, stencil_of(array + operand, axis))
    assert result.data.flags[f"{order}_CONTIGUOUS"]
    assert (result.halo, result.row_order_matters, result.total) == ((2, 1), True, None)


@pytest.mark.parametrize("memory", ["own", "shared"])
@pytest.mark.parametrize("axis", range(3))
def test_a_fortran_array_is_gathered_and_its_result_of_another_form_scattered(cpu_pipe, axis, memory):
    array = numbered((5, 6, 7), "F", "i2")
    operand, sums = numbered(array.shape, "F"), np.zeros_like(array.sum(axis), "f8", "F")
    if memory == "shared":
        array, operand, sums = (cpu_pipe.shared_copy(each) for each in (array, operand, sums))
    options = {"operands": {"b": operand}, "precision": "f64", "chunk_rows": 17}
    cpu_pipe.run("add @b | sum | map x + 1000 * row", array, axis, out=sums, **options)
    assert np.array_equal(sums, 2 * array.sum(axis) + 1000 * numbered(sums.shape))

    total = cpu_pipe.run(f"add @b | {STENCIL} | total", array, axis, **options)
    assert np.array_equal(total.data, rows_of(stencil_of(2 * array, axis), axis).sum(0))


def test_explain_says_what_a_stream_must_plan_for(cpu_pipe):
    array = numbered((5, 6, 7), "F")
    result = cpu_pipe.explain(f"{STENCIL} | total mean", array)
    assert (result.row_order_matters, result.halo, result.total, result.shape) == (True, (2, 1), "mean", (7,))
    result = cpu_pipe.explain("add 1", array)
    assert (result.row_order_matters, result.halo, result.total, result.roles) == (False, (0, 0), None, [])


@pytest.mark.parametrize("input_shared", [False, True])
@pytest.mark.parametrize("result_shared", [False, True])
@pytest.mark.parametrize("rows", [0, 1, 11])
def test_a_total_is_one_row_wherever_it_goes(cpu_pipe, input_shared, result_shared, rows):
    array, guarded = numbered((4, rows)), np.full((3, 4), -1, "f4")
    array = cpu_pipe.shared_copy(array) if input_shared else array
    guarded = cpu_pipe.shared_copy(guarded) if result_shared else guarded
    assert cpu_pipe.run("total", array, 0, out=guarded[1], chunk_rows=3).total == "sum"
    assert np.array_equal(guarded, [[-1] * 4, array.sum(1), [-1] * 4])


def test_a_total_may_have_no_dimensions(cpu_pipe):
    result = cpu_pipe.run("sum | total", ROWS)
    assert (result.shape, result.data) == ((), ROWS.sum())
    assert np.isnan(cpu_pipe.run("sum | total mean", ROWS[:0]).data)
