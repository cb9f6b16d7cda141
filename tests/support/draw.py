"""Draws a valid job from a number: its array, its chain, its operands and the way in which they all travel.

A chain grows a step at a time, with the reference run on each attempt. A step is drawn again if the manual promises
next to nothing of its result: where rows rest on ties, or on rounding alone, or near the ends of a float's range.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from support import reference
from support.accuracy import Expected
from support.allowance import any_of
from support.cases import ROUTES, Sent, check, is_fused
from support.signals import DTYPES

# A GPU is slow to plan a transform, so there they all come from these.
FIXED_LENGTHS = (
    1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 15, 16, 17, 20, 24, 30, 31, 32, 33,
    48, 49, 63, 64, 65, 97, 100, 127, 128, 129, 210, 243, 256, 257, 500, 512, 750, 1000, 1024, 2048,
)  # fmt: skip
FUSED_LENGTHS = 32, 64, 128, 256, 512, 1024
MOST_SAMPLES = 20_000
MOST_MAGNIFICATION = 1e4  # of rounding, so that conditioning never excuses much over 1% of a row
LARGEST, SMALLEST = 1e12, 1e-12
ATTEMPTS = 8

ARITHMETIC = "add", "sub", "mul", "div", "mulconj"
BY_ELEMENT = {*ARITHMETIC, "phase", "abs", "power", "real", "imag", "conj", "lut", "map", "escape", "stencil", "total"}
TAKE_REAL = {"rfft", "unwrap", "linfit", "std", "min", "max", "peak", "lut", "map"}
REAL_DTYPES = tuple(dtype for dtype in DTYPES if dtype.kind != "c")
FLOAT_DTYPES = tuple(dtype for dtype in DTYPES if dtype.kind == "f")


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


class Draft:
    """A job being drawn. A method that is named for an operation draws that operation's arguments."""

    def __init__(self, seed, fixed_lengths):
        self.random, self.fixed_lengths = np.random.default_rng(seed), fixed_lengths
        self.fusing = self.chance(0.12)
        self.precision = "f32" if self.fusing else self.one_of(None, None, "f32", "f64")
        self.array, self.axis = self.draw_array()
        self.steps, self.operands, self.expected, self.redrawn = [], {}, None, 0
        self.rows = reference.Rows(reference.as_rows(reference.widen(self.array), self.axis))

    def chance(self, probability):
        return self.random.random() < probability

    def one_of(self, *choices):
        return choices[self.random.integers(len(choices))]

    def between(self, low, high):
        return int(self.random.integers(low, high, endpoint=True))

    def size(self, most):
        """From 1 up, with every power of two as likely as the next."""
        return int((most + 1) ** self.random.random())

    def perhaps(self, *options):
        return " ".join(option for option in options if self.chance(0.5))

    def number(self):
        return f"{self.random.uniform(0.2, 3) * self.one_of(1, -1):.3g}"

    # ---- Arrays ----

    def values(self, shape, dtype, *, positive=False):
        if dtype.kind == "b":
            return self.random.random(shape) < (1 if positive else 0.5)
        if dtype.kind in "iu":
            reach, limits = self.one_of(100, 30_000), np.iinfo(dtype)
            low = 1 if positive else max(limits.min, -reach)
            return self.random.integers(low, min(limits.max, reach), shape, dtype, endpoint=True)
        values = self.random.uniform(0.3, 3, shape) if positive else self.random.standard_normal(shape)
        if dtype.kind == "c":
            values = values * np.exp(2j * np.pi * self.random.random(shape))
        return (values * self.one_of(1, 1, 0.01, 50) + self.one_of(0, 0, 0, 3)).astype(dtype)

    def draw_array(self):
        length = self.one_of(*FIXED_LENGTHS) if self.chance(0.4) else self.size(1500)
        length = self.one_of(*FUSED_LENGTHS) if self.fusing else length
        others = []
        for _ in range(self.one_of(0, 1, 1, 1, 1, 2, 2, 2, 3, 5)):
            others.append(self.size(min(300, MOST_SAMPLES // (length * math.prod(others)))))
        if others and self.chance(0.02):
            others[0] = 0
        self.random.shuffle(others)
        axis = self.between(0, len(others))
        dtypes = REAL_DTYPES if self.fusing else (*DTYPES, *map(np.dtype, ["f4", "f4", "f8", "c8", "c8", "c16"]))
        array = self.values((*others[:axis], length, *others[axis:]), self.one_of(*dtypes))
        if array.dtype.kind in "fc" and array.size > 4 * length and self.chance(0.1):
            array.flat[self.between(0, array.size - 1)] = np.nan
        return array, axis - self.one_of(0, array.ndim)

    # ---- Operands ----

    def offer(self, shape, dtypes=DTYPES, *, streamed=False, positive=False):
        name = f"a{len(self.operands)}"
        via = self.one_of("socket", "region") if streamed else self.one_of("socket", "region", "kept")
        array = self.values(shape, self.one_of(*dtypes), positive=positive)
        self.operands[name] = Sent(array, via, self.one_of("C", "F"))
        return f"@{name}"

    def row_operand(self, dtypes=DTYPES, *, length=None, positive=False):
        length = length or (self.rows.width if self.chance(0.75) else 1)
        shape, others = list(self.array.shape), tuple(np.delete(self.array.shape, self.axis))
        if others and self.chance(0.2 if self.fusing else 0.5):
            shape[self.axis] = length
            as_frame = length == 1 and len(others) > 1 and self.chance(0.7)
            return self.offer(others if as_frame else shape, dtypes, streamed=True, positive=positive)
        shape = self.one_of((length,), (length,), (length, 1), (1, length))
        follows_rows = shape == others or (
            len(shape) == self.array.ndim and np.delete(shape, self.axis).tolist() == [*others]
        )
        return self.offer((length,) if follows_rows else shape, dtypes, positive=positive)

    def arithmetic(self, name):
        if self.chance(0.3):
            return self.one_of(self.number(), self.number(), f"{self.number()}j", f"{self.number()}+0.7j")
        vectors = [key for key, each in self.operands.items() if each.array.shape == (self.rows.width,)]
        if vectors and name != "div" and self.chance(0.5):
            return f"@{self.one_of(*vectors)}"
        return self.row_operand((*DTYPES, *DTYPES[-2:]), positive=name == "div")

    def dot(self):
        return self.row_operand()

    def matmul(self):
        return self.offer(
            (self.rows.width, self.one_of(self.size(70), min(self.rows.width, 130))), DTYPES + DTYPES[-2:]
        )

    def lut(self):
        finite = self.rows.data[np.isfinite(self.rows.data)]
        low, high = np.quantile(finite, [0.1, 0.9]) if finite.size else (0, 1)
        ends = f"low={low:.4g} high={high + 0.1 * abs(low) + 0.01:.4g}" if self.chance(0.8) else ""
        return f"{self.offer((1 + self.size(300),), REAL_DTYPES)} {ends}"

    def linfit(self):
        x = self.one_of("", "x=coord", "x=index", None)
        if x is None:
            x = f"x={self.row_operand(FLOAT_DTYPES, length=self.rows.width)}"
        weights = f"weights={self.row_operand(REAL_DTYPES, positive=True)}" if self.chance(0.5) else ""
        return f"{x} {weights} {self.one_of('', 'intercept=yes', 'intercept=no')}"

    # ---- Other arguments ----

    def coords(self):
        return self.perhaps(f"step={self.one_of(0.25, 80, 0.001, 0.3)}", f"start={self.number()}")

    def ends(self):
        return sorted(self.between(0, self.rows.width - 1) for _ in range(2))

    def slice(self):
        (first, last), width = self.ends(), self.rows.width
        stop = self.one_of("", last + 1, last + 1 - width or "")
        return f"{self.one_of('', first, first - width)}:{stop}{self.one_of('', '', ':2', ':3')}"

    def band(self):
        low, high = self.rows.coords[self.ends()] + self.one_of(0, 0.4) * self.rows.step * np.array([-1, 1])
        return f"{self.one_of('', low, low)}:{self.one_of('', high, high)}"

    keep = band

    def window(self):
        return self.one_of("hann", "hamming", "blackman", "tukey", f"tukey alpha={self.random.random():.2f}")

    def transform(self, usual):
        if self.fusing:
            return f"n={self.array.shape[self.axis]}"
        if usual and self.chance(0.7) and (usual in FIXED_LENGTHS or not self.fixed_lengths):
            return ""
        most = 2 * usual + 4
        if self.fixed_lengths:
            return f"n={self.one_of(*[n for n in FIXED_LENGTHS if n <= most][-10:])}"
        return f"n={self.between(1, most)}"

    def fft(self):
        return self.transform(self.rows.width)

    rfft = ifft = fft

    def irfft(self):
        return self.transform(2 * (self.rows.width - 1))

    def phasefit(self):
        weights, range_ = self.one_of("power", "magnitude", "none"), self.one_of("positive", "centered")
        return self.perhaps(f"weights={weights}", f"around={self.size(40)}", f"range={range_}")

    def pick(self):
        return ",".join(self.random.permutation(self.rows.names)[: self.size(len(self.rows.names))])

    def expression(self, depth):
        """It is continuous and finite for any x. The corners have cases of their own."""
        if not depth:
            return self.one_of("x", "x", "x", "col", "row", "pi", self.number(), "floor(row/3 + 0.1)")
        forms = (
            "{} + {}", "{} - {}", "{} * {}", "({}) * ({})", "{} / (2 + ({})^2)", "-({})", "({})^3", "sin({})",
            "cos({})", "tan(sin({}))", "exp(cos({}))", "log(1 + abs({}))", "log10(2 + abs({}))", "sqrt(1 + abs({}))",
            "min({}, {})", "max({}, {})", "hypot({}, {})", "atan2({}, 1 + abs({}))", "(1 + abs({}))^-cos({})^2",
        )  # fmt: skip
        return self.one_of(*forms).format(*(self.expression(self.between(0, depth - 1)) for _ in range(2)))

    def map(self):
        return f"x {self.one_of('+', '-', '*')} {self.expression(3)}" if self.chance(0.7) else self.expression(2)

    def escape(self):
        return f"c={self.one_of('-0.8+0.156j', '0.3', '-1', '0.5j')} limit={self.size(25)}"

    def stencil(self):
        count = self.one_of(self.size(5), self.size(5), self.size(64))
        taps = ",".join(self.one_of("1", self.number()) for _ in range(count))
        edge = self.one_of("zero", "nearest", "nearest")
        return f"{taps} {self.perhaps(f'origin={self.between(0, count - 1)}', f'edge={edge}')}"

    def total(self):
        return self.one_of("", "sum", "mean")

    # ---- The chain ----

    def allows(self, name):
        rows = self.rows
        is_complex = np.iscomplexobj(rows.data)
        if name == "pick":
            return bool(rows.names)
        return not (
            ((rows.names or rows.scalar) and name not in BY_ELEMENT)
            or (name in TAKE_REAL and is_complex)
            or (name == "phasefit" and not is_complex)
            or (name in ("linfit", "phasefit") and rows.width < 2)
            or (name == "irfft" and rows.start != 0)
        )

    def attempt(self, name):
        """Adds a step of this operation, if the one drawn leaves a result that can be judged."""
        before = dict(self.operands)
        words = self.arithmetic(name) if name in ARITHMETIC else getattr(self, name, str)()
        steps = [*self.steps, " ".join([name, *words.split()])]
        arrays = {key: each.array for key, each in self.operands.items()}
        expected = Expected(" | ".join(steps), self.array, self.axis, self.precision, **arrays)
        if not can_be_judged(expected):
            self.operands, self.redrawn = before, self.redrawn + 1
            return False
        self.steps, self.expected, self.rows = steps, expected, expected.rows
        return True

    def fusing_operations(self):
        ending = self.one_of([], ["abs"], ["power"], ["phase"], ["phasefit"], ["phase", "unwrap", "linfit"])
        optional = ["slice", self.one_of("dc", "detrend"), "window"], [self.one_of("mul", "mulconj", "div"), "band"]
        opening, middle = ([name for name in names if self.chance(0.6)] for names in optional)
        return [*opening, "rfft", *middle[:: self.one_of(1, -1)], *ending, *["pick"] * self.chance(0.5)]

    def draw_chain(self):
        for name in self.fusing_operations() if self.fusing else ():
            if self.allows(name):
                self.attempt(name)
        wanted = self.between(1, 6) if not self.fusing else 1
        for _ in range(wanted + ATTEMPTS):
            if len(self.steps) >= wanted or (self.steps and self.steps[-1].startswith("total")):
                break
            # Those that are seldom allowed get more tickets.
            names = [*reference.OPS, *["pick"] * 5, "phasefit", "phasefit", "linfit", "rfft", "stencil"]
            self.attempt(self.one_of(*filter(self.allows, names)))
        if not self.steps:
            self.attempt("coords")

    def case(self):
        self.draw_chain()
        array, expected = self.array, self.expected
        fits_in_place = (expected.shape, expected.dtype.itemsize) == (array.shape, array.dtype.itemsize)
        rows = array.size // array.shape[self.axis]
        options = {
            "operands": self.operands,
            "precision": self.precision,
            "route": self.one_of(*ROUTES),
            "order": self.one_of("C", "F"),
            "offset": self.one_of(0, 0, 1, 3),
            "chunk_rows": self.one_of(0, 1 if rows < 200 else 7, self.size(max(rows, 1)) + rows // 100),
            "in_place": fits_in_place and not self.steps[-1].startswith("total") and self.chance(0.7),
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


def draw(seed, *, fixed_lengths=False):
    return Draft(seed, fixed_lengths).case()
