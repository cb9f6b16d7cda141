"""Starts the built programs, for the tests and the benchmark.

ROWPIPE_BUILD names the build folder, and ROWPIPE_LIBRARY a librowpipe from another. ROWPIPE_TEST_WRAPPER is a command
that every daemon with a GPU runs under, such as `compute-sanitizer --tool memcheck --error-exitcode 9`.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("ROWPIPE_BUILD", "build")
LIBRARY = ROOT / os.environ.get("ROWPIPE_LIBRARY", BUILD / "librowpipe.so")
DATA = ROOT.parent / "shared" / "data"
WRAPPER = shlex.split(os.environ.get("ROWPIPE_TEST_WRAPPER", ""))
TIMEOUT_S = 120  # only a hang takes this long, even under a sanitizer on a busy machine

# For the Python package, here and in every child: it is used from the tree, where no library lies beside it.
os.environ["ROWPIPE_LIBRARY"] = str(LIBRARY)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT / "client/python"), os.environ.get("PYTHONPATH")]))


def environment(**additions: str) -> dict[str, str]:
    """For a child. It gets neither the user's daemon, nor what lets Python load a sanitized library."""
    dropped = ("LD_PRELOAD", "ASAN_OPTIONS", "ROWPIPE_ADDRESS", "ROWPIPE_TOKEN", "ROWPIPE_CA_FILE")
    kept = {name: value for name, value in os.environ.items() if name not in dropped}
    return kept | {"ASAN_OPTIONS": f"suppressions='{ROOT}/tests/support/asan_suppressions.txt'"} | additions


def short_folder() -> tempfile.TemporaryDirectory[str]:
    """A private folder whose path leaves room for a socket's name, wherever TMPDIR points."""
    return tempfile.TemporaryDirectory(prefix="rowpipe-", dir="/tmp")


def run_rowpipe(*arguments: object, runtime_dir: str | Path, **options) -> subprocess.CompletedProcess:
    """Runs the command line. Output is captured, as text unless the input is bytes."""
    defaults = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "text": not isinstance(options.get("input"), bytes),
        "timeout": TIMEOUT_S,
    }
    if options.pop("capture_output", True) is False:
        defaults |= {"stdout": None, "stderr": None}
    if "input" not in options:
        defaults["stdin"] = subprocess.DEVNULL
    options["env"] = environment(XDG_RUNTIME_DIR=str(runtime_dir)) | options.get("env", {})
    return subprocess.run([BUILD / "rowpipe", *map(str, arguments)], **defaults | options)


def children_of(pid: int) -> dict[str, int]:
    """The ids of a process's children, by their names."""
    children = {}
    for path in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):  # it has ended meanwhile
            status = path.read_text(errors="replace")
            if f"\nPPid:\t{pid}\n" in status:
                children[status.partition("\n")[0].removeprefix("Name:\t")] = int(path.parent.name)
    return children


class Daemon:
    """A private rowpiped, ready for jobs on a Unix socket and a loopback TCP port.

    `Daemon("--device", "cuda", engine_pool="8MiB")` adds `--set engine.pool=8MiB`. The device is the CPU unless
    the arguments name another. With `faulty=True` it is the build whose device fails on a signal.
    """

    def __init__(self, *arguments: object, faulty: bool = False, **settings: object) -> None:
        self._folder = short_folder()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it outlives the process, for log())
        self._stopped = False
        self.socket_path = Path(self._folder.name) / "socket"
        self.address = f"unix:{self.socket_path}"

        words = [str(argument) for argument in arguments]
        if "--device" not in words:
            words += ["--device", "cpu"]
        # compute-sanitizer fails a program that never calls CUDA.
        wrapper = WRAPPER if re.search("cuda|auto", words[words.index("--device") + 1]) else []
        for name, value in ({"daemon_drain": 0.01} | settings).items():
            words += ["--set", f"{name.replace('_', '.', 1)}={value}"]
        program = BUILD / ("rowpiped-faulty" if faulty else "rowpiped")
        self.process = subprocess.Popen(
            [*wrapper, program, "--listen", self.address, "--listen", "tcp:127.0.0.1:0", *words],
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            env=environment(),
            close_fds=False,  # lets Python use posix_spawn: under ThreadSanitizer, a fork takes a tenth of a second
        )
        self.pid = self.process.pid
        try:
            self.device = self.wait_for_log(r'ready on ([^"\n]*)["\n]')[1]
            self.tcp_address = self.listening_on("tcp")
            if wrapper:
                self.pid = self._reported_pid()
        except BaseException:
            self.kill()
            raise

    def _reported_pid(self) -> int:
        from support.library import Connection  # which imports this module

        with Connection(self.address) as connection:
            return connection.report().pid

    def __enter__(self) -> Daemon:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def log(self) -> str:
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def wait_for_log(self, pattern: str, times: int = 1) -> re.Match[str]:
        deadline = time.monotonic() + TIMEOUT_S
        while True:
            may_yet = self.running and time.monotonic() < deadline
            if len(matches := list(re.finditer(pattern, self.log()))) >= times:
                return matches[times - 1]
            assert may_yet, f"rowpiped (exit status {self.process.poll()}) never logged {pattern!r}:\n{self.log()}"
            time.sleep(0.002)

    def listening_on(self, scheme: str) -> str:
        """The address of its first listener of this kind, with the port that it was given."""
        return self.wait_for_log(rf'listening on ({scheme}:[^"\n]+)["\n]')[1]

    def memory_bytes(self, field: str = "VmRSS") -> int:
        """One of the sizes in /proc/PID/status."""
        match = re.search(rf"^{field}:\s*(\d+) kB", Path(f"/proc/{self.pid}/status").read_text(), re.MULTILINE)
        assert match, f"this kernel does not report {field}"
        return int(match[1]) * 1024

    def cpu_seconds(self) -> float:
        """The processor time of all its threads."""
        clock = ctypes.c_int()
        assert ctypes.CDLL(None).clock_getcpuclockid(self.pid, ctypes.byref(clock)) == 0
        return time.clock_gettime(clock.value)

    def stop(self) -> None:
        """Ends it as a service manager would. A sanitizer's report, which changes the exit status, fails here."""
        if self._stopped:
            return
        if self.running:
            os.kill(self.pid, signal.SIGTERM)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(TIMEOUT_S)
        self.kill()
        assert self.process.returncode == 0, f"rowpiped ended with status {self.process.returncode}:\n{self.log()}"

    def kill(self) -> None:
        """Ends it at once, as a crash would. No clean exit is expected of it afterwards."""
        self._stopped = True
        if self.running:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
            self.process.kill()
            self.process.wait()
        self._folder.cleanup()
