"""Jobs on planes for every way in. Their arithmetic is slight, since it is where the samples go that they test."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

SHAPE = 3, 4, 5, 6
LAYOUTS = [(axes, order) for axes in itertools.permutations(range(len(SHAPE)), 2) for order in "CF"]


def whole_numbers(shape, order="C", seed=0):
    return np.asarray(np.random.default_rng(seed).integers(-99, 100, shape), "f4", order=order)


def as_stack(array, axes):
    """(items, down, across), with the items in C order."""
    moved = np.moveaxis(array, axes, (-2, -1))
    return moved.reshape(-1, *moved.shape[-2:])


def windows(rows, length, hop):
    return np.lib.stride_tricks.sliding_window_view(rows, length, axis=-1)[..., ::hop, :]


@dataclass(frozen=True)
class PlaneJob:
    chain: str
    on_stack: Callable  # takes the stack and the operand, and gives a result for each plane, or one for all
    operand: str | None = None  # what @b has: a "row" or a "plane" for all, "planes" or "values" for each
    is_total: bool = False

    def operands(self, shape, axes, order="C"):
        down, across = (shape[axis] for axis in axes)
        shapes = {
            "row": (across,),
            "plane": (down, across),
            "planes": shape,
            "values": [1 if axis in axes else extent for axis, extent in enumerate(shape)],
        }
        return {"b": whole_numbers(shapes[self.operand], order, seed=1)} if self.operand else {}

    def expected(self, array, axes):
        operands = [
            as_stack(each, axes) if self.operand in ("planes", "values") else each
            for each in self.operands(array.shape, axes).values()
        ]
        items = self.on_stack(as_stack(array, axes).astype("f8"), *operands)
        if self.is_total:
            return items
        own = items.shape[1:]
        places = axes if len(own) == 2 else [min(axes)] * len(own)
        return np.moveaxis(items.reshape(*np.delete(array.shape, axes), *own), range(-len(own), 0), places)

    def check(self, result, array, axes):
        expected = self.expected(array, axes)
        assert result.shape == expected.shape, self.chain
        np.testing.assert_allclose(result, expected, rtol=1e-6, err_msg=self.chain)


def _differences(stack):
    return np.concatenate([stack[1:], 0 * stack[:1]]) - stack


SLICE = PlaneJob("slice 1:,:-1", lambda stack: stack[:, 1:, :-1])
TRANSPOSE = PlaneJob("transpose", lambda stack: stack.swapaxes(1, 2))
TO_ROWS = PlaneJob("max", lambda stack: stack.max(2))
TOTAL = PlaneJob("slice 1: | total mean", lambda stack: stack[..., 1:].mean(0), is_total=True)
AFTER_TOTAL = PlaneJob(
    "total | sub @b | transpose", lambda stack, plane: (stack.sum(0) - plane).T, "plane", is_total=True
)
STREAMED = PlaneJob("mul @b", np.multiply, "planes")
STENCIL = PlaneJob("stencil -1,1 origin=0", _differences)
PLANE_JOBS = [
    SLICE,
    TRANSPOSE,
    TO_ROWS,
    PlaneJob("max | sum", lambda stack: stack.max(2).sum(1)),
    PlaneJob("max | frames 2 hop=1", lambda stack: windows(stack.max(2), 2, 1)),
    PlaneJob("add @b", np.add, "row"),
    PlaneJob("add @b", np.add, "plane"),
    PlaneJob("add @b", np.add, "values"),
    STREAMED,
    TOTAL,
    AFTER_TOTAL,
    PlaneJob("max | total", lambda stack: stack.max(2).sum(0), is_total=True),
]
ORDERED_JOBS = [
    STENCIL,
    PlaneJob(f"{STENCIL.chain} | abs | total", lambda stack: abs(_differences(stack)).sum(0), is_total=True),
]


def frames_of(array, axis, length, hop):
    """What `frames` makes of the rows along an axis."""
    return np.moveaxis(windows(np.moveaxis(array, axis, -1), length, hop), (-2, -1), (axis, axis + 1))
