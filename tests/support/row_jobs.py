"""Arrays and a stencil whose results are exact, for tests of how rows travel."""

import numpy as np

STENCIL = "stencil 1,2,3,5 origin=2"
# Shape, axis and order. Rows are contiguous, or lie in one outer index or in several.
LAYOUTS = [(shape, axis, order) for shape in ((13, 9), (3, 5, 7)) for axis in range(len(shape)) for order in "CF"]


def numbered(shape, order="C", dtype="f4"):
    """Its samples all differ, and small sums of them are exact."""
    return np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape, order=order)


def rows_of(array, axis):
    """A matrix of its rows, numbered in C order."""
    return np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis])


def stencil_of(array, axis):
    """What STENCIL gives."""
    padded = np.pad(rows_of(array, axis), ((2, 1), (0, 0)))
    rows = padded[:-3] + 2 * padded[1:-2] + 3 * padded[2:-1] + 5 * padded[3:]
    return np.moveaxis(rows.reshape(np.moveaxis(array, axis, -1).shape), -1, axis)
