"""From projections to a volume. docs/tomography.md draws the geometry."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from support.allowance import SINGLE, Allowance, each_value, with_wraps_tied
from support.operation import Infinities, Operation, Takes
from support.rows import Rows
from support.sent import Sent

SHARE_OF_LARGEST = {True: 2e-4, False: 1e-7}  # by whether the precision is single
FILTERS = {  # of f in cycles a sample
    "ramp": np.ones_like,
    "shepp-logan": np.sinc,
    "cosine": lambda f: np.cos(np.pi * f),
    "hamming": lambda f: 0.54 + 0.46 * np.cos(2 * np.pi * f),
    "hann": lambda f: 0.5 + 0.5 * np.cos(2 * np.pi * f),
}


def mended(rows):
    """Samples with no finite value are interpolated along their row."""
    rows = rows.copy()
    for each in np.flatnonzero(~np.isfinite(rows).all(1)):
        good = np.flatnonzero(np.isfinite(rows[each]))
        rows[each] = np.interp(np.arange(rows.shape[1]), good, rows[each, good]) if len(good) else 0
    return rows


def ramp(rows, kind, pad, margin):
    """Each row convolved with the Ram-Lak kernel, with `margin` more columns at each side."""
    n = rows.shape[1]
    extra = max(n // 2, margin)
    wide = np.pad(rows, ((0, 0), (extra, extra)), "edge" if pad == "edge" else "constant")
    beyond = np.maximum(np.abs(np.arange(n + 2 * extra) - extra - (n - 1) / 2) - (n - 1) / 2, 0)
    wide = wide * np.cos(np.pi / 2 * np.minimum(beyond / (n // 2 + 1), 1)) ** 2
    size = 1 << int(np.ceil(np.log2(2 * (n + margin + n // 2))))  # any length at which nothing wraps round
    k = np.minimum(np.arange(size), size - np.arange(size))
    kernel = np.where(k % 2, -1 / (np.pi * np.maximum(k, 1)) ** 2, 0.25 * (k == 0))
    response = np.fft.rfft(kernel).real * FILTERS[kind](np.fft.rfftfreq(size))
    return np.fft.irfft(np.fft.rfft(wide, size) * response, size)[:, extra - margin : extra + n + margin]


def shares(angles, period):
    """Each view's share of the circle, half way to each neighbour, and the first angle if they leave an open arc."""
    a, which, count = np.unique(np.round(angles % period, 6) % period, return_inverse=True, return_counts=True)
    gap, first = np.diff(a, append=a[0] + period), None
    widest = gap.argmax()
    if gap[widest] > max(4 * np.delete(gap, widest).max(), period / 18):
        gap[widest], first = 0, a[(widest + 1) % len(a)]
    return np.radians((gap + np.roll(gap, 1)) / 2 / count)[which, None], first


def parker(angles, first, fan):
    """Weights for a short scan, by view and column (Parker, 1982). Opposite rays add up to 1."""

    def rise(x, width):
        return np.sin(np.pi / 2 * np.clip(x / np.maximum(width, 1e-12), 0, 1)) ** 2

    turned = np.radians((angles - first + 1e-5) % 360 - 1e-5).clip(0)[:, None]
    spare = (turned.max() - np.pi) / 2
    return rise(turned, 2 * (spare + fan)) * rise(turned.max() - turned, 2 * (spare - fan))


def overlap(n, center):
    """Weights by column for a full turn whose axis lies near one edge of the detector."""
    side = 1 if center < (n - 1) / 2 else -1
    inward = np.clip(side * (np.arange(n) - center) / min(center, n - 1 - center), -1, 1)
    return np.sin(np.pi / 4 * (1 + inward)) ** 2


def find_center(views, angles, fan_step):
    """The column about which opposite rays agree best. The product need only come within 0.25 of it."""
    a, kept = np.unique(np.round(angles, 6), return_index=True)
    views, n, slack = views[kept], views.shape[2], 1.5 * np.median(np.diff(a))
    tries, scores = np.arange(n // 2, 3 * n // 2), []
    for twice in tries:
        columns = np.arange(max(0, twice - n + 1), min(n, twice + 1))
        other = a[:, None] + 180 - 2 * np.degrees(np.arctan((columns - twice / 2) * fan_step))
        other = (other - a[0] + slack) % 360 + a[0] - slack
        view, c = np.nonzero(other <= a[-1] + slack)
        k = np.clip(np.searchsorted(a, other[view, c]) - 1, 0, len(a) - 2)
        f, mirrored = ((other[view, c] - a[k]) / (a[k + 1] - a[k]))[:, None], twice - columns[c]
        one, two = views[view, :, columns[c]], views[k, :, mirrored] * (1 - f) + views[k + 1, :, mirrored] * f
        scores.append(np.mean((one - two) ** 2) / (one.var() + two.var() + 1e-300))
    k = int(np.clip(np.argmin(scores), 1, len(scores) - 2))
    before, best, after = scores[k - 1 : k + 2]
    return (tries[k] + (before - after) / (2 * (before - 2 * best + after))) / 2


def sample(array, *at):
    """Linear interpolation, with zeros all round."""
    return ndimage.map_coordinates(array, np.broadcast_arrays(*at), order=1, mode="grid-constant")


def fdk(
    r, sod, sdd, angles=None, arc=None, pixel="1", center="auto", middle=None, tilt="0", displaced="no",
    filter="ramp", pad="edge", mask="yes", size=None, voxel=None, slices=":",
):  # fmt: skip
    views = mended(r.data).reshape(r.planes.shape)
    count, height, n = views.shape
    bend, shrink = (1 / float(sod), float(sod) / float(sdd)) if sod else (0.0, 1.0)  # no source is infinitely far
    period = 360 if sod or displaced == "yes" else 180
    angles = np.arange(count) * float(arc or period) / count if angles is None else angles.ravel()
    across, down = (float(pixel) * step * shrink for step in (r.step, r.down_step))  # of a detector moved to the axis
    middle = (float(middle) - r.down_start) / r.down_step if middle else (height - 1) / 2
    if center == "auto":
        near = np.sort(np.argsort(np.abs(np.arange(height) - middle), kind="stable")[:8])
        center = find_center(views[:, near], angles, across * bend)
    else:
        center = (float(center) - r.start) / r.step

    u, v = (np.arange(n) - center) * across, (middle - np.arange(height))[:, None] * down
    weights, first = shares(angles, period)
    if displaced == "yes":
        weights = weights * overlap(n, center)
    elif sod:
        weights = weights * (0.5 if first is None else parker(angles, first, np.arctan(u * bend)))
    margin, cosine = n * (displaced == "yes"), 1 / np.sqrt(1 + (u**2 + v**2) * bend**2)

    voxel, thickness = (float(voxel),) * 2 if voxel else (across, down)
    size = int(size or np.ceil((2 * max(center + 0.5, n - 0.5 - center) if margin else n) * across / voxel - 1e-6))
    layers = int(np.ceil(height * down / thickness - 1e-6))
    x = (np.arange(size) - (size - 1) / 2) * voxel
    z = (middle - (height - 1) / 2) * down + ((layers - 1) / 2 - np.arange(layers)) * thickness
    z, y = z[slice(*(int(end) if end else None for end in slices.split(":"))), None, None], -x[:, None]
    lean, volume = np.exp(-1j * np.radians(float(tilt))), np.zeros((len(z), size, size))
    weighted = (views * cosine * weights[:, None]).reshape(-1, n)
    filtered = ramp(weighted, filter, pad, margin).reshape(count, height, -1) / across
    for view, a in zip(filtered, np.radians(angles), strict=True):
        gain = 1 / (1 + (y * np.cos(a) - x * np.sin(a)) * bend)
        hit = (x * np.cos(a) + y * np.sin(a) + 1j * z) * gain * lean
        volume += gain**2 * sample(view, middle - hit.imag / down, center + margin + hit.real / across)
    if mask == "yes":
        volume[:, np.hypot(x, y) > size / 2 * voxel] = 0
    return Rows(volume.reshape(-1, size), x[0], voxel, height=size, down_start=x[0], down_step=voxel, stacked=True)


def fbp(
    r, angles=None, arc=None, pixel="1", center="auto", middle=None, tilt="0", displaced="no",
    filter="ramp", pad="edge", mask="yes", size=None, voxel=None, slices=":",
):  # fmt: skip
    return fdk(sod=None, sdd=None, **locals())


def judge_volume(allowance, step):
    """A share of its largest value, and a few times what the views' own errors make when their signs are random."""
    before, volume = step.before, step.after.data
    allowance = with_wraps_tied(allowance, before)
    each = SHARE_OF_LARGEST[allowance.precision is SINGLE] * np.abs(volume).max()
    error = np.nan_to_num(each_value(replace(allowance, whole=allowance.whole / before.width**0.5), before), posinf=0)
    if error.any():
        signs = np.random.default_rng(0).choice([-1, 1], error.shape)
        each += 3 * np.abs(step.redone(before.data + signs * error) - volume).max()
    tied = np.full((len(volume), 1), np.any(allowance.tied) or np.any(allowance.undefined))
    return Allowance(allowance.precision, step.after.width, each=each, tied=tied)


def could_be_views(rows):
    return len(rows.planes) > 2 and rows.width > 2 and all(1e-6 < step < 1e6 for step in (rows.step, rows.down_step))


def draw_angles(draft, least_arc, period):
    """From the least arc that the scan allows to more than a turn, either way round, and in any order."""
    count = len(draft.rows.planes)
    arc = draft.one_of(period, period, 360, 500, round(draft.random.uniform(least_arc, 360), 2)) * draft.one_of(1, -1)
    if arc == period or draft.chance(0.4):
        return "" if arc == period else f"arc={arc}" * (count > 4)
    jitter = draft.random.uniform(-0.3, 0.3, count) * draft.one_of(0, 1)
    angles = draft.random.uniform(-400, 400) + (np.arange(count) + jitter) * arc / count
    if count <= 4:
        return ""
    name = f"a{len(draft.operands)}"
    angles = draft.one_of(angles, draft.random.permutation(angles)).astype(draft.one_of("f4", "f8"))
    draft.operands[name] = Sent(angles, draft.one_of("socket", "region", "kept"))
    return f"angles=@{name}"


def draw_scan(draft, is_cone):
    rows, uniform = draft.rows, draft.random.uniform
    is_displaced, pixel, shrink = draft.chance(0.2), draft.one_of(1, 1, 0.05, 3), uniform(0.3, 1) if is_cone else 1
    across, down = pixel * shrink * rows.step, pixel * shrink * rows.down_step
    center = (rows.width - 1) * (
        draft.one_of(uniform(0.05, 0.3), uniform(0.7, 0.95)) if is_displaced else uniform(0.4, 0.6)
    )
    words = [f"pixel={pixel} center={rows.start + center * rows.step:.17g}", "displaced=yes" * is_displaced]

    voxel = across * draft.one_of(0.6, 1, 1.3, 2, 5) if draft.chance(0.4) and 0.3 < down / across < 3 else None
    size = draft.size(40) + 2 if draft.chance(0.5) or rows.width > 40 else None
    words += [f"voxel={voxel:.17g}" if voxel else "", f"size={size}" if size else ""]
    if is_cone:
        sod = max(2 * rows.width * across, (size or 0) * (voxel or across), rows.height * down) * draft.one_of(1, 2, 20)
        words.append(f"sod={sod:.17g} sdd={sod / shrink:.17g}")
    words.append(
        draw_angles(draft, 360 if is_displaced else 240 if is_cone else 100, 360 if is_cone or is_displaced else 180)
    )
    if rows.height > 3:
        middle, tilt = rows.down_start + uniform(0, rows.height) * rows.down_step, draft.one_of(0.4, -2, 25)
        words.append(draft.perhaps(f"middle={middle:.17g}"))
        words.append(f"tilt={tilt}" * draft.chance(0.3))
        words.append(f"slices={draft.one_of('1:', ':-1', '-2:', '1:3')}" * (not voxel and draft.chance(0.3)))
    return " ".join([*words, draft.perhaps(f"filter={draft.one_of(*FILTERS)}", "pad=zero", "mask=no")])


def beam(name, reference, is_cone):
    return Operation(
        name,
        reference,
        judge_volume,
        lambda draft: draw_scan(draft, is_cone),
        Takes.REAL,
        needs_planes=True,
        needs=could_be_views,
        weight=5,
        whole_operand=True,
        gathers=True,
        takes_sinograms=True,
        infinities=Infinities.KEPT,
    )


OPERATIONS = [beam("fbp", fbp, is_cone=False), beam("fdk", fdk, is_cone=True)]
