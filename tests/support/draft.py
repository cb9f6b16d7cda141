"""A job that is being drawn: its random choices, array and operands. Operations draw their arguments from it."""

import math

import numpy as np

from support.rows import Rows, item_axes
from support.sent import Sent
from support.signals import DTYPES

# A GPU is slow to plan a transform, so there they all come from these.
FIXED_LENGTHS = (
    1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 15, 16, 17, 20, 24, 30, 31, 32, 33,
    48, 49, 63, 64, 65, 97, 100, 127, 128, 129, 210, 243, 256, 257, 500, 512, 750, 1000, 1024, 2048,
)  # fmt: skip
FUSED_LENGTHS = 32, 64, 128, 256, 512, 1024
MOST_SAMPLES = 20_000
REAL_DTYPES = tuple(dtype for dtype in DTYPES if dtype.kind != "c")
FLOAT_DTYPES = tuple(dtype for dtype in DTYPES if dtype.kind == "f")


class Draft:
    def __init__(self, seed, fixed_lengths, planes=False):
        self.random, self.fixed_lengths = np.random.default_rng(seed), fixed_lengths
        self.with_planes = planes  # in the input, or made by `frames`
        self.fusing = not planes and self.chance(0.12)
        self.precision = "f32" if self.fusing else self.one_of(None, None, "f32", "f64")
        self.array, self.axis = self.draw_planes() if planes and self.chance(0.8) else self.draw_array()
        self.axes = item_axes(self.array, self.axis)
        self.operands, self.totalled, self.gathered = {}, False, False
        self.rows = Rows.of(self.array, self.axes)  # as the steps so far leave them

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

    def both_ways(self, draw):
        """What `draw` gives for the plane's columns, and for its rows."""
        rows = self.rows
        self.rows = Rows(rows.planes.swapaxes(1, 2).reshape(-1, rows.height), rows.down_start, rows.down_step)
        down, self.rows = draw(self), rows
        return down, draw(self)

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

    def draw_planes(self):
        height, width = (self.one_of(*FIXED_LENGTHS[:28]) if self.chance(0.5) else self.size(130) for _ in range(2))
        others = []
        for _ in range(self.one_of(0, 1, 1, 1, 2, 2, 3)):
            others.append(self.size(min(70, MOST_SAMPLES // (height * width * math.prod(others)))))
        if others and self.chance(0.02):
            others[0] = 0
        rank = len(others) + 2
        axes = (rank - 2, rank - 1) if self.chance(0.4) else tuple(map(int, self.random.permutation(rank)[:2]))
        array = self.values((*others, height, width), self.one_of(*DTYPES, *FLOAT_DTYPES))
        if array.dtype.kind in "fc" and array.size > height * width and self.chance(0.1):
            array.flat[self.between(0, array.size - 1)] = np.nan
        return np.moveaxis(array, (-2, -1), axes).copy(), axes

    # ---- Operands ----

    def offer(self, shape, dtypes=DTYPES, *, streamed=False, positive=False):
        name = f"a{len(self.operands)}"
        via = self.one_of("socket", "region") if streamed else self.one_of("socket", "region", "kept")
        array = self.values(shape, self.one_of(*dtypes), positive=positive)
        self.operands[name] = Sent(array, via, self.one_of("C", "F"))
        return f"@{name}"

    def row_operand(self, dtypes=DTYPES, *, length=None, positive=False):
        length = length or (self.rows.width if self.chance(0.75) else 1)
        if self.rows.height or len(self.axes) == 2:
            return self.plane_operand(dtypes, length, positive)
        shape, others = list(self.array.shape), tuple(np.delete(self.array.shape, self.axis))
        if others and not self.totalled and self.chance(0.2 if self.fusing else 0.5):
            shape[self.axis] = length
            as_frame = length == 1 and len(others) > 1 and self.chance(0.7)
            return self.offer(others if as_frame else shape, dtypes, streamed=True, positive=positive)
        shape = self.one_of((length,), (length,), (length, 1), (1, length))
        follows_rows = shape == others or (
            len(shape) == self.array.ndim and np.delete(shape, self.axis).tolist() == [*others]
        )
        return self.offer((length,) if follows_rows else shape, dtypes, positive=positive)

    def plane_operand(self, dtypes, length, positive):
        """Where the input or the step's rows are planes."""
        height = self.one_of(1, *[self.rows.height or 1] * 3)
        shape = list(self.array.shape)
        shape[self.axes[0]], shape[self.axes[-1]] = height, length
        has_inputs_axes = len(shape) == 2 == len(self.axes) and not self.gathered
        if len(shape) > 1 and (has_inputs_axes or not self.totalled) and self.chance(0.6):
            return self.offer(shape, dtypes, streamed=True, positive=positive)
        is_plain = len(shape) != 2 and self.rows.height  # or two axes could be taken for the input's
        return self.offer((height, length) if is_plain and self.chance(0.7) else (length,), dtypes, positive=positive)
