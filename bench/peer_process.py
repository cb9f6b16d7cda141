"""Programs that get ready side by side, which is their slow part, and then measure one at a time."""

import contextlib
import json
import subprocess
import sys
import tempfile
from typing import Any

from bench import hardware
from support.programs import ROOT, TIMEOUT_S, environment

READY = "ready\n"


def await_start() -> None:
    """The program's side. Its last line of output must be JSON."""
    print(READY, end="", flush=True)
    sys.stdin.readline()


class PeerProcess(contextlib.ExitStack[None]):
    """`python -m MODULE ARGUMENT...`, which starts at once."""

    def __init__(self, *words: object) -> None:
        super().__init__()
        self._words = [str(word) for word in words]
        self._errors = self.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115 (this is its context)
        process = subprocess.Popen(
            [sys.executable, "-m", *self._words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            cwd=ROOT,
            env=environment(OMP_NUM_THREADS=str(len(hardware.cores()))),
        )
        self._process, self._is_ready = self.enter_context(process), False
        self.callback(process.kill)

    def await_readiness(self) -> None:
        assert self._process.stdout
        self._is_ready = self._is_ready or READY in self._process.stdout

    def answer(self) -> Any:
        self.await_readiness()
        printed, _ = self._process.communicate("\n", TIMEOUT_S)
        if status := self._process.returncode:
            self._errors.seek(0)
            raise RuntimeError(f"{' '.join(self._words)} exited with {status}:\n{self._errors.read()[-2000:]}")
        return json.loads(printed.splitlines()[-1])
