"""Warnings about a job that is valid, but probably a mistake."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from types import FrameType

from .errors import NoteWarning

_wanted = ContextVar("notes_wanted", default=True)


def warn_of(notes: Iterable[str]) -> None:
    """Blames the caller's own line, so that Python shows a note once for each place, however often that runs."""
    if not _wanted.get():
        return
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    for note in notes:
        warnings.warn(note, NoteWarning, stacklevel=level)


@contextlib.contextmanager
def without_notes() -> Iterator[None]:
    """For this thread alone, which a filter of warnings cannot be."""
    token = _wanted.set(False)
    try:
        yield
    finally:
        _wanted.reset(token)
