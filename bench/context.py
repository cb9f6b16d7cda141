"""What the sections of one run share. Each part is made when it is first needed, and fails alone."""

import contextlib
import functools
import importlib.util
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench import hardware
from bench.peer_process import PeerProcess
from bench.workload import FULL_ROWS, Workload, line_job
from support.programs import BUILD, ROOT, TIMEOUT_S, Daemon, environment


def json_from(*command: object, **variables: str) -> Any:
    """Runs a program whose last line of output is JSON."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words, capture_output=True, text=True, cwd=ROOT, env=environment(**variables), timeout=TIMEOUT_S
    )
    if done.returncode:
        raise RuntimeError(f"{' '.join(words)} exited with {done.returncode}:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


class Context(contextlib.ExitStack[None]):
    def __init__(self, device: str, rows: int, *, with_peers: bool) -> None:
        super().__init__()
        self.device, self.rows, self.with_peers = device, rows, with_peers
        self.duration_s = 0.5 if rows == FULL_ROWS else 0.03  # of whatever runs against the clock
        self.failures: list[str] = []
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="rowpipe-bench-")))

    @contextlib.contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """Records a failure or a wrong result, and lets the run go on."""
        try:
            yield
        except Exception as failure:
            self.failures.append(f"{what}: {type(failure).__name__}: {failure}")
            print(f"\nFAILED {self.failures[-1]}", flush=True)

    def start_daemon(self, *arguments: object) -> Daemon:
        return Daemon("--device", self.device, *arguments)

    @functools.cached_property
    def daemon(self) -> Daemon:
        """For the sections that need no new one. It stays until the run's end, and costs nothing while it is idle."""
        return self.enter_context(self.start_daemon())

    @functools.cached_property
    def line_job(self) -> Workload:
        return line_job(self.rows)

    @functools.cached_property
    def matrix_file(self) -> Path:
        self.line_job.input().tofile(self.folder / "matrix.raw")
        return self.folder / "matrix.raw"

    def _check_file(self, path: Path) -> None:
        self.line_job.check(np.fromfile(path, np.float32).reshape(-1, 3))
        path.unlink()

    @functools.cached_property
    def gpu_limits(self) -> dict[str, Any]:
        """What gpu-limits measured. The fused kernel's time is there only if its result was right."""
        limits: dict[str, Any] = {}
        with self.attempt("gpu-limits"):
            limits = json_from(BUILD / "gpu-limits", self.matrix_file, self.folder / "fused.raw")
            fused_us = limits.pop("fused_us")
            self._check_file(self.folder / "fused.raw")
            limits["fused_us"] = fused_us
        return limits

    def _contest(self, device: str, modules: Iterable[str]) -> dict[str, float]:
        times: dict[str, float] = {}
        with contextlib.ExitStack() as stack:
            rivals = {
                module: stack.enter_context(PeerProcess("bench.peers", module, device, self.matrix_file, self.folder))
                for module in modules
                if importlib.util.find_spec(module)
            }
            for rival in rivals.values():
                rival.await_readiness()
            for module, rival in rivals.items():
                with self.attempt(f"{module} on {device}"):
                    for way, time in rival.answer().items():
                        self._check_file(self.folder / f"{way}.raw")
                        times[way] = time
        return times

    def peer(self, module: str, device: str) -> dict[str, float]:
        """A library's checked times in ms, by the way that it was used. It runs alone, in a process of its own."""
        return self._contest(device, [module])

    def chain_peer(self, module: str, names: Iterable[str]) -> dict[str, float]:
        """A library's checked times in ms, by chain. It runs alone, in a process of its own."""
        times: dict[str, float] = {}
        if importlib.util.find_spec(module) is None:
            print(f"\nSkipped the comparison with {module}: it is not installed")
            return times
        with self.attempt(module):
            command = sys.executable, "-m", "bench.chain_peers", module, self.rows, *names
            for name, answer in json_from(*command, OMP_NUM_THREADS=str(len(hardware.cores()))).items():
                with self.attempt(f"{name} in {module}"):
                    if isinstance(answer, str):
                        raise RuntimeError(answer)
                    times[name] = answer
        return times

    def peers(self, device: str, *modules: str) -> dict[str, float]:
        return self._contest(device, modules if self.with_peers else ())

    @functools.cached_property
    def gpu_peers(self) -> dict[str, float]:
        return self.peers("cuda", "cupy", "torch", "jax")
