"""How far a result may lie from the reference: the accuracy table of docs/chains.md, carried down a chain.

Each operation has a rule that turns the allowance on its input into the allowance on its output. One that has
none gets the table's last line, a share of the row's norm.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from support.reference import OPS, TAU, Rows, angle, fit_line


@dataclass(frozen=True)
class Precision:
    real: type
    complex: type
    relative: float
    radians: float
    delay_samples: float
    delay_share: float  # of the record

    @property
    def past_pi(self) -> float:
        """Just beyond every phase, since pi may round up."""
        return np.nextafter(max(np.pi, float(self.real(np.pi))), 4)


SINGLE = Precision(np.float32, np.complex64, 1e-5, 1e-6, 1e-3, 3e-7)
DOUBLE = Precision(np.float64, np.complex128, 1e-12, 1e-14, 1e-9, 2e-15)


@dataclass(frozen=True)
class Step:
    """One operation, as the reference ran it."""

    name: str
    arguments: tuple
    options: dict
    before: Rows
    after: Rows

    def redone(self, data):
        """What it would have made of other values."""
        return OPS[self.name](replace(self.before, data=data), *self.arguments, **self.options).data


@dataclass(frozen=True)
class Allowance:
    """A value may err by `each`, and what a row's values err beyond that may have a norm of `whole`.

    Arrays broadcast against (rows, columns). Those that describe whole rows have one column.
    """

    precision: Precision
    record: int  # samples in the record that a delay lies in
    stride: int = 1  # a column's step, in the bins of that record's spectrum
    each: np.ndarray | float = 0.0
    whole: np.ndarray | float = 0.0
    period: np.ndarray | float = np.inf  # compare modulo this
    low: np.ndarray | float = -np.inf  # and still, the value must lie in [low, high)
    high: np.ndarray | float = np.inf
    exact_zeros: np.ndarray | bool = False
    are_phases: bool = False
    are_counts: bool = False  # of `escape`, which in single precision are judged by how many agree
    pi_is_exact: bool = True  # a real value has no imaginary rounding, which could turn its phase to -pi
    tied: np.ndarray | bool = False  # rows that rest on a choice which rounding may make either way
    tied_steps: np.ndarray | None = None  # of a row just unwrapped: where it may gain or lose a turn
    blurred: np.ndarray | bool = False  # rows where an infinity was mixed in: NaN and infinity count as one
    undefined: np.ndarray | bool = False  # and the phase of such a value is anything

    def then(self, **fields) -> Allowance:
        """For new values, with only what holds of whole rows carried over."""
        kept = {
            "record": self.record,
            "stride": self.stride,
            "pi_is_exact": self.pi_is_exact,
            "tied": self.tied,
            "blurred": self.blurred,
            "undefined": any_of(self.undefined),
        }
        return Allowance(self.precision, **kept | fields)


def total(values):
    return values.sum(1, keepdims=True)


def any_of(flags):
    return np.atleast_2d(flags).any(1, keepdims=True)


def norm(values):
    """Of each row's finite values, without overflow or underflow."""
    sizes = np.where(np.isfinite(values), np.abs(values), 0)
    largest = sizes.max(1, keepdims=True, initial=np.finfo(float).tiny)
    return largest * np.sqrt(total((sizes / largest) ** 2))


def near_pi(phases, margin):
    return np.abs(np.abs(phases) - np.pi) <= margin


def each_value(allowance, rows):
    """The most that any one value may err."""
    return np.where(allowance.exact_zeros, 0, np.broadcast_to(allowance.each + allowance.whole, rows.data.shape))


def at_an_end(allowance, rows):
    """Phases and delays that may come out at the other end of their range."""
    values = rows.data.real
    near = np.minimum(values - allowance.low, allowance.high - values) <= each_value(allowance, rows)
    settled = (values == np.pi) & allowance.are_phases & allowance.pi_is_exact
    return near & np.isfinite(allowance.period) & ~settled


def with_wraps_tied(allowance, rows):
    """For arithmetic, which makes it matter at which end they lie."""
    return replace(allowance, tied=allowance.tied | any_of(at_an_end(allowance, rows)))


def narrowing(allowance, rows):
    """What each value loses by being held in the working precision."""
    precision = allowance.precision
    return np.abs(rows.data - rows.data.astype(precision.complex if np.iscomplexobj(rows.data) else precision.real))


def movement(step, error):
    """How far each result of an element-by-element step moves, when its input errs by this much."""
    ways = (1, -1, 1j, -1j) if np.iscomplexobj(step.before.data) else (1, -1)
    moves = [np.abs(step.redone(step.before.data + way * error) - step.after.data) for way in ways]
    return np.nan_to_num(np.fmax.reduce(moves), posinf=0)


def inherited(whole, size_before, size, most):
    """The same share of a new size, but no more than the step can make of the error. Cancellation earns nothing."""
    return np.fmin(whole * size / size_before, most)


def columns(allowance, rows, kept):
    """Taking some columns changes no value, so the norm that they are held to stays."""
    fields = ("each", "period", "low", "high", "exact_zeros", "undefined")
    wide = {name: getattr(allowance, name) for name in fields if np.shape(getattr(allowance, name))[-1:] > (1,)}
    taken = {name: np.broadcast_to(value, rows.data.shape)[:, kept] for name, value in wide.items()}
    return replace(allowance, **taken, tied_steps=None)


def slice_(allowance, step):
    first = round((step.after.start - step.before.start) / step.before.step)
    stride = round(step.after.step / step.before.step)
    kept = first + stride * np.arange(step.after.width)
    return replace(columns(allowance, step.before, kept), stride=allowance.stride * stride)


def pick(allowance, step):
    return columns(allowance, step.before, [step.before.names.index(name) for name in step.after.names])


def fftshift(allowance, step):
    return columns(allowance, step.before, np.fft.fftshift(np.arange(step.before.width)))


def coords(allowance, step):
    return allowance


def by_norm(allowance, step, scale=None):
    """A share of the row's norm. Where slices had made the share that came in a larger one, it stays larger."""
    allowance = with_wraps_tied(allowance, step.before)
    size_before = norm(step.before.data)
    size = norm(step.after.data) if scale is None else scale
    error = allowance.whole + norm(np.broadcast_to(allowance.each, step.before.data.shape))
    error = error * np.where(size_before > 0, size / size_before, 1)
    return allowance.then(whole=np.maximum(allowance.precision.relative * size, error))


def with_rounding(allowance, rows):
    """At least a share of the row's norm, or of each value where the columns have their own units."""
    relative = allowance.precision.relative
    if rows.names or rows.scalar:
        return replace(allowance, each=np.fmax(allowance.each + allowance.whole, relative * np.abs(rows.data)), whole=0)
    rest = relative * norm(rows.data) - norm(np.broadcast_to(allowance.each, rows.data.shape))
    # One doubtful value may use up the row's whole share, and the others must still be rounded to their last place.
    last_place = np.where(
        rest < 0, np.finfo(allowance.precision.real).eps * np.nan_to_num(np.abs(rows.data), posinf=0), 0
    )
    return replace(allowance, each=np.maximum(allowance.each, last_place), whole=np.maximum(allowance.whole, rest))


def by_element(allowance, step):
    allowance, each, whole = with_wraps_tied(allowance, step.before), 0.0, 0.0
    if np.any(allowance.each):
        each = movement(step, allowance.each)
    if np.any(allowance.whole):
        most = movement(step, allowance.whole).max(1, keepdims=True)
        whole = inherited(allowance.whole, norm(step.before.data), norm(step.after.data), most)
    return with_rounding(allowance.then(each=each, whole=whole), step.after)


def part(allowance, step):
    """real and imag. Whether a NaN has reached both parts of a complex value depends on the order of the arithmetic."""
    spoiled = ~np.isfinite(step.before.data) & np.iscomplexobj(step.before.data)
    allowance = by_element(allowance, step)
    return replace(allowance, undefined=allowance.undefined | spoiled)


def keep(allowance, step):
    cleared = step.redone(np.ones((1, step.before.width))) == 0
    return replace(by_element(allowance, step), exact_zeros=allowance.exact_zeros | cleared)


def escape(allowance, step):
    error = each_value(allowance, step.before) + np.finfo(allowance.precision.real).eps * np.abs(step.before.data)
    tied = with_wraps_tied(allowance, step.before).tied | any_of(movement(step, error))
    return allowance.then(low=0, high=int(step.options.get("limit", 200)) + 1, are_counts=True, tied=tied)


def detrend(allowance, step):
    """Its norm is that of the row without its offset, which is not 0 where the row is a perfect line."""
    return by_norm(allowance, step, norm(step.before.data - step.before.data.mean(1, keepdims=True)))


def transform_length(step):
    return int(step.options.get("n") or (step.after if step.name == "irfft" else step.before).width)


def transform(allowance, step):
    n = transform_length(step)
    zeroed = step.name in ("rfft", "fft") and step.before.centered and n >= step.before.width
    first_bin = np.arange(step.after.width)[None] == 0
    allowance = replace(by_norm(allowance, step), record=n, stride=1, pi_is_exact=step.name in ("rfft", "irfft"))
    return replace(allowance, exact_zeros=first_bin & zeroed)


def magnitude(allowance, step):
    """abs and power, which keep zeros, and keep named columns apart."""
    sizes, error = np.abs(step.before.data), allowance.each
    allowance = with_wraps_tied(allowance, step.before)
    if np.any(error):
        each = error if step.name == "abs" else error * (2 * sizes + error)
        whole = by_norm(replace(allowance, each=0.0), step).whole if np.any(allowance.whole) else 0.0
        return allowance.then(each=np.maximum(each, allowance.precision.relative * step.after.data), whole=whole)
    return replace(by_norm(allowance, step), exact_zeros=allowance.exact_zeros)


def by_terms(allowance, step):
    """Sums are held to the sum of their terms' magnitudes."""
    rows, is_matrix = step.before, step.name == "matmul"
    weights = np.abs(step.arguments[0]) if step.arguments else 1 / rows.width if step.name == "mean" else 1
    weights = weights if is_matrix else np.broadcast_to(weights, rows.data.shape)

    def summed(values):
        values = np.broadcast_to(values, rows.data.shape)
        return values @ weights if is_matrix else total(values * weights)

    terms, gain = summed(np.abs(rows.data)), norm(weights.T).T if is_matrix else norm(weights)
    carried = summed(allowance.each) + inherited(allowance.whole, norm(rows.data), terms, allowance.whole * gain)
    each = np.maximum(allowance.precision.relative * terms, carried)
    return with_wraps_tied(allowance, rows).then(each=each, record=step.after.width, stride=1)


def extreme(allowance, step):
    """min and max choose a value, and add nothing to its error."""
    error = np.nan_to_num(each_value(allowance, step.before), posinf=0).max(1, keepdims=True)
    return with_rounding(with_wraps_tied(allowance, step.before).then(each=error), step.after)


def peak(allowance, step):
    """A position may be rounded, but on the longest row it is still not the one next door."""
    rows, precision = step.before, allowance.precision
    position, value = np.hsplit(step.after.data, 2)
    error = each_value(allowance, rows) + narrowing(allowance, rows)
    error = np.nan_to_num(error, posinf=0).max(1, keepdims=True)
    tied = total(rows.data + 2 * error >= value) > 1
    on_position = np.minimum(precision.relative * (np.abs(position) + abs(rows.start)), rows.step / 4)
    on_position = np.maximum(on_position, np.finfo(precision.real).eps * np.abs(position))
    each = np.hstack([on_position, np.maximum(error, precision.relative * np.abs(value))])
    return allowance.then(each=each, tied=with_wraps_tied(allowance, rows).tied | tied)


def across_rows(allowance, rows, gather):
    """The allowance of rows that `gather` makes as sums of others, with no weight below 0."""
    allowance = with_wraps_tied(allowance, rows)

    def gathered(values, width=1):
        return gather(np.broadcast_to(values, (len(rows.data), width)).astype(float))

    flags = {name: gathered(any_of(getattr(allowance, name))) > 0 for name in ("tied", "blurred", "undefined")}
    return allowance.then(each=gathered(allowance.each, rows.width), whole=gathered(allowance.whole), **flags)


def stencil(allowance, step):
    sizes = ",".join(str(abs(float(tap)) or 1e-300) for tap in step.arguments[0].split(","))  # 0 passes a NaN on

    def gather(values):
        return OPS["stencil"](Rows(values), sizes, **step.options).data

    allowance = across_rows(allowance, step.before, gather)
    whole = inherited(allowance.whole, gather(norm(step.before.data)), norm(step.after.data), allowance.whole)
    return with_rounding(replace(allowance, whole=whole), step.after)


def total_(allowance, step):
    divisor = max(len(step.before.data), 1) if step.arguments == ("mean",) else 1

    def gather(values):
        return values.sum(0, keepdims=True) / divisor

    allowance = across_rows(allowance, step.before, gather)
    if np.any(allowance.whole):  # which is already a share of the terms' magnitudes
        return allowance
    terms = gather(np.abs(step.before.data))
    return replace(allowance, each=np.maximum(allowance.each, allowance.precision.relative * terms))


def phase_errors(error, values, least):
    return np.clip(np.where(error > 0, error / np.abs(values), 0), least, np.pi)


def phase(allowance, step):
    each = phase_errors(each_value(allowance, step.before), step.before.data, allowance.precision.radians)
    end = allowance.precision.past_pi
    undefined = allowance.undefined | (allowance.blurred & ~np.isfinite(step.before.data))
    return allowance.then(each=each, period=TAU, low=-end, high=end, are_phases=True, undefined=undefined)


def unwrap(allowance, step):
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


def delay_error(allowance, step):
    """In the record's own time. Input that came as a spectrum is taken as the whole transform of its record."""
    samples = max(allowance.precision.delay_samples, allowance.precision.delay_share * allowance.record)
    return samples * allowance.stride / (allowance.record * step.before.step)


def influence(x, weights, intercept=True):
    """How each sample moves a fitted line's slope, its value at the mean x, and that mean."""
    share = weights / total(weights)
    middle = total(share * x) if intercept else np.zeros((len(share), 1))
    return share * (x - middle) / total(share * (x - middle) ** 2), share * intercept, middle


def linfit(allowance, step):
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
        slope = np.full_like(whole, TAU * delay_error(allowance, step) * rows.step / x_step)
    intercept = total(np.abs(on_intercept) * each) + np.maximum(norm(on_intercept), 1) * whole
    rms = np.sqrt(total(weights * each**2) / total(weights)) + whole
    return allowance.then(each=np.hstack([slope, intercept, rms]))


def phasefit(allowance, step):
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
    to_standard = 1 / (np.sqrt(spread * np.maximum(total(used) - 2, 1)) * TAU * rows.step)
    each = [
        np.full_like(delay, delay_error(allowance, step)),
        rms_error * to_standard + standard_error * spread_error,
        total(np.abs(share + on_slope * (anchor - middle)) * moved),
        precision.relative * (np.abs(freq) + rows.step),
        error.max(1, keepdims=True),
        rms_error,
    ]

    turning_error = 2 * total(error * np.abs(z)) / np.abs(turning)
    tied = any_of(
        near_pi(np.diff(level, axis=1), bins[:, 1:] + bins[:, :-1] + turning_error) & used[:, 1:] & used[:, :-1]
    )
    if around:
        tied |= total(sizes + 2 * error >= sizes.max(1, keepdims=True)) > 1

    record, inf = 1 / rows.step, np.inf
    lowest = -record / 2 if step.options.get("range") == "centered" else 0
    pi = precision.past_pi
    return allowance.then(
        each=np.hstack(each),
        period=np.array([record, inf, TAU, inf, inf, inf]),
        low=np.array([min(lowest, float(precision.real(lowest))), -inf, -pi, -inf, -inf, -inf]),
        high=np.array([max(lowest + record, float(precision.real(lowest + record))), inf, pi, inf, inf, inf]),
        tied=allowance.tied | tied,
    )


RULES = {
    "coords": coords, "slice": slice_, "band": slice_, "pick": pick, "detrend": detrend,
    "rfft": transform, "fft": transform, "ifft": transform, "irfft": transform,
    "abs": magnitude, "power": magnitude, "phase": phase, "unwrap": unwrap, "linfit": linfit, "phasefit": phasefit,
    "sum": by_terms, "mean": by_terms, "dot": by_terms, "matmul": by_terms,
    "min": extreme, "max": extreme, "peak": peak, "fftshift": fftshift, "keep": keep, "real": part, "imag": part,
    **dict.fromkeys(["add", "sub", "mul", "div", "mulconj", "conj", "lut", "map"], by_element),
    "escape": escape, "stencil": stencil, "total": total_,
}  # fmt: skip
MOVES_ONLY = {"coords", "slice", "band", "pick", "fftshift"}
KEEPS_INFINITIES = MOVES_ONLY | {"window", "phase", "abs", "power", "keep", "real", "imag", "conj"}
KEEPS_REAL_INFINITIES = {
    "add", "sub", "mul", "div", "mulconj", "min", "max", "peak", "lut", "map", "escape", "stencil", "total",
}  # fmt: skip


def blurs(step):
    """The rows in which this step may make NaN of an infinity."""
    if step.name in KEEPS_INFINITIES or (step.name in KEEPS_REAL_INFINITIES and np.isrealobj(step.after.data)):
        return False
    return any_of(np.isinf(step.before.data)) | (step.name == "div" and any_of(np.isinf(step.after.data)))


def allowance_of(steps: list[Step], precision: Precision) -> Allowance:
    allowance = Allowance(precision, record=steps[0].before.width)
    with np.errstate(all="ignore"):
        for step in steps:
            allowance = replace(allowance, blurred=allowance.blurred | blurs(step))
            allowance = RULES.get(step.name, by_norm)(allowance, step)
        if all(step.name in MOVES_ONLY for step in steps):  # the input was at most narrowed
            allowance = replace(allowance, each=np.finfo(precision.real).eps * np.abs(steps[-1].after.data))
    return allowance
