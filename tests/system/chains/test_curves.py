"""fit and fit2 find the best fit, with true errors. ROWPIPE_CASES sets how many curves of each model are drawn."""

import functools
import os

import numpy as np
import pytest

from support import reference
from support.cases import ROUTES, check
from support.curve_models import MODELS, draw_curves
from support.formula import evaluate
from support.nist import read_certified
from support.rows import TAU
from support.sent import Sent

DRAWN_CURVES = int(os.environ.get("ROWPIPE_CASES", 100))

# The first coordinate, the step, and the samples' unit, which is a power of two so that they stay exact.
SCALES = {
    "plain": (0, 1, 1),
    "gigahertz": (2.8e9, 1e6, 2.0**-30),
    "nanoseconds": (0, 1e-9, 2.0**30),
}


def axes_of(model):
    return (1, 2) if len(MODELS[model].shape) == 2 else -1


def as_starts(model, parameters):
    """The settings and the operands that start each item's fit from its own parameters."""
    model = MODELS[model]
    shape = -1, *[1] * len(model.shape)
    operands = {name: values.reshape(shape) for name, values in zip(model.names, parameters.T.copy(), strict=True)}
    return " ".join(f"{name}=@{name}" for name in model.names), operands


@functools.cache
def curves_and_optima(model):
    """The reference starts from the truth, which is quick."""
    curves, truth = draw_curves(model, DRAWN_CURVES)
    starts, operands = as_starts(model, truth)
    return curves, reference.run(f"{MODELS[model].operation} {model} {starts}", curves, axes_of(model), **operands)


def unscaled(names, values, start, step, unit):
    """The parameters of the same curves, at whole coordinates from 0."""
    p = dict(zip(names, values.astype(float).T, strict=True))
    ways = {
        "amplitude": lambda value: value / unit,
        "offset": lambda value: value / unit,
        "center": lambda value: (value - start) / step,
        "freq": lambda value: value * step,
        "phase": lambda value: value + TAU * p["freq"] * start,
    }
    return np.column_stack([ways.get(name.split("_")[0], lambda value: value / step)(p[name]) for name in names])


def share_at_the_optimum(model, fits, scale):
    """To a twentieth of a standard error, and the rounding of the result itself."""
    names, optima = MODELS[model].names, curves_and_optima(model)[1]
    best, errors = np.split(optima[:, :-2], 2, axis=1)
    given = fits[:, : len(names)]
    parameters = unscaled(names, given, *scale)
    rounding = sum(
        np.abs(unscaled(names, given + np.spacing(given) * which, *scale) - parameters) / 2
        for which in np.eye(len(names))
    )
    miss = parameters - best
    miss = np.where(np.equal(names, "phase"), (miss + np.pi) % TAU - np.pi, miss)
    return np.mean((np.abs(miss) <= errors / 20 + rounding).all(1) & (fits[:, -1] == 1))


@pytest.mark.parametrize("precision", ["f32", "f64"])
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("model", MODELS)
def test_a_built_in_model_needs_no_starts_at_any_scale(pipe, model, scale, precision):
    (start, step, unit), sides = SCALES[scale], len(MODELS[model].shape)
    coords = f"coords start={','.join([str(start)] * sides)} step={','.join([str(step)] * sides)}"
    curves = curves_and_optima(model)[0] * np.float32(unit)
    fits = pipe.run(f"{coords} | {MODELS[model].operation} {model}", curves, axes_of(model), precision=precision).data
    assert share_at_the_optimum(model, fits, SCALES[scale]) >= 0.99


@pytest.mark.parametrize("unit", [2.0**-460, 2.0**460], ids=["tiny", "huge"])
@pytest.mark.parametrize("model", MODELS)
def test_samples_may_have_any_size_whose_square_is_a_double(pipe, model, unit):
    curves = curves_and_optima(model)[0].astype(float) * unit
    fits = pipe.run(f"{MODELS[model].operation} {model}", curves, axes_of(model)).data
    assert share_at_the_optimum(model, fits, (0, 1, unit)) >= 0.99


@pytest.mark.parametrize("scale", SCALES)
def test_a_formula_holds_at_any_scale_in_single_precision(pipe, scale):
    (start, step, unit), model = SCALES[scale], MODELS["lorentz"]
    truth = draw_curves("lorentz", DRAWN_CURVES)[1]
    starts, operands = as_starts("lorentz", truth * [0.8 * unit, step, 1.2 * step, unit] + [0, start + step, 0, 0])
    curves = curves_and_optima("lorentz")[0] * np.float32(unit)
    fits = pipe.run(f"coords start={start} step={step} | fit {model.formula} {starts}", curves, operands=operands).data
    assert fits.dtype == np.float32
    assert share_at_the_optimum("lorentz", fits, SCALES[scale]) >= 0.99


@pytest.mark.parametrize("curve", ["no", "yes"])
@pytest.mark.parametrize("model", MODELS)
def test_every_column_and_the_curve_match_the_reference(pipe, model, curve):
    chain = f"coords start=-3 step=0.5 | {MODELS[model].operation} {model} curve={curve}"
    for precision in "f32", "f64":
        check(pipe, chain, draw_curves(model, 2, seed=1)[0], axes_of(model), precision=precision)


def test_a_clear_peak_is_guessed_to_within_two_iterations(pipe):
    """The speed of the main job rests on this."""
    random = np.random.default_rng(9)
    truth = random.uniform([20, 38, 5, 0], [100, 58, 9, 20], (200, 4))
    rows = random.normal(MODELS["gauss"].curves(truth), 1).astype("f4")
    assert pipe.run("fit gauss limit=2 | pick converged", rows).data.mean() > 0.9


TRUTHS = {
    "gauss": (200, 40.3, 6, 20),
    "lorentz": (-150, 50.6, 14, 200),
    "decay": (400, 18, 10),
    "sine": (60, 0.113, 0.7, 100),
    "spot": (300, 5.2, 3.7, 1.4, 15),
}


def counts_of(model, copies):
    return np.random.default_rng(2).poisson(MODELS[model].curves(np.array([TRUTHS[model]]))[[0] * copies]).astype("u2")


@pytest.mark.parametrize("noise", ["gauss", "poisson"])
@pytest.mark.parametrize("model", MODELS)
def test_the_errors_match_the_scatter(pipe, model, noise):
    """The scatter of 4,000 is itself uncertain by 1.1%."""
    copies, truth = 4000, np.array([TRUTHS[model]])
    curves = counts_of(model, copies)
    if noise == "gauss":
        curves = (MODELS[model].curves(truth) + np.random.default_rng(3).normal(0, 5, curves.shape)).astype("f4")
    fits = pipe.run(f"{MODELS[model].operation} {model} noise={noise}", curves, axes_of(model)).data.astype(float)
    parameters, errors = np.split(fits[:, :-2], 2, axis=1)
    assert fits[:, -1].all()
    np.testing.assert_allclose(errors.mean(0), parameters.std(0), rtol=0.05)
    assert (np.abs(parameters.mean(0) - truth) < errors.mean(0) / 5).all()


@pytest.mark.parametrize("model", ["decay", "spot"])
def test_counts_match_the_reference(pipe, model):
    check(pipe, f"{MODELS[model].operation} {model} noise=poisson", counts_of(model, 2), axes_of(model))


def test_counts_that_are_mostly_zero(pipe):
    counts = np.random.default_rng(4).poisson(12 * np.exp(-np.arange(128) / 14) + 0.2, (3, 128)).astype("u1")
    check(pipe, "fit a*exp(-x/tau) + c a=10 tau=10 c=1,0: noise=poisson", counts)


# ---- Tones ----

LONG = np.arange(3000.0)


def tones_at(x, count=4):
    """Noisy tones, and their true parameters."""
    random = np.random.default_rng(7)
    truth = np.column_stack([random.uniform(*each, count) for each in MODELS["sine"].ranges.values()])
    amplitude, freq, phase, offset = truth.T[..., None]
    return random.normal(amplitude * np.cos(TAU * freq * x + phase) + offset, 1).astype("f4"), truth


def test_long_tones_in_single_precision_are_the_optimum_rounded(pipe):
    """A strong one's frequency has an error of about its last place."""
    rows, truth = tones_at(LONG, 12)
    starts, operands = as_starts("sine", truth)
    best, errors = np.split(reference.run(f"fit sine {starts}", rows, **operands)[:, :-2], 2, axis=1)
    fits = pipe.run("fit sine", rows).data[:, :4]
    assert fits.dtype == np.float32
    assert (np.abs(fits - best) <= errors / 100 + np.spacing(np.abs(fits)) / 2).all()


@pytest.mark.parametrize(
    ("x", "weights", "loudness"),
    [
        pytest.param(LONG, LONG > 1100, 1, id="its start has no weight"),
        pytest.param(LONG, abs(LONG - 2000) < 50, 1, id="little has weight"),
        pytest.param(LONG, 1, LONG > 1100, id="it begins late"),
        pytest.param(np.random.default_rng(0).permutation(LONG), 1, 1, id="shuffled"),
        pytest.param(np.geomspace(1, 3000, 3000), 1, 1, id="dense at first"),
        pytest.param(np.geomspace(3000, 1, 3000), 1, 1, id="sparse at first"),
        pytest.param(LONG % 1000, 1, 1, id="three scans"),
        pytest.param(LONG // 100, 1, 1, id="each x many times"),
        pytest.param(np.maximum(LONG, 9), 1, 1, id="only the first x repeats"),
    ],
)
def test_a_tone_is_found_anywhere_in_a_long_row(pipe, x, weights, loudness):
    rows, truth = tones_at(x)
    rows = np.where(loudness, rows, truth[:, 3:].astype("f4"))
    fits = pipe.run("fit sine x=@x weights=@w", rows, operands={"x": x, "w": weights * np.ones(3000)}).data
    assert (np.abs(fits[:, 1] - truth[:, 1]) < 5 * fits[:, 5]).all()


def test_a_tone_against_unix_time(pipe):
    """Only the phase, which is that at 0, is the worse for it."""
    rows, start = tones_at(np.arange(96.0))[0], 1.7e9
    near, far = (
        pipe.run(f"coords start={each} step=1/64 | fit sine", rows, precision="f64").data for each in (0, start)
    )
    np.testing.assert_allclose(np.delete(far, [2, 6], 1), np.delete(near, [2, 6], 1), rtol=1e-6)
    np.testing.assert_allclose(far[:, 6], TAU * start * far[:, 5], rtol=1e-6)


@pytest.mark.parametrize("settings", ["", "curve=yes", "phase=-pi:pi", "freq=0.113:0.113"])
def test_a_tones_phase_is_that_at_zero(pipe, settings):
    rows = np.random.default_rng(8).normal(60 * np.cos(TAU * 0.113 * np.arange(400, 496) + 0.7), 1)
    check(pipe, f"coords start=400 | fit sine {settings}", rows)


# ---- Settings ----

PEAKS = (MODELS["gauss"].curves(np.array([[30, 40, 6, 5], [20, 55, 9, 2.0]])) + draw_curves("gauss", 2)[0] % 1).astype(
    "f4"
)


@pytest.mark.parametrize(
    "settings",
    [
        "sigma=7:7",
        "sigma=:5",
        "offset=6,3:",
        "center=45 sigma=8",
        "center=0:95 amplitude=0:",
        "limit=200",
        "sigma=pi:20/3",
    ],
)
def test_starts_and_bounds_of_a_built_in_model(pipe, settings):
    check(pipe, f"fit gauss {settings}", PEAKS)


def test_a_parameter_keeps_to_its_bounds_exactly(pipe):
    fits = pipe.run("fit gauss sigma=:5 offset=4:4", PEAKS).data
    assert (fits[:, 2] <= 5).all() and fits[:, 3].tolist() == [4, 4]
    assert fits[:, 7].tolist() == [0, 0] and fits[:, -1].all()


def test_a_start_or_bounds_choose_among_peaks(pipe):
    row = MODELS["gauss"].curves(np.array([[30, 20, 3, 0], [12, 70, 3, 0.0]])).sum(0)
    assert pipe.run("fit gauss | pick center", row).data == pytest.approx(20, abs=0.1)
    assert pipe.run("fit gauss center=55:85 | pick center", row).data == pytest.approx(70, abs=0.1)
    assert pipe.run("fit gauss center=69 sigma=3 amplitude=10 offset=0 | pick center", row).data == pytest.approx(
        70, abs=0.1
    )


@pytest.mark.parametrize("shape", [(96,), (2, 96)])
def test_weights_and_an_uneven_falling_x(pipe, shape):
    random = np.random.default_rng(5)
    x, weights = 700 - np.cumsum(random.uniform(0.8, 1.2, shape), axis=-1), random.uniform(0.2, 5, shape)
    weights[..., 10:14] = 0
    rows = np.where(weights > 0, PEAKS, np.float32("nan"))
    check(pipe, "fit gauss x=@x weights=@w", rows, operands={"x": x, "w": weights})


@pytest.mark.parametrize("model", ["gauss", "sine"])
def test_the_coordinates_of_samples_with_no_weight_do_not_matter(pipe, model):
    """As where short rows are padded with zeros."""
    curves, truth = draw_curves(model, 4)
    rows, x, weights = (
        np.pad(each, [(0, 0), (0, 200)]) for each in (curves, [1.7e9 + np.arange(96.0)], np.ones((1, 96)))
    )
    fits = pipe.run(f"fit {model} x=@x weights=@w", rows, operands={"x": x[0], "w": weights[0]}).data
    assert (np.abs(fits[:, 0] - truth[:, 0]) < 4 * fits[:, 4]).all()


def test_the_amplitudes_bounds_choose_between_a_peak_and_a_dip(pipe):
    row = MODELS["gauss"].curves(np.array([[30, 20, 3, 0], [-12, 70, 3, 0.0]])).sum(0)
    for sign, bounds in (1, ":0"), (-1, "0:"):
        center = pipe.run(f"fit gauss amplitude={bounds} | pick center", sign * row).data
        assert center == pytest.approx(70, abs=2)  # the other one pulls it a little


def test_a_spike_does_not_hide_a_wide_dip(pipe):
    row = MODELS["gauss"].curves(np.array([[-12, 60, 10, 0.0]]))[0]
    row[10:12] = 35, 20
    assert pipe.run("fit gauss | pick center", row).data == pytest.approx(60, abs=1)


def test_a_decays_amplitude_is_at_the_smallest_x(pipe):
    check(pipe, "coords start=500 step=-1 | fit decay", counts_of("decay", 2)[:, ::-1].copy())


def test_a_mask_on_a_plane_and_a_formula_in_x_and_y(pipe):
    mask = np.ones((9, 11), "u1")
    mask[2, 3:6] = 0
    planes = np.where(mask, counts_of("spot", 2), np.nan)
    ellipse = "a*exp(-((x - u)/wide)^2 - ((y - v)/tall)^2) + c a=200 u=5 v=18 wide=2 tall=4"
    check(pipe, f"coords start=10,0 step=2,1 | fit2 {ellipse} weights=@m", planes, (1, 2), operands={"m": mask})


def test_a_planes_samples_may_lie_anywhere(pipe):
    y, x = np.indices((9, 11))
    operands = {"x": x + y / 10, "y": 5 - y + x / 20}
    check(pipe, "fit2 spot x=@x y=@y", counts_of("spot", 2), (1, 2), operands=operands)
    check(pipe, "coords step=2,3 | fit2 spot x=index y=index", counts_of("spot", 2), (1, 2))


@pytest.mark.parametrize(
    "term",
    [
        "sin(b*x)", "cos(b + x)", "tan(b*x/2)", "atan(b*x)", "tanh(b*x)", "erf(b*x)", "log(b + x)", "log10(b + x)",
        "sqrt(b + x)", "x^b", "b^x", "(b + x)^(b*x)", "1/(b + x)", "-exp(-b*x)", "hypot(b, x)",
        "atan2(x, b)", "atan2(b, x)", "abs(x - b)", "min(x, b)", "max(b*x, 1)", "where(x < 1, b*x, x^2)",
        "(x >= 1)*b + floor(3*x)",
    ],
)  # fmt: skip
def test_each_function_has_its_derivative(pipe, term):
    """The errors come from the derivatives, so a wrong one shows even where the fit finds its way."""
    coords = "coords start=0.11 step=0.04"
    exact = 3 * evaluate(term, (), {"x": 0.11 + 0.04 * np.arange(48), "b": 1.25})[0]
    rows = np.random.default_rng(6).normal(exact, 0.01)
    for precision in "f32", "f64":
        check(pipe, f"{coords} | fit a*({term}) a=2.5 b=1.2", rows, precision=precision)


def test_thirty_two_parameters(pipe):
    series = " + ".join(f"c{k}*cos({k}*x)" for k in range(32))
    result = check(pipe, f"coords step=1/32 | fit {series}", PEAKS[:1])
    assert len(result.columns) == 66


@pytest.mark.parametrize(("route", "via"), list(zip(ROUTES, ["socket", "region", "socket", "region"], strict=True)))
def test_operands_as_starts_and_in_the_formula_by_every_route(pipe, route, via):
    operands = {"at": Sent(np.array([[42, 53]]), via), "shape": Sent(np.hanning(96), "kept")}
    chain = "fit a*exp(-((x - c)/w)^2) + b*@shape a=20 c=@at w=10"
    check(pipe, chain, PEAKS.T, 0, operands=operands, route=route, order="F", chunk_rows=1, offset=1)


def test_each_row_of_a_plane_may_have_its_own_start(pipe):
    chain, at = "fit a*exp(-((x - c)/w)^2) + b a=20 c=@at w=10", np.array([[42], [53]])
    check(pipe, chain, PEAKS[None], (1, 2), operands={"at": at})


def test_steps_before_and_after_a_fit(pipe):
    check(pipe, "bin 2 | fit gauss | map where(converged, 2.355*sigma, nan) | total mean", PEAKS)
    check(pipe, "fit gauss curve=yes | sub @rows | std", PEAKS, operands={"rows": PEAKS})
    check(pipe, "fit gauss | pick center", PEAKS[None], (1, 2))


# ---- Measured data ----


def test_nists_certified_sets(pipe, data_dir):
    paths, missed = sorted((data_dir / "nist").glob("*.dat")), []
    for path in paths:
        case = read_certified(path)
        for number, starts in enumerate(case.starts, 1):
            fit = pipe.run(f"fit {case.formula} {starts} x=@x", case.samples, operands=case.operands).data
            parameters, errors = np.split(fit[:-2], 2)
            if not (fit[-1] == 1 and np.allclose(parameters, case.parameters, rtol=1e-4, atol=0)):
                missed.append(f"{path.stem} from start {number}")
            else:
                np.testing.assert_allclose(errors, case.errors, rtol=0.01, err_msg=path.stem)
    assert len(paths) == 27 and not missed, missed


@pytest.mark.parametrize("precision", ["f32", "f64"])
def test_the_dyes_lifetime(pipe, data_dir, precision):
    counts = np.loadtxt(data_dir / "lifetime/Atto550_DNA.txt", skiprows=10, usecols=1)
    chain = "slice 1065:3000 | coords step=0.02743484 | fit decay noise=poisson"
    assert check(pipe, chain, counts, precision=precision).data[1] == pytest.approx(3.871, abs=0.0005)


@pytest.fixture
def graphene(data_dir):
    return np.loadtxt(data_dir / "raman/spectrum_example.txt").T.copy()


@pytest.mark.parametrize("precision", ["f32", "f64"])
def test_graphenes_raman_peak(pipe, graphene, precision):
    shift, counts = graphene[:, 233:367].copy()
    fit = check(pipe, "fit lorentz x=@x", counts, operands={"x": shift}, precision=precision).data
    assert fit[1] == pytest.approx(2710.41, abs=0.005)


@pytest.mark.parametrize("precision", ["f32", "f64"])
def test_seven_peaks_fit_the_whole_raman_spectrum(pipe, graphene, precision):
    shift, counts = graphene
    peaks = {
        974: (40, 50),
        1356: (80, 40),
        1580: (400, 25),
        2448: (10, 40),
        2712: (250, 70),
        2934: (20, 50),
        3246: (35, 20),
    }
    formula = " + ".join(f"a{k}/(1 + (2*(x - c{k})/w{k})^2)" for k in range(7))
    starts = " ".join(f"a{k}={a} c{k}={c} w{k}={w},0:" for k, (c, (a, w)) in enumerate(peaks.items()))
    fit = check(pipe, f"fit {formula} + base {starts} base=5 x=@x", counts, operands={"x": shift}, precision=precision)
    assert fit.data[-1] == 1 and fit.data[-2] < counts.std() / 4
    np.testing.assert_allclose(fit.data[1:21:3], list(peaks), atol=20)
