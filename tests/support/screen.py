"""A terminal for a command to write to."""

import contextlib
import os
import pty
import re
import select
import time

from support.programs import TIMEOUT_S


class Screen:
    """A terminal, and all that it has shown."""

    def __init__(self):
        self.descriptor, self.terminal = pty.openpty()
        self.shown = b""

    def wait_for(self, pattern):
        deadline = time.monotonic() + TIMEOUT_S
        while not re.search(pattern, self.shown):
            assert select.select([self.descriptor], [], [], max(0, deadline - time.monotonic()))[0], self.shown
            self.shown += os.read(self.descriptor, 4096)

    def close(self):
        os.close(self.terminal)
        with contextlib.suppress(OSError), open(self.descriptor, "rb", buffering=0) as rest:
            while part := rest.read(4096):
                self.shown += part
        return self.shown
