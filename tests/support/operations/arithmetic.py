"""Arithmetic with an operand."""

import numpy as np

from support.allowance import judge_by_element
from support.operation import Infinities, Operation
from support.rows import number_or_array
from support.signals import DTYPES


def draw_operand(draft, is_divisor):
    if draft.chance(0.3):
        return draft.one_of(draft.number(), draft.number(), f"{draft.number()}j", f"{draft.number()}+0.7j")
    vectors = [key for key, each in draft.operands.items() if each.array.shape == (draft.rows.width,)]
    if vectors and not is_divisor and draft.chance(0.5):
        return f"@{draft.one_of(*vectors)}"
    return draft.row_operand((*DTYPES, *DTYPES[-2:]), positive=is_divisor)


def with_operand(name, function, *, divides=False):
    return Operation(
        name,
        lambda r, other: r.holding(function(r.data, number_or_array(other))),
        judge_by_element,
        lambda draft: draw_operand(draft, divides),
        by_element=True,
        infinities=Infinities.KEPT_IF_REAL,
        divides=divides,
    )


OPERATIONS = [
    with_operand("add", np.add),
    with_operand("sub", np.subtract),
    with_operand("mul", np.multiply),
    with_operand("div", np.divide, divides=True),
    with_operand("mulconj", lambda a, b: a * np.conj(b)),
]
