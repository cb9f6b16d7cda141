"""How to start today's programs. The releases' tests reach the rest of the tree only through this file."""

import contextlib
import os
import re
import shlex
import subprocess
import tempfile
import time

from support.certificates import make_certificate as make_certificate
from support.programs import BUILD, ROOT, TIMEOUT_S, environment, short_folder
from support.programs import LIBRARY as LIBRARY

HEADER_FOLDER = ROOT / "client/lib"
PATIENCE_S = TIMEOUT_S  # as the tests of 0.1.0 know it


def _run(command, folder, variables, stdin=b""):
    # With a runtime folder of its own, no program finds the user's daemon.
    with short_folder() as runtime:
        variables = environment(**{"XDG_RUNTIME_DIR": runtime} | variables)
        return subprocess.run(command, cwd=folder, env=variables, input=stdin, capture_output=True, timeout=TIMEOUT_S)


def run(line, folder=None, stdin=b"", **variables):
    """Runs a command line that begins with `rowpipe` or `rowpiped`."""
    program, *arguments = shlex.split(line)
    return _run([BUILD / program, *arguments], folder, variables, stdin)


def run_with_library(*command, **variables):
    """Runs a compiler, or a program that loads librowpipe and so needs any sanitizer's runtime that Python has."""
    kept = {name: os.environ[name] for name in ("LD_PRELOAD", "ASAN_OPTIONS") if name in os.environ}
    return _run(command, None, variables if command[0] == "cc" else kept | variables)


class Daemon(contextlib.AbstractContextManager):
    """rowpiped with just these flags. `addresses` has those that it listens on, by their transport.

    A `listener` is passed to it as systemd passes one.
    """

    def __init__(self, flags, folder=None, listener=None, **variables):
        self._runtime = short_folder()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it outlives the process, for log())
        self.runtime_dir = self._runtime.name
        activation = ["sh", "-c", 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0 </dev/null', "sh"] if listener else []
        self.process = subprocess.Popen(
            [*activation, BUILD / "rowpiped", *shlex.split(flags.replace("$XDG_RUNTIME_DIR", self.runtime_dir))],
            cwd=folder,
            env=environment(XDG_RUNTIME_DIR=self.runtime_dir, **variables),
            stdin=listener or subprocess.DEVNULL,
            stderr=self._log,
        )
        self.wait_until(lambda: "ready on" in self.log())
        self.addresses = {kind: address for address, kind in re.findall(r'listening on ((\w+):[^"\n]+)', self.log())}

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_S
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.process.kill()
                raise AssertionError(f"rowpiped has ended or hung:\n{self.log()}")
            time.sleep(0.002)

    def log(self):
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode()

    def __exit__(self, *exception):
        with self._runtime:
            self.process.terminate()
            try:
                assert self.process.wait(TIMEOUT_S) == 0, self.log()
            finally:
                self.process.kill()


def plain_daemon():
    listen = "--listen unix:$XDG_RUNTIME_DIR/socket --listen tcp:127.0.0.1:0 --listen http:127.0.0.1:0"
    return Daemon(f"--device cpu {listen}")
