"""Unwrapping, and the line fits."""

import numpy as np

from support.allowance import any_of, at_an_end, each_value, near_pi, norm, phase_errors, total, with_wraps_tied
from support.draft import FLOAT_DTYPES, REAL_DTYPES
from support.operation import Operation, Takes
from support.rows import TAU, angle


def unwrap(r):
    """np.unwrap adds its turns up in floats, and on a long row drifts by more than a device may in double."""
    drifting = np.unwrap(r.data, axis=1)
    turns = np.rint((drifting - r.data) / TAU)
    return r.holding(np.where(np.isfinite(turns), r.data + TAU * turns, drifting))


def judge_unwrap(allowance, step):
    values = step.before.data
    error = each_value(allowance, step.before) + np.finfo(allowance.precision.real).eps * np.abs(values)
    steps = (np.diff(values, axis=1) + np.pi) % TAU - np.pi
    at_the_cut = at_an_end(allowance, step.before)[:, :1]
    tied_steps = np.hstack([at_the_cut, near_pi(steps, error[:, 1:] + error[:, :-1])])
    whole = np.maximum(allowance.whole, allowance.precision.relative * norm(step.after.data))
    tied = allowance.tied | any_of(tied_steps)
    return allowance.then(
        each=allowance.each, whole=whole, are_phases=allowance.are_phases, tied=tied, tied_steps=tied_steps
    )


def fit_line(x, y, w, intercept=True):
    """Least squares, with w on the squared residual. Returns slope, intercept, rms and the spread of x."""
    x, w = np.broadcast_to(x, y.shape), np.broadcast_to(w, y.shape)

    def mean(a):
        return (w * a).sum(1, keepdims=True) / w.sum(1, keepdims=True)

    x0, y0 = (mean(x), mean(y)) if intercept else (0.0, 0.0)
    spread = mean((x - x0) ** 2)
    slope = mean((x - x0) * (y - y0)) / spread
    rms = np.sqrt(mean((y - y0 - slope * (x - x0)) ** 2))
    return slope[:, 0], (y0 - slope * x0)[:, 0], rms[:, 0], spread[:, 0]


def influence(x, weights, intercept=True):
    """How each sample moves a fitted line's slope, its value at the mean x, and that mean."""
    share = weights / total(weights)
    middle = total(share * x) if intercept else np.zeros((len(share), 1))
    return share * (x - middle) / total(share * (x - middle) ** 2), share * intercept, middle


def delay_error(allowance, step):
    """In the record's own time. Input that came as a spectrum is taken as the whole transform of its record."""
    samples = max(allowance.precision.delay_samples, allowance.precision.delay_share * allowance.record)
    return samples * allowance.stride / (allowance.record * abs(step.before.step))


def has_two_columns(rows):
    return rows.width >= 2


def linfit(r, x="coord", weights=1.0, intercept="yes"):
    if isinstance(x, str):
        x = r.coords if x == "coord" else np.arange(r.width)
    slope, offset, rms, _ = fit_line(x, r.data, weights, intercept == "yes")
    return r.named(slope=slope, intercept=offset, rms=rms)


def judge_linfit(allowance, step):
    rows, x = step.before, step.options.get("x", "coord")
    allowance = with_wraps_tied(allowance, rows)
    x_step = {"coord": rows.step, "index": 1}[x] if isinstance(x, str) else None
    if isinstance(x, str):
        x = rows.coords if x == "coord" else np.arange(rows.width)
    weights = np.broadcast_to(step.options.get("weights", 1.0), rows.data.shape)
    on_slope, on_level, middle = influence(x, weights, step.options.get("intercept", "yes") == "yes")
    on_intercept = on_level - on_slope * middle

    each = np.broadcast_to(allowance.each, rows.data.shape)
    whole = np.maximum(allowance.whole, allowance.precision.relative * norm(rows.data))
    slope = total(np.abs(on_slope) * each) + norm(on_slope) * whole
    if allowance.are_phases and x_step and step.options.get("intercept") != "no":
        slope = np.full_like(whole, TAU * delay_error(allowance, step) * abs(rows.step / x_step))
    intercept = total(np.abs(on_intercept) * each) + np.maximum(norm(on_intercept), 1) * whole
    rms = np.sqrt(total(weights * each**2) / total(weights)) + whole
    return allowance.then(each=np.hstack([slope, intercept, rms]))


def draw_linfit(draft):
    x = draft.one_of("", "x=coord", "x=index", None)
    if x is None:
        x = f"x={draft.row_operand(FLOAT_DTYPES, length=draft.rows.width)}"
    weights = f"weights={draft.row_operand(REAL_DTYPES, positive=True)}" if draft.chance(0.5) else ""
    return f"{x} {weights} {draft.one_of('', 'intercept=yes', 'intercept=no')}"


def phasefit(r, weights="power", around=None, range="positive"):
    j, magnitude = np.arange(r.width), np.abs(r.data)
    anchor = np.full(len(r.data), r.width // 2) if around is None else magnitude.argmax(1)
    used = np.abs(j - anchor[:, None]) <= int(around or r.width)
    z = r.data * used
    mean_step = angle((z[:, 1:] * z[:, :-1].conj()).sum(1))
    level = np.unwrap(angle(z * np.exp(-1j * mean_step[:, None] * j)), axis=1)
    w = used * magnitude ** {"none": 0, "magnitude": 1, "power": 2}[weights]
    slope, offset, rms, spread = fit_line(j, level, w)
    slope = slope + mean_step
    lowest = {"positive": 0, "centered": -0.5}[range]
    turns = (-slope / TAU - lowest) % 1 % 1 + lowest  # a tiny negative number's first remainder rounds to 1
    freedom = np.where(used.sum(1) > 2, used.sum(1) - 2, np.nan)
    amplitude = magnitude.max(1)
    dead = np.where(np.isfinite(amplitude) & (np.count_nonzero(z, axis=1) >= 2), 0, np.nan)
    return r.named(
        delay=turns / r.step + dead,
        error=rms / np.sqrt(spread * freedom) / (TAU * r.step) + dead,
        phase=angle(np.exp(1j * (offset + slope * anchor))) + dead,
        freq=r.coords[anchor] + dead,
        amplitude=amplitude,
        rms=rms + dead,
    )


def judge_phasefit(allowance, step):
    rows, precision = step.before, allowance.precision
    j, sizes = np.arange(rows.width), np.abs(rows.data)
    error = np.where(
        allowance.exact_zeros, 0, np.maximum(each_value(allowance, rows), precision.relative * norm(sizes))
    )
    bins = phase_errors(np.where(sizes + allowance.whole > 0, error, 0), rows.data, precision.radians)
    delay, standard_error, _, freq, _, rms = np.hsplit(step.after.data, 6)

    around = step.options.get("around")
    anchor = sizes.argmax(1)[:, None] if around else np.full((len(sizes), 1), rows.width // 2)
    used = np.abs(j - anchor) <= int(around or rows.width)
    z = rows.data * used
    turning = total(z[:, 1:] * z[:, :-1].conj())
    level = np.unwrap(angle(z * np.exp(-1j * angle(turning) * j)), axis=1)
    power = {"none": 0, "magnitude": 1, "power": 2}[step.options.get("weights", "power")]
    weights = used * sizes**power
    slope, offset, _, spread = (column[:, None] for column in fit_line(j, level, weights))

    # A bin's error also moves its weight, which matters as far as the bin lies from the line.
    moved = bins * (1 + power * np.abs(level - offset - slope * j))
    on_slope, share, middle = influence(j, weights)
    rms_error = np.sqrt(total(share * moved**2)) + rms * power * total(share * bins)
    spread_error = power * total(share * bins * (1 + (j - middle) ** 2 / spread))
    to_standard = 1 / (np.sqrt(spread * np.maximum(total(used) - 2, 1)) * TAU * abs(rows.step))
    each = [
        np.full_like(delay, delay_error(allowance, step)),
        rms_error * to_standard + np.abs(standard_error) * spread_error,
        total(np.abs(share + on_slope * (anchor - middle)) * moved),
        precision.relative * (np.abs(freq) + abs(rows.step)),
        error.max(1, keepdims=True),
        rms_error,
    ]

    turning_error = 2 * total(error * np.abs(z)) / np.abs(turning)
    tied = any_of(
        near_pi(np.diff(level, axis=1), bins[:, 1:] + bins[:, :-1] + turning_error) & used[:, 1:] & used[:, :-1]
    )
    if around:
        tied |= total(sizes + 2 * error >= sizes.max(1, keepdims=True)) > 1

    record, inf = 1 / abs(rows.step), np.inf
    lowest = -record / 2 if step.options.get("range") == "centered" else 0
    low = min(lowest, float(precision.real(lowest)))
    high = max(lowest + record, float(precision.real(lowest + record)))
    if rows.step < 0:  # the range is mirrored, so its lower end is the open one
        low, high = np.nextafter(-high, inf), np.nextafter(-low, inf)
    pi = precision.past_pi
    return allowance.then(
        each=np.hstack(each),
        period=np.array([record, inf, TAU, inf, inf, inf]),
        low=np.array([low, -inf, -pi, -inf, -inf, -inf]),
        high=np.array([high, inf, pi, inf, inf, inf]),
        tied=allowance.tied | tied,
    )


def draw_phasefit(draft):
    weights, range_ = draft.one_of("power", "magnitude", "none"), draft.one_of("positive", "centered")
    return draft.perhaps(f"weights={weights}", f"around={draft.size(40)}", f"range={range_}")


OPERATIONS = [
    Operation("unwrap", unwrap, judge_unwrap, takes=Takes.REAL),
    Operation("linfit", linfit, judge_linfit, draw_linfit, Takes.REAL, needs=has_two_columns, weight=2),
    Operation("phasefit", phasefit, judge_phasefit, draw_phasefit, Takes.COMPLEX, needs=has_two_columns, weight=3),
]
