"""A large file, which several threads read into shared memory."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile

from support.faults import HANG, arm
from support.files import save_hdf5
from support.library import Connection
from support.programs import BUILD, TIMEOUT_S, environment
from support.row_jobs import STENCIL, stencil_of

pytestmark = pytest.mark.engine

THREADS = 4
STACK = np.random.default_rng(5).integers(0, 4096, (24, 601, 590), "u2")  # just over the 16 MiB at which they begin


SAVERS = {
    "in.npy": np.save,
    "swapped.npy": lambda path, array: np.save(path, array.astype(">u2")),
    "in.npz": np.savez,
    "in.raw": lambda path, array: array.tofile(path),
    "in.tif": lambda path, array: tifffile.imwrite(path, array, photometric="minisblack"),
    "in.h5": save_hdf5,
}


@pytest.fixture(scope="module", params=[0, 2])
def axis(request):
    return request.param


@pytest.fixture(scope="module")
def stencilled(axis):
    return stencil_of(STACK.astype("f4"), axis)


@pytest.fixture
def run_on_threads(command, tmp_path, axis):
    def run(chain, name, *flags):
        done = command("run", chain, name, "--axis", axis, "-o", "out.npy", "--stripes", THREADS, "--json", *flags)
        times = json.loads(done.stdout)["time_ms"]
        assert 0 < times["read"] < times["total"]
        return np.load(tmp_path / "out.npy")

    return run


@pytest.mark.parametrize("name", SAVERS)
def test_each_format_is_read_with_a_halo(run_on_threads, stencilled, tmp_path, name):
    SAVERS[name](tmp_path / name, STACK)
    flags = ["--shape", "x".join(map(str, STACK.shape)), "--dtype", "u16"] if name == "in.raw" else []
    assert np.array_equal(run_on_threads(STENCIL, name, *flags), stencilled)


def test_an_operand_is_read_beside_the_input(run_on_threads, tmp_path, axis):
    np.save(tmp_path / "in.npy", STACK)
    np.save(tmp_path / "dark.npy", STACK[::-1])
    result = run_on_threads(f"sub @dark | {STENCIL}", "in.npy", "--with", "dark=dark.npy")
    assert np.array_equal(result, stencil_of(STACK.astype("f4") - STACK[::-1], axis))


def readers_of(command):
    return [path for path in Path(f"/proc/{command.pid}/task").glob("*/comm") if path.read_text() == "rowpipe-read\n"]


class HeldCommand:
    """A command whose threads have begun on in.npy, and whose daemon's device hangs. A link names that daemon."""

    def __init__(self, start_daemon, folder, runtime_dir):
        self.start_daemon, self.link = start_daemon, Path(runtime_dir, "link")
        self.source, self.target = folder / "in.npy", folder / "out.npy"
        np.save(self.source, STACK)
        os.utime(self.source, (0, 0))
        self.target.write_bytes(b"older")
        self.daemon = start_daemon(faulty=True, engine_chunk="128KiB")
        self.link.symlink_to(self.daemon.socket_path)
        arm(self.daemon, HANG)
        words = "run", "mul 2", self.source, "-o", self.target, "--stripes", THREADS, "--connect", f"unix:{self.link}"
        self.process = subprocess.Popen(
            [BUILD / "rowpipe", *map(str, words)],
            env=environment(),
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def replace_daemon(self, **settings):
        self.link.unlink()
        self.link.symlink_to(self.start_daemon(**settings).socket_path)
        self.daemon.kill()

    def end(self):
        """Its exit status and its messages. It must leave no file of its own."""
        errors = self.process.communicate(timeout=TIMEOUT_S)[1]
        assert sorted(os.listdir(self.target.parent)) == ["in.npy", "out.npy"]
        return self.process.returncode, errors


@pytest.fixture
def held(start_daemon, tmp_path, runtime_dir):
    command = HeldCommand(start_daemon, tmp_path, runtime_dir)
    with command.process:
        try:
            while len(readers_of(command.process)) < THREADS:
                assert command.process.poll() is None, command.process.stderr.read()
                time.sleep(0.001)
            yield command
        finally:
            command.process.kill()
            command.daemon.kill()


def test_ctrl_c_leaves_the_older_file(held):
    held.process.send_signal(signal.SIGINT)
    assert held.end()[0] == -signal.SIGINT and held.target.read_bytes() == b"older"


@pytest.mark.parametrize("chunk", ["64KiB", "4MiB"])
def test_they_start_again_for_a_daemon_with_other_chunks(held, chunk):
    held.replace_daemon(engine_chunk=chunk)
    status, errors = held.end()
    assert status == 0, errors
    assert np.array_equal(np.load(held.target), 2 * STACK)


def write_over(path):
    with path.open("r+b") as file:
        file.seek(STACK.nbytes // 2)
        file.write(b"other")


@pytest.mark.parametrize(
    ("change", "cause"), [(lambda path: os.truncate(path, STACK.nbytes // 2), "cut off"), (write_over, "changed")]
)
def test_a_change_in_mid_file_is_found(held, change, cause):
    change(held.source)
    held.replace_daemon()
    status, errors = held.end()
    assert status == 2 and f"in.npy was {cause} while it was being read" in errors
    assert held.target.read_bytes() == b"older"


def test_the_shared_memory_does_not_grow_with_the_file(start_daemon, tmp_path):
    def shared_bytes(rows):
        source, daemon = tmp_path / f"{rows}.npy", start_daemon(faulty=True)
        np.lib.format.open_memmap(source, "w+", "f4", (rows, 128))  # all a hole, so it takes no room
        arm(daemon, HANG)
        words = [BUILD / "rowpipe", "run", "total", source, "--stripes", "8", "--connect", daemon.address]
        with Connection(daemon.address) as watcher, subprocess.Popen(words, env=environment()) as command:
            while not (size := watcher.report().region_bytes) and command.poll() is None:
                time.sleep(0.001)
            command.kill()
        daemon.kill()
        return size

    assert 0 < shared_bytes(2**21) == shared_bytes(2**27) <= 64 * 2**20
