"""Runs an array through rowpipe_stream, with callbacks that hold the library to its promises."""

import itertools
import math
import threading

import numpy as np

from support.library import describe
from support.row_jobs import rows_of


def stream(pipe, chain, array, axis=1, operands=None, on_read=lambda first: None, threads=0, **options):
    """Gives the result's rows, numbered in C order. An operand is a vector, or has the input's shape.

    Unless the stream is `repeatable`, its pieces must be read and written in order, once each.
    """
    operands, inner, in_order = operands or {}, math.prod(array.shape[axis + 1 :]), not options.get("repeatable")
    sources = {name: rows_of(each, axis) for name, each in (operands | {"": array}).items() if each.ndim > 1}
    due, pieces = dict.fromkeys(sources, 0), {}

    def blocks(first, count):
        """Where rows are not contiguous, a piece has a block of (length, its rows) for each outer index."""
        cuts = [first, *range((first // inner + 1) * inner, first + count, inner), first + count]
        return list(itertools.pairwise(cuts))

    def read_from(name, first, count, piece):
        assert threads or threading.current_thread() is threading.main_thread()
        if name not in sources:
            piece[:] = operands[name]
            return
        assert first == due[name] or not in_order
        rows, due[name] = sources[name], first + count
        if inner == 1:
            piece[:] = rows[first : first + count].ravel()
        else:
            piece[:] = np.concatenate([rows[a:b].T.ravel() for a, b in blocks(first, count)])

    def read(first, count, piece):
        on_read(first)
        read_from("", first, count, piece)

    def write(first, count, piece):
        assert threading.current_thread() is threading.main_thread()
        assert first == sum(map(len, pieces.values())) or not in_order
        if inner == 1:
            pieces[first] = piece.reshape(count, -1).copy()
            return
        length = len(piece) // count
        for a, b in blocks(first, count):
            pieces[a] = piece[(a - first) * length : (b - first) * length].reshape(length, -1).T.copy()

    described = {name: describe(each.shape, each.dtype) for name, each in operands.items()}
    options |= {"operands": described, "read_operand": read_from, "read_threads": threads}
    pipe.stream(chain, array.shape, array.dtype, read, write, axis, **options)
    return np.concatenate([pieces[first] for first in sorted(pieces)])
