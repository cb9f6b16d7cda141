"""Warnings about a job that is valid, but probably a mistake."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from .errors import NoteWarning


class Caller(NamedTuple):
    file: str
    line: int
    namespace: dict[str, Any]


_wanted = ContextVar("notes_wanted", default=True)
submitter: ContextVar[Caller | None] = ContextVar("submitter", default=None)  # of the job that this thread runs


def find_caller() -> Caller:
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return Caller(frame.f_code.co_filename, frame.f_lineno, frame.f_globals)


def warn_of(notes: Iterable[str]) -> None:
    """Blames the caller's own line, so that Python shows a note once for each place, however often that runs."""
    for note in notes if _wanted.get() else ():
        file, line, namespace = submitter.get() or find_caller()
        shown = namespace.setdefault("__warningregistry__", {})
        warnings.warn_explicit(note, NoteWarning, file, line, namespace.get("__name__", "<string>"), shown)


@contextlib.contextmanager
def without_notes() -> Iterator[None]:
    """For this thread alone, which a filter of warnings cannot be."""
    token = _wanted.set(False)
    try:
        yield
    finally:
        _wanted.reset(token)
