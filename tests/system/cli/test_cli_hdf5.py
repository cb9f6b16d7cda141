"""`rowpipe` reads from HDF5 what h5py reads, refuses what is damaged, and writes for h5py."""

import ctypes
import errno
import fcntl
import io
import json
import os
import platform
import resource
import shutil
import struct
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest

from support.files import COPY, numbered, read_with_notes

ROWS = np.arange(24, dtype="f4").reshape(4, 6)


@pytest.fixture
def save(tmp_path):
    def save(data=None, **options):
        with h5py.File(tmp_path / "in.h5", "w") as file:
            file.create_dataset("x", data=data, **options)
        return tmp_path / "in.h5"

    return save


@pytest.mark.parametrize("dtype", ["?", "i1", ">u2", "<i8", "<f2", ">f2", ">f8", "<c8", ">c16"])
def test_types(save, read, dtype):
    data = ((ROWS - 3) * (1 + 2j) if "c" in dtype else ROWS if "u" in dtype else ROWS - 3).astype(dtype)
    np.testing.assert_array_equal(read(save(data)), data)


@pytest.mark.parametrize(
    ("shape", "axis", "options"),
    [
        ((7, 300, 200), 0, {}),
        ((700, 500), 1, {"chunks": (33, 70), "compression": "gzip", "shuffle": True, "fletcher32": True}),
        ((700, 500), 1, {"chunks": (33, 70), "compression": "gzip", "shuffle": True}),
        ((1001,), 0, {"chunks": (100,), "compression": "gzip"}),
        ((3, 700, 500), 0, {"chunks": (1, 64, 64), "compression": 1}),
        ((5, 3), 1, {"chunks": (64, 64), "maxshape": (None, None), "compression": 1}),
        ((3, 5, 9000), 1, {"chunks": (2, 3, 4)}),  # too many chunks for one block, so it is spooled
        ((70001, 65), 1, {"chunks": (70001, 2)}),  # columns, in two blocks and two slabs
        ((0, 6), 1, {}),
    ],
)
def test_layouts(save, read, shape, axis, options):
    data = numbered(shape)
    result = read(save(data, **options), "--axis", axis)
    assert result.shape == shape and np.array_equal(result, data)


def test_a_user_block_and_a_pipe(run, read, tmp_path):
    with h5py.File(tmp_path / "far", "w", userblock_size=8192) as file:
        file["a/b"] = ROWS
    np.testing.assert_array_equal(read("far#a/b"), ROWS)
    with h5py.File(content := io.BytesIO(), "w", userblock_size=512, libver=("v110", "v110")) as file:
        file.create_dataset("x", data=ROWS, compression="gzip")
    done = run(COPY, "-", "-o", "-", input=content.getvalue())
    np.testing.assert_array_equal(np.load(io.BytesIO(done.stdout)), ROWS)


def test_what_a_file_holds(rowpipe, read, refused, save, tmp_path):
    other = save(ROWS)
    (tmp_path / "bare").write_bytes(ROWS.tobytes())
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file["g/rows"], file["scalar"], file["text"] = ROWS, 2.5, "words"
        file["g/hard"], file["g/soft"] = file["g"], h5py.SoftLink("/g")
        file["alias"], file["lost"] = h5py.SoftLink("/g/rows"), h5py.SoftLink("/lost")
        file["outside"], file["detour"] = h5py.ExternalLink(other, "/x"), h5py.SoftLink("/outside")
        file["table"], file["null"] = np.zeros(3, "f4,f4"), h5py.Empty("f4")
        file.create_dataset("unwritten", (4, 6), "f4")
        file.create_dataset("external", (4, 6), "f4", external=[(tmp_path / "bare", 0, 96)])
        layout = h5py.VirtualLayout((4, 6), "f4")
        layout[:] = h5py.VirtualSource(other, "x", (4, 6))
        file.create_virtual_dataset("virtual", layout)
    arrays = json.loads(rowpipe("info", "--json", tmp_path / "all.h5").stdout)["arrays"]
    assert {array["name"]: array.get("unreadable") or array["shape"] for array in arrays} == {
        "/alias": [4, 6],
        "/detour": [4, 6],
        "/external": "a dataset kept in raw files",
        "/g/rows": [4, 6],
        "/g/soft/rows": [4, 6],
        "/lost": "a link that loops",
        "/null": "a dataset with no shape",
        "/outside": [4, 6],
        "/scalar": [],
        "/table": "a table of records",
        "/table/f0": [3],
        "/table/f1": [3],
        "/text": "text",
        "/unwritten": "a dataset that was never written",
        "/virtual": [4, 6],
    }
    np.testing.assert_array_equal(read("all.h5#/g/soft/rows"), ROWS)
    assert "/g/rows: f32 (4, 6)" in refused("all.h5")


@pytest.mark.parametrize("what", ["a link to another file", "a link to nothing", "a virtual dataset", None])
def test_the_only_readable_array_gets_a_note_if_the_data_may_be_elsewhere(run, save, tmp_path, what):
    frames = save(ROWS)
    with h5py.File(tmp_path / "master.h5", "w") as file:
        file["theta"], file["title"] = ROWS[0], "words"
        if what == "a virtual dataset":
            layout = h5py.VirtualLayout((4, 6), "f4")
            layout[:] = h5py.VirtualSource(frames, "x", (4, 6))
            file.create_virtual_dataset("data", layout)
        elif what:
            file["data"] = h5py.ExternalLink(frames, "/x") if "file" in what else h5py.SoftLink("/lost")
    told = f"since #/data is {what}" if what == "a link to nothing" else "but the data may be #/data"
    theta, notes = read_with_notes(run, tmp_path, "master.h5")
    np.testing.assert_array_equal(theta, ROWS[0])
    assert [f"took #/theta, {told}" in note for note in notes] == [True] * bool(what)
    assert read_with_notes(run, tmp_path, "master.h5#theta")[1] == []


def test_any_path_within_the_file_leads_to_its_dataset(read, refused, save, tmp_path):
    other = save(ROWS)
    with h5py.File(tmp_path / "links.h5", "w") as file:
        file["a/rows"] = ROWS
        file["b"], file["a/up"], file["loop"] = file["a"], h5py.SoftLink("/a"), h5py.SoftLink("/loop")
        file["outside"] = h5py.ExternalLink(other, "/")
    for name in ["/b/rows", "b/up/up/rows", "/outside/x"]:
        np.testing.assert_array_equal(read(f"links.h5#{name}"), ROWS)
    assert "is a link that loops" in refused("links.h5#/loop")
    for name in ["/b/none", "/b", "/b/rows/more", ""]:
        assert f"has no array named '{name}'. It holds /a/rows" in refused(f"links.h5#{name}")


def test_a_dataset_of_a_newer_hdf5_spoils_no_other(rowpipe, read, refused, tmp_path):
    """HDF5 2.0.0 wrote ROWS as /rows, its new H5T_COMPLEX_IEEE_F32LE as /complex, and a soft link to that."""
    path = shutil.copy(Path(__file__).parent / "data/hdf5_2.0.h5", tmp_path / "new.h5")
    np.testing.assert_array_equal(read("new.h5#rows"), ROWS)
    alias, newer, rows = json.loads(rowpipe("info", "--json", path).stdout)["arrays"]
    assert rows["shape"] == [4, 6] and alias["unreadable"] == newer["unreadable"]
    if newer["unreadable"] == "an array of opaque values":
        pytest.skip("this build's HDF5 knows the type")
    assert "new.h5#complex is a dataset in a newer format than HDF5 1." in refused("new.h5#complex")
    assert "choose one as FILE#NAME" in refused("new.h5")


def test_a_damaged_dataset_spoils_no_named_one(read, refused, save):
    with h5py.File(path := save(ROWS), "a") as file:
        header = h5py.h5o.get_info(file.create_dataset("broken", data=ROWS).id).addr
    path.write_bytes(path.read_bytes()[:header] + b"?" + path.read_bytes()[header + 1 :])
    np.testing.assert_array_equal(read("in.h5#x"), ROWS)
    assert "in.h5 is damaged at /broken: bad object header" in refused("in.h5")


def fail_flock(cause):
    """Makes a seccomp filter that answers flock as a file system without locks does."""
    number = {"x86_64": 73, "aarch64": 32}[platform.machine()]
    load_number, jump_if_equal, answer, with_errno, allow = 0x20, 0x15, 0x06, 0x50000, 0x7FFF0000
    steps = [(load_number, 0, 0, 0), (jump_if_equal, 0, 1, number), (answer, 0, 0, with_errno | cause)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in [*steps, (answer, 0, 0, allow)]))
    set_no_new_privileges, set_seccomp, with_filter = 38, 22, 2
    prctl = ctypes.CDLL(None).prctl
    assert prctl(set_no_new_privileges, 1, 0, 0, 0) == 0
    assert prctl(set_seccomp, with_filter, struct.pack("HP", len(steps) + 1, ctypes.addressof(code)), 0, 0) == 0


@pytest.mark.parametrize("cause", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks(run, save, tmp_path, cause):
    done = run(COPY, save(ROWS), "-o", "out.npy", preexec_fn=lambda: fail_flock(cause))
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), ROWS)
    done = run(COPY, "in.h5", preexec_fn=lambda: fail_flock(cause), env={"HDF5_USE_FILE_LOCKING": "TRUE"})
    assert done.returncode == 2 and "in.h5 is on a file system without locks" in done.stderr


def test_only_a_writer_s_lock_is_blamed_on_a_writer(run, refused, save):
    with open(path := save(ROWS), "r+b") as writer:
        fcntl.flock(writer, fcntl.LOCK_EX)
        assert "in.h5 is being written by another program" in refused(path)
        assert run(COPY, path, env={"HDF5_USE_FILE_LOCKING": "FALSE"}).returncode == 0
    path.write_bytes(path.read_bytes()[:8] + b"\x09" + path.read_bytes()[9:])  # the superblock's version
    assert "in.h5 is in a newer format" in refused(path)


def test_unwritten_chunks_hold_the_fill_value(read, refused, tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_dataset("x", (4, 6), "f4", chunks=(1, 6), compression=1, fillvalue=7)[1] = 1
        file.create_dataset("vast", (10**12, 6), "f4", chunks=(1, 6))[1] = 1
    np.testing.assert_array_equal(read("in.h5#x")[:, 0], [7, 1, 7, 7])
    assert "only partly written" in refused("in.h5#vast")


def test_filters_and_the_limit(save, refused, monkeypatch, tmp_path):
    monkeypatch.setenv("HDF5_PLUGIN_PATH", str(tmp_path))
    assert "(number 307); put its plugin" in refused(save(np.zeros((40, 60)), **hdf5plugin.BZip2()))
    assert "compressed, and needs" in refused(save(np.zeros((40, 60)), compression="gzip"), "--limit", "1KiB")


def test_damage(save, refused):
    path = save(numbered((40, 61)), compression="gzip", chunks=(40, 61))
    whole = path.read_bytes()
    path.write_bytes(whole[:-1])
    assert "in.h5 is cut off" in refused(path)
    path.write_bytes(whole[:-100] + bytes(20) + whole[-80:])
    assert "in.h5 is damaged at /x, from sample 0" in refused(path)
    path.write_bytes(whole.replace(b"SNOD", b"????"))
    assert "in.h5 is damaged" in refused(path)
    whole = save(numbered((40, 61))).read_bytes()
    path.write_bytes(whole.replace(struct.pack("<QQ", 40, 61), struct.pack("<QQ", 10**12, 61)))
    assert "too few for f32 (1000000000000, 61)" in refused(path)


@pytest.mark.parametrize("order", "CF")
def test_writing(run, read, tmp_path, order):
    np.save(tmp_path / "in.npy", numbered((3, 8, 5)).copy(order))
    chain = "coords step=0.5 | rfft | slice 1:"
    done = run(chain, "in.npy", "--axis", 1, "-o", "out.h5", "-o", "same.npy")
    assert done.returncode == 0, done.stderr
    with h5py.File(tmp_path / "out.h5") as file:
        np.testing.assert_array_equal(file["result"][...], np.load(tmp_path / "same.npy"), strict=True)
        assert dict(file["result"].attrs) == {"chain": chain, "axis": 1, "start": 0.25, "step": 0.25}
    np.testing.assert_array_equal(read("out.h5"), np.load(tmp_path / "same.npy"))


def test_writing_columns_down_a_pipe(run, tmp_path):
    np.save(tmp_path / "in.npy", ROWS)
    (tmp_path / "pipe.hdf5").symlink_to("/dev/stdout")
    done = run("linfit", "in.npy", "-o", "pipe.hdf5", input=b"")
    with h5py.File(io.BytesIO(done.stdout)) as file:
        slope = list(file["result"].attrs["columns"]).index("slope")
        np.testing.assert_allclose(file["result"][:, slope], 1, rtol=1e-6)


@pytest.mark.parametrize(("shape", "chain"), [((0, 6), COPY), ((6,), "mean")])
def test_writing_no_samples_or_one(run, tmp_path, shape, chain):
    np.save(tmp_path / "in.npy", np.ones(shape, "f4"))
    assert run(chain, "in.npy", "-o", "out.h5", "-o", "same.npy").returncode == 0
    with h5py.File(tmp_path / "out.h5") as file:
        np.testing.assert_array_equal(file["result"][...], np.load(tmp_path / "same.npy"), strict=True)


@pytest.mark.parametrize("name", ["out.h5", "out.mat"])
def test_a_failed_write_keeps_the_older_file(run, tmp_path, name):
    np.save(tmp_path / "in.npy", ROWS)
    (tmp_path / name).write_bytes(b"older")
    done = run(COPY, "in.npy", "-o", name, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)))
    assert done.returncode == 1 and f"{name}: File too large" in done.stderr
    assert (tmp_path / name).read_bytes() == b"older" and len(os.listdir(tmp_path)) == 2


def test_terahertz(read, data_dir, tmp_path):
    path = data_dir / "terahertz/PVDF_520um.thz"
    sample, reference = f"{path}#/1:PVDF_T01/ds1", f"{path}#/1:PVDF_T01/ds2"
    with h5py.File(path) as file:
        np.testing.assert_array_equal(read(sample), file["1:PVDF_T01/ds1"])
    spectrum = "coords step=0.02 | dc | rfft"
    np.save(tmp_path / "ref.npy", read(reference, "--axis", 0, chain=spectrum))
    chain = f"{spectrum} | mulconj @ref | band 0.3:1.2 | phasefit range=centered weights=none | pick delay"
    assert read(sample, "--axis", 0, "--with", "ref=ref.npy", chain=chain)[1] == pytest.approx(0.923, abs=5e-4)
