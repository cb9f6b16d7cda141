"""An input that is cut short or written over while it is read gives no result. One that grows gets a note."""

import ctypes
import gzip
import io
import os
import resource
import subprocess
import wave
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile

from support.files import npy, samples, save_hdf5
from support.programs import BUILD, environment

ROWS = samples((200, 300), "i2")


def save_wav(file, rows):
    with wave.open(file, "wb") as opened:
        opened.setparams((1, 2, 8000, 0, "NONE", ""))
        opened.writeframes(rows.tobytes())


SAVERS = {
    "npy": np.save,
    "gzip": lambda file, rows: file.write(gzip.compress(npy(rows))),
    "npz": np.savez,
    "hdf5": lambda file, rows: save_hdf5(file, rows, chunks=(10, 300), maxshape=(None, 300)),
    "mat4": lambda file, rows: scipy.io.savemat(file, {"x": rows}, format="4"),
    "mat5": lambda file, rows: scipy.io.savemat(file, {"x": rows}),
    "tiff": tifffile.imwrite,
    "wav": save_wav,
    "text": lambda file, rows: np.savetxt(file, rows, "%d"),
}


def saved(kind, rows):
    SAVERS[kind](file := io.BytesIO(), rows)
    return file.getvalue()


def write_old(path, content):
    """As if long ago, since a file system's clock may tick more slowly than a test runs."""
    path.write_bytes(content)
    os.utime(path, (1e9, 1e9))


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.fixture
def run_and_change(run, tmp_path):
    """Calls `change` once the files are open, while the command waits for its last operand, which is a pipe."""

    def run_and_change(change, chain, *words, **options):
        os.mkfifo(gate := tmp_path / "gate")

        def change_and_release():
            with open(gate, "wb") as pipe:
                change()
                pipe.write(npy(np.float32(0)))

        with ThreadPoolExecutor() as pool:
            changed = pool.submit(change_and_release)
            done = run(f"add @zero | {chain}", *words, "--with", "zero=gate", **options)
            with open(os.open(gate, os.O_RDONLY | os.O_NONBLOCK)):  # in case the command never opened it
                changed.result()
        return done

    return run_and_change


def assert_refused(done, tmp_path, cause):
    assert done.returncode == 2 and f"{cause} while it was being read" in done.stderr, done.stderr
    assert not done.stdout and not (tmp_path / "out.npy").exists()


@pytest.mark.parametrize("kind", SAVERS)
def test_a_file_that_is_cut_short(run_and_change, tmp_path, kind):
    (path := tmp_path / "in").write_bytes(saved(kind, ROWS))
    assert_refused(run_and_change(lambda: cut(path), "abs", "in", "-o", "out.npy"), tmp_path, "in was cut off")


@pytest.mark.parametrize("name", ["link", "virtual"])
def test_a_linked_file_that_is_cut_short(run_and_change, tmp_path, name):
    with h5py.File(path := tmp_path / "frames.h5", "w") as frames, h5py.File(tmp_path / "in", "w") as master:
        layout = h5py.VirtualLayout(ROWS.shape, ROWS.dtype)
        layout[:] = h5py.VirtualSource(frames.create_dataset("x", data=ROWS))
        master.create_virtual_dataset("virtual", layout)
        master["link"] = h5py.ExternalLink("frames.h5", "x")
    done = run_and_change(lambda: cut(path), "abs", f"in#{name}", "-o", "out.npy")
    assert_refused(done, tmp_path, "frames.h5 was cut off")


def info_with_change_once_mapped(path, change, mapped):
    """Steps `rowpipe info` from one system call to the next, and calls `change` once it has mapped such a file."""
    ptrace = ctypes.CDLL(None).ptrace
    trace_me, detach, to_next_call = 0, 17, 24
    with subprocess.Popen(
        [BUILD / "rowpipe", "info", path],
        preexec_fn=lambda: ptrace(trace_me, 0, None, None),
        stderr=subprocess.PIPE,
        text=True,
        env=environment() | {"TMPDIR": str(path.parent)},
    ) as process:
        while True:
            assert os.WIFSTOPPED(os.waitpid(process.pid, 0)[1]), "it ended without mapping the file"
            if str(path.with_name(mapped)) in Path(f"/proc/{process.pid}/maps").read_text():
                break
            ptrace(to_next_call, process.pid, None, None)
        change()
        ptrace(detach, process.pid, None, None)
        message = process.stderr.read()
    return process.returncode, message


@pytest.mark.parametrize("options", [{"format": "4"}, {}, {"do_compression": True}], ids=["v4", "v5", "v7"])
def test_a_matlab_file_that_is_cut_short_while_it_is_checked(tmp_path, options):
    scipy.io.savemat(path := tmp_path / "in.mat", {"x": ROWS, "y": ROWS[:9]}, **options)
    status, message = info_with_change_once_mapped(path, lambda: cut(path), "in.mat")
    assert status == 2 and "was cut off while it was being read" in message, message


def test_a_matlab_file_that_is_saved_again_once_its_spool_is_sized(tmp_path):
    """The new variable fits in the old file, but once unpacked does not fit in the spool."""
    scipy.io.savemat(path := tmp_path / "in.mat", {"x": ROWS}, do_compression=True)
    scipy.io.savemat(other := io.BytesIO(), {"x": np.zeros(10**6)}, do_compression=True)
    write_old(path, path.read_bytes())
    content = other.getvalue().ljust(path.stat().st_size, b"\0")
    status, message = info_with_change_once_mapped(path, lambda: path.write_bytes(content), "rowpipe-")
    assert status == 2 and "was changed while it was being read" in message, message


@pytest.mark.parametrize("kind", ["npy", "hdf5", "mat5"])
@pytest.mark.parametrize("rows", [~ROWS, np.tile(~ROWS, (2, 1))], ids=["as long", "longer"])
def test_a_file_that_is_saved_again_prints_no_result(run_and_change, tmp_path, kind, rows):
    write_old(path := tmp_path / "in", saved(kind, ROWS))
    done = run_and_change(lambda: path.write_bytes(saved(kind, rows)), "mean", "in")
    assert_refused(done, tmp_path, "in was changed")


@pytest.mark.parametrize("operand", [ROWS, ROWS[0]], ids=["streamed", "shared"])
def test_an_operand_that_is_saved_again(run_and_change, tmp_path, operand):
    np.save(tmp_path / "in.npy", ROWS)
    write_old(path := tmp_path / "dark", npy(operand))
    words = ["in.npy", "--with", "dark=dark", "-o", "out.npy"]
    done = run_and_change(lambda: path.write_bytes(npy(~operand)), "sub @dark", *words)
    assert_refused(done, tmp_path, "dark was changed")


@pytest.mark.parametrize("frame", [1, 50, 59], ids=["kept open", "opened again", "last"])
def test_a_frame_that_is_saved_again(run_and_change, tmp_path, frame):
    (tmp_path / "scan").mkdir()
    for index in range(60):
        write_old(tmp_path / f"scan/{index}.tif", saved("tiff", ROWS[:2]))
    done = run_and_change(
        lambda: (tmp_path / f"scan/{frame}.tif").write_bytes(saved("tiff", ROWS[2:4])),
        *["abs", "scan", "-o", "out.npy"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)),
    )
    assert_refused(done, tmp_path, f"scan/{frame}.tif was changed")


def test_a_longer_file_of_sparse_counts_that_is_saved_over_the_input(run_and_change, tmp_path):
    counts = (np.random.default_rng(1).random((2500, 1000)) < 0.0005).astype("u1")
    np.save(path := tmp_path / "in.npy", counts[:1000])
    done = run_and_change(lambda: np.save(path, counts[1000:]), "sum | total", "in.npy")
    assert_refused(done, tmp_path, "in.npy was changed")


@pytest.mark.parametrize("row", [0, -1])
def test_longer_raw_data_that_differs_only_at_one_end(run_and_change, tmp_path, row):
    ROWS.tofile(path := tmp_path / "in")
    (other := ROWS.copy())[row] += 1
    words = ["in", "--shape", "200x300", "--dtype", "i16"]
    assert_refused(
        run_and_change(lambda: np.tile(other, (2, 1)).tofile(path), "mean", *words), tmp_path, "in was changed"
    )


def append_bytes(path):
    with open(path, "ab") as file:
        file.write(bytes(1000))


def record_more(path):
    path.write_bytes(saved("wav", np.tile(ROWS, (2, 1))))  # the same samples, after new lengths


def append_to_dataset(path):
    with h5py.File(path, "r+", locking=False) as opened:
        opened["x"].resize(2 * len(ROWS), 0)
        opened["x"][len(ROWS) :] = ~ROWS


def replace_by_renaming(path):
    path.with_name("new").write_bytes(npy(~ROWS))
    path.with_name("new").rename(path)


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("npy", append_bytes),
        ("hdf5", append_bytes),
        ("hdf5", append_to_dataset),
        ("mat5", append_bytes),
        ("text", append_bytes),
        ("tiff", lambda path: tifffile.imwrite(path, ~ROWS, append=True)),
        ("wav", record_more),
        ("npy", replace_by_renaming),
        ("npy", lambda path: path.chmod(0o400)),
    ],
)
def test_a_change_that_leaves_the_samples_alone(run_and_change, tmp_path, kind, change):
    write_old(path := tmp_path / "in", saved(kind, ROWS))
    size = path.stat().st_size
    done = run_and_change(lambda: change(path), "slice 0:", "in", "-o", "out.npy")
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy").ravel(), ROWS.ravel())
    assert ("note: in grew while it was being read" in done.stderr) == (path.stat().st_size > size)


@pytest.mark.parametrize("name", ["scan/1.tif", "dark"])
def test_a_frame_or_an_operand_that_grows_gets_a_note(run_and_change, tmp_path, name):
    (tmp_path / "scan").mkdir()
    for each in "scan/0.tif", "scan/1.tif":
        tifffile.imwrite(tmp_path / each, ROWS)
    (tmp_path / "dark").write_bytes(npy(ROWS[0]))
    done = run_and_change(lambda: append_bytes(tmp_path / name), "sub @dark", "scan", "--with", "dark=dark")
    assert done.returncode == 0 and f"note: {name} grew" in done.stderr, done.stderr
