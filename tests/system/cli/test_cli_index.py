"""An index at the end of an input or an operand gives what NumPy gives, in every format."""

import gzip
import json

import h5py
import numpy as np
import pytest
import scipy.io
import soundfile
import tifffile

from support.files import assert_same, npy, numbered, save_hdf5

STACK = numbered((7, 30, 1100), "u2")  # a frame is past the longest gap that is read through, and so are 2 lines


def part_of(array, index):
    return eval(f"array{index}", {"array": array})


def save_npz(path, array):
    with path.open("wb") as file:
        np.savez_compressed(file, data=array)


SAVERS = {
    "npy": lambda path, array: path.write_bytes(npy(array)),
    "npy, Fortran and big-endian": lambda path, array: path.write_bytes(npy(np.asfortranarray(array, ">u4"))),
    "gzip": lambda path, array: path.write_bytes(gzip.compress(npy(array), 1)),
    "npz": save_npz,
    "MATLAB": lambda path, array: scipy.io.savemat(path, {"data": array}, appendmat=False),
    "HDF5": save_hdf5,
    "HDF5 in chunks": lambda path, array: save_hdf5(path, array, chunks=(3, 7, 64), compression="gzip"),
    "TIFF": lambda path, array: tifffile.imwrite(path, array, photometric="minisblack"),
    "TIFF, compressed": lambda path, array: tifffile.imwrite(path, array, photometric="minisblack", compression="zlib"),
}


@pytest.mark.parametrize("kind", SAVERS)
def test_every_format_takes_an_index(files, tmp_path, kind):
    SAVERS[kind](tmp_path / "in", STACK)
    for index, axis in [("[1:6, 4]", 0), ("[::-2, -25::3, 1000:7:-5]", 1), ("[2::3, ..., 1::2]", 2), ("[-1]", 1)]:
        files.assert_reads(f"in{index}", part_of(STACK, index), "--axis", axis)


def drawn_index(generator, shape):
    def bound(extent):
        return generator.choice(["", str(generator.integers(-extent - 2, extent + 2))])

    def term(extent):
        if generator.random() < 0.2:
            return str(generator.integers(-extent, extent))
        return f"{bound(extent)}:{bound(extent)}:{generator.choice(['', '1', '-1', '2', '-3', '40'])}"

    terms = [term(extent) for extent in shape]
    first, last = sorted(generator.integers(0, len(shape) + 1, 2))
    terms[first:last] = ["..."]
    if generator.random() < 0.2:
        terms.insert(generator.integers(len(terms) + 1), "None")
    return f"[{', '.join(terms)}]"


@pytest.mark.parametrize("kind", ["npy", "npy, Fortran and big-endian", "gzip", "HDF5 in chunks"])
def test_drawn_indices_agree_with_numpy(files, tmp_path, kind):
    SAVERS[kind](tmp_path / "in", STACK)
    generator = np.random.default_rng(16)
    drawn = {drawn_index(generator, STACK.shape) for _ in range(80)}
    parts = {index: part for index in sorted(drawn) if (part := part_of(STACK, index)).size and part.ndim}
    assert len(parts) > 25
    done = files.run("slice 0:", *(f"in{index}" for index in parts), "--axis", "0", "-o", "out/")
    assert done.returncode == 0, done.stderr
    for index, part in parts.items():
        assert_same(np.load(tmp_path / f"out/in{index}.npy"), part)


@pytest.mark.parametrize("index", ["[1::2, 3]", "[::-1, 5:2:-1]"])
def test_a_pipe_takes_an_index(files, index):
    files.assert_reads(f"/dev/stdin{index}", part_of(STACK, index), input=npy(STACK))
    raw = ["--shape", "7x30x1100", "--dtype", "u16", "--"]
    done = files.rowpipe("info", *raw, f"-{index}", input=STACK.tobytes())
    assert str(part_of(STACK, index).shape).encode() in done.stdout, done.stderr


def test_standard_input_has_one_reader_whatever_its_index(files):
    done = files.run("sub @b", "-", "--with", "b=-[0]", input=npy(STACK))
    assert done.returncode == 2 and b"only one of the input and the operands" in done.stderr


def test_an_operand_takes_an_index(files, tmp_path):
    save_hdf5(tmp_path / "in.h5", STACK)
    done = files.run("sub @b", "in.h5#x[1:]", "--with", "b=in.h5#x[:-1]", "-o", "out.npy")
    assert done.returncode == 0, done.stderr
    assert_same(np.load(tmp_path / "out.npy"), np.diff(STACK.astype("f4"), axis=0))


def test_a_real_name_wins(files, tmp_path):
    (tmp_path / "a").write_bytes(npy(STACK))
    (tmp_path / "a[1]").write_bytes(npy(STACK[5]))
    files.assert_reads("a[1]", STACK[5])
    files.assert_reads("a[1][2]", STACK[5, 2])
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["g/x"], file["g/x[0]"], file["g/height [mm]"] = STACK[0], STACK[1], STACK[2]
    for name, expected in [("g/x[0]", STACK[1]), ("g/x[1]", STACK[0, 1]), ("height [mm]", STACK[2])]:
        files.assert_reads(f"in.h5#{name}", expected)
    files.assert_reads("in.h5#g/height [mm][3]", STACK[2, 3])


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        ("[7]", "the index 7 is out of range for axis 0 of (7, 30, 1100)"),
        ("[0, -31]", "the index -31 is out of range for axis 1"),
        ("[99999999999999999999]", "out of range"),
        ("[7:9]", "takes nothing from axis 0"),
        ("[0, 0, 0, 0]", "is for 4 axes"),
        ("[::0]", "a step of 0"),
        ("[..., 0, ...]", "only one ..."),
        ("[1.5]", "[1.5] is not an index"),
        ("[]", "not an index"),
        ("[1:2:3:4]", "not an index"),
        (f"[{'None,' * 6}]", "more than 8 axes"),
    ],
)
def test_a_bad_index_is_refused(files, tmp_path, index, cause):
    (tmp_path / "in.npy").write_bytes(npy(STACK))
    done = files.rowpipe("info", f"in.npy{index}", cwd=tmp_path)
    assert done.returncode == 2 and "in.npy: " in done.stderr and cause in done.stderr, done.stderr


def test_live_input_takes_no_index(files):
    done = files.run("max", "/dev/stdin[::2]", "--shape", "Nx4", "--dtype", "u8", input=bytes(16))
    assert done.returncode == 2 and b"takes no index" in done.stderr


def test_a_checksum_past_the_part_is_still_checked(files, tmp_path):
    packed = bytearray(gzip.compress(npy(STACK), 1))
    packed[-6] ^= 1
    (tmp_path / "in").write_bytes(packed)
    done = files.run("max", "in[0]")
    assert done.returncode == 2 and b"damaged gzip" in done.stderr


@pytest.mark.parametrize("kind", ["HDF5", "TIFF"])
def test_only_the_part_is_unpacked_and_held_to_the_limit(files, tmp_path, kind):
    path = tmp_path / "in"
    if kind == "HDF5":
        save_hdf5(path, STACK, chunks=(1, 30, 1100), compression="gzip")
        with h5py.File(path) as file:
            damaged = file["x"].id.get_chunk_info(3).byte_offset
    else:
        SAVERS["TIFF, compressed"](path, STACK)
        with tifffile.TiffFile(path) as file:
            damaged = file.pages[3].dataoffsets[0]
    with path.open("r+b") as file:
        file.seek(damaged)
        file.write(bytes(100))
    files.assert_reads("in[::2]", STACK[::2], "--limit", STACK[::2].nbytes)
    files.assert_refuses("in", "damaged")


@pytest.mark.parametrize("index", ["[:, 100::3]", "[1, 900:200:-1]", "[None, 0, 250:]"])
@pytest.mark.parametrize("saved", ["in.wav", "in.h5", "in.mat"])
def test_coordinates_follow_the_index(files, tmp_path, index, saved):
    sound = np.zeros((1000, 2), "i2")
    sound[400] = 100
    soundfile.write(tmp_path / "in.wav", sound, 8000)
    if saved != "in.wav":
        assert files.run("add 0", "in.wav", "--coords", "-o", saved).returncode == 0
    done = files.run("peak | pick position", saved + index, "--coords", "-o", "out.npy", "--json")
    assert done.returncode == 0 and not json.loads(done.stdout).get("notes"), done.stderr
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), 400 / 8000, rtol=1e-6)


def test_an_index_that_the_shell_has_cut_in_two(run, tmp_path):
    np.save(tmp_path / "in.npy", np.ones((4, 4)))
    done = run("abs", "in.npy[1:3,", "2]")
    assert done.returncode == 2 and "quote an index that has spaces" in done.stderr
