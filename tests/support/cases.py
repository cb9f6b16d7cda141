"""Runs one case on a connection, between guards, and judges everything that comes back."""

from __future__ import annotations

import contextlib
import hashlib
import math

import numpy as np
import pytest

from support.accuracy import Expected
from support.sent import Sent
from support.signals import noise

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


def fingerprint(array):
    return array.shape, array.dtype, hashlib.sha1(array.tobytes()).digest()


def expect(chain, array, axis, precision, operands):
    """The reference runs once for a case, however many backends it is tried on."""
    key = chain, fingerprint(array), axis, precision, *((name, fingerprint(each)) for name, each in operands.items())
    if key not in _expectations:
        copies = {name: each.copy() for name, each in operands.items()}
        _expectations[key] = Expected(chain, array.copy(), axis, precision, **copies)
    return _expectations[key]


def check(
    pipe, chain, array, axis=-1, *, operands=None, precision=None,
    route="socket", order="C", offset=0, chunk_rows=0, in_place=False, expected=None,
):  # fmt: skip
    """Returns the Result, with the `excuses` that it needed, once it has passed.

    `offset` moves every array that many samples off its alignment. In place, the route is that of the input.
    """
    operands = {name: each if isinstance(each, Sent) else Sent(each) for name, each in (operands or {}).items()}
    expected = expected or expect(chain, array, axis, precision, {name: each.array for name, each in operands.items()})
    shared_in, shared_out = ROUTES[route]

    with contextlib.ExitStack() as cleanup:

        def guarded(like, order, shared, fill):
            made = Guarded(pipe, like.shape, like.dtype, order, shared=shared, fill=fill, offset=offset)
            cleanup.callback(made.release)
            return made

        def holding(values, order, shared):
            made = guarded(values, order, shared, INPUT_GUARD)
            made.array[...] = values
            return made

        source = holding(array, order, shared_in)
        order = "C" if source.array.flags.c_contiguous else "F"  # an array that is both is sent as C
        order = "C" if expected.totalled else order
        target = source if in_place else guarded(expected, order, shared_out, POISON)
        out = np.ndarray(expected.shape, expected.dtype, target.buffer, target.first, order=order)
        read_only, sent = [] if in_place else [(source, array)], {}
        for name, each in operands.items():
            held = holding(each.array, each.order, each.via == "region")
            read_only.append((held, each.array))
            if each.via == "kept":
                pipe.keep(name, held.array)
                cleanup.callback(pipe.forget, name)
            else:
                sent[name] = held.array

        result = pipe.run(chain, source.array, axis, out=out, operands=sent, precision=precision, chunk_rows=chunk_rows)
        result.data = out.copy()
        inputs_kept = all(held.intact and held.array.tobytes() == values.tobytes() for held, values in read_only)
        guards_kept = target.intact

    assert inputs_kept, "the input or an operand was written to"
    assert guards_kept, "bytes beside the result were written to"
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    assert tuple(result.columns) == expected.rows.names
    if not expected.rows.names:
        assert (result.start, result.step) == pytest.approx((expected.rows.start, expected.rows.step), rel=1e-14, abs=0)
    assert result.height == expected.rows.height
    if result.height:
        down = expected.rows.down_start, expected.rows.down_step
        assert (result.down_start, result.down_step) == pytest.approx(down, rel=1e-14, abs=0)
    result.excuses = expected.check(result.data)
    return result


def check_stencil_in_place(pipe, rows):
    """With a kept operand, and in chunks shorter than the halo, so that one run out of turn spoils its neighbours."""
    operands = {"gain": Sent(noise(rows.shape[-1:], seed=2), "kept")}
    check(pipe, "mul @gain | stencil 1,2,3,2,1", rows, operands=operands, route="shared", chunk_rows=3, in_place=True)


def is_fused(pipe, chain, array, axis=-1, **options):
    return all(step.fused for step in pipe.explain(chain, array, axis, **options).steps)
