"""The processor that the figures come from."""

import contextlib
import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path


def cores() -> list[int]:
    return sorted(os.sched_getaffinity(0))


def processor() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{model[1] if model else platform.machine()}, {len(cores())} cores"


@contextlib.contextmanager
def confined_to(count: int) -> Iterator[None]:
    """Keeps this thread, and every process that it starts, on the first `count` cores."""
    before = cores()
    os.sched_setaffinity(0, before[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
