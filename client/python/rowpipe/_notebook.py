"""How a result looks in a notebook."""

from __future__ import annotations

import html
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .reports import Plan

BATCH = 1 << 16
FEW_VALUES = 32  # so few are shown whole, as the command line prints them


def statistics(array: NDArray[Any]) -> tuple[float, float, float, int]:
    """The least, mean and greatest of what is not NaN, and the count of what is. It copies only a batch at a time."""
    least, total, most, nans = math.inf, 0.0, -math.inf, 0
    with np.errstate(all="ignore"):
        for each in np.nditer(array, ["external_loop", "buffered", "zerosize_ok"], buffersize=BATCH):
            batch = np.asarray(each)
            values = np.abs(batch) if np.iscomplexobj(batch) else batch
            values = values[~np.isnan(values)]
            least, most = values.min(initial=least), values.max(initial=most)
            total += values.sum(dtype=np.float64)
            nans += batch.size - values.size
    if nans == array.size:
        return math.nan, math.nan, math.nan, nans
    return least, total / (array.size - nans), most, nans


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    def line(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return (
        f"<table><thead>{line('th', header)}</thead><tbody>{''.join(line('td', row) for row in rows)}</tbody></table>"
    )


def summary(columns: Mapping[str, NDArray[Any]]) -> str:
    if all(column.size == 1 for column in columns.values()):
        return table(["", "value"], ([name, f"{column.item():.7g}"] for name, column in columns.items()))
    rows = []
    for name, column in columns.items():
        *figures, nans = statistics(column)
        label = f"|{name}|" if np.iscomplexobj(column) else name
        rows.append([label, *(f"{figure:.7g}" for figure in figures), str(nans)])
    return table(["", "min", "mean", "max", "NaN"], rows)


def extent(start: float, step: float, count: int, axis: int) -> str:
    return f"at {start:.7g} to {start + step * (count - 1):.7g} in steps of {step:.7g} on axis {axis}"


def as_html(array: NDArray[Any], plan: Plan, axis: int | None, columns: Mapping[str, NDArray[Any]]) -> str:
    facts = f"{array.shape} {array.dtype}"
    if plan.height:
        facts += f", {extent(plan.down_start, plan.down_step, plan.height, plan.axes[0])}"
    if axis is not None and columns:
        facts += f", with named columns on axis {axis}"
    elif axis is not None:
        facts += f", {extent(plan.start, plan.step, plan.shape[axis], axis)}"
    shows_values = 1 < array.size <= FEW_VALUES and array.size != len(columns)
    values = f"<pre>{html.escape(np.array2string(array))}</pre>" if shows_values else ""
    return f"<div><p><b>rowpipe.Result</b> {facts}</p>{summary(columns or {'all': array})}{values}</div>"
