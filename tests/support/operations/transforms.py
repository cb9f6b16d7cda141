"""Fourier transforms, and the steps that prepare a row for one."""

from dataclasses import replace

import numpy as np
from scipy import signal

from support.allowance import columns, judge_by_norm, norm
from support.draft import FIXED_LENGTHS
from support.operation import Infinities, Operation, Takes
from support.rows import Rows


def dc(r):
    rough = r.data - r.data.mean(1, keepdims=True)  # under a large offset, this mean's rounding rivals the signal
    return r.holding(rough - rough.mean(1, keepdims=True), centered=True)


def detrend(r, order="1"):
    basis = np.linalg.qr(np.polynomial.legendre.legvander(np.linspace(-1, 1, r.width), int(order)))[0][:, 1:]
    y = dc(r).data
    return r.holding(y - y @ basis @ basis.T, centered=True)


def draw_detrend(draft):
    return draft.perhaps(f"order={draft.between(0, 1 if draft.fusing else 8)}")


def judge_detrend(allowance, step):
    """Its norm is that of the row without its offset, which is not 0 where the row is a perfect line."""
    return judge_by_norm(allowance, step, norm(step.before.data - step.before.data.mean(1, keepdims=True)))


def weights_of(kind, alpha, length, *, periodic):
    return signal.get_window(("tukey", float(alpha)) if kind == "tukey" else kind, length, fftbins=periodic)


def window(r, kind, alpha="0.5"):
    return r.holding(r.data * weights_of(kind, alpha, r.width, periodic=False))


def draw_window(draft):
    return draft.one_of("hann", "hamming", "blackman", "tukey", f"tukey alpha={draft.random.random():.2f}")


def forward(transform):
    def op(r, n=None):
        n = int(n or r.width)
        spectrum = transform(r.data, n, axis=1)
        if r.centered and n >= r.width:
            spectrum[:, 0] *= 0  # NaN stays NaN
        return Rows(spectrum, step=1 / (n * r.step))

    return op


def ifft(r, n=None):
    n = int(n or r.width)
    return Rows(np.fft.ifft(r.data, n, axis=1), step=1 / (n * r.step))


def irfft(r, n=None):
    n = int(n or 2 * (r.width - 1))
    return Rows(np.fft.irfft(r.data, n, axis=1), step=1 / (n * r.step))


def transform_length(step):
    return int(step.options.get("n") or (step.after if step.name == "irfft" else step.before).width)


def judge_transform(allowance, step):
    n = transform_length(step)
    zeroed = step.name in ("rfft", "fft") and step.before.centered and n >= step.before.width
    first_bin = np.arange(step.after.width)[None] == 0
    allowance = replace(judge_by_norm(allowance, step), record=n, stride=1, pi_is_exact=step.name in ("rfft", "irfft"))
    return replace(allowance, exact_zeros=first_bin & zeroed)


def draw_length(draft, usual):
    if draft.fusing:
        return f"n={draft.array.shape[draft.axis]}"
    if usual and draft.chance(0.7) and (usual in FIXED_LENGTHS or not draft.fixed_lengths):
        return ""
    most = 2 * usual + 4
    if draft.fixed_lengths:
        return f"n={draft.one_of(*[n for n in FIXED_LENGTHS if n <= most][-10:])}"
    return f"n={draft.between(1, most)}"


def draw_fft(draft):
    return draw_length(draft, draft.rows.width)


def draw_irfft(draft):
    return draw_length(draft, 2 * (draft.rows.width - 1))


def hilbert(r):
    return r.holding(signal.hilbert(r.data))


def judge_hilbert(allowance, step):
    return replace(judge_by_norm(allowance, step), pi_is_exact=False)


def welch(r, size, hop=None, window="hann", alpha="0.5"):
    """As SciPy's, which would lose digits to a large offset."""
    n, is_real = int(size), np.isrealobj(r.data)
    windows = np.lib.stride_tricks.sliding_window_view(r.data, n, 1)[:, :: int(hop or n - n // 2)]
    weights = weights_of(window, alpha, n, periodic=True)
    centered = dc(Rows(windows.reshape(-1, n))).data.reshape(windows.shape)
    density = (np.abs(np.fft.fft(centered * weights)) ** 2).mean(1) * abs(r.step) / (weights @ weights)
    if is_real:
        density = density[:, : n // 2 + 1]
        density[:, 1 : (n + 1) // 2] *= 2
    return Rows(density, step=1 / (n * abs(r.step)))


def judge_welch(allowance, step):
    return replace(judge_by_norm(allowance, step), record=int(step.arguments[0]), stride=1)


def draw_welch(draft):
    most = draft.size(draft.rows.width)
    n = max(n for n in FIXED_LENGTHS if n <= most) if draft.fixed_lengths else most
    return f"{n} " + draft.perhaps(
        f"hop={draft.between(1 + n // 8, 2 * n)}", f"window={draft.one_of('boxcar', draw_window(draft))}"
    )


def fftshift(r):
    return Rows(np.fft.fftshift(r.data, 1), r.start - r.width // 2 * r.step, r.step)


def judge_fftshift(allowance, step):
    return columns(allowance, step.before, np.fft.fftshift(np.arange(step.before.width)))


def ifftshift(r):
    return Rows(np.fft.ifftshift(r.data, 1), r.start + r.width // 2 * r.step, r.step)


def judge_ifftshift(allowance, step):
    return columns(allowance, step.before, np.fft.ifftshift(np.arange(step.before.width)))


OPERATIONS = [
    Operation("dc", dc, judge_by_norm, removes_offset=True),
    Operation("detrend", detrend, judge_detrend, draw_detrend, removes_offset=True),
    Operation("window", window, judge_by_norm, draw_window, infinities=Infinities.KEPT),
    Operation("rfft", forward(np.fft.rfft), judge_transform, draw_fft, Takes.REAL, weight=2),
    Operation("fft", forward(np.fft.fft), judge_transform, draw_fft),
    Operation("irfft", irfft, judge_transform, draw_irfft, needs=lambda rows: rows.start == 0),
    Operation("ifft", ifft, judge_transform, draw_fft),
    Operation("hilbert", hilbert, judge_hilbert, takes=Takes.REAL),
    Operation("welch", welch, judge_welch, draw_welch, removes_offset=True),
    Operation("fftshift", fftshift, judge_fftshift, moves_only=True, infinities=Infinities.KEPT),
    Operation("ifftshift", ifftshift, judge_ifftshift, moves_only=True, infinities=Infinities.KEPT),
]
