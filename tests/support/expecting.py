"""Expects a failure of librowpipe's, or waits for a condition."""

import contextlib
import time

import pytest

from support.library import RowpipeError
from support.programs import TIMEOUT_S


@contextlib.contextmanager
def failing(code, text=""):
    with pytest.raises(RowpipeError, match=text or None) as raised:
        yield
    assert raised.value.code == code


def until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)
