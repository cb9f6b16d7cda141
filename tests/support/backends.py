"""The ways in which a job can be computed: the GPU's two kernels, and the CPU's instruction sets."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

from support.programs import BUILD, Daemon


def why_no_gpu() -> str | None:
    """Asks the machine and never the daemon, so that a GPU that fails to start is a failure and not a skip."""
    if not any(Path(node).exists() for node in ("/dev/nvidiactl", "/dev/dxg")):
        return "this machine has no NVIDIA GPU"
    if not (BUILD / "rowpipe-cuda.so").exists():
        return "the CUDA device is not built"
    return None


def is_built(instruction_set: str) -> bool:
    """By meson's record of its options. A bundle has none, and is taken to be whole."""
    record = BUILD / "meson-info/intro-buildoptions.json"
    if instruction_set == "scalar" or not record.exists():
        return True
    options = {option["name"]: option["value"] for option in json.loads(record.read_text())}
    return instruction_set in options["instruction_sets"]


@dataclass(frozen=True)
class Backend:
    name: str
    device: str
    settings: str
    processor_flags: tuple[str, ...] = ()

    def why_missing(self) -> str | None:
        if self.device == "cuda":
            return why_no_gpu()
        if not is_built(instruction_set := self.name.removeprefix("cpu-")):
            return f"this build leaves out {instruction_set}"
        present = Path("/proc/cpuinfo").read_text().split()
        return next((f"this processor lacks {flag}" for flag in self.processor_flags if flag not in present), None)

    def start(self, **settings: object) -> Daemon:
        return Daemon("--device", self.device, *(f"--set={each}" for each in self.settings.split()), **settings)


BACKENDS = (
    Backend("cuda-fused", "cuda", "cuda.fused=yes"),
    Backend("cuda-tiles", "cuda", "cuda.fused=no cuda.shared_memory=64KiB"),  # as much as Turing has
    Backend("cpu-avx512", "cpu", "cpu.isa=avx512", ("avx512f", "avx512dq", "avx512bw", "avx512vl")),
    Backend("cpu-avx2", "cpu", "cpu.isa=avx2", ("avx2", "fma")),
    Backend("cpu-baseline", "cpu", "cpu.isa=baseline"),
    Backend("cpu-scalar", "cpu", "cpu.isa=scalar"),
)
