"""The jobs of a total that is spread over blocks: each block's sums, and then the steps after the total."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._arrays import Array, Shaped, address_of, describe, is_fortran
from ._connection import Job
from ._request import Request
from ._session import Session, describe_each


def sums_of(session: Session, request: Request, length: int, dtype: np.dtype[Any]) -> Array:
    """Stops at the total. The sums are in double, and undivided even for a mean."""
    return _run(session, request, request.axes[-1], np.empty(length, dtype), {}, partial=True)


def run_rest(
    session: Session, request: Request, origin: Shaped, streamed: Mapping[str, Shaped], result: Array
) -> Array:
    """The request has the origin's total for its array, and the origin's axes. Streamed operands are not read."""
    described = ctypes.pointer(describe(origin, "the input"))
    return _run(session, request, 0, result, streamed, origin=described, origin_axis=request.axes[-1])


def _run(
    session: Session, request: Request, axis: int, result: Array, unread: Mapping[str, Shaped], **fields: Any
) -> Array:
    def staged(given: Any) -> Array:
        array = np.asarray(given)
        return session.memory.stage(array, is_fortran(array))

    array, operands = staged(request.array), {name: staged(each) for name, each in request.operands.items()}
    outlines = {name: describe(each, name) for name, each in unread.items()}
    options = request.options(describe_each(operands) | outlines, address_of(result), result.nbytes)
    for name, value in fields.items():
        setattr(options, name, value)
    job = Job()
    try:
        described = describe(array, "the input", address_of(array), is_fortran(array))
        session.connection.run(job, request.chain, described, axis, options)
    finally:
        job.free_result()
    return result
