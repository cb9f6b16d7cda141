"""Element-by-element arithmetic, and every way in which an operand may come."""

import numpy as np
import pytest

from support.cases import ROUTES, Sent, check
from support.signals import DTYPES, PRECISE_DTYPES, divisors, noise

OPERATIONS = ["add", "sub", "mul", "div", "mulconj"]

# For an input of (5, 37, 9) along axis 1.
STACK = 5, 37, 9
SHARED_SHAPES = [(37,), (37, 1), (1, 37), (1,), (1, 1)]
STREAMED_SHAPES = [(5, 37, 9), (5, 1, 9), (5, 9)]


@pytest.mark.parametrize("dtype", PRECISE_DTYPES)
def test_parts(pipe, dtype):
    for chain in ("real", "imag", "conj", "conj | imag", "mul 1j | real | conj"):
        for length in (1, 37, 1025):
            check(pipe, chain, noise((19, length), dtype))


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("dtype", PRECISE_DTYPES)
def test_numbers(pipe, operation, dtype):
    for number in ("5", "-0.1", "2e-3", "0.5j", "1-0.5j", "-1E1+2J"):
        check(pipe, f"{operation} {number}", noise((19, 37), dtype))


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("dtype", PRECISE_DTYPES)
def test_every_role(pipe, operation, dtype):
    for shape in SHARED_SHAPES + STREAMED_SHAPES:
        for kind in ("f4", "c16"):
            check(pipe, f"{operation} @b", noise(STACK, dtype), 1, operands={"b": divisors(shape, kind)}, chunk_rows=19)


@pytest.mark.parametrize("precision", ["f32", "f64"])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_operands_of_every_type(pipe, dtype, precision):
    for shape in ((37,), *STREAMED_SHAPES):
        check(pipe, "mul @b", noise(STACK), 1, operands={"b": noise(shape, dtype, seed=1)}, precision=precision)


@pytest.mark.parametrize("via", ["socket", "region"])
@pytest.mark.parametrize("operand_order", "CF")
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_streamed_operand_in_any_layout(pipe, axis, order, operand_order, via):
    """The sizes of 1, 2 and 16 bytes leave each part of a frame off the alignment of the next."""
    operands = {
        "dark": Sent(noise(tuple(np.delete(STACK, axis)), "i2", seed=1), via, operand_order),
        "gain": Sent(noise(STACK, "c16", seed=2), via, operand_order),
    }
    for route in ROUTES:
        options = {"operands": operands, "order": order, "route": route, "offset": 1, "chunk_rows": 23}
        check(pipe, "sub @dark | mul @gain", noise(STACK, "u1"), axis, **options)


@pytest.mark.parametrize("via", ["socket", "region", "kept"])
@pytest.mark.parametrize("route", ["socket", "shared"])
def test_a_shared_operand_by_every_way(pipe, route, via):
    """Jobs that differ in their operand's values alone must not share them."""
    for seed, dtype in enumerate(["f4", "f4", "c8", "u1"], start=1):
        operands = {"b": Sent(noise((37,), dtype, seed), via)}
        check(pipe, "add @b", noise(STACK), 1, operands=operands, route=route, offset=seed % 2, chunk_rows=7)


def test_a_kept_operand_serves_both_precisions_and_many_jobs(pipe):
    rows, gain = noise((19, 37), "f8"), noise((37,), "f8", seed=1)
    pipe.keep("gain", gain)
    for precision, share in (("f32", 1e-6), ("f64", 1e-15), ("f32", 1e-6)):
        np.testing.assert_allclose(pipe.run("mul @gain", rows, precision=precision).data, rows * gain, rtol=share)


@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.parametrize("chunk_rows", [0, 1])
def test_many_operands_in_a_chain(pipe, dtype, chunk_rows):
    operands = {
        "dark": Sent(noise((5, 9), "f2", seed=1), "region", "F"),
        "flat": divisors(STACK, "f8"),
        "gain": Sent(noise((10,), "c8", seed=2), "kept"),
        "level": noise((5, 10, 9), "i1", seed=3),
        "matrix": Sent(noise((10, 4), seed=4), "region", "F"),
        "weights": noise((1, 4), "u1", seed=5),
    }
    chain = (
        "sub @dark | div @flat | slice 3:33:3 | mulconj @gain | add @level | matmul @matrix | dot @weights | mul @dark"
    )
    check(pipe, chain, noise(STACK, dtype), 1, operands=operands, chunk_rows=chunk_rows)


@pytest.mark.parametrize("via", ["socket", "region"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axis", [0, 1])
def test_one_operand_in_two_roles(pipe, axis, order, via):
    operands = {"m": Sent(noise((21, 21), seed=1), via, order)}
    check(pipe, "add @m | matmul @m | mul @m", noise((21, 21)), axis, operands=operands, chunk_rows=8)
    operands = {"v": Sent(noise((21,), seed=1), via)}
    check(pipe, "add @v | lut @v low=-4 high=4 | dot @v", noise((21, 21)), axis, operands=operands, order=order)


def test_the_first_shape_that_fits_wins(pipe):
    square = noise((9, 9))
    for shape in ((9,), (9, 1), (1, 9)):
        for axis in (0, 1):
            check(pipe, "add @b", square, axis, operands={"b": noise(shape, seed=1)})


@pytest.mark.parametrize("dtype", PRECISE_DTYPES)
def test_one_long_row_and_many_short_ones(pipe, dtype):
    for shape in ((100_003,), (100_003, 1)):
        check(pipe, "mul 2 | add @b", noise(shape, dtype), operands={"b": noise(shape, dtype, seed=1)})


@pytest.mark.parametrize("before", ["linfit", "peak", "sum", "rfft | phasefit | pick delay,amplitude"])
def test_arithmetic_on_results(pipe, before):
    operands = {"each": divisors((19, 1), "f4"), "all": noise((1,), "c8")}
    check(pipe, f"{before} | mul 3160 | div @each | add @all | conj", noise((19, 128)), operands=operands)


@pytest.mark.parametrize(("dtype", "scale"), [("c8", 1e-30), ("c8", 1e30), ("c16", 1e-300), ("c16", 1e300)])
def test_complex_division_does_not_square_its_divisor(pipe, dtype, scale):
    rows, divisor = ((divisors((19, 37), "c16", seed) * scale).astype(dtype) for seed in (0, 1))
    check(pipe, "div @b", rows, operands={"b": divisor})
    check(pipe, "div @b", rows, operands={"b": divisor[0]})


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_zeros_and_infinities_follow_ieee(pipe, dtype):
    values = np.array([0, -0.0, 1, -2, np.inf, -np.inf, np.nan], dtype)
    for operation in OPERATIONS:
        check(pipe, f"{operation} @b", np.tile(values[:, None], 7), operands={"b": values})
        check(pipe, f"{operation} 0", values)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_a_nan_stays_in_its_part(pipe, dtype):
    row = np.array([complex(np.nan, 1), complex(2, np.nan), complex(np.inf, -np.inf)], dtype)
    np.testing.assert_array_equal(pipe.run("real", row).data, row.real)
    np.testing.assert_array_equal(pipe.run("conj | imag", row).data, -row.imag)


@pytest.mark.parametrize("route", ["socket", "shared"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_in_place(pipe, axis, order, route):
    options = {"order": order, "route": route, "chunk_rows": 17, "in_place": True}
    check(pipe, "add 5", noise(STACK), axis, **options)
    check(pipe, "mul @b", noise(STACK, "c16"), axis, operands={"b": Sent(noise(STACK), "region")}, **options)
    check(pipe, "detrend | fftshift", noise(STACK, "i4"), axis, precision="f32", **options)


@pytest.mark.parametrize("via", ["socket", "region"])
def test_operands_of_no_rows(pipe, via):
    operands = {"all": Sent(noise((37,)), via), "each": Sent(np.zeros((0, 37), "c8"), via)}
    check(pipe, "add @all | mul @each", np.zeros((0, 37), "f4"), operands=operands)
