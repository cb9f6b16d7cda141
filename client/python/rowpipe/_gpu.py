"""Jobs with an array on a GPU, which the daemon reads and writes where it lies."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from . import _library
from ._arrays import Array, Shaped, address_of, describe, is_fortran, lies_in_order, on_host
from ._connection import Connection, Job
from ._gpu_arrays import View
from ._memory import Memory, room_in
from ._prepared import CachedPlan
from ._request import Request
from .errors import InvalidError
from .reports import Plan, maps_items
from .result import Origin, label

Planner = Callable[[Request, Shaped, Mapping[str, Shaped]], CachedPlan]

# Results that a lost daemon may yet write to, and whose memory must therefore never go to another array.
abandoned: list[Any] = []


def describe_source(memory: Memory, source: View | Array, what: str, held: list[Array]) -> _library.Array:
    if not isinstance(source, View):
        fortran = is_fortran(source)
        held.append(memory.stage(source, fortran))
        return describe(source, what, address_of(held[-1]), fortran)
    if not source.in_c_order and not source.in_fortran_order:
        raise InvalidError(
            f"{what} is on a GPU, so it must be contiguous: pass cupy.ascontiguousarray(array) or tensor.contiguous()"
        )
    return describe(source, what, source.address, not source.in_c_order)


def check_out(out: Any, plan: Plan, fortran: bool) -> int:
    """Returns its address."""
    if not isinstance(out, View | np.ndarray):
        raise TypeError(f"out must be a NumPy array or an array on a GPU, not {type(out).__name__}")
    if (out.shape, out.dtype) != (plan.shape, plan.dtype):
        raise InvalidError(f"out is {out.shape} {out.dtype}, but the result is {plan.shape} {plan.dtype}")
    if isinstance(out, View):
        address, writeable, in_order = out.address, out.writeable, out.in_fortran_order if fortran else out.in_c_order
    else:
        address, writeable, in_order = address_of(out), out.flags.writeable, lies_in_order(out, fortran)
    if not writeable:
        raise InvalidError("out is read-only")
    if not in_order:
        raise InvalidError(
            f"with an array on a GPU, out must be contiguous in the input's order, {'Fortran' if fortran else 'C'}"
        )
    return address


def allocate(memory: Memory, like: View | Array, plan: Plan, fortran: bool) -> tuple[Any, int]:
    if not isinstance(like, View):
        array = memory.borrow(plan.shape, plan.dtype, fortran)
        return array, address_of(array)
    if not like.empty:
        raise InvalidError(
            "the input is on a GPU, where rowpipe can make a result only for CuPy and PyTorch: pass out=, or a "
            "copy of theirs, as cupy.from_dlpack(array).copy() makes; JAX's own memory cannot be shared at all"
        )
    return like.empty(plan.shape, plan.dtype, fortran)


def run(connection: Connection, memory: Memory, planner: Planner, request: Request, job: Job, stream: int) -> Any:
    """Returns `out`, or else an array of the input's kind."""
    array = request.array if type(request.array) is View else on_host(request.array, "the input")
    operands = request.operands and {
        name: each if type(each) is View else on_host(each, f"the operand {name!r}")
        for name, each in request.operands.items()
    }
    cached = planner(request, array, operands)
    plan = cached.plan

    held: list[Array] = []
    described = describe_source(memory, array, "the input", held)
    brought = operands and {
        name: describe_source(memory, each, f"the operand {name!r}", held) for name, each in operands.items()
    }
    fortran = described.fortran and maps_items(plan)
    if request.out is None:
        target, address = allocate(memory, array, plan, fortran)
    else:
        target, address = request.given_out, check_out(request.out, plan, fortran)
    borrowed = request.out is None and not isinstance(array, View)
    options = request.options(brought, address, room_in(target) if borrowed else plan.nbytes)
    options.gpu, options.gpu_stream = True, stream

    try:
        answer = connection.run(job, request.chain, described, request.axes[-1], options)
    except BaseException:
        if b"may still write" in job.error.message:
            abandoned.append(target)
        raise
    if borrowed:
        return label(target, Origin(plan, cached.axis, bytes(answer.timings)))
    return target
