"""Draws a valid job from a number: its array, its chain, its operands and the way in which they all travel.

A chain grows a step at a time, with the reference run on each attempt. A step is drawn again if the manual promises
next to nothing of its result: where rows rest on ties, or on rounding alone, or near the ends of a float's range.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from support.accuracy import Expected
from support.allowance import any_of
from support.cases import ROUTES, check, is_fused
from support.draft import Draft
from support.operations import OPERATIONS

USUAL_CASES = {"cpu": 300, "cuda": 150}
USUAL_PLANE_CASES = 150
MOST_MAGNIFICATION = 1e4  # of rounding, so that conditioning never excuses much over 1% of a row
LARGEST, SMALLEST = 1e12, 1e-12
ATTEMPTS = 8
MOST_GATHERINGS = 3  # with totals. A later step's first look would be one more, so the chain ends there

WEIGHTED = [operation for operation in OPERATIONS.values() for _ in range(operation.weight)]


@dataclass(frozen=True)
class Case:
    array: np.ndarray
    expected: Expected
    options: dict  # of cases.check
    redrawn: int  # steps

    @property
    def operations(self):
        return [step.split()[0] for step in self.expected.chain.split("|")]

    def check(self, pipe):
        expected = self.expected
        return check(pipe, expected.chain, self.array, expected.axis, expected=expected, **self.options)

    def fuses(self, pipe):
        operands = {name: each.array for name, each in self.options["operands"].items()}
        job = self.expected.chain, self.array, self.expected.axis
        return is_fused(pipe, *job, precision=self.options["precision"], operands=operands)

    def __str__(self):
        options = dict(self.options)
        operands = "".join(
            f", @{name} {each.array.dtype} {each.array.shape} {each.order} {each.via}"
            for name, each in options.pop("operands").items()
        )
        array = f"{self.array.dtype} {self.array.shape} along {self.expected.axis}"
        return f'"{self.expected.chain}" on {array}{operands}, {options}'


class ChainDraft(Draft):
    def __init__(self, seed, fixed_lengths, planes):
        super().__init__(seed, fixed_lengths, planes)
        self.steps, self.expected, self.redrawn, self.gatherings = [], None, 0, 0

    def words_of(self, operation):
        if not (operation.takes_pairs and self.rows.height and self.chance(0.7)):
            return operation.draw(self)
        down, across = (words.split() for words in self.both_ways(operation.draw))
        if [word.rpartition("=")[0] for word in down] != [word.rpartition("=")[0] for word in across]:
            return " ".join(across)
        return " ".join(f"{one},{other.rpartition('=')[2]}" for one, other in zip(down, across, strict=True))

    def attempt(self, name):
        """Adds a step of this operation, if the one drawn leaves a result that can be judged."""
        before = dict(self.operands)
        words = self.words_of(OPERATIONS[name])
        steps = [*self.steps, " ".join([name, *words.split()])]
        arrays = {key: each.array for key, each in self.operands.items()}
        expected = Expected(" | ".join(steps), self.array, self.axis, self.precision, **arrays)
        if not can_be_judged(expected):
            self.operands, self.redrawn = before, self.redrawn + 1
            return False
        self.steps, self.expected, self.rows = steps, expected, expected.rows
        self.gatherings += OPERATIONS[name].gathers or OPERATIONS[name].totals
        self.gathered |= OPERATIONS[name].gathers
        self.totalled |= OPERATIONS[name].totals or self.gathered
        return True

    def fusing_operations(self):
        ending = self.one_of([], ["abs"], ["power"], ["phase"], ["phasefit"], ["phase", "unwrap", "linfit"])
        optional = ["slice", self.one_of("dc", "detrend"), "window"], [self.one_of("mul", "mulconj", "div"), "band"]
        opening, middle = ([name for name in names if self.chance(0.6)] for names in optional)
        return [*opening, "rfft", *middle[:: self.one_of(1, -1)], *ending, *["pick"] * self.chance(0.5)]

    def draw_chain(self):
        for name in self.fusing_operations() if self.fusing else ():
            if OPERATIONS[name].may_follow(self.rows):
                self.attempt(name)
        wanted = self.between(1, 6) if not self.fusing else 1
        offered = [each for each in WEIGHTED if self.with_planes or each.name != "frames"]
        if self.with_planes and not self.rows.height:
            self.attempt(self.one_of("coords", "dc", "slice", "mul", "frames"))
        if self.with_planes and not self.rows.height:
            self.attempt("frames")
        wanted += len(self.steps) * self.with_planes
        for _ in range(wanted + ATTEMPTS):
            if len(self.steps) >= wanted or self.gatherings == MOST_GATHERINGS:
                break
            self.attempt(self.one_of(*(each.name for each in offered if each.may_follow(self.rows))))
        if not self.steps:
            self.attempt("coords")

    def case(self):
        self.draw_chain()
        array, expected = self.array, self.expected
        fits_in_place = (expected.shape, expected.dtype.itemsize) == (array.shape, array.dtype.itemsize)
        rows = math.prod(np.delete(array.shape, self.axes).tolist())
        options = {
            "operands": self.operands,
            "precision": self.precision,
            "route": self.one_of(*ROUTES),
            "order": self.one_of("C", "F"),
            "offset": self.one_of(0, 0, 1, 3),
            "chunk_rows": self.one_of(0, 1 if rows < 200 else 7, self.size(max(rows, 1)) + rows // 100),
            "in_place": fits_in_place and not self.totalled and self.chance(0.7),
        }
        return Case(array, expected, options, self.redrawn)


def can_be_judged(expected):
    sizes, allowance = np.abs(expected.rows.data), expected.allowance
    largest = np.nan_to_num(sizes, nan=0).max(1, initial=0)
    return (
        ((largest == 0) | ((largest > SMALLEST) & (largest < LARGEST))).all()
        and any_of(allowance.tied).sum() <= min(expected.tie_budget, len(sizes) // 2)
        and expected.magnification() <= MOST_MAGNIFICATION
    )


def draw(seed, *, fixed_lengths=False, planes=False):
    return ChainDraft(seed, fixed_lengths, planes).case()
