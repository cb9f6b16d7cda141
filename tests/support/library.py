"""librowpipe call for call, for the tests and the benchmark, with none of the Python package's choices between."""

import ctypes
import enum
import math
import os
import types
import weakref
from ctypes import POINTER, byref, c_uint64, c_void_p
from dataclasses import dataclass

import numpy as np

import support.programs  # noqa: F401 (it tells the package which library to load)

# isort: split
from rowpipe import _library as c
from rowpipe._axes import read_axes
from rowpipe._library import DTYPES, MAX_RANK, TYPES, WHOLE

TOTALS = None, "sum", "mean"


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


# ---- The header's functions ----

# Those that the package has no use for, or calls only when they will not wait.
array_bytes = c.declare("array_bytes", c_uint64, POINTER(c.Array))
retries = c.declare("connection_retries", c_uint64, c_void_p)
free = c.declare("free", None, c_void_p, c_void_p)
run = c.declare("run", c.explain.restype, *c.explain.argtypes)
wait = c.declare("wait", c.wait_for_ended.restype, *c.wait_for_ended.argtypes)


def _exception(error):
    return RowpipeError(error.code, error.message.decode(errors="replace"))


def call(function, *arguments):
    """Calls a function whose last argument is the error, and raises that."""
    error = c.Error()
    returned = function(*arguments, byref(error))
    if not returned:
        raise _exception(error)
    return returned


# ---- To and from NumPy ----


def describe(shape, dtype, order="C", data=None):
    extents = (c_uint64 * MAX_RANK)(*shape[:MAX_RANK])
    return c.Array(data, TYPES[np.dtype(dtype)], len(shape), extents, order == "F")


def _order(array):
    if not array.flags.forc:
        raise ValueError("the array must be contiguous, in C or Fortran order")
    return "C" if array.flags.c_contiguous else "F"


def _operand(name, array):
    """The array is NumPy's, or one from `describe`, which may have no data."""
    if not isinstance(array, c.Array):
        array = describe(array.shape, array.dtype, _order(array), array.ctypes.data)
    return c.Operand(name.encode(), array)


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
        "height": struct.height,
        "down_start": struct.down_start,
        "down_step": struct.down_step,
        "axes": read_axes(struct.axes),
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
    height: int
    down_start: float
    down_step: float
    axes: tuple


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
    timings: c.Timings
    row_order_matters: bool
    halo: tuple  # rows before, and after
    total: str | None  # "sum" or "mean"
    roles: list  # in the order of the operands
    height: int
    down_start: float
    down_step: float
    axes: tuple
    input_axes: tuple
    input_reads: int
    findings: dict
    notes: list


def _read_result(result):
    steps = [pointer.contents for pointer in result.steps[: result.step_count]]
    return Result(
        data=None,
        **_form(result),
        row_length=result.row_length,
        chunk_rows=result.chunk_rows,
        steps=[Step(text=step.text.decode(), fused=step.fused, **_form(step)) for step in steps],
        device=result.device.decode(),
        timings=c.Timings.from_buffer_copy(result.timings),
        row_order_matters=result.row_order_matters,
        halo=(result.halo_before, result.halo_after),
        input_axes=read_axes(result.input_axes),
        input_reads=result.input_reads,
        findings={each.contents.name.decode(): each.contents.value for each in result.findings[: result.finding_count]},
        notes=[note.decode() for note in result.notes[: result.note_count]],
        total=TOTALS[result.total],
        roles=[Role(role.contents.shared, role.contents.streamed_length) for role in result.roles[: result.role_count]],
    )


def _take_result(pointer, out=None):
    """Converts and frees a result. Data that the library allocated is not copied, and lasts while it is in use."""
    result, array = _read_result(pointer.contents), pointer.contents.array
    if out is None and array.data:
        memory = _memory(array.data, array_bytes(array))
        weakref.finalize(memory, c.result_free, pointer)
        result.data = np.ndarray(result.shape, result.dtype, memory, order="F" if array.fortran else "C")
    else:
        result.data = out if array.data else None
        c.result_free(pointer)
    return result


def _across(axis):
    return axis[1] if isinstance(axis, tuple) else axis


def _options(axis=-1, precision=None, out=None, chunk_rows=0, operands=None, deadline_ms=0):
    options = c.JobOptions(
        ctypes.sizeof(c.JobOptions), c.PRECISIONS[precision], chunk_rows=chunk_rows, deadline_ms=deadline_ms
    )
    if isinstance(axis, tuple):
        options.planes, options.down_axis = True, axis[0]
    if out is not None:
        _order(out)
        options.result, options.result_size = out.ctypes.data, out.nbytes
    if operands:
        options.operands = (c.Operand * len(operands))(*(_operand(*each) for each in operands.items()))
        options.operand_count = len(operands)
    return options


class Job:
    def __init__(self, handle, arrays, out):
        self.handle, self._arrays, self._out = handle, arrays, out

    def poll(self, ms=0):
        return c.poll(self.handle, ms)

    def cancel(self):
        c.cancel(self.handle)

    def wait(self):
        handle, self.handle = self.handle, None
        if handle is None:
            raise ValueError("the job has been waited for")
        return _take_result(call(wait, handle), self._out)


class Connection:
    """`address` may be a list. Unlike the library, it keeps to one socket unless `stripes` says otherwise.

    Arrays from `empty` are unmapped when it closes: copy what must outlive it.
    """

    def __init__(self, address=None, token=None, ca_file=None, *, timeout_ms=0, stripes=1):
        address = ",".join(address) if isinstance(address, list) else address
        address, token, ca_file = (None if text is None else os.fsencode(text) for text in (address, token, ca_file))
        options = c.ConnectOptions(
            ctypes.sizeof(c.ConnectOptions), address, timeout_ms, token, ca_file, stripes=stripes
        )
        self.handle = call(c.connect, options)
        self._jobs = []  # their arrays must live while the library may touch them

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        c.close(self.handle)
        self.handle = None

    def _arguments(self, chain, array, axis, **options):
        described = describe(array.shape, array.dtype, _order(array), array.ctypes.data)
        text = chain if isinstance(chain, bytes) else chain.encode()
        return self.handle, text, byref(described), _across(axis), byref(_options(axis, **options))

    def run(self, chain, array, axis=-1, *, out=None, **options):
        """Options: precision (None, "f32" or "f64"), chunk_rows, deadline_ms, and operands, a dict of arrays by name.

        `axis` may be a pair, for planes. With the input as `out`, it runs in place.
        """
        return _take_result(call(run, *self._arguments(chain, array, axis, out=out, **options)), out)

    def explain(self, chain, array, axis=-1, **options):
        return _take_result(call(c.explain, *self._arguments(chain, array, axis, **options)))

    def submit(self, chain, array, axis=-1, *, out=None, **options):
        handle = call(c.submit, *self._arguments(chain, array, axis, out=out, **options))
        job = Job(handle, [array, *(options.get("operands") or {}).values()], out)
        self._jobs = [each for each in self._jobs if each.handle] + [job]
        return job

    def prepared(self, chain, array, axis=-1, **options):
        """A function that calls rowpipe_run, frees the result and does no more. To see the data, give `out`."""
        return self._prepare(self._arguments(chain, array, axis, **options), (array, options))

    def prepared_on_gpu(self, chain, described, result, result_size):
        """The same for an array from `describe`, and a result at this address."""
        options = c.JobOptions(ctypes.sizeof(c.JobOptions), result=result, result_size=result_size, gpu=True)
        return self._prepare((self.handle, chain.encode(), byref(described), -1, byref(options)), ())

    def _prepare(self, given, arrays):
        free_result, error = c.result_free, c.Error()
        arguments = (*given, byref(error))

        def run_prepared():
            result = run(*arguments)
            if not result:
                raise _exception(error)
            free_result(result)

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
        read_threads=0,
        may_pause=False,
        rereadable=False,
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
            axes = axis if isinstance(axis, tuple) else (axis,)
            read(first, rows, piece_at(address, rows * math.prod(shape[each] for each in axes), dtype))

        def on_write(first, rows, address):
            write(first, rows, piece_at(address, rows * coming[0].row_length, coming[0].dtype))

        def on_read_operand(index, first, rows, address):
            name, array = list(options["operands"].items())[index]
            whole = math.prod(array.shape[: array.rank])
            samples = whole if rows == WHOLE else rows * coming[0].roles[index].streamed_length
            read_operand(name, first, rows, piece_at(address, samples, DTYPES[array.type]))

        callbacks = c.Begin(guarded(on_begin)), c.MoveRows(guarded(on_read)), c.MoveRows(guarded(on_write))
        stream = c.Stream(ctypes.sizeof(c.Stream), None, *callbacks, repeatable)
        stream.read_threads, stream.may_pause, stream.rereadable = read_threads, may_pause, rereadable
        if read_operand:
            stream.read_operand = c.ReadOperand(guarded(on_read_operand))
        arguments = (
            self.handle,
            chain.encode(),
            describe(shape, dtype, order),
            _across(axis),
            stream,
            _options(axis, **options),
        )
        try:
            return _take_result(call(c.run_stream, *arguments))
        except RowpipeError:
            if raised:
                raise raised[0] from None
            raise

    def keep(self, name, array):
        call(c.keep, self.handle, _operand(name, array))

    def forget(self, name):
        call(c.forget, self.handle, name.encode())

    def empty(self, shape, dtype, order="C"):
        """An array of zeros in shared memory."""
        size = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
        return np.ndarray(shape, dtype, _memory(call(c.alloc, self.handle, size), size), order=order)

    def shared_copy(self, array):
        copy = self.empty(array.shape, array.dtype, "F" if np.isfortran(array) else "C")
        copy[...] = array
        return copy

    def free(self, array):
        free(self.handle, array.ctypes.data)

    def retries(self):
        return retries(self.handle)

    def interest(self):
        return c.interest(self.handle)

    def report(self):
        pointer = call(c.get_report, self.handle)
        report = pointer.contents
        answer = types.SimpleNamespace(
            **{name: getattr(report, name) for name, _ in report._fields_}
            | {"release": report.release.decode(), "devices": _texts(report.devices, report.device_count)}
        )
        c.report_free(pointer)
        return answer

    def catalogue(self):
        """A list of operations, each with name, usage, takes, summary and help."""
        pointer = call(c.get_catalogue, self.handle)
        operations = [
            types.SimpleNamespace(**{name: getattr(each.contents, name).decode() for name, _ in c.Operation._fields_})
            for each in pointer.contents.operations[: pointer.contents.operation_count]
        ]
        c.catalogue_free(pointer)
        return operations

    def presets(self):
        """Each preset's chain, by its name."""
        pointer = call(c.get_catalogue, self.handle)
        listed = [each.contents for each in pointer.contents.presets[: pointer.contents.preset_count]]
        presets = {preset.name.decode(): preset.chain.decode() for preset in listed}
        c.catalogue_free(pointer)
        return presets
