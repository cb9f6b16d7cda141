"""What the tests know of one operation. The entries are in `support.operations`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from support.rows import Rows


class Takes(Enum):
    EITHER = auto()
    REAL = auto()
    COMPLEX = auto()
    NAMED = auto()


class Infinities(Enum):
    """Whether an infinity must stay one, or may become NaN by the order of the arithmetic."""

    BLURRED = auto()
    KEPT = auto()
    KEPT_IF_REAL = auto()


@dataclass(frozen=True)
class Operation:
    name: str
    reference: Callable[..., Rows]  # (rows, *arguments, **options), each of which is text or an operand's array
    judge: Callable  # (allowance on the input, step) gives the allowance on the output
    draw: Callable[..., str] = lambda draft: ""  # gives random arguments that suit draft.rows

    # Where a drawn chain may have it
    takes: Takes = Takes.EITHER
    by_element: bool = False  # so it may follow named columns or a reduction
    needs_planes: bool = False
    needs: Callable[[Rows], bool] = lambda rows: True  # any further condition on its input
    weight: int = 1  # in the draw; more for one that is seldom allowed

    # How its step is read
    takes_formula: bool = False  # its words but for options are one argument, and each operand in them is another
    whole_operand: bool = False  # a table or a matrix, not values that go with the rows
    takes_pairs: bool = False  # as DOWN,ACROSS
    both_ways: str = ""  # it is this operation, across a plane and down, and has no reference or judge of its own
    totals: bool = False  # it leaves one row for the whole job
    gathers: bool = False  # it takes all the job's planes, and gives other items: see Rows.stacked
    takes_sinograms: bool = False  # in its chain, an array of two axes has planes of one row

    # How it is judged
    iterates: bool = False  # its reference stops short of the last place of a double
    moves_only: bool = False  # it computes nothing, so it may not round
    takes_coordinates: bool = False  # as its operand, which may lose no digits to the working precision
    removes_offset: bool = False  # so as the first step it may lose no digits to one
    infinities: Infinities = Infinities.BLURRED
    divides: bool = False  # so it can make an infinity, and blur that

    def may_follow(self, rows: Rows) -> bool:
        if self.needs_planes and not rows.height:
            return False
        if self.takes is Takes.NAMED:
            return bool(rows.names)
        if (rows.names or rows.scalar) and not self.by_element:
            return False
        kind = Takes.COMPLEX if np.iscomplexobj(rows.data) else Takes.REAL
        return self.takes in (Takes.EITHER, kind) and self.needs(rows)


@dataclass(frozen=True)
class Step:
    """One operation, as the reference ran it."""

    operation: Operation
    arguments: tuple
    options: dict
    before: Rows
    after: Rows

    @property
    def name(self):
        return self.operation.name

    def redone(self, data):
        """What it would have made of other values."""
        return self.operation.reference(replace(self.before, data=data), *self.arguments, **self.options).data
