import numpy as np
import pytest

from support import reference
from support.cases import check
from support.signals import noise

PRECISIONS = ["f4", "f8"]
OF_ONE = ["sin", "cos", "tan", "exp", "log", "log10", "sqrt", "abs", "floor"]
OF_TWO = ["min", "max", "atan2", "hypot"]


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_every_function(pipe, dtype):
    expressions = [f"{name}(x)" for name in OF_ONE] + [f"{name}(x, col/9 - 2)" for name in OF_TWO]
    for expression in [*expressions, "abs(x)^0.3", "2^x", "x^-3", "SIN(Pi*X) + Col*ROW", "3", "x", "1e-3/x + .5 + 2."]:
        check(pipe, f"map {expression}", 3 * noise((19, 37), dtype))


@pytest.mark.parametrize(
    ("expression", "at_3"),
    [
        ("1 + 2*x", 7), ("(1 + 2)*x", 9), ("10 - x - 2", 5), ("36/x/2", 6), ("36/x*2", 24), ("-x^2", -9), ("(-x)^2", 9),
        ("2^x^2", 512), ("2**x", 8), ("2^-x", 0.125), ("2^-x^2*512", 1), ("x^2^0", 3), ("2*x^2", 18), ("--x", 3),
        ("x*-2", -6), ("+x - -1", 4), ("x^(2)", 9), ("x^(1+1)", 9), ("x^(4-2)", 9), ("min(x, 1) - max(x, 5)/2", -1.5),
    ],
)  # fmt: skip
def test_pythons_precedence(pipe, expression, at_3):
    assert check(pipe, f"map {expression}", np.array([3], "f4")).data == pytest.approx([at_3], rel=1e-6)


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_ieee_corners(pipe, dtype):
    """Each value is judged alone, since a huge one would hide its row's others. 1/x shows the sign of a zero."""
    corners = ["0", "-0", "1", "-1", "2", "-3", "0.5", "-0.5", "1e30", "(1/0)", "(-1/0)", "(0/0)"]
    row = np.array([0, -0.0, 1, -1, 2, -2.5, 1e-30, 1e30, 800, -800, np.inf, -np.inf, np.nan], dtype)
    forms = [f"{name}(x, {{}})" for name in OF_TWO] + ["x + {}", "x * {}", "x / {}", "x ^ {}", "({}) ^ x"]
    expressions = [f"{name}(x)" for name in OF_ONE] + ["1/-x", "1/floor(x)", "1/abs(x)", "x - x"]
    expressions += [form.format(corner) for form in forms for corner in corners]
    for expression in expressions:
        with np.errstate(over="ignore"):
            expected = reference.run(f"map {expression}", row).astype(dtype)
        share, least = 1e-5 if dtype == "f4" else 1e-12, np.finfo(dtype).tiny
        np.testing.assert_allclose(pipe.run(f"map {expression}", row).data, expected, share, least, err_msg=expression)


def test_an_expression_may_cancel_or_overflow_on_its_way(pipe):
    for expression in ("(x + 1e6) - 1e6", "x*1e30*1e30/1e60", "log(exp(x + 200)) - 200", "sin(1e5 + x)"):
        check(pipe, f"map {expression}", noise((19, 37)))


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_col_is_the_coordinate(pipe, dtype):
    for before in ("coords step=0.25 start=-3", "slice 5::3", "rfft | abs | band 0.1:", "fftshift", "linfit", "max"):
        check(pipe, f"{before} | map x*col + col", noise((19, 128), dtype))


@pytest.mark.parametrize("route", ["socket", "shared"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_rows_are_numbered_in_c_order(pipe, axis, order, route):
    for chunk_rows in (0, 11):
        options = {"order": order, "route": route, "chunk_rows": chunk_rows}
        check(pipe, "map 100*row + col + x", noise((5, 7, 9)), axis, **options)
        check(pipe, "stencil 1,2,3 origin=1 | map x + row | stencil 1,-1", noise((5, 7, 9)), axis, **options)


def test_the_deepest_and_the_longest_expression(pipe):
    check(pipe, "map " + "".join(f"{depth} - (" for depth in range(15)) + "x" + ")" * 15, noise((19, 37)))
    check(pipe, "map " + " + ".join(["x*col"] * 64), noise((19, 37)))


def test_each_map_of_a_chain_has_its_own_program(pipe):
    check(pipe, "map x + 1 | map sin(x)*row | mean | map x^2", noise((35, 1025)))


def test_hypot_with_0_is_exact(pipe):
    for expression in ("hypot(x, 0)", "hypot(0*row, -x)"):
        assert not pipe.run(f"map abs(x) - {expression}", 1e4 * noise((35, 128), "f8")).data.any()
