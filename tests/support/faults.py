"""Makes a real daemon fail or stand still."""

import contextlib
import os
import signal

# What a daemon with `faulty=True` does on each signal: its device breaks, or stops making progress.
STICKY, HANG = signal.SIGUSR1, signal.SIGUSR2


def arm(daemon, fault):
    """Makes a faulty daemon fail at its next chunk."""
    armed = daemon.log().count("fault armed")
    os.kill(daemon.pid, fault)
    daemon.wait_for_log("fault armed", armed + 1)


@contextlib.contextmanager
def frozen(daemon):
    os.kill(daemon.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED)
    try:
        yield
    finally:
        if daemon.running:
            os.kill(daemon.pid, signal.SIGCONT)
