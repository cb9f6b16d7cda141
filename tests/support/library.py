"""A small ctypes binding of librowpipe, for the tests and the benchmark. client/lib/rowpipe.h is its manual."""

import ctypes
import enum
import functools
import math
import os
import types
import weakref
from ctypes import POINTER, byref, c_bool, c_char_p, c_double, c_int, c_size_t, c_uint, c_uint64, c_void_p
from dataclasses import dataclass

import numpy as np

from support.programs import LIBRARY

MAX_RANK = 8
_DTYPE_CODES = "?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"
DTYPES = dict(enumerate(map(np.dtype, _DTYPE_CODES), start=1))
TYPES = {dtype: number for number, dtype in DTYPES.items()}
PRECISIONS = {None: 0, "f32": 1, "f64": 2}
TOTALS = None, "sum", "mean"
WHOLE = 2**64 - 1


class Code(enum.IntEnum):
    OK = 1
    INVALID = 2
    LIMIT = 3
    BUSY = 4
    UNAVAILABLE = 5
    CANCELLED = 6
    PROTOCOL = 7
    FAILED = 8
    EXPIRED = 9
    DENIED = 10


class RowpipeError(Exception):
    def __init__(self, code, message):
        super().__init__(f"{Code(code).name}: {message}")
        self.code, self.message = Code(code), message


# ---- The header's structs and functions ----


def _struct(name, /, **fields):
    return type(name, (ctypes.Structure,), {"_fields_": list(fields.items())})


def _counters(names):
    return dict.fromkeys(names.split(), c_uint64)


CError = _struct("CError", code=c_int, message=ctypes.c_char * 512)
CArray = _struct("CArray", data=c_void_p, type=c_int, rank=c_uint, shape=c_uint64 * MAX_RANK, fortran=c_bool)
CConnectOptions = _struct(
    "CConnectOptions",
    size=c_size_t,
    address=c_char_p,
    timeout_ms=c_uint,
    token=c_char_p,
    ca_file=c_char_p,
    addresses=POINTER(c_char_p),
    address_count=c_size_t,
    stripes=c_uint,
)
COperand = _struct("COperand", name=c_char_p, array=CArray)
CRole = _struct("CRole", shared=c_bool, streamed_length=c_uint64)
CJobOptions = _struct(
    "CJobOptions",
    size=c_size_t,
    precision=c_int,
    result=c_void_p,
    result_size=c_size_t,
    chunk_rows=c_uint64,
    operands=POINTER(COperand),
    operand_count=c_size_t,
    deadline_ms=c_uint,
    gpu=c_bool,
    gpu_stream=c_void_p,
)
CTimings = _struct("CTimings", **_counters("total_ns queue_ns upload_ns compute_ns download_ns chunks"))
_COLUMNS = {"start": c_double, "step": c_double, "columns": POINTER(c_char_p), "column_count": c_size_t}
CStep = _struct("CStep", text=c_char_p, array=CArray, **_COLUMNS, fused=c_bool)
CResult = _struct(
    "CResult",
    array=CArray,
    row_length=c_uint64,
    **_COLUMNS,
    chunk_rows=c_uint64,
    steps=POINTER(POINTER(CStep)),
    step_count=c_size_t,
    device=c_char_p,
    timings=CTimings,
    row_order_matters=c_bool,
    halo_before=c_uint64,
    halo_after=c_uint64,
    total=c_int,
    roles=POINTER(POINTER(CRole)),
    role_count=c_size_t,
)
CInterest = _struct("CInterest", descriptor=c_int, events=ctypes.c_short, timeout_ms=c_int)
CBegin = ctypes.CFUNCTYPE(c_bool, c_void_p, POINTER(CResult), POINTER(CError))
CPiece = ctypes.CFUNCTYPE(c_bool, c_void_p, c_uint64, c_uint64, c_void_p, POINTER(CError))
COperandPiece = ctypes.CFUNCTYPE(c_bool, c_void_p, c_size_t, c_uint64, c_uint64, c_void_p, POINTER(CError))
CStream = _struct(
    "CStream",
    size=c_size_t,
    context=c_void_p,
    begin=CBegin,
    read=CPiece,
    write=CPiece,
    repeatable=c_bool,
    read_operand=COperandPiece,
)
_REPORT_COUNTERS = _counters(
    "connections jobs_running jobs_done jobs_failed pool_bytes pool_used_bytes region_bytes pinned_region_bytes "
    "operand_bytes"
)
CReport = _struct(
    "CReport",
    release=c_char_p,
    pid=c_uint64,
    uptime_s=c_double,
    devices=POINTER(c_char_p),
    device_count=c_size_t,
    **_REPORT_COUNTERS,
)
COperation = _struct("COperation", name=c_char_p, usage=c_char_p, takes=c_char_p, summary=c_char_p, help=c_char_p)
CPreset = _struct("CPreset", name=c_char_p, chain=c_char_p)
CCatalogue = _struct(
    "CCatalogue",
    operations=POINTER(POINTER(COperation)),
    operation_count=c_size_t,
    presets=POINTER(POINTER(CPreset)),
    preset_count=c_size_t,
)


@functools.cache
def load():
    """The library itself, with its functions declared."""
    library = ctypes.CDLL(str(LIBRARY))
    error, result = POINTER(CError), POINTER(CResult)
    job, options = (c_void_p, c_char_p, POINTER(CArray), c_int), POINTER(CJobOptions)
    for name, (returns, *takes) in {
        "release": (c_char_p,),
        "array_bytes": (c_uint64, POINTER(CArray)),
        "connect": (c_void_p, POINTER(CConnectOptions), error),
        "close": (None, c_void_p),
        "connection_retries": (c_uint64, c_void_p),
        "alloc": (c_void_p, c_void_p, c_size_t, error),
        "free": (None, c_void_p, c_void_p),
        "keep": (c_bool, c_void_p, POINTER(COperand), error),
        "forget": (c_bool, c_void_p, c_char_p, error),
        "result_free": (None, result),
        "run": (result, *job, options, error),
        "explain": (result, *job, options, error),
        "submit": (c_void_p, *job, options, error),
        "poll": (c_bool, c_void_p, c_int),
        "wait": (result, c_void_p, error),
        "cancel": (None, c_void_p),
        "connection_interest": (CInterest, c_void_p),
        "run_stream": (result, *job, POINTER(CStream), options, error),
        "get_report": (POINTER(CReport), c_void_p, error),
        "report_free": (None, POINTER(CReport)),
        "get_catalogue": (POINTER(CCatalogue), c_void_p, error),
        "catalogue_free": (None, POINTER(CCatalogue)),
    }.items():
        function = getattr(library, f"rowpipe_{name}")
        function.restype, function.argtypes = returns, takes
    return library


def _exception(error):
    return RowpipeError(error.code, error.message.decode(errors="replace"))


def call(function, *arguments):
    """Calls a function whose last argument is the error, and raises that."""
    error = CError()
    returned = function(*arguments, byref(error))
    if not returned:
        raise _exception(error)
    return returned


# ---- To and from NumPy ----


def describe(shape, dtype, order="C", data=None):
    extents = (c_uint64 * MAX_RANK)(*shape[:MAX_RANK])
    return CArray(data, TYPES[np.dtype(dtype)], len(shape), extents, order == "F")


def _order(array):
    if not array.flags.forc:
        raise ValueError("the array must be contiguous, in C or Fortran order")
    return "C" if array.flags.c_contiguous else "F"


def _operand(name, array):
    """The array is NumPy's, or one from `describe`, which may have no data."""
    if not isinstance(array, CArray):
        array = describe(array.shape, array.dtype, _order(array), array.ctypes.data)
    return COperand(name.encode(), array)


def _memory(address, size):
    return (ctypes.c_char * size).from_address(address)


def _texts(pointer, count):
    return [text.decode() for text in pointer[:count]]


def _form(struct):
    return {
        "shape": tuple(struct.array.shape[: struct.array.rank]),
        "dtype": DTYPES[struct.array.type],
        "start": struct.start,
        "step": struct.step,
        "columns": _texts(struct.columns, struct.column_count),
    }


@dataclass
class Step:
    text: str
    shape: tuple
    dtype: np.dtype
    fused: bool
    start: float
    step: float
    columns: list


@dataclass
class Role:
    shared: bool
    streamed_length: int


@dataclass
class Result:
    data: np.ndarray | None  # None from explain and stream
    shape: tuple
    dtype: np.dtype
    start: float
    step: float
    columns: list
    row_length: int
    chunk_rows: int
    steps: list
    device: str
    timings: CTimings
    row_order_matters: bool
    halo: tuple  # rows before, and after
    total: str | None  # "sum" or "mean"
    roles: list  # in the order of the operands


def _read_result(result):
    steps = [pointer.contents for pointer in result.steps[: result.step_count]]
    return Result(
        data=None,
        **_form(result),
        row_length=result.row_length,
        chunk_rows=result.chunk_rows,
        steps=[Step(text=step.text.decode(), fused=step.fused, **_form(step)) for step in steps],
        device=result.device.decode(),
        timings=CTimings.from_buffer_copy(result.timings),
        row_order_matters=result.row_order_matters,
        halo=(result.halo_before, result.halo_after),
        total=TOTALS[result.total],
        roles=[Role(role.contents.shared, role.contents.streamed_length) for role in result.roles[: result.role_count]],
    )


def _take_result(pointer, out=None):
    """Converts and frees a result. Data that the library allocated is not copied, and lasts while it is in use."""
    result, array = _read_result(pointer.contents), pointer.contents.array
    if out is None and array.data:
        memory = _memory(array.data, load().rowpipe_array_bytes(array))
        weakref.finalize(memory, load().rowpipe_result_free, pointer)
        result.data = np.ndarray(result.shape, result.dtype, memory, order="F" if array.fortran else "C")
    else:
        result.data = out if array.data else None
        load().rowpipe_result_free(pointer)
    return result


def _options(precision=None, out=None, chunk_rows=0, operands=None, deadline_ms=0):
    options = CJobOptions(
        ctypes.sizeof(CJobOptions), PRECISIONS[precision], chunk_rows=chunk_rows, deadline_ms=deadline_ms
    )
    if out is not None:
        _order(out)
        options.result, options.result_size = out.ctypes.data, out.nbytes
    if operands:
        options.operands = (COperand * len(operands))(*(_operand(*each) for each in operands.items()))
        options.operand_count = len(operands)
    return options


class Job:
    def __init__(self, handle, arrays, out):
        self.handle, self._arrays, self._out = handle, arrays, out

    def poll(self, ms=0):
        return load().rowpipe_poll(self.handle, ms)

    def cancel(self):
        load().rowpipe_cancel(self.handle)

    def wait(self):
        handle, self.handle = self.handle, None
        if handle is None:
            raise ValueError("the job has been waited for")
        return _take_result(call(load().rowpipe_wait, handle), self._out)


class Connection:
    """`address` may be a list. Unlike the library, it keeps to one socket unless `stripes` says otherwise.

    Arrays from `empty` are unmapped when it closes: copy what must outlive it.
    """

    def __init__(self, address=None, token=None, ca_file=None, *, timeout_ms=0, stripes=1):
        several, address = (address, None) if isinstance(address, list) else ([], address)
        address, token, ca_file = (None if text is None else os.fsencode(text) for text in (address, token, ca_file))
        options = CConnectOptions(ctypes.sizeof(CConnectOptions), address, timeout_ms, token, ca_file, stripes=stripes)
        if several:
            options.addresses = (c_char_p * len(several))(*map(os.fsencode, several))
            options.address_count = len(several)
        self.handle = call(load().rowpipe_connect, options)
        self._jobs = []  # their arrays must live while the library may touch them

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        load().rowpipe_close(self.handle)
        self.handle = None

    def _arguments(self, chain, array, axis, **options):
        described = describe(array.shape, array.dtype, _order(array), array.ctypes.data)
        text = chain if isinstance(chain, bytes) else chain.encode()
        return self.handle, text, byref(described), axis, byref(_options(**options))

    def run(self, chain, array, axis=-1, *, out=None, **options):
        """Options: precision (None, "f32" or "f64"), chunk_rows, deadline_ms, and operands, a dict of arrays by name.

        With the input as `out`, it runs in place.
        """
        return _take_result(call(load().rowpipe_run, *self._arguments(chain, array, axis, out=out, **options)), out)

    def explain(self, chain, array, axis=-1, **options):
        return _take_result(call(load().rowpipe_explain, *self._arguments(chain, array, axis, **options)))

    def submit(self, chain, array, axis=-1, *, out=None, **options):
        handle = call(load().rowpipe_submit, *self._arguments(chain, array, axis, out=out, **options))
        job = Job(handle, [array, *(options.get("operands") or {}).values()], out)
        self._jobs = [each for each in self._jobs if each.handle] + [job]
        return job

    def prepared(self, chain, array, axis=-1, **options):
        """A function that calls rowpipe_run, frees the result and does no more. To see the data, give `out`."""
        return self._prepare(self._arguments(chain, array, axis, **options), (array, options))

    def prepared_on_gpu(self, chain, described, result, result_size):
        """The same for an array from `describe`, and a result at this address."""
        options = CJobOptions(ctypes.sizeof(CJobOptions), result=result, result_size=result_size, gpu=True)
        return self._prepare((self.handle, chain.encode(), byref(described), -1, byref(options)), ())

    def _prepare(self, given, arrays):
        run, free, error = load().rowpipe_run, load().rowpipe_result_free, CError()
        arguments = (*given, byref(error))

        def run_prepared():
            result = run(*arguments)
            if not result:
                raise _exception(error)
            free(result)

        run_prepared.arrays = arrays  # keeps them alive
        return run_prepared

    def stream(
        self,
        chain,
        shape,
        dtype,
        read,
        write,
        axis=-1,
        *,
        order="C",
        begin=None,
        repeatable=False,
        read_operand=None,
        **options,
    ):
        """read(first_row, rows, piece) fills a flat array, and write takes one, which lasts until it returns.

        read_operand(name, first_row, rows, piece) does the same for an operand from `describe`, which has no data.

        A RowpipeError from a callback goes through the library. Any other exception fails the job, and is raised again.
        """
        raised, coming = [], []

        def guarded(callback):
            def run_guarded(_context, *arguments):
                *arguments, error = arguments
                try:
                    callback(*arguments)
                except RowpipeError as failure:
                    error.contents.code, error.contents.message = failure.code, failure.message.encode()
                    return False
                except BaseException as failure:
                    raised.append(failure)
                    return False
                return True

            return run_guarded

        def piece_at(address, samples, dtype):
            return np.frombuffer(_memory(address, samples * np.dtype(dtype).itemsize), dtype)

        def on_begin(result):
            coming.append(_read_result(result.contents))
            if begin:
                begin(coming[0])

        def on_read(first, rows, address):
            read(first, rows, piece_at(address, rows * shape[axis], dtype))

        def on_write(first, rows, address):
            write(first, rows, piece_at(address, rows * coming[0].row_length, coming[0].dtype))

        def on_read_operand(index, first, rows, address):
            name, array = list(options["operands"].items())[index]
            whole = math.prod(array.shape[: array.rank])
            samples = whole if rows == WHOLE else rows * coming[0].roles[index].streamed_length
            read_operand(name, first, rows, piece_at(address, samples, DTYPES[array.type]))

        callbacks = CBegin(guarded(on_begin)), CPiece(guarded(on_read)), CPiece(guarded(on_write))
        stream = CStream(ctypes.sizeof(CStream), None, *callbacks, repeatable)
        if read_operand:
            stream.read_operand = COperandPiece(guarded(on_read_operand))
        arguments = self.handle, chain.encode(), describe(shape, dtype, order), axis, stream, _options(**options)
        try:
            return _take_result(call(load().rowpipe_run_stream, *arguments))
        except RowpipeError:
            if raised:
                raise raised[0] from None
            raise

    def keep(self, name, array):
        call(load().rowpipe_keep, self.handle, _operand(name, array))

    def forget(self, name):
        call(load().rowpipe_forget, self.handle, name.encode())

    def empty(self, shape, dtype, order="C"):
        """An array of zeros in shared memory."""
        size = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
        return np.ndarray(shape, dtype, _memory(call(load().rowpipe_alloc, self.handle, size), size), order=order)

    def free(self, array):
        load().rowpipe_free(self.handle, array.ctypes.data)

    def retries(self):
        return load().rowpipe_connection_retries(self.handle)

    def interest(self):
        return load().rowpipe_connection_interest(self.handle)

    def report(self):
        pointer = call(load().rowpipe_get_report, self.handle)
        report = pointer.contents
        answer = types.SimpleNamespace(
            release=report.release.decode(),
            devices=_texts(report.devices, report.device_count),
            **{name: getattr(report, name) for name in ("pid", "uptime_s", *_REPORT_COUNTERS)},
        )
        load().rowpipe_report_free(pointer)
        return answer

    def catalogue(self):
        """A list of operations, each with name, usage, takes, summary and help."""
        pointer = call(load().rowpipe_get_catalogue, self.handle)
        operations = [
            types.SimpleNamespace(**{name: getattr(each.contents, name).decode() for name, _ in COperation._fields_})
            for each in pointer.contents.operations[: pointer.contents.operation_count]
        ]
        load().rowpipe_catalogue_free(pointer)
        return operations

    def presets(self):
        """Each preset's chain, by its name."""
        pointer = call(load().rowpipe_get_catalogue, self.handle)
        listed = [each.contents for each in pointer.contents.presets[: pointer.contents.preset_count]]
        presets = {preset.name.decode(): preset.chain.decode() for preset in listed}
        load().rowpipe_catalogue_free(pointer)
        return presets
