import numpy as np
import pytest

from support.cases import check
from support.library import RowpipeError
from support.marks import either_precision
from support.sent import Sent
from support.signals import noise


def polynomial(y, x, order):
    return sum((1 + i - 2 * j) * x**i * y**j for i in range(order + 1) for j in range(order + 1 - i))


@either_precision
@pytest.mark.parametrize("order", range(9))
def test_every_order(pipe, dtype, order):
    check(pipe, f"level order={order}", noise((2, 37, 45), dtype) + np.arange(45, dtype=dtype))


@either_precision
@pytest.mark.parametrize("order", [1, 3, 8])
@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (50, 1), (2, 2), (70, 7, 7), (3, 3000), (140, 120)])
def test_every_shape(pipe, dtype, order, shape):
    check(pipe, f"level order={order}", noise(shape, dtype))


@pytest.mark.parametrize("via", ["socket", "kept"])
@pytest.mark.parametrize("shape", [(21,), (18, 21), (18, 1), (3, 18, 21), (3, 1, 21)])
def test_weights(pipe, shape, via):
    weights = Sent(np.abs(noise(shape, seed=1)), via if len(shape) < 3 else "region")
    check(pipe, "level order=2 weights=@w", noise((3, 18, 21)), operands={"w": weights})


def test_weights_lie_as_the_input_does(pipe):
    operands = {"w": np.abs(noise((21, 3, 18), seed=1))}
    check(pipe, "level weights=@w", noise((21, 3, 18)), (2, 0), operands=operands)


@either_precision
def test_what_is_masked_has_no_say(pipe, dtype):
    planes, weights = noise((3, 20, 30), dtype).copy(), np.ones((20, 30), dtype)
    planes[0, 3:9, 5:20], planes[0, 0, 0], planes[1] = np.nan, np.inf, np.nan
    weights[10, :3] = 0, -1, np.nan
    planes[2, 10, :3] = 1e6
    got = check(pipe, "level weights=@w", planes, operands={"w": weights}).data
    assert np.abs(got[2, :10]).max() < 10
    np.testing.assert_array_equal(pipe.run("level weights=@w", planes, operands={"w": 0 * weights}).data, planes)


@pytest.mark.parametrize("order", [1, 4, 8])
def test_a_small_aperture_in_a_corner(pipe, order):
    y, x = (np.indices((200, 240)) - 14) / 12
    plane = np.where(np.hypot(y, x) < 1, polynomial(y, x, order), np.nan)
    assert np.nanmax(np.abs(pipe.run(f"level order={order}", plane).data)) < 1e-9


def test_an_offset_costs_no_digits(pipe):
    plane = noise((64, 80)) + np.float32(60000)
    exact = pipe.run("level", plane.astype("f8") - 60000).data
    np.testing.assert_allclose(pipe.run("level", plane).data, exact, rtol=0, atol=1e-6)


def test_a_tilt_that_the_weights_cannot_see_is_left(pipe):
    y, x = np.indices((9, 12), float)
    got = pipe.run("level weights=@w", 5 + 2 * x + 3 * y, operands={"w": 1.0 * (y == 2)}).data
    np.testing.assert_allclose(got, 3 * (y - 2), atol=1e-12)


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        ("level order=9", "from 0 to 8"),
        ("level order=-1", "from 0 to 8"),
        ("level weights=2", "needs weights to be @NAME"),
        ("fft2 | level", "real"),
    ],
)
def test_refusals(pipe, chain, message):
    with pytest.raises(RowpipeError, match=message):
        pipe.run(chain, noise((4, 4)))
