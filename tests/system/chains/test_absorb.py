import numpy as np
import pytest

from support.cases import check
from support.library import RowpipeError
from support.reference import run
from support.sent import Sent
from support.signals import noise

EITHER_PRECISION = pytest.mark.parametrize("precision", ["f32", "f64"])


def counts(shape, low=100, high=3000, seed=0):
    return np.random.default_rng(seed).integers(low, high, shape).astype("u2")


def frames(shape):
    return {"flat": counts(shape, 3000, 4000, seed=1), "dark": counts(shape, 0, 100, seed=2)}


@EITHER_PRECISION
@pytest.mark.parametrize("shape", [(5, 3, 37), (2, 40, 300), (40, 1, 9), (3, 1, 1), (1, 2, 40_000)])
def test_frames(pipe, precision, shape):
    check(pipe, "absorb @flat dark=@dark", counts(shape), operands=frames(shape[1:]), precision=precision)


@pytest.mark.parametrize("chain", ["absorb 4000", "absorb 4000 dark=21 | mean", "flip | absorb 4e3 | medfilt 3"])
def test_numbers(pipe, chain):
    check(pipe, chain, counts((4, 6, 50)))


@EITHER_PRECISION
@pytest.mark.parametrize("later", ["", "| cumsum"])  # so that the CPU has its rows end to end, and side by side
@pytest.mark.parametrize("width", [30, 700])
def test_dead_samples_are_interpolated(pipe, precision, later, width):
    views, operands = counts((3, 19, width)).astype("f4"), frames((19, width))
    views[0, 0, :3], views[0, 1, -2:], views[0, 2], views[1, 3, 4:-5], views[2, 5, ::2] = 0, np.nan, -1, np.inf, -5
    operands["flat"][7, 10], operands["flat"][8, 11], operands["dark"][7:9, 10:12] = 50, 0, 50
    result = check(pipe, f"absorb @flat dark=@dark {later}", views, operands=operands, precision=precision)
    assert np.isfinite(result.data).all()
    assert not result.data[0, 2].any()


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("shape", "axis"), [((10, 6, 20), -1), ((6, 20, 10), (0, 1)), ((20, 10, 6), (2, 0))])
def test_stacks_are_averaged(pipe, shape, axis, order):
    """One has as many frames as the input, and is a stack all the same."""
    axes = (1, 2) if axis == -1 else axis
    other = 3 - sum(axes)
    views, flats = counts(shape), np.asarray(counts(shape, 3000, 4000, seed=1), order=order)
    darks = np.take(counts(shape, 0, 100, seed=2), range(3), other).astype("f8")
    got = pipe.run("absorb @flats dark=@darks", views, axis, operands={"flats": flats, "darks": darks})
    flat, dark = flats.mean(other, keepdims=True), darks.mean(other, keepdims=True)
    np.testing.assert_allclose(got.data, -np.log((views - dark) / (flat - dark)), atol=1e-4)
    assert (got.input_reads, [role.shared for role in got.roles]) == (1, [True, True])


@pytest.mark.parametrize("stack", [(4, 20), (10, 20), (4, 1, 20)])
def test_a_sinogram_has_stacks_of_rows(pipe, stack):
    views, flats = counts((10, 20)), counts(stack, 3000, 4000)
    got = pipe.run("absorb @flats | rings", views, operands={"flats": flats}).data
    expected = run("absorb @f | rings", views[:, None], f=flats.reshape(-1, 20).mean(0))[:, 0]
    np.testing.assert_allclose(got, expected, atol=1e-5)
    if len(stack) == 2:
        turned = pipe.run("absorb @flats | rings", views.T, 0, operands={"flats": flats.T}).data
        np.testing.assert_allclose(turned, expected.T, atol=1e-5)


@pytest.mark.parametrize(
    ("chain", "flat", "words"),
    [
        ("absorb 5 dark=5", None, "flat, 5, to be above the dark"),
        ("absorb 5j", None, "needs a real flat"),
        ("absorb @flat", np.ones((3, 6, 21)), "one or more frames of 6 x 20"),
        ("absorb @flat", np.ones((0, 6, 20)), "one or more frames of 6 x 20"),
        ("absorb @flat", np.ones((3, 6, 20), "c8"), "is complex"),
        ("absorb @flat", np.ones((5, 20)), "cannot use @flat"),
        ("rings width=4", None, "odd"),
    ],
)
def test_refusals(pipe, chain, flat, words):
    with pytest.raises(RowpipeError, match=words):
        pipe.run(chain, counts((4, 6, 20)), operands={} if flat is None else {"flat": flat})


@EITHER_PRECISION
@pytest.mark.parametrize("chain", ["rings", "mul @gain | rings width=5 | add @each", "rings | rings width=3 | mean"])
@pytest.mark.parametrize("route", ["socket", "shared"])
def test_rings(pipe, chain, precision, route):
    operands = {"gain": Sent(noise((30,), seed=1), "kept"), "each": noise((12, 4, 30), seed=2)}
    operands = operands if "@" in chain else {}
    result = check(pipe, chain, noise((12, 4, 30)), operands=operands, precision=precision, route=route)
    assert result.input_reads == 1 + chain.count("rings")


def test_rings_in_place_and_in_other_layouts(pipe):
    check(pipe, "rings", noise((12, 4, 30)), in_place=True, route="shared")
    check(pipe, "rings", noise((30, 12, 4)), (2, 0), order="F")
    check(pipe, "rings", noise((30, 12)), (1, 0))
    check(pipe, "frames 20 | rings", noise((5, 100)))  # whose stripes have as many rows as the input


def test_stripes_may_be_given(pipe):
    views = noise((12, 4, 30))
    stripes = pipe.run("total mean | medfilt 9 residual=yes", views, (1, 2)).data
    given = pipe.run("rings stripes=@s", views, operands={"s": stripes})
    assert given.input_reads == 1
    np.testing.assert_allclose(given.data, pipe.run("rings", views).data, atol=1e-6)


@pytest.mark.parametrize("size", [3, 201])
def test_the_residual_of_a_median(pipe, size):
    check(pipe, f"medfilt {size} residual=yes", noise((3, 400)))
