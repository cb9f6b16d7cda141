"""A fit that cannot be made spoils its own row alone, and a chain that asks for nonsense is refused."""

import numpy as np
import pytest

from support.curve_models import MODELS, draw_curves
from support.library import RowpipeError

ROWS = draw_curves("gauss", 3)[0]
SPOILS = {
    "flat": lambda item: np.full_like(item, 7),
    "zero": np.zeros_like,
    "all NaN": lambda item: item * np.nan,
    "one NaN": lambda item: np.where(item == item.max(), np.nan, item),
    "infinite": lambda item: np.where(item == item.max(), np.inf, item),
}


def assert_only_these_fail(pipe, chain, items, spoiled, failing, **options):
    """The others' results are what they would have been, to the last bit."""
    axis = (1, 2) if items.ndim == 3 else -1
    clean, fits = (pipe.run(chain, each, axis, **options).data for each in (items, spoiled))
    assert fits[failing, -1].tolist() == [0] * len(failing)
    assert np.isnan(fits[failing, :-1]).all()
    assert clean[:, -1].mean() > 0.9
    np.testing.assert_array_equal(np.delete(fits, failing, 0), np.delete(clean, failing, 0))


@pytest.mark.parametrize("precision", ["f32", "f64"])
@pytest.mark.parametrize("model", MODELS)
def test_a_flat_row_or_one_that_is_not_finite(pipe, model, precision):
    items, failing = draw_curves(model, 40)[0], [0, 5, 16, 17, 39]
    spoiled = items.copy()
    for row, spoil in zip(failing, SPOILS.values(), strict=True):
        spoiled[row] = spoil(items[row])
    assert_only_these_fail(pipe, f"{MODELS[model].operation} {model}", items, spoiled, failing, precision=precision)


def test_a_negative_count(pipe):
    counts = np.random.default_rng(0).poisson(300 * np.exp(-np.arange(64) / 9) + 4, (20, 64)).astype("i2")
    spoiled = counts.copy()
    spoiled[3, 50], spoiled[11] = -1, -counts[11]
    assert_only_these_fail(pipe, "fit decay noise=poisson", counts, spoiled, [3, 11])


def test_too_few_samples_with_weight_or_a_start_that_is_nan(pipe):
    weights = np.ones(ROWS.shape)
    weights[0], weights[1, 4:] = 0, 0
    assert pipe.run("fit gauss weights=@w | pick converged", ROWS, operands={"w": weights}).data.tolist() == [0, 0, 1]
    starts = {"a": np.array([[1], [np.nan], [2]])}
    assert pipe.run("fit a*x + b a=@a | pick converged", ROWS, operands=starts).data.tolist() == [1, 0, 1]


@pytest.mark.parametrize("precision", ["f32", "f64"])
@pytest.mark.parametrize("formula", ["a*b*x + c", "a + b", "a*exp(b - x/30) + c", "a*x + 0*b", "a*sqrt(-1 - b^2)"])
def test_a_singular_model(pipe, formula, precision):
    assert pipe.run(f"fit {formula} | pick converged", ROWS, precision=precision).data.tolist() == [0, 0, 0]


def test_a_curve_that_did_not_converge_is_nan(pipe):
    curves = pipe.run("fit gauss curve=yes", np.vstack([ROWS, np.ones(96, "f4")])).data
    assert np.isfinite(curves[:3]).all() and np.isnan(curves[3]).all()


@pytest.mark.parametrize("precision", ["f32", "f64"])
def test_a_fit_that_limit_cuts_short_never_says_that_it_converged(pipe, precision):
    rows = np.random.default_rng(1).normal(500 * np.exp(-np.arange(64) / np.linspace(3, 30, 40)[:, None]), 1)
    chain = "fit a*exp(-x/tau) a=100 tau=10"
    best, shares = pipe.run(chain, rows).data, []
    for limit in 1, 2, 3, 4, 6, 50:
        fits = pipe.run(f"{chain} limit={limit}", rows, precision=precision).data
        done = fits[:, -1] == 1
        assert (np.abs(fits - best)[done, :2] <= best[done, 2:4] / 20).all()
        shares.append(done.mean())
    assert shares == sorted(shares) and (shares[0], shares[-1]) == (0, 1)


@pytest.mark.parametrize("precision", ["f32", "f64"])
def test_rows_with_no_noise_converge(pipe, precision):
    truth = np.array([[3, 40.5, 6, 0], [-2, 30, 9, 100]])
    fits = pipe.run("fit gauss", MODELS["gauss"].curves(truth), precision=precision).data
    assert fits[:, -1].all()
    np.testing.assert_allclose(fits[:, :4], truth, rtol=1e-4, atol=1e-4)
    assert pipe.run("fit a*x + b", np.zeros(8), precision=precision).data == pytest.approx([0] * 5 + [1], abs=1e-6)


@pytest.mark.parametrize(
    ("chain", "words"),
    [
        ("fit 2*x + 1", "parameter"),
        ("fit", "fit"),
        ("fit a*x + b tau=3", "tau"),
        ("fit gauss width=3", "width"),
        ("fit a*x a=5,0:2", "bounds"),
        ("fit a*x a=2:1", "a"),
        ("slice :3 | fit gauss", "samples"),
        ("fit " + "+".join(f"p{k}*x^{k}" for k in range(33)), "32"),
        ("fit gauss noise=laplace", "poisson"),
        ("fit gauss limit=0", "limit"),
        ("fit a*expp(x)", "expp"),
        ("fit spot", "fit2"),
        ("fit A*exp(-a*x)", "lower case"),
        ("fit gauss sigma =3", "no spaces"),
        ("fit gauss sigma=1/0", "finite"),
        ("fit gauss sigma=2*center", "finite"),
        ("fft | fit gauss", "real"),
    ],
)
def test_what_is_refused_before_any_data_moves(cpu_pipe, chain, words):
    with pytest.raises(RowpipeError, match=words):
        cpu_pipe.explain(chain, ROWS)


@pytest.mark.parametrize(
    ("step", "shape", "axis", "given", "wanted"),
    [
        ("fit", (6, 9), 1, (6,), "row, in the shape (6, 1)"),
        ("fit", (9, 6), 0, (9, 6), "row, in the shape (1, 6)"),
        ("fit2", (6, 7, 9), (1, 2), (6,), "plane, in the shape (6, 1, 1)"),
        ("fit2", (6, 7, 9), (1, 2), (6, 7, 1), "plane, in the shape (6, 1, 1)"),
    ],
)
def test_a_misshapen_start_is_told_the_shape_that_fits(cpu_pipe, step, shape, axis, given, wanted):
    with pytest.raises(RowpipeError) as raised:
        cpu_pipe.explain(f"{step} a*x a=@g", np.zeros(shape), axis, operands={"g": np.ones(given)})
    assert raised.value.message.endswith(wanted)


def test_a_parameter_with_no_start_gets_a_note(cpu_pipe):
    (note,) = cpu_pipe.explain("fit scale*exp(-time/tau) scale=5 tau=2", ROWS).notes
    assert "time" in note and "start" in note
    assert not cpu_pipe.explain("fit scale*exp(-x/tau) scale=5 tau=2", ROWS).notes
    assert not cpu_pipe.explain("fit gauss", ROWS).notes


@pytest.mark.parametrize(
    ("chain", "words"),
    [
        ("fit gaussian", "the built-in models are gauss"),
        ("fit gauss + slope*x slope=0", "cannot be part of a formula"),
        ("slice :4 | fit gauss", "as many parameters as samples"),
        ("frames 8 | fit2 gauss", "fit2 spot"),
    ],
)
def test_a_likely_mistake_gets_a_note(cpu_pipe, chain, words):
    (note,) = cpu_pipe.explain(chain, ROWS).notes
    assert words in note


def test_a_parameter_may_have_a_models_name(cpu_pipe):
    assert not cpu_pipe.explain("fit a*exp(-decay*x) a=1 decay=0.1", ROWS).notes
