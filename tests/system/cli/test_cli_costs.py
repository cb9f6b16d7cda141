"""What `rowpipe run` spends on a large file, in memory and in system calls."""

import os
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile

from support.files import COPY, header_of, npy_with_header
from support.programs import BUILD, environment


def write_zeros(path, shape, fortran):
    header = npy_with_header(header_of(shape=shape).replace("False", str(fortran)))
    path.write_bytes(header)
    os.truncate(path, len(header) + 4 * np.prod(shape))
    return path


def cost_of(daemon, tmp_path, shape, axis, piped=False, chain=COPY, fortran=False, write=write_zeros, stripes=None):
    """The command's peak resident bytes and its count of reads and writes, up to the last byte of its output."""
    if "VmHWM" not in Path("/proc/self/status").read_text() or not Path("/proc/self/io").exists():
        pytest.skip("this kernel does not report a process's peak memory and system calls")
    source = write(tmp_path / "zeros.npy", shape, fortran)
    feeder = subprocess.Popen(["cat", source if piped else os.devnull], stdout=subprocess.PIPE)
    words = ["run", chain, "-" if piped else source, "--axis", str(axis), "-o", "-", "--connect", daemon.address]
    if stripes:
        words += ["--stripes", str(stripes)]
    if "@" in chain:
        words += [f"--with={name}={write_zeros(tmp_path / name, shape, name == 'f')}" for name in "cf"]
    with (
        feeder,
        subprocess.Popen(
            [BUILD / "rowpipe", *words], stdin=feeder.stdout, stdout=subprocess.PIPE, env=environment()
        ) as command,
    ):
        # With more left than a pipe holds, it is still there to be asked.
        left = 4 * np.prod(shape) - 2**18
        while left > 0 and (piece := command.stdout.read(min(left, 2**20))):
            left -= len(piece)
        facts = "".join(Path(f"/proc/{command.pid}/{name}").read_text() for name in ["status", "io"])
        command.stdout.read()
    assert command.returncode == 0
    source.unlink()
    fields = {name: value.split() for name, _, value in (line.partition(":") for line in facts.splitlines())}
    return int(fields["VmHWM"][0]) * 1024, int(fields["syscr"][0]) + int(fields["syscw"][0])


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((400_000, 5), 0), ((5, 100_000, 3), 1), ((20_000, 150), 0), ((20_000, 50, 3), "0,2")],
)
def test_short_runs_do_not_cost_a_system_call_each(daemon, tmp_path, shape, axis):
    _, calls = cost_of(daemon, tmp_path, shape, axis)
    assert calls < np.prod(shape) / 1000


@pytest.mark.large
@pytest.mark.parametrize(
    ("shape_of", "axis", "piped"),
    [
        (lambda rows: (rows, 128), 1, False),
        (lambda rows: (128, rows), 0, False),
        (lambda rows: (128, rows), 0, True),
        (lambda rows: (12_800, rows // 100), 0, False),
        (lambda rows: (128, rows // 100, 100), "0,2", False),
    ],
    ids=["rows", "frames", "piped frames", "long rows across frames", "planes whose axes lie apart"],
)
@pytest.mark.parametrize("stripes", [1, 8], ids=["as on 2 cores", "as on 16 cores"])
def test_memory_does_not_grow_with_the_file(daemon, tmp_path, shape_of, axis, piped, stripes):
    small, _ = cost_of(daemon, tmp_path, shape_of(32_000), axis, piped, stripes=stripes)
    large, _ = cost_of(daemon, tmp_path, shape_of(320_000), axis, piped, stripes=stripes)
    assert large < small + 8 * 2**20
    assert large < 64 * 2**20


def write_tiff(path, shape, _):
    tifffile.imwrite(path, shape=shape, dtype="f4")
    return path


def write_hdf5(path, shape, is_matlab):
    with h5py.File(path, "w", userblock_size=512) as file:
        dataset = file.create_dataset("a", data=np.zeros(shape[::-1] if is_matlab else shape, "f4"), chunks=True)
        dataset.attrs["MATLAB_class"] = np.bytes_("single")
    with path.open("r+b") as raw:
        raw.write(b"MATLAB 7.3".ljust(124) + b"\0\2IM" if is_matlab else b"")
    return path


@pytest.mark.large
@pytest.mark.parametrize(
    ("write", "fortran"), [(write_tiff, False), (write_hdf5, False), (write_hdf5, True)], ids=["TIFF", "HDF5", "v7.3"]
)
def test_a_stack_of_100_mb_is_not_held_in_memory(daemon, tmp_path, write, fortran):
    peak, _ = cost_of(daemon, tmp_path, (128, 500, 400), 0, fortran=fortran, write=write)
    assert peak < 80 * 2**20


@pytest.mark.parametrize("shape", [(100_000, 3, 5), (3, 100_000, 5), (3, 5, 2, 50_000)])
def test_changing_order_does_not_cost_a_system_call_for_each_short_run(daemon, tmp_path, shape):
    _, calls = cost_of(daemon, tmp_path, shape, -1, chain="stencil 1,1", fortran=True)
    assert calls < np.prod(shape) / 200


def test_planes_with_an_axis_between_theirs_and_one_after_move_in_long_runs(daemon, tmp_path):
    _, calls = cost_of(daemon, tmp_path, shape := (90, 2, 90, 300), "0,2")
    assert calls < np.prod(shape) / 200


@pytest.mark.large
@pytest.mark.parametrize(("chain", "fortran"), [("add @c | add @f", False), ("stencil 1,1", True)])
def test_memory_does_not_grow_with_operands_or_a_change_of_order(daemon, tmp_path, chain, fortran):
    small, large = (cost_of(daemon, tmp_path, (n, 400, 128), 2, chain=chain, fortran=fortran)[0] for n in [80, 640])
    assert large < small + 8 * 2**20
    assert large < 80 * 2**20
