"""burst: a row's carrier, its strongest burst, and the line through that burst's phases."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from support.allowance import any_of, near_pi, norm, total, with_wraps_tied
from support.operation import Operation, Takes
from support.operations.columns import within
from support.operations.fits import fit_line
from support.operations.transforms import dc
from support.rows import TAU, Rows, angle

FEWEST_SAMPLES = 4
ROUNDINGS_IN_A_TIE = 16


@dataclass(frozen=True)
class Found:
    """What leads up to the fit."""

    row: np.ndarray  # less its mean
    strength: np.ndarray | None  # of each bin as the carrier, unless the band was given
    envelope: np.ndarray
    centre: np.ndarray
    z: np.ndarray  # the gated row's bins inside the band, with time counted from the centre
    middle: np.ndarray  # the phase of their sum
    level: np.ndarray  # each one's phase, from that


def find(r, band, width):
    n, k, t = r.width, np.arange(r.width // 2 + 1), np.arange(r.width)
    x = dc(r).data
    spectrum, strength = np.fft.rfft(x), None
    if band:
        inside = within(Rows(spectrum, step=1 / (n * abs(r.step))), band)[None]
        carrier = k[inside[0]].mean()
    else:  # the sine keeps drift from passing for the carrier, and a spike of noise is spread thin
        emphasised = np.abs(spectrum) ** 2 * np.sin(np.pi * k / n) ** 2
        strength = ndimage.convolve1d(emphasised, [1, 2, 3, 2, 1], mode="constant")
        carrier = np.maximum(strength.argmax(1), 1)[:, None]
        inside = 6 * np.abs(k - carrier) <= np.maximum(carrier, 12)
    envelope = np.abs(np.fft.ifft(spectrum * inside, n))
    centre = envelope.argmax(1)[:, None]
    gate = np.exp(-(((t - centre) / (float(width) / abs(r.step) if width else 4.5 * n / carrier)) ** 4))
    gated = (x - total(x * gate) / total(gate)) * gate
    z = np.fft.rfft(gated) * inside * np.exp(1j * TAU * (k * centre % n) / n)
    middle = angle(total(z))
    return Found(x, strength, envelope, centre, z, middle, angle(z * np.exp(-1j * middle)))


def burst(r, band=None, width=None, gap="0"):
    found, n, k = find(r, band, width), r.width, np.arange(r.width // 2 + 1)
    power = np.abs(found.z) ** 2
    slope, offset, rms, _ = fit_line(k, found.level, power)
    freq, late = power @ k / power.sum(1) / n, -slope * n / TAU
    phase = angle(np.exp(1j * (found.middle[:, 0] + offset - float(gap)))) + float(gap)
    delay = found.centre[:, 0] + late
    return r.named(
        position=r.start + (delay - phase / (TAU * freq)) * r.step,
        delay=r.start + delay * r.step,
        phase=phase,
        freq=freq / abs(r.step),
        amplitude=2 * np.abs((found.z * np.exp(1j * TAU * k * late[:, None] / n)).sum(1)) / n,
        rms=rms,
    )


def has_two_largest(sizes, error, eps):
    largest = sizes.max(1, keepdims=True)
    return total(sizes + 2 * error + ROUNDINGS_IN_A_TIE * eps * largest >= largest) > 1


def judge_burst(allowance, step):
    """The row may err by a share of its norm. That is carried through the fit, to first order."""
    rows, precision, options = step.before, allowance.precision, step.options
    allowance, eps = with_wraps_tied(allowance, rows), np.finfo(precision.real).eps
    found, n, k = find(rows, options.get("band"), options.get("width")), rows.width, np.arange(rows.width // 2 + 1)
    inherited = allowance.whole + norm(np.broadcast_to(allowance.each, rows.data.shape))
    error = np.maximum(inherited, precision.relative * norm(found.row))  # which is also a typical bin's
    in_all_bins = np.sqrt(n) * error

    sizes = np.abs(found.z)
    power = total(sizes**2)
    slope, offset, _, spread = (column[:, None] for column in fit_line(k, found.level, sizes**2))
    residual = np.where(sizes > 0, np.abs(found.level - offset - slope * k), 0)
    mean_bin = total(sizes**2 * k) / power
    # How a bin's error moves the line's mean. It moves its weight too, which matters as far as it lies from the line.
    pull, lever = in_all_bins * sizes / power * (1 + 2 * residual), (k - mean_bin) / spread
    slope_error, bin_error = norm(pull * lever), 2 * in_all_bins * np.sqrt(spread / power)
    phase_error, phase = norm(pull * (1 - lever * mean_bin)), step.after.data[:, 2:3]
    samples_a_radian = n / (TAU * mean_bin)
    each = [
        (norm(pull) + np.abs(phase) * bin_error / mean_bin) * samples_a_radian * abs(rows.step),
        slope_error * n / TAU * abs(rows.step),
        phase_error,
        bin_error / (n * abs(rows.step)),
        2 / n * (in_all_bins * np.sqrt(total(sizes > 0)) + slope_error * total(sizes * np.abs(k - mean_bin))),
        in_all_bins / np.sqrt(power) * (1 + 2 * residual.max(1, keepdims=True)),
    ]

    tied = has_two_largest(found.envelope, error / np.sqrt(n), eps)
    if found.strength is not None:
        tied |= has_two_largest(np.sqrt(found.strength), error, eps)
    tied |= any_of(near_pi(found.level, error / sizes) & (sizes > error))
    tied |= near_pi(phase - float(options.get("gap", 0)), phase_error)
    return allowance.then(each=np.hstack(each) + eps * np.abs(step.after.data), tied=allowance.tied | tied)


def draw_burst(draft):
    n, spacing = draft.rows.width, abs(draft.rows.step)
    low = draft.between(1, n // 2 - 1)
    high = draft.between(low + 1, n // 2)
    band = f"{(low - 0.4) / (n * spacing):.17g}:{(high + 0.4) / (n * spacing):.17g}"
    return draft.perhaps(f"band={band}", f"width={(1 + draft.size(n)) * spacing:.17g}", f"gap={draft.number()}")


OPERATIONS = [
    Operation(
        "burst",
        burst,
        judge_burst,
        draw_burst,
        Takes.REAL,
        needs=lambda rows: rows.width >= FEWEST_SAMPLES,
        removes_offset=True,
    )
]
