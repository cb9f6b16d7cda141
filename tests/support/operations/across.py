"""Operations that combine rows, or planes."""

from dataclasses import replace

import numpy as np

from support.allowance import any_of, inherited, norm, with_rounding, with_wraps_tied
from support.operation import Infinities, Operation
from support.rows import Rows


def across_rows(allowance, rows, gather):
    """The allowance of rows that `gather` makes as sums of others, with no weight below 0."""
    allowance = with_wraps_tied(allowance, rows)

    def gathered(values, width=1):
        return gather(np.broadcast_to(values, (len(rows.data), width)).astype(float))

    flags = {name: gathered(any_of(getattr(allowance, name))) > 0 for name in ("tied", "blurred", "undefined")}
    return allowance.then(each=gathered(allowance.each, rows.width), whole=gathered(allowance.whole), **flags)


def stencil(r, taps, origin="0", edge="zero"):
    if not len(r.data):
        return r
    taps, before = [float(t) for t in taps.split(",")], int(origin)
    widths = (before, len(taps) - 1 - before), (0, 0), (0, 0)
    padded = np.pad(r.planes, widths, {"zero": "constant", "nearest": "edge"}[edge])
    return r.holding(sum(tap * padded[t : t + len(r.planes)] for t, tap in enumerate(taps)).reshape(r.data.shape))


def judge_stencil(allowance, step):
    sizes = ",".join(str(abs(float(tap)) or 1e-300) for tap in step.arguments[0].split(","))  # 0 passes a NaN on

    def gather(values):
        return stencil(Rows(values, height=step.before.height), sizes, **step.options).data

    allowance = across_rows(allowance, step.before, gather)
    whole = inherited(allowance.whole, gather(norm(step.before.data)), norm(step.after.data), allowance.whole)
    return with_rounding(replace(allowance, whole=whole), step.after)


def draw_stencil(draft):
    count = draft.one_of(draft.size(5), draft.size(5), draft.size(64))
    taps = ",".join(draft.one_of("1", draft.number()) for _ in range(count))
    edge = draft.one_of("zero", "nearest", "nearest")
    return f"{taps} {draft.perhaps(f'origin={draft.between(0, count - 1)}', f'edge={edge}')}"


def total(r, how="sum"):
    return r.holding(r.planes.sum(0) / {"sum": 1, "mean": len(r.planes)}[how])


def judge_total(allowance, step):
    divisor = max(len(step.before.planes), 1) if step.arguments == ("mean",) else 1

    def gather(values):
        return Rows(values, height=step.before.height).planes.sum(0) / divisor

    allowance = across_rows(allowance, step.before, gather)
    if np.any(allowance.whole):  # which is already a share of the terms' magnitudes
        return allowance
    terms = gather(np.abs(step.before.data))
    return replace(allowance, each=np.maximum(allowance.each, allowance.precision.relative * terms))


def draw_total(draft):
    return draft.one_of("", "sum", "mean")


OPERATIONS = [
    Operation(
        "stencil", stencil, judge_stencil, draw_stencil, by_element=True, weight=2, infinities=Infinities.KEPT_IF_REAL
    ),
    Operation(
        "total",
        total,
        judge_total,
        draw_total,
        by_element=True,
        totals=True,
        weight=2,
        infinities=Infinities.KEPT_IF_REAL,
    ),
]
