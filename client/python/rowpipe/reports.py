"""What a daemon tells about a chain, a job and itself."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _library
from ._axes import read_axes
from ._library import decode


@dataclass(frozen=True)
class Step:
    """One step of a chain, and the array after it."""

    text: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    columns: tuple[str, ...]
    start: float
    step: float
    fused: bool  # a GPU runs it inside the fused kernel
    height: int = 0  # these four are as in a plan
    down_start: float = 0
    down_step: float = 0
    axes: tuple[int, ...] = dataclasses.field(default=(), compare=False)
    is_total: bool = dataclasses.field(default=False, compare=False)  # it stands for all the input's rows


@dataclass(frozen=True)
class Role:
    """How a chain reads an operand. Two steps may differ, so it may be both shared and streamed."""

    shared: bool
    streamed_length: int  # its samples for each input row; 0 if it is not streamed


class Row(NamedTuple):
    length: int
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class Plan:
    """What a chain makes of an array, and how it reads it."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    row_length: int  # the samples in a row or a whole plane; 1 for a single value
    columns: tuple[str, ...]  # their names, if they have any
    start: float  # column j lies at the coordinate start + j * step
    step: float
    steps: tuple[Step, ...]
    device: str
    total: Literal["sum", "mean"] | None  # the result is one row, for the whole array
    halo: tuple[int, int]  # the rows before and after it that a row's result depends on
    row_order_matters: bool
    roles: Mapping[str, Role]
    notes: tuple[str, ...] = ()  # where the job is valid, but probably a mistake
    digest: int = 0  # of the steps, with presets expanded
    total_row: Row | None = None  # what any steps after the total start from
    height: int = 0  # the rows in each plane; 0 if there are no planes
    down_start: float = 0  # row i of a plane lies at the coordinate down_start + i * down_step
    down_step: float = 0
    axes: tuple[int, ...] = ()  # where its items lie: (down, across) for planes, one for rows, none for single values
    input_axes: tuple[int, ...] = ()  # which tell whether the default axis meant planes
    window: int = 0  # if the chain starts by cutting a recording into windows, their length, and
    hop: int = 0  # how far apart they are
    gathers: bool = False  # a step such as fbp takes all the items, and gives its own along the first axis
    input_reads: int = 1  # more where steps need a first look at the input, or a volume is made in slabs
    shape_is_guess: bool = False  # a first look will settle the width of the result's planes
    slice_step: float = 0.0  # the distance between a volume's slices; 0 for any other result
    findings: Mapping[str, float] = dataclasses.field(default_factory=dict)  # by those looks, once the job has run

    @property
    def coordinates(self) -> NDArray[np.float64]:
        return self.start + self.step * np.arange(self.row_length // max(self.height, 1), dtype=np.float64)

    @property
    def down_coordinates(self) -> NDArray[np.float64] | None:
        return self.down_start + self.down_step * np.arange(self.height, dtype=np.float64) if self.height else None

    @functools.cached_property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def maps_items(plan: Plan) -> bool:
    """Whether each of the input's items has its own result. If not, the result is in C order."""
    return not plan.total and not plan.gathers


class Timings(NamedTuple):
    """The daemon's own times, in seconds. Stages are summed over chunks, which overlap."""

    total: float
    queue: float
    upload: float
    compute: float
    download: float
    chunks: int


@dataclass(frozen=True)
class Operation:
    name: str
    usage: str
    takes: str
    summary: str
    help: str


@dataclass(frozen=True)
class Status:
    release: str
    pid: int
    uptime_s: float
    devices: tuple[str, ...]
    connections: int
    jobs_running: int
    jobs_done: int
    jobs_failed: int
    pool_bytes: int
    pool_used_bytes: int
    region_bytes: int  # shared memory, of all clients
    pinned_region_bytes: int
    operand_bytes: int


def _row_fields(told: _library.Step | _library.Result) -> dict[str, Any]:
    return {
        "shape": tuple(told.array.shape[: told.array.rank]),
        "dtype": _library.DTYPES[told.array.type],
        "columns": tuple(map(decode, told.columns[: told.column_count])),
        "start": told.start,
        "step": told.step,
        "height": told.height,
        "down_start": told.down_start,
        "down_step": told.down_step,
        "axes": read_axes(told.axes),
    }


def read_plan(told: _library.Result, operands: Iterable[str]) -> Plan:
    steps = (step.contents for step in told.steps[: told.step_count])
    roles = (role.contents for role in told.roles[: told.role_count])
    totals: tuple[Literal["sum", "mean"] | None, ...] = (None, "sum", "mean")
    return Plan(
        **_row_fields(told),
        row_length=told.row_length,
        steps=tuple(
            Step(decode(step.text), **_row_fields(step), fused=step.fused, is_total=step.is_total) for step in steps
        ),
        device=decode(told.device),
        total=totals[told.total],
        halo=(told.halo_before, told.halo_after),
        row_order_matters=told.row_order_matters,
        roles={name: Role(role.shared, role.streamed_length) for name, role in zip(operands, roles, strict=True)},
        notes=tuple(map(decode, told.notes[: told.note_count])),
        digest=told.digest,
        input_reads=told.input_reads,
        shape_is_guess=told.shape_is_guess,
        slice_step=told.slice_step,
        findings={decode(each.contents.name): each.contents.value for each in told.findings[: told.finding_count]},
        window=told.window,
        hop=told.hop,
        gathers=told.gathers,
        input_axes=read_axes(told.input_axes),
        total_row=Row(told.total_row.shape[0], _library.DTYPES[told.total_row.type]) if told.total_row.rank else None,
    )


def read_timings(raw: bytes) -> Timings:
    told = _library.Timings.from_buffer_copy(raw)
    stages = told.total_ns, told.queue_ns, told.upload_ns, told.compute_ns, told.download_ns
    return Timings._make([*(stage / 1e9 for stage in stages), told.chunks])


def read_operation(told: _library.Operation) -> Operation:
    return Operation(*(decode(getattr(told, field.name)) for field in dataclasses.fields(Operation)))


def read_status(told: _library.Report) -> Status:
    fields = {field.name: getattr(told, field.name) for field in dataclasses.fields(Status)}
    fields.update(release=decode(told.release), devices=tuple(map(decode, told.devices[: told.device_count])))
    return Status(**fields)
