"""rowpipe.h, as ctypes sees it."""

from __future__ import annotations

import ctypes
import os
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int, c_short, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from . import errors

MAX_RANK = 8
WHOLE = UNKNOWN = 2**64 - 1
LIVE_FAILED, LIVE_PIECE, LIVE_WAITING, LIVE_ENDED = range(4)

# Each in the order of its enum.
TYPES: dict[np.dtype[Any], int] = {
    np.dtype(name): number
    for number, name in enumerate(
        ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"], 1
    )
}
DTYPES = {number: dtype for dtype, number in TYPES.items()}
PRECISIONS = {None: 0, "f32": 1, "f64": 2}
ERRORS: dict[int, type[errors.Error]] = {
    2: errors.InvalidError,
    3: errors.LimitError,
    4: errors.BusyError,
    5: errors.UnavailableError,
    6: errors.CancelledError,
    7: errors.ProtocolError,
    8: errors.FailedError,
    9: errors.ExpiredError,
    10: errors.DeniedError,
}


def encode(text: str, what: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"{what} must be a str, not {type(text).__name__}")
    if "\0" in text:
        raise errors.InvalidError(f"{what} holds a NUL character")
    return text.encode(errors="surrogateescape")


def decode(text: bytes | None) -> str:
    return (text or b"").decode(errors="replace")


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Error(ctypes.Structure):
    _fields_ = (("code", c_int), ("message", ctypes.c_char * 512))

    def exception(self) -> errors.Error:
        return ERRORS.get(self.code, errors.Error)(decode(self.message))


class Array(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("type", c_int),
        ("rank", c_uint),
        ("shape", c_uint64 * MAX_RANK),
        ("fortran", c_bool),
    )


ShouldStop = ctypes.CFUNCTYPE(c_bool, c_void_p)


class ConnectOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("address", c_char_p),
        ("timeout_ms", c_uint),
        *_fields(c_char_p, "token ca_file"),
        ("stripes", c_uint),
        ("should_stop", ShouldStop),
        ("stop_context", c_void_p),
    )


class Operand(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("array", Array))


class Role(ctypes.Structure):
    _fields_ = (("shared", c_bool), ("streamed_length", c_uint64))


Progress = ctypes.CFUNCTYPE(None, c_void_p, c_double)


class JobOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("precision", c_int),
        ("result", c_void_p),
        ("result_size", c_size_t),
        ("chunk_rows", c_uint64),
        ("operands", POINTER(Operand)),
        ("operand_count", c_size_t),
        ("deadline_ms", c_uint),
        ("bounded_cancel", c_bool),
        ("gpu", c_bool),
        ("gpu_stream", c_void_p),
        ("digest", c_uint64),
        ("partial", c_bool),
        ("origin_axis", c_int),
        ("origin", POINTER(Array)),
        ("planes", c_bool),
        ("down_axis", c_int),
        ("progress", Progress),
        ("progress_context", c_void_p),
    )


class Axes(ctypes.Structure):
    _fields_ = _fields(c_uint, "count down across")


_PLANE_FIELDS = (("height", c_uint64), *_fields(c_double, "down_start down_step"), ("axes", Axes))


class Timings(ctypes.Structure):
    _fields_ = _fields(c_uint64, "total_ns queue_ns upload_ns compute_ns download_ns chunks")


class Step(ctypes.Structure):
    _fields_ = (
        ("text", c_char_p),
        ("array", Array),
        *_fields(c_double, "start step"),
        ("columns", POINTER(c_char_p)),
        ("column_count", c_size_t),
        ("fused", c_bool),
        *_PLANE_FIELDS,
        ("is_total", c_bool),
        ("curve", POINTER(Array)),
    )


class Finding(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", c_double), ("text", c_char_p))


class Result(ctypes.Structure):
    _fields_ = (
        ("array", Array),
        ("row_length", c_uint64),
        *_fields(c_double, "start step"),
        ("columns", POINTER(c_char_p)),
        ("column_count", c_size_t),
        ("chunk_rows", c_uint64),
        ("steps", POINTER(POINTER(Step))),
        ("step_count", c_size_t),
        ("device", c_char_p),
        ("timings", Timings),
        ("row_order_matters", c_bool),
        *_fields(c_uint64, "halo_before halo_after"),
        ("total", c_int),
        ("roles", POINTER(POINTER(Role))),
        ("role_count", c_size_t),
        ("notes", POINTER(c_char_p)),
        ("note_count", c_size_t),
        ("digest", c_uint64),
        ("total_row", Array),
        *_PLANE_FIELDS,
        ("input_axes", Axes),
        *_fields(c_uint64, "window hop"),
        ("waits_for_end", c_bool),
        ("gathers", c_bool),
        ("slice_step", c_double),
        ("input_reads", c_uint),
        ("shape_is_guess", c_bool),
        ("findings", POINTER(POINTER(Finding))),
        ("finding_count", c_size_t),
    )


class Inspection(ctypes.Structure):
    _fields_ = (
        ("row", c_uint64 * MAX_RANK),
        ("index_count", c_size_t),
        ("steps", POINTER(POINTER(Step))),
        ("step_count", c_size_t),
        ("plan", POINTER(Result)),
    )


class Interest(ctypes.Structure):
    _fields_ = (("descriptor", c_int), ("events", c_short), ("timeout_ms", c_int))


Begin = ctypes.CFUNCTYPE(c_bool, c_void_p, POINTER(Result), POINTER(Error))
MoveRows = ctypes.CFUNCTYPE(c_bool, c_void_p, c_uint64, c_uint64, c_void_p, POINTER(Error))
ReadOperand = ctypes.CFUNCTYPE(c_bool, c_void_p, c_size_t, c_uint64, c_uint64, c_void_p, POINTER(Error))


class Stream(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("context", c_void_p),
        ("begin", Begin),
        *_fields(MoveRows, "read write"),
        ("repeatable", c_bool),
        ("read_operand", ReadOperand),
        *_fields(c_bool, "may_pause rereadable"),
        ("read_threads", c_size_t),
    )


class Piece(ctypes.Structure):
    _fields_ = (("array", Array), ("first", c_uint64))


class Report(ctypes.Structure):
    _fields_ = (
        ("release", c_char_p),
        ("pid", c_uint64),
        ("uptime_s", c_double),
        ("devices", POINTER(c_char_p)),
        ("device_count", c_size_t),
        *_fields(c_uint64, "connections jobs_running jobs_done jobs_failed pool_bytes pool_used_bytes"),
        *_fields(c_uint64, "region_bytes pinned_region_bytes operand_bytes"),
    )


class Operation(ctypes.Structure):
    _fields_ = _fields(c_char_p, "name usage takes summary help")


class Preset(ctypes.Structure):
    _fields_ = _fields(c_char_p, "name chain")


class Catalogue(ctypes.Structure):
    _fields_ = (
        ("operations", POINTER(POINTER(Operation))),
        ("operation_count", c_size_t),
        ("presets", POINTER(POINTER(Preset))),
        ("preset_count", c_size_t),
    )


_path = os.environ.get("ROWPIPE_LIBRARY") or str(Path(__file__).with_name("librowpipe.so"))
_releasing_gil, _holding_gil = ctypes.CDLL(_path), ctypes.PyDLL(_path)


def declare(name: str, returns: Any, *takes: Any, brief: bool = False) -> Any:
    """A brief function keeps the GIL, since getting it back from a busy thread takes milliseconds."""
    function = (_holding_gil if brief else _releasing_gil)[f"rowpipe_{name}"]
    function.restype, function.argtypes = returns, takes
    return function


_error, _result = POINTER(Error), POINTER(Result)
_job = (c_void_p, c_char_p, POINTER(Array), c_int)

_release = declare("get_release", c_char_p)
connect = declare("connect", c_void_p, POINTER(ConnectOptions), _error)
close = declare("close", None, c_void_p)
interest = declare("connection_interest", Interest, c_void_p, brief=True)
alloc = declare("alloc", c_void_p, c_void_p, c_size_t, _error)
unshare = declare("unshare", None, c_void_p, c_void_p)
release_gpu_memory = declare("release_gpu_memory", None, c_void_p)
keep = declare("keep", c_bool, c_void_p, POINTER(Operand), _error)
forget = declare("forget", c_bool, c_void_p, c_char_p, _error)
explain = declare("explain", _result, *_job, POINTER(JobOptions), _error)
submit = declare("submit", c_void_p, *_job, POINTER(JobOptions), _error)
run_stream = declare("run_stream", _result, *_job, POINTER(Stream), POINTER(JobOptions), _error)
_row = (POINTER(ctypes.c_int64), c_size_t)
inspect = declare("inspect", POINTER(Inspection), *_job, *_row, POINTER(Stream), POINTER(JobOptions), _error)
inspection_free = declare("inspection_free", None, POINTER(Inspection))
live_open = declare("live_open", c_void_p, *_job, POINTER(JobOptions), _error)
live_close = declare("live_close", None, c_void_p)
live_put = declare("live_put", c_size_t, c_void_p, c_void_p, c_size_t, c_int)
live_end = declare("live_end", None, c_void_p, brief=True)
live_next = declare("live_next", c_int, c_void_p, POINTER(Piece), c_int, _error)
live_result = declare("live_result", _result, c_void_p, brief=True)
poll = declare("poll", c_bool, c_void_p, c_int)
has_ended = declare("has_ended", c_bool, c_void_p, brief=True)
cancel = declare("cancel", None, c_void_p)
wait_for_ended = declare("wait", _result, c_void_p, _error, brief=True)
result_free = declare("result_free", None, _result, brief=True)
get_report = declare("get_report", POINTER(Report), c_void_p, _error)
report_free = declare("report_free", None, POINTER(Report))
get_catalogue = declare("get_catalogue", POINTER(Catalogue), c_void_p, _error)
catalogue_free = declare("catalogue_free", None, POINTER(Catalogue))


def release() -> str:
    return decode(_release())


def checked(function: Any, *arguments: Any) -> Any:
    """Calls a function whose last parameter is its error, and raises that."""
    error = Error()
    if returned := function(*arguments, error):
        return returned
    raise error.exception()
