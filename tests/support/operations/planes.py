"""Operations that make planes, or take them."""

from dataclasses import replace

import numpy as np

from support.allowance import Allowance, any_of, each_value, narrowing, norm, total, with_wraps_tied
from support.operation import Infinities, Operation, Takes
from support.operations.transforms import draw_fft
from support.rows import Rows

BY_VALUE = "each", "period", "low", "high", "exact_zeros"
BY_ROW = "tied", "blurred", "undefined"


def by_plane(rows, values):
    """What is given for each row or each value, with one row for each plane."""
    values = np.broadcast_to(values, (len(rows.data), np.atleast_2d(values).shape[1]))
    return values.reshape(len(rows.planes), rows.height * values.shape[1])


def flags_of_planes(allowance, rows, repeats=1):
    """A doubt about any of a plane's rows is one about all that is made of the plane."""
    return {name: any_of(by_plane(rows, getattr(allowance, name))).repeat(repeats, 0) for name in BY_ROW}


def transpose(r):
    data = r.planes.swapaxes(1, 2).reshape(-1, r.height)
    return Rows(data, r.down_start, r.down_step, height=r.width, down_start=r.start, down_step=r.step)


def judge_transpose(allowance, step):
    """The rows' errors have a norm for the plane. Each new row gets an even part of it, or its share by size."""
    before, after = step.before, step.after
    if before.width == 1:
        allowance = replace(allowance, each=allowance.each + allowance.whole, whole=0.0)
    error, size = (
        norm(by_plane(before, values)).repeat(before.width, 0) for values in (allowance.whole, norm(before.data))
    )
    whole = error * np.fmax(before.width**-0.5, norm(after.data) / size)
    moved = {
        name: step.redone(np.broadcast_to(getattr(allowance, name), before.data.shape))
        for name in BY_VALUE
        if np.ndim(getattr(allowance, name))
    }
    flags = flags_of_planes(allowance, before, before.width)
    return replace(allowance, **moved, **flags, whole=whole, record=after.width, stride=1, tied_steps=None)


def frames(r, size, hop=None):
    n, hop = int(size), int(hop or size)
    windows = np.lib.stride_tricks.sliding_window_view(r.data, n, 1)[:, ::hop]
    down = {"height": windows.shape[1], "down_start": r.start + n / 2 * r.step, "down_step": hop * r.step}
    return Rows(windows.reshape(-1, n), step=r.step, **down)


def judge_frames(allowance, step):
    before, after = step.before, step.after
    moved = {
        name: step.redone(np.broadcast_to(getattr(allowance, name), before.data.shape))
        for name in (*BY_VALUE, "undefined")
        if np.ndim(getattr(allowance, name))
    }
    repeated = {
        name: np.broadcast_to(getattr(allowance, name), (len(before.data), 1)).repeat(after.height, 0)
        for name in ("whole", "tied", "blurred")
    }
    return replace(allowance, **moved, **repeated, record=after.width, stride=1, tied_steps=None)


def draw_frames(draft):
    n = draft.size(draft.rows.width)
    return f"{n} " + draft.perhaps(f"hop={draft.between(1 + n // 4, 2 * n)}")


def around_peaks(r):
    """Each plane's largest sample between its neighbours: those down the plane, and those across."""
    i, j = np.unravel_index(by_plane(r, r.data).argmax(1), r.planes.shape[1:])
    padded, each = np.pad(r.planes, ((0, 0), (1, 1), (1, 1)), constant_values=np.nan), np.arange(len(i))
    return (i, [padded[each, i + k, j + 1] for k in range(3)]), (j, [padded[each, i + 1, j + k] for k in range(3)])


def peak2(r, refine="no"):
    value, places = by_plane(r, r.data).max(1), []
    for index, (before, top, after) in around_peaks(r):
        shift = np.nan_to_num((after - before) / (2 * (2 * top - before - after)), posinf=0, neginf=0)
        shift = shift * (refine == "yes")
        value = value + np.nan_to_num(shift * (after - before) / 4, posinf=0, neginf=0)
        places.append(np.where(np.isnan(value), np.nan, index + shift))
    return r.named(y=r.down_start + places[0] * r.down_step, x=r.start + places[1] * r.step, value=value)


def judge_peak2(allowance, step):
    """As `peak` is, along each axis."""
    rows, precision = step.before, allowance.precision
    *positions, value = np.hsplit(step.after.data, 3)
    samples = by_plane(rows, rows.data)
    error = by_plane(rows, each_value(allowance, rows) + narrowing(allowance, rows))
    error = np.nan_to_num(error, posinf=0).max(1, keepdims=True)
    flags = flags_of_planes(with_wraps_tied(allowance, rows), rows)
    flags["tied"] |= total(samples + 2 * error >= samples.max(1, keepdims=True)) > 1

    each, on_value = [], error
    scales = (rows.down_start, abs(rows.down_step)), (rows.start, abs(rows.step))
    for position, (start, spacing), (_, near) in zip(positions, scales, around_peaks(rows), strict=True):
        allowed = np.minimum(precision.relative * (np.abs(position) + abs(start)), spacing / 4)
        allowed = np.maximum(allowed, np.finfo(precision.real).eps * np.abs(position))
        if step.options.get("refine") == "yes":
            before, top, after = np.array(near)[..., None]
            bend = np.nan_to_num(2 * top - before - after, nan=np.inf, posinf=np.inf)
            allowed = allowed + spacing * (precision.relative + np.minimum(2 * error / bend, 1))
            on_value = on_value + error + precision.relative * np.nan_to_num(np.abs(value - top))
        each.append(allowed)
    each.append(np.maximum(on_value, precision.relative * np.abs(value)))
    return Allowance(precision, step.after.width, each=np.hstack(each), **flags)


def draw_fft2(draft):
    words = draft.both_ways(draw_fft)
    down, across = (word[2:] or usual for word, usual in zip(words, draft.rows.planes.shape[1:], strict=True))
    return f"n={down},{across}" if any(words) else ""


def both_ways(name, draw=lambda draft: ""):
    return Operation(f"{name}2", None, None, draw, needs_planes=True, both_ways=name, weight=3)


MOVES = {"moves_only": True, "infinities": Infinities.KEPT}
OPERATIONS = [
    Operation("frames", frames, judge_frames, draw_frames, needs=lambda rows: not rows.height, weight=2, **MOVES),
    Operation("transpose", transpose, judge_transpose, needs_planes=True, weight=8, **MOVES),
    both_ways("fft", draw_fft2),
    both_ways("ifft", draw_fft2),
    both_ways("fftshift"),
    both_ways("ifftshift"),
    Operation(
        "peak2",
        peak2,
        judge_peak2,
        lambda draft: draft.one_of("", "refine=yes"),
        Takes.REAL,
        needs_planes=True,
        weight=4,
        infinities=Infinities.KEPT_IF_REAL,
    ),
]
