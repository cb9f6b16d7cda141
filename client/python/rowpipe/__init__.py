"""The client of rowpiped, which applies one chain of operations to every row of an array.

>>> with rowpipe.connect() as pipe:
...     height = pipe.run("coords step=80 | dc | rfft | slice 30:40 | phasefit | pick delay", stack, axis=0)
"""

from ._library import release
from .errors import (
    BusyError,
    CancelledError,
    DeniedError,
    Error,
    ExpiredError,
    FailedError,
    InvalidError,
    LimitError,
    NoteWarning,
    ProtocolError,
    UnavailableError,
)
from .inspection import Inspection, RowStep
from .pipe import Pipe, connect
from .reports import Operation, Plan, Role, Status, Step, Timings
from .result import JobFuture, Result

__version__ = release()

__all__ = [
    "BusyError",
    "CancelledError",
    "DeniedError",
    "Error",
    "ExpiredError",
    "FailedError",
    "Inspection",
    "InvalidError",
    "JobFuture",
    "LimitError",
    "NoteWarning",
    "Operation",
    "Pipe",
    "Plan",
    "ProtocolError",
    "Result",
    "Role",
    "RowStep",
    "Status",
    "Step",
    "Timings",
    "UnavailableError",
    "connect",
]
