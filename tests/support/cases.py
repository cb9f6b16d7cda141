"""Runs one case on a connection, between guards, and judges everything that comes back."""

from __future__ import annotations

import hashlib
import math

import numpy as np
import pytest

from support.accuracy import Expected

LINE_JOB = "dc | rfft | slice 1:-1 | phase | unwrap | linfit"
BAND_JOB = "dc | rfft | slice 30:40 | phasefit"

# Where the input and the result lie: (input is shared, result is shared).
ROUTES = {"socket": (False, False), "shared": (True, True), "shared-in": (True, False), "shared-out": (False, True)}

GUARD_BYTES = 4096
INPUT_GUARD = 0xFF  # NaN as a float, so a sample read from past the edge spoils its row
POISON = 0x7E  # huge but finite, so a value left unwritten passes neither for a number nor for NaN

_expectations = {}


class Guarded:
    """An array in the middle of a buffer that is filled with one byte."""

    def __init__(self, pipe, shape, dtype, order, *, shared, fill, offset):
        size, self.fill = math.prod(shape) * dtype.itemsize, fill
        self.first = GUARD_BYTES + offset * dtype.itemsize
        self.end = self.first + size
        self.buffer = (pipe.empty if shared else np.empty)(self.end + GUARD_BYTES, np.uint8)
        self.buffer[:] = fill
        self.array = np.ndarray(shape, dtype, self.buffer, self.first, order=order)
        self.release = lambda: shared and pipe.free(self.buffer)

    @property
    def intact(self):
        return bool((self.buffer[: self.first] == self.fill).all() and (self.buffer[self.end :] == self.fill).all())


def expect(chain, array, axis=-1, precision=None):
    """The reference runs once for a case, however many backends it is tried on."""
    key = chain, array.shape, array.dtype, axis, precision, hashlib.sha1(array.tobytes()).digest()
    if key not in _expectations:
        _expectations[key] = Expected(chain, array.copy(), axis, precision)
    return _expectations[key]


def check(pipe, chain, array, axis=-1, *, precision=None, route="socket", order="C", offset=0, chunk_rows=0):
    """Returns the Result, once it has passed. `offset` moves both arrays that many samples off their alignment."""
    expected = expect(chain, array, axis, precision)
    shared_in, shared_out = ROUTES[route]
    source = Guarded(pipe, array.shape, array.dtype, order, shared=shared_in, fill=INPUT_GUARD, offset=offset)
    source.array[...] = array
    order = "C" if source.array.flags.c_contiguous else "F"  # an array that is both is sent as C
    target = Guarded(pipe, expected.shape, expected.dtype, order, shared=shared_out, fill=POISON, offset=offset)

    result = pipe.run(chain, source.array, axis, out=target.array, precision=precision, chunk_rows=chunk_rows)
    result.data = target.array.copy()
    input_kept = source.intact and source.array.tobytes() == array.tobytes()
    guards_kept = target.intact
    source.release()
    target.release()

    assert input_kept, "the input was written to"
    assert guards_kept, "bytes beside the result were written to"
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    assert tuple(result.columns) == expected.rows.names
    if not expected.rows.names:
        assert (result.start, result.step) == pytest.approx((expected.rows.start, expected.rows.step), rel=1e-14, abs=0)
    expected.check(result.data)
    return result


def is_fused(pipe, chain, array, axis=-1, **options):
    return all(step.fused for step in pipe.explain(chain, array, axis, **options).steps)
