"""Operations that choose, move or relabel columns."""

from dataclasses import replace

import numpy as np

from support.allowance import columns, judge_by_element
from support.operation import Infinities, Operation, Takes
from support.rows import Rows


def quotient(text):
    above, _, below = text.partition("/")
    return float(above) / float(below or 1)


def coords(r, step="1", start="0"):
    return replace(r, start=quotient(start), step=quotient(step))


def judge_coords(allowance, step):
    return allowance


def draw_coords(draft):
    return draft.perhaps(f"step={draft.one_of(0.25, 80, 0.001, 0.3, '1/48', -2, '-10/3')}", f"start={draft.number()}")


def slice_(r, spec):
    kept = range(r.width)[slice(*(int(p) if p else None for p in spec.split(":")))]
    return Rows(r.data[:, kept], r.start + kept.start * r.step, r.step * kept.step)


def judge_slice(allowance, step):
    first = round((step.after.start - step.before.start) / step.before.step)
    stride = round(step.after.step / step.before.step)
    kept = first + stride * np.arange(step.after.width)
    return replace(columns(allowance, step.before, kept), stride=allowance.stride * stride)


def draw_ends(draft):
    return sorted(draft.between(0, draft.rows.width - 1) for _ in range(2))


def draw_slice(draft):
    (first, last), width = draw_ends(draft), draft.rows.width
    stop = draft.one_of("", last + 1, last + 1 - width or "")
    return f"{draft.one_of('', first, first - width)}:{stop}{draft.one_of('', '', ':2', ':3')}"


def within(r, spec):
    low, high = spec.split(":")
    slack = 1e-6 * abs(r.step)
    return (r.coords >= float(low or "-inf") - slack) & (r.coords <= float(high or "inf") + slack)


def band(r, spec):
    inside = np.flatnonzero(within(r, spec))
    return slice_(r, f"{inside[0]}:{inside[-1] + 1}")


def draw_band(draft):
    low, high = np.sort(draft.rows.coords[draw_ends(draft)])
    margin = draft.one_of(0, 0.4) * abs(draft.rows.step)
    low, high = low - margin, high + margin
    return f"{draft.one_of('', low, low)}:{draft.one_of('', high, high)}"


def keep(r, spec):
    return r.holding(np.where(within(r, spec), r.data, 0))


def judge_keep(allowance, step):
    cleared = step.redone(np.ones((1, step.before.width))) == 0
    return replace(judge_by_element(allowance, step), exact_zeros=allowance.exact_zeros | cleared)


def flip(r):
    return Rows(r.data[:, ::-1], r.coords[-1], -r.step)


def judge_flip(allowance, step):
    return columns(allowance, step.before, np.arange(step.before.width)[::-1])


def pick(r, names):
    names = tuple(names.split(","))
    return Rows(r.data[:, [r.names.index(n) for n in names]], names=names, scalar=len(names) == 1)


def judge_pick(allowance, step):
    return columns(allowance, step.before, [step.before.names.index(name) for name in step.after.names])


def draw_pick(draft):
    return ",".join(draft.random.permutation(draft.rows.names)[: draft.size(len(draft.rows.names))])


OPERATIONS = [
    Operation(
        "coords", coords, judge_coords, draw_coords, takes_pairs=True, moves_only=True, infinities=Infinities.KEPT
    ),
    Operation("slice", slice_, judge_slice, draw_slice, takes_pairs=True, moves_only=True, infinities=Infinities.KEPT),
    Operation("band", band, judge_slice, draw_band, takes_pairs=True, moves_only=True, infinities=Infinities.KEPT),
    Operation("keep", keep, judge_keep, draw_band, takes_pairs=True, infinities=Infinities.KEPT),
    Operation("flip", flip, judge_flip, moves_only=True, infinities=Infinities.KEPT),
    Operation("pick", pick, judge_pick, draw_pick, Takes.NAMED, weight=6, moves_only=True, infinities=Infinities.KEPT),
]
