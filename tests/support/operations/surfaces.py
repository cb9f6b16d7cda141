"""Operations that take each plane as a surface."""

import numpy as np
from scipy.fft import dctn, idctn

from support.allowance import any_of, each_value, near_pi, norm, total, with_wraps_tied
from support.draft import REAL_DTYPES
from support.operation import Operation, Takes
from support.operations.planes import by_plane, flags_of_planes
from support.rows import TAU, angle

MASKED_SURFACE_ERROR = 1e-2  # in radians
LEAST_SHARE_PAST_CUBIC = 1e-9


def wrap(phases):
    return phases - TAU * np.round(phases / TAU)


def divergence(plane, differences):
    """How much leaves each sample, by way of the neighbours that are not masked."""
    known = (np.isfinite(np.diff(plane, axis=k)) for k in (0, 1))
    kept = (np.where(where, each, 0) for where, each in zip(known, differences, strict=True))
    return -sum(np.diff(each, axis=k, prepend=0, append=0) for k, each in enumerate(kept))


def solve_poisson(source):
    down, across = (2 - 2 * np.cos(np.pi * np.arange(n) / n) for n in source.shape)
    scale = down[:, None] + across
    scale[0, 0] = np.inf
    return idctn(dctn(source) / scale)


def conjugate_gradients(plane, residual):
    surface, direction, energy = np.zeros(plane.shape), 0, 1
    while True:
        correction = solve_poisson(residual)
        earlier, energy = energy, np.sum(residual * correction)
        if not energy > 1e-16:
            return surface
        direction = correction + energy / earlier * direction
        change = divergence(plane, [np.diff(direction, axis=k) for k in (0, 1)])
        distance = energy / np.sum(direction * change)
        surface, residual = surface + distance * direction, residual - distance * change


def least_squares_surface(plane):
    """Ghiglia and Romero's (1994), at the height that brings it nearest to the samples."""
    residual = divergence(plane, [wrap(np.diff(plane, axis=k)) for k in (0, 1)])
    surface = solve_poisson(residual) if np.isfinite(plane).all() else conjugate_gradients(plane, residual)
    return surface + angle(np.nansum(np.exp(1j * (plane - surface))))


def gaps(r):
    """From each sample to its surface, with a row for each plane."""
    return np.reshape([least_squares_surface(plane) - plane for plane in r.planes], by_plane(r, r.data).shape)


def of_first_known(values, known):
    return np.take_along_axis(values, known.argmax(1)[:, None], 1)


def unwrap2(r):
    turns = np.round(gaps(r) / TAU)
    return r.holding(r.data + TAU * (turns - of_first_known(turns, np.isfinite(turns))).reshape(r.data.shape))


def judge_unwrap2(allowance, step):
    """A difference of half a turn puts its plane in doubt, and a sample half a turn off the surface its row."""
    rows = step.before
    known = by_plane(rows, np.isfinite(rows.data))
    error = each_value(allowance, rows) + np.finfo(allowance.precision.real).eps * np.abs(rows.data)
    error = np.where(known, by_plane(rows, error), 0).max(1, keepdims=True)
    short, long = sorted(rows.planes.shape[1:])
    rounding = np.finfo(allowance.precision.real).eps * (10 + long**1.5 / short**0.5)
    margin = 2 * error + rounding + np.where(known.all(1, keepdims=True), 0, MASKED_SURFACE_ERROR)
    off = wrap(gaps(rows))
    agreement = np.abs(np.nansum(np.cos(off), 1, keepdims=True)) / total(known)  # which settles the surface's height
    halfway = near_pi(off, margin / agreement)
    doubt = of_first_known(halfway, known)
    for k in (1, 2):
        doubt |= near_pi(wrap(np.diff(rows.planes, axis=k)), 2 * error[..., None]).any((1, 2))[:, None]

    flags = flags_of_planes(with_wraps_tied(allowance, rows), rows, rows.height)
    flags["tied"] |= doubt.repeat(rows.height, 0) | any_of(halfway.reshape(rows.data.shape))
    whole = np.maximum(
        allowance.whole, allowance.precision.relative * np.maximum(norm(step.after.data), norm(rows.data))
    )
    return allowance.then(each=allowance.each, whole=whole, **flags)


def level(r, order="1", weights=1.0):
    y, x = np.meshgrid(np.linspace(-1, 1, r.height), np.linspace(-1, 1, r.width), indexing="ij")
    basis = np.stack([x**i * y**j for i in range(int(order) + 1) for j in range(int(order) + 1 - i)], -1)
    levelled = r.planes.copy()
    for plane, w in zip(levelled, np.broadcast_to(weights, r.data.shape).reshape(r.planes.shape), strict=True):
        used = np.isfinite(plane) & (w > 0)
        root = np.sqrt(w[used])
        plane -= basis @ np.linalg.lstsq(basis[used] * root[:, None], plane[used] * root, rcond=None)[0]
    return r.holding(levelled.reshape(r.data.shape))


def judge_level(allowance, step):
    """The fit spreads the plane's errors over all its rows."""
    rows, share = step.before, allowance.precision.relative
    if int(step.options.get("order", 1)) > 3:
        share = max(share, LEAST_SHARE_PAST_CUBIC)
    error = allowance.whole + norm(np.broadcast_to(allowance.each, rows.data.shape))
    spread = np.maximum(norm(by_plane(rows, error)), share * norm(by_plane(rows, rows.data))) / rows.height**0.5
    flags = flags_of_planes(with_wraps_tied(allowance, rows), rows, rows.height)
    return allowance.then(whole=error + spread.repeat(rows.height, 0), **flags)


def draw_level(draft):
    weights = f"weights={draft.row_operand(REAL_DTYPES, positive=True)}" if draft.chance(0.5) else ""
    return f"{weights} " + draft.perhaps(f"order={draft.between(0, 8)}")


OPERATIONS = [
    Operation("unwrap2", unwrap2, judge_unwrap2, takes=Takes.REAL, needs_planes=True, weight=3),
    Operation("level", level, judge_level, draw_level, Takes.REAL, needs_planes=True, weight=3),
]
