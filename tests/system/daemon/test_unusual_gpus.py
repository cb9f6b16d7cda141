"""A GPU that cannot be used is never passed over in silence, and one without memory pools can be used."""

import json
import re
import shutil
import subprocess

import numpy as np
import pytest

from support import programs
from support.cases import LINE_JOB, check
from support.library import Connection
from support.marks import needs_gpu
from support.programs import BUILD, TIMEOUT_S, Daemon, environment, run_rowpipe
from support.signals import fringes, noise

STARTS, STUB, NO_DEVICE, MISMATCHED_KERNEL_MODULE = 0, 34, 100, 803  # what cuInit returns
OLD_DRIVER = """
int cuInit(unsigned flags) { return STATUS; }
int cuDriverGetVersion(int *version) { *version = 10020; return 0; }
"""


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Sets up a copy of the programs with no CUDA module, and a driver for CUDA 10.2."""

    def set_up(status=STARTS):
        command = ["cc", "-shared", "-fPIC", f"-DSTATUS={status}", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
        subprocess.run(command, input=OLD_DRIVER, text=True, check=True, timeout=TIMEOUT_S, env=environment())
        monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=":")
        for name in ("rowpipe", "rowpiped"):
            shutil.copy(BUILD / name, tmp_path)
        (tmp_path / "lib").symlink_to(BUILD / "lib")  # where a bundle has its libraries
        monkeypatch.setattr(programs, "BUILD", tmp_path)
        return tmp_path

    return set_up


def notes_of_a_job(folder, **variables):
    np.save(folder / "in.npy", np.array([[1, 3], [5, 7]], "f4"))
    done = run_rowpipe(
        "run", "mean", "in.npy", "-o", "out.npy", "--json", runtime_dir=folder, cwd=folder, env=variables
    )
    assert done.returncode == 0, done.stderr
    assert np.load(folder / "out.npy").ravel().tolist() == [2, 6]
    notes = re.findall(r"(?m)^note: .*", done.stderr)
    assert len(json.loads(done.stdout).get("notes", [])) == len(notes)
    return notes


def notes_from_a_running_daemon(folder, device="auto"):
    with Daemon("--device", device) as daemon:
        return notes_of_a_job(folder, ROWPIPE_ADDRESS=daemon.address)


@pytest.mark.parametrize("ask", [notes_of_a_job, notes_from_a_running_daemon], ids=["private", "running"])
@pytest.mark.parametrize(
    ("module", "reason"),
    [
        ("missing", "there is no rowpipe-cuda.so"),
        ("damaged", "cannot load the CUDA device: .*too short"),
        ("built", r"driver is for CUDA 10\.2, and this build needs CUDA 1\d"),
    ],
)
def test_a_job_says_why_the_gpu_is_not_used(machine, ask, module, reason):
    folder = machine()
    if module == "damaged":
        (folder / "rowpipe-cuda.so").write_bytes(b"\x7fELF")
    if module == "built":
        if not (BUILD / "rowpipe-cuda.so").exists():
            pytest.skip("the CUDA device is not built")
        (folder / "rowpipe-cuda.so").symlink_to(BUILD / "rowpipe-cuda.so")
    (note,) = ask(folder)
    assert re.search(f"on the CPU.*{reason}", note)


@pytest.mark.parametrize(("status", "count"), [(NO_DEVICE, 0), (STUB, 0), (MISMATCHED_KERNEL_MODULE, 1)])
def test_the_driver_decides_whether_there_is_a_gpu(machine, status, count):
    assert len(notes_of_a_job(machine(status))) == count


def test_a_daemon_that_was_given_the_cpu_is_quiet(machine):
    assert notes_from_a_running_daemon(machine(), "cpu") == []


@needs_gpu
def test_a_card_that_the_build_has_no_code_for_is_named_with_its_architecture(monkeypatch, tmp_path):
    """Together, these leave the driver neither machine code nor PTX."""
    for name in ("CUDA_FORCE_PTX_JIT", "CUDA_DISABLE_PTX_JIT", "CUDA_CACHE_DISABLE"):
        monkeypatch.setenv(name, "1")
    (note,) = notes_from_a_running_daemon(tmp_path)
    assert re.search(r"has architecture \d+, and this build has -Dgpu_architectures=\d+", note)


@needs_gpu
def test_a_gpu_without_memory_pools_runs_tables_operands_and_long_rows(monkeypatch):
    monkeypatch.setenv("ROWPIPE_CUDA_POOLS", "no")
    with Daemon("--device", "cuda", cuda_memory="64MiB", cuda_streams=3) as daemon, Connection(daemon.address) as pipe:
        assert "no memory pools" in daemon.device
        check(pipe, LINE_JOB, fringes(6000, 128), route="shared", chunk_rows=500)
        check(pipe, "window hann | rfft", noise((40, 128)))
        check(pipe, "mul @gain", noise((40, 128)), operands={"gain": noise((1, 128), seed=1)[0]})
        check(pipe, "linfit", noise((6, 3_000_000)), route="shared")
