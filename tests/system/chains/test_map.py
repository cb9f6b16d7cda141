import numpy as np
import pytest

from support import reference
from support.cases import check
from support.library import Code, Connection, RowpipeError
from support.sent import Sent
from support.signals import fringes, noise
from support.web import FORM, HTTP, form, post, target

PRECISIONS = ["f4", "f8"]
OF_ONE = ["sin", "cos", "tan", "atan", "tanh", "erf", "exp", "log", "log10", "sqrt", "abs", "floor"]
OF_TWO = ["min", "max", "atan2", "hypot"]
COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]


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
        ("1 + x > 2*2", 0), ("(x > 2) + (x > 1)", 2), ("-(x>=3)", -1), ("1 < x < 2", 0), ("5 > x > 2", 1),
        ("(5 > x) > 2", 0), ("1<2<=x==3!=4", 1), ("2*where(x < 3, 1, where(x - 3, 2, 4))^2", 32),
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
    forms += [f"x {sign} {{}}" for sign in COMPARISONS] + ["where(x, {}, 7)", "where({}, x, nan)"]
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
    check(
        pipe,
        "map " + "".join(f"where(x > {depth / 4}, {depth}, " for depth in range(7, 0, -1)) + "x" + ")" * 7,
        noise((19, 37)),
    )
    check(pipe, "map " + " + ".join(["x*col"] * 64), noise((19, 37)))


def test_each_map_of_a_chain_has_its_own_program(pipe):
    check(pipe, "map x + 1 | map sin(x)*row | mean | map x^2", noise((35, 1025)))


def test_hypot_with_0_is_exact(pipe):
    for expression in ("hypot(x, 0)", "hypot(0*row, -x)"):
        assert not pipe.run(f"map abs(x) - {expression}", 1e4 * noise((35, 128), "f8")).data.any()


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize(("axis", "order"), [(2, "C"), (2, "F"), (0, "C")])
def test_operands_of_every_kind_in_one_formula(pipe, dtype, axis, order):
    stack = np.moveaxis(noise((5, 7, 150), dtype), 2, axis)
    operands = {
        "each": Sent(noise(stack.shape, "f8", seed=1), "region", "F"),
        "dark": (50 * noise((5, 7), seed=2)).astype("i2"),
        "Row": Sent(noise((150,), seed=3), "kept"),
        "row": np.array(3, "u1"),
    }
    for chain in (
        "map (x - @dark) * @Row + @each/@row - row*@dark",
        "map x*@Row - @each",
        "map @each",
        "map x/@row",
        "map @row*x | stencil 1,2,3 origin=1 | map x - @dark | mul @each | map @Row*x + @each",
    ):
        used = {name: operand for name, operand in operands.items() if f"@{name}" in chain}
        check(pipe, chain, stack, axis, operands=used, order=order, chunk_rows=11)


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_a_row_for_all_may_end_anywhere_in_a_vector(pipe, dtype):
    for length in 2, 3, 7, 8, 9, 16, 601:
        operands = {"dark": noise((length,), seed=1), "gain": noise((length,), seed=2)}
        check(pipe, "map (x - @dark) / @gain", noise((37, length), dtype), operands=operands)


def test_as_many_operands_as_a_job_may_have(pipe):
    operands = {f"a{n}": noise((19, 37) if n % 2 else (37,), seed=n) for n in range(16)}
    formula = " + ".join(f"{n + 1}*@a{n}" for n in reversed(range(16)))
    check(pipe, f"slice 3: | map {formula} - x", noise((19, 40)), operands=operands)


def test_an_operands_name_ends_at_a_minus(pipe):
    operands = {"a": noise((37,), seed=1), "b": noise((37,), seed=2)}
    check(pipe, "map @a-@b-1-x", noise((19, 37)), operands=operands)


@pytest.mark.parametrize(
    ("chain", "name", "operand", "cause"),
    [
        ("map x*@z", "z", np.ones(8, "c8"), "needs real operands, but @z is complex"),
        ("map x*@z", "z", np.ones(7), "cannot use @z of shape (7); these fit: (8)"),
        ("peak | map @z*value", "z", np.ones(2), "cannot use @z of shape (2); these fit: (1)"),
        ("map x - dark", "dark", np.ones(8), 'does not know "dark"; did you mean "@dark"?'),
        ("map x - @Dark", "dark", np.ones(8), "did you mean @dark?"),
        ("map x - @dark-frame", "dark-frame", np.ones(8), 'cannot name @dark-frame, since "-" subtracts'),
    ],
)
def test_an_operand_that_a_formula_cannot_use(cpu_pipe, chain, name, operand, cause):
    with pytest.raises(RowpipeError) as raised:
        cpu_pipe.explain(chain, np.zeros((4, 8)), operands={name: operand})
    assert raised.value.code == Code.INVALID and cause in raised.value.message


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_naming_columns_gives_one_value_a_row(pipe, dtype):
    stack, operands = noise((40, 5, 7), dtype), {"dark": noise((5, 7), seed=1), "gain": np.array(2.5)}
    for chain in (
        "linfit | map Intercept + 20*SLOPE - row",
        "linfit | pick rms,slope | map slope/rms | map x + 1 | stencil 1,2",
        "peak | pick value | map value + x + col",
        "peak | map x + 1 | map where(value > 3, position, -value) | total mean",
    ):
        assert not check(pipe, chain, stack, 0, chunk_rows=11).columns
    assert check(pipe, "peak | map @gain*value - @dark", stack, 0, operands=operands, chunk_rows=11).shape == (5, 7)
    assert tuple(check(pipe, "peak | map x*@gain - @dark", stack, 0, operands=operands).columns) == (
        "position",
        "value",
    )


def test_weak_rows_are_masked_and_the_others_keep_their_bits(pipe):
    rows = fringes(40, 128).copy()
    rows[::3] *= 1e-3
    rows[1] = np.nan
    least = np.nanmax(pipe.run("burst | pick amplitude", rows).data) / 100
    expected = pipe.run("burst | pick position", rows).data.copy()
    expected[::3] = np.nan
    masked = check(pipe, f"burst | map where(amplitude > {least}, position, nan)", rows).data
    np.testing.assert_array_equal(masked, expected)
    assert np.isfinite(masked).sum() == 25


def test_equals_signs_and_operands_survive_every_way_in(start_daemon, run, tmp_path):
    chain = "map (x==1) + 2*(x <= @low) + 4*(x>=3)*(x!=4)"
    rows, low, expected = np.arange(5.0), np.array([1.0]), [2, 3, 0, 4, 0]
    (tmp_path / "rowpiped.ini").write_text(f"[presets]\nin_file = {chain}\n")
    daemon = start_daemon(*HTTP, "--config", tmp_path / "rowpiped.ini", presets_by_flag=chain)
    with Connection(daemon.address) as pipe:
        for each in chain, "in_file", "by_flag":
            assert pipe.run(each, rows, operands={"low": low}).data.tolist() == expected
    for path in target(chain), "/v1/run?chain=" + chain.replace(" ", "%20"):
        assert post(daemon, path, form(("input", rows), ("low", low)), FORM).array().tolist() == expected
    np.save(tmp_path / "rows.npy", rows)
    np.save(tmp_path / "low.npy", low)
    done = run(chain, "rows.npy", "--with", "low=low.npy", "-o", "out.npy")
    assert done.returncode == 0, done.stderr
    assert np.load(tmp_path / "out.npy").tolist() == expected
