"""From a volume to its picture."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from support.allowance import Allowance, each_value, with_wraps_tied
from support.operation import Infinities, Operation, Takes
from support.operations.tomography import sample
from support.rows import Rows

MOST_SHARE = 1e-2


def diagonal(shape):
    return int(np.ceil(np.linalg.norm(shape)))


def ray_positions(shape, size, azimuth, elevation, stride=1):
    """The slice, row and column of each sample, front to back, for every `stride`th pixel each way."""
    depth, a, up = diagonal(shape), np.radians(azimuth), np.radians(elevation)
    ahead = np.array([-np.sin(a) * np.cos(up), np.cos(a) * np.cos(up), -np.sin(up)])
    right = np.array([np.cos(a), np.sin(a), 0])
    offsets = (np.arange(0, size, stride) - (size - 1) / 2) * depth / size
    screen = offsets[:, None] * right - offsets[:, None, None] * np.cross(right, ahead)
    points = screen + (np.arange(depth) - (depth - 1) / 2)[:, None, None, None] * ahead
    return np.moveaxis(points[..., ::-1] * [-1, -1, 1] + (np.array(shape) - 1) / 2, -1, 0)


def shade(values, mode, low=0.0, span=1.0, opacity=0.1):
    if mode != "blend":
        return values.max(0, initial=0) if mode == "max" else values.sum(0)
    level = np.clip((values - low) * (1 / span if span else 0), 0, 1)
    light = np.exp(-opacity * (level.cumsum(0) - level))
    return (light * -np.expm1(-opacity * level) * level).sum(0)


def span_of(volume, low, high):
    return (float(high) if high else volume[np.isfinite(volume)].max(initial=-np.inf)) - float(low)


def render(r, mode="max", azimuth="0", elevation="0", size=None, low="0", high=None, opacity="0.1"):
    volume, is_range = r.planes, ":" in azimuth
    size, levels = int(size or diagonal(volume.shape)), (float(low), span_of(volume, low, high), float(opacity))
    pictures = [
        shade(sample(volume, *ray_positions(volume.shape, size, a, float(elevation))), mode, *levels)
        for a in (np.arange(*map(float, azimuth.split(":"))) if is_range else [float(azimuth)])
    ]
    return Rows(np.concatenate(pictures), height=size, stacked=is_range)


def rays_near(step, voxels):
    """The pixels whose rays pass within two voxels of these."""
    near = ndimage.maximum_filter(voxels.reshape(step.before.planes.shape), 3).reshape(voxels.shape)
    return render(replace(step.before, data=1.0 * near), **step.options).data > 0


def judge_picture(allowance, step):
    """A position's rounding grows with the ray's length, and moves a sample by that share of the largest voxel."""
    before, options, mode = step.before, step.options, (*step.arguments, "max")[0]
    allowance = with_wraps_tied(allowance, before)
    depth, finite = diagonal(before.planes.shape), np.isfinite(before.data)
    share = min(allowance.precision.relative * depth / 10, MOST_SHARE)
    error = np.nan_to_num(each_value(allowance, before), posinf=0).max()
    rounding = share * np.abs(before.data[finite]).max(initial=0)
    if mode == "blend":
        span = abs(span_of(before.planes, options.get("low", 0), options.get("high")))
        darkening = min(float(options.get("opacity", 0.1)) * depth, 1)
        each = darkening * (rounding + 2 * depth * error) / span if span else 1.0 * bool(error)
    else:
        each = rounding + error * (depth if mode == "sum" else 1)
    each += share * np.nan_to_num(np.abs(step.after.data), posinf=0).max()
    # Whether a voxel of weight 0 spoils a sample is a matter of rounding.
    undefined = False if finite.all() else rays_near(step, ~finite)
    tied = np.full((len(step.after.data), 1), np.any(allowance.tied) or np.any(allowance.undefined))
    return Allowance(allowance.precision, step.after.width, each=each, tied=tied, undefined=undefined)


def draw_view(draft):
    def angle():
        return draft.one_of(0, 90, -180, 45, *np.round(draft.random.uniform(-400, 400, 4), 1).tolist())

    mode, first, turn = draft.one_of("", "max", "sum", "blend", "blend"), angle(), draft.one_of(37, -90, 0.5)
    azimuth = draft.one_of(first, first, f"{first}:{first + draft.one_of(0.5, 2.5) * turn}:{turn}")
    words = [mode, f"azimuth={azimuth}" * draft.chance(0.8), f"elevation={angle()}" * draft.chance(0.7)]
    if diagonal(draft.rows.planes.shape) > 40 or draft.chance(0.7):
        words.append(f"size={draft.size(40)}")
    if mode == "blend":
        words += [
            f"low={draft.one_of(-0.5, 0.2)}" * draft.chance(0.5),
            f"high={draft.one_of(1, 30, -2)}" * draft.chance(0.5),
            f"opacity={draft.one_of(1e-6, 0.02, 3)}" * draft.chance(0.5),
        ]
    return " ".join(words)


OPERATIONS = [
    Operation(
        "render",
        render,
        judge_picture,
        draw_view,
        Takes.REAL,
        needs_planes=True,
        needs=lambda rows: len(rows.planes) > 1 and diagonal(rows.planes.shape) < 300,
        weight=3,
        gathers=True,
        infinities=Infinities.KEPT,
    )
]
