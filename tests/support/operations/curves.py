"""fit and fit2. The result is the best fit: how a device finds it, and where it starts, is its own affair."""

from dataclasses import dataclass, replace

import numpy as np

from support.allowance import any_of, norm, with_wraps_tied
from support.curve_models import MODELS, tidy
from support.draft import REAL_DTYPES
from support.formula import evaluate, names_in
from support.operation import Operation, Takes
from support.operations.planes import by_plane, flags_of_planes
from support.optimum import Undetermined, find_optimum
from support.rows import TAU, Rows

SHARE_OF_ERROR = 1 / 20  # by which a parameter may miss
ERRORS_AGREE = 0.02
RMS_AGREES = {"gauss": 1e-3, "poisson": 0.02}  # only least squares leaves it level at the optimum
ROUNDINGS = 4
NEAR_ZERO = 1e-14  # on a row of zeros, the reference stops about so far from them
SIGNAL_TO_NOISE = 30  # of a drawn curve, to the largest sample
MOST_DRAWN_FITS = 12  # since SciPy takes them one by one


@dataclass(frozen=True)
class Fitted(Rows):
    """With what the judge needs to know of each value."""

    tolerance: np.ndarray | None = None
    sensitivity: np.ndarray | None = None  # the most that it moves, for an error of norm 1 in the samples
    period: np.ndarray | float = np.inf


def constant(text):
    return float(evaluate(text, (), {"inf": np.inf})[0])


def start_and_bounds(setting):
    """Of START, LOW:HIGH or START,LOW:HIGH."""
    if not isinstance(setting, str):
        return setting, -np.inf, np.inf
    start, _, bounds = setting.rpartition(",") if ":" in setting else (setting, "", ":")
    low, high = bounds.split(":")
    return constant(start) if start else None, constant(low or "-inf"), constant(high or "inf")


def fit_items(data, spread, model, operands, x, y, weights, noise, curve, given):
    """`data` has a row for each fit, and `spread` gives any operand that shape. `given` has starts and bounds."""
    built_in = MODELS.get(model)
    formula = built_in.formula if built_in else model
    names = built_in.names if built_in else [name for name in names_in(model) if name not in ("x", "y")]
    starts, low, high = zip(*(start_and_bounds(given.get(name, ":")) for name in names), strict=True)
    columns = (*names, *(f"{name}_error" for name in names), "rms", "converged")
    values = np.full((len(data), data.shape[1] if curve == "yes" else len(columns)), np.nan)
    tolerance, sensitivity = np.zeros((2, *values.shape))
    if curve != "yes":
        values[:, -1] = 0
    x, y, weights, *operands = map(spread, (x, y, weights, *operands))
    if model == "decay":
        x = x - x.min(1, keepdims=True)

    for i, samples in enumerate(data):

        def drawn(p, i=i):
            known = {"x": x[i], "y": y[i]} | {name: p[..., [j]] for j, name in enumerate(names)}
            return evaluate(formula, [each[i] for each in operands], known)[0] + np.zeros(data.shape[1])

        used = weights[i] > 0
        if not np.isfinite(samples[used]).all() or used.sum() <= np.less(low, high).sum():
            continue
        own = [None if start is None else spread(start)[i, 0] for start in starts]
        is_guessed = built_in and any(start is None for start in own)
        guesses = built_in.guess(x[i, used], y[i, used], samples[used]) if is_guessed else [np.ones(len(names))]
        tries = {tuple(g if s is None else s for g, s in zip(guess, own, strict=True)) for guess in guesses}
        try:
            best = find_optimum(drawn, samples, weights[i], noise == "poisson", sorted(tries), low, high)
        except Undetermined:
            continue
        missed = SHARE_OF_ERROR * best.errors
        if curve == "yes":
            values[i] = drawn(best.parameters)
            tolerance[i], sensitivity[i] = np.stack([missed, best.sensitivity]) @ np.abs(best.slopes)
        else:
            values[i] = *tidy(model, dict(zip(names, best.parameters, strict=True))), *best.errors, best.rms, 1
            tolerance[i] = *missed, *ERRORS_AGREE * best.errors, RMS_AGREES[noise] * best.rms, 0
            sensitivity[i] = *best.sensitivity, *best.sensitivity, 1, 0
    if curve == "yes":
        return Fitted(values, tolerance=tolerance, sensitivity=sensitivity)
    period = np.where([model == "sine" and name == "phase" for name in columns], TAU, np.inf)[None]
    return Fitted(values, names=columns, tolerance=tolerance, sensitivity=sensitivity, period=period)


def in_place_of(r, fitted):
    """A curve has the shape and the coordinates of what it was fitted to."""
    if fitted.names:
        return fitted
    form = {name: getattr(r, name) for name in ("start", "step", "height", "down_start", "down_step")}
    return replace(fitted, data=fitted.data.reshape(r.data.shape), **form)


def places(choice, coords, index):
    return {"coord": coords, "index": index}[choice] if isinstance(choice, str) else choice


def fit(r, model, /, *operands, x="coord", weights=1.0, noise="gauss", limit=None, curve="no", **given):
    """`limit` is for devices alone."""

    def spread(value):
        return np.broadcast_to(value, r.data.shape)

    x = places(x, r.coords, np.arange(float(r.width)))
    return in_place_of(r, fit_items(r.data, spread, model, operands, x, 0.0, weights, noise, curve, given))


def fit2(r, model, /, *operands, x="coord", y="coord", weights=1.0, noise="gauss", limit=None, curve="no", **given):
    def spread(value):
        return by_plane(r, np.broadcast_to(value, r.data.shape))

    x = places(x, r.coords, np.arange(float(r.width)))
    y = places(y, r.row_coords[:, None], np.arange(float(len(r.data)))[:, None] % r.height)
    return in_place_of(r, fit_items(spread(r.data), spread, model, operands, x, y, weights, noise, curve, given))


def judge_curve_fit(allowance, step):
    """A share of each parameter's standard error, and what the samples' own errors can do to it."""
    rows, fitted, precision = step.before, step.after, allowance.precision
    allowance, flags = with_wraps_tied(allowance, rows), {}
    error = allowance.whole + norm(np.broadcast_to(allowance.each, rows.data.shape))
    error = np.maximum(error, np.where(any_of(rows.data), precision.relative * norm(rows.data), NEAR_ZERO))
    if step.name == "fit2":
        error, flags = norm(by_plane(rows, error)), flags_of_planes(allowance, rows, fitted.height or 1)
    each = (fitted.tolerance + error * fitted.sensitivity).reshape(fitted.data.shape)
    rounding = ROUNDINGS * np.finfo(precision.real).eps * np.abs(fitted.data)
    return allowance.then(each=np.nan_to_num(each + rounding), period=fitted.period, **flags)


def draw_sum_of_terms(draft, terms):
    """Noise has many best fits to a peak, but only one to a sum of known shapes."""
    draft.random.shuffle(terms)
    names = "abc"[: draft.between(1, 3)]
    formula = " + ".join(f"{name}*{term}" for name, term in zip(names, terms, strict=False))
    if draft.chance(0.2):
        formula += f" + {draft.row_operand(REAL_DTYPES)}"
    setting = draft.one_of(draft.number(), "0:", "0.1,-0.5:0.5", "0.5:0.5" if len(names) > 1 else ":2")
    return f"{formula} {draw_options(draft)} " + draft.perhaps(f"a={setting}")


def draw_buried_curve(draft, loudest, shapes):
    """The formula takes off a known curve of its own kind, so the rows are that curve's noise."""
    shape, height = draft.one_of(*shapes), f"{SIGNAL_TO_NOISE * loudest:.3g}"
    formula = f"a*{shape.format(b='b', c='c')} - {height}*{shape.format(b=0.4, c=0.5)}"
    bounds = draft.one_of("", "", ",0:1", ",0.401:")
    return f"{formula} a={height}/2 b=0.45{bounds} c=0.42 {draw_options(draft)}"


def draw_options(draft):
    weights = f"weights={draft.row_operand(REAL_DTYPES, positive=True)} " if draft.chance(0.4) else ""
    return weights + draft.perhaps(draft.one_of("curve=yes", "noise=gauss"))


def draw_formula(draft, items, terms, shapes):
    """A curve would leave a much quieter item with nothing but its own rounding."""
    items = np.abs(items[np.isfinite(items).all(1)])
    if len(items) and 1e-9 < items.max() < min(1e9, 1e3 * items.std(1).min()) and draft.chance(0.6):
        return draw_buried_curve(draft, items.max(), shapes)
    return draw_sum_of_terms(draft, terms)


def share_along(name, start, step, count):
    return f"(({name} - {start:.17g}) / {step * count:.17g})"


def draw_fit(draft):
    rows = draft.rows
    t = share_along("x", rows.start, rows.step, rows.width)
    shapes = (
        f"exp(-(2*({t} - {{b}})/{{c}})^2)",
        f"1/(1 + (2*({t} - {{b}})/{{c}})^2)",
        f"(exp(-{t}/{{b}}) + {{c}})",
        f"sin(12*{{b}}*{t} + {{c}})",
        f"tanh(3*({t} - {{b}})/{{c}})",
    )
    return draw_formula(draft, rows.data, ["1", t, f"sin(9*{t})", f"exp(-8*{t})"], shapes)


def draw_fit2(draft):
    rows = draft.rows
    u = share_along("x", rows.start, rows.step, rows.width)
    v = share_along("y", rows.down_start, rows.down_step, rows.height)
    shapes = f"exp(-5*(({u} - {{b}})^2 + ({v} - {{c}})^2))", f"cos(8*{{b}}*{u} - 6*{{c}}*{v})"
    return draw_formula(draft, by_plane(rows, rows.data), ["1", u, v, f"cos(4*{u} - 3*{v})"], shapes)


def few_long_rows(rows):
    return 0 < len(rows.data) <= MOST_DRAWN_FITS and rows.width >= 6


def few_planes(rows):
    return 0 < len(rows.planes) <= MOST_DRAWN_FITS and min(rows.planes.shape[1:]) >= 3


SHARED = {"takes": Takes.REAL, "takes_formula": True, "iterates": True, "weight": 2}
OPERATIONS = [
    Operation("fit", fit, judge_curve_fit, draw_fit, needs=few_long_rows, **SHARED),
    Operation("fit2", fit2, judge_curve_fit, draw_fit2, needs_planes=True, needs=few_planes, **SHARED),
]
