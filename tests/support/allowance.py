"""How far a result may lie from the reference: the table of docs/accuracy.md, carried down a chain.

Each operation's entry has a `judge`, which turns the allowance on its input into the allowance on its output. The
general ones, `judge_by_norm` and `judge_by_element`, are here, with the parts that the others are made of.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from support.operation import Infinities, Step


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
    sizes = np.abs(values).astype(float, copy=False)
    sizes[~np.isfinite(values)] = 0
    largest = sizes.max(1, keepdims=True, initial=np.finfo(float).tiny)
    sizes /= largest
    return largest * np.sqrt(np.einsum("ij,ij->i", sizes, sizes))[:, None]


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
    if not np.isfinite(allowance.period).any():
        return allowance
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


def judge_by_norm(allowance, step, scale=None):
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


def judge_by_element(allowance, step):
    allowance, each, whole = with_wraps_tied(allowance, step.before), 0.0, 0.0
    if np.any(allowance.each):
        each = movement(step, allowance.each)
    if np.any(allowance.whole):
        most = movement(step, allowance.whole).max(1, keepdims=True)
        whole = inherited(allowance.whole, norm(step.before.data), norm(step.after.data), most)
    return with_rounding(allowance.then(each=each, whole=whole), step.after)


def phase_errors(error, values, least):
    return np.clip(np.where(error > 0, error / np.abs(values), 0), least, np.pi)


def blurs(step):
    """The rows in which this step may make NaN of an infinity."""
    infinities = step.operation.infinities
    if infinities is Infinities.KEPT or (infinities is Infinities.KEPT_IF_REAL and np.isrealobj(step.after.data)):
        return False
    return any_of(np.isinf(step.before.data)) | (step.operation.divides and any_of(np.isinf(step.after.data)))


def allowance_of(steps: list[Step], precision: Precision) -> Allowance:
    allowance = Allowance(precision, record=steps[0].before.width)
    with np.errstate(all="ignore"):
        for step in steps:
            allowance = replace(allowance, blurred=allowance.blurred | blurs(step))
            allowance = step.operation.judge(allowance, step)
        if all(step.operation.moves_only for step in steps):  # the input was at most narrowed
            allowance = replace(allowance, each=np.finfo(precision.real).eps * np.abs(steps[-1].after.data))
    return allowance
