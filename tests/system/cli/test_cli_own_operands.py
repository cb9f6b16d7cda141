"""The last part of a path names an array, and an operand that is not bound is sought in the input's own file."""

import json

import h5py
import numpy as np
import pytest
import scipy.io

from support.files import Files, assert_same, numbered

DATA, DARK, GAIN = numbered((4, 6, 10)), numbered((10,)) * 3, numbered((4, 6, 10)) % 5


def save(path, **arrays):
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.create_group("exchange").update(arrays)
    elif path.suffix == ".mat":
        scipy.io.savemat(path, {"scan": arrays}, do_compression=True)
    else:
        np.savez(path, **arrays)


def test_the_last_part_of_a_path_is_enough_where_it_is_unique(files, tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.update({"x": DATA, "a/x": GAIN, "a/b/y": DARK, "c/y": GAIN, "a/data_white": GAIN})
    for name, expected in [("data_white", GAIN), ("b/y", DARK), ("x", DATA), ("data_white[1]", GAIN[1])]:
        files.assert_reads(f"in.h5#{name}", expected)
    files.assert_refuses("in.h5#y", "more than one array named 'y'. It holds /a/b/y: f32 (10); /c/y: f32 (4, 6, 10)\n")
    for name in ["white", "/data_white"]:
        files.assert_refuses(f"in.h5#{name}", f"no array named '{name}'")


@pytest.mark.parametrize("name", ["in.h5", "in.mat", "in.npz"])
def test_a_preset_finds_its_operands_in_the_input(rowpipe, start_daemon, tmp_path, name):
    files = Files(rowpipe, start_daemon("--set", "presets.clean=sub @dark | mul @gain"), tmp_path)
    save(tmp_path / name, data=DATA, dark=DARK, gain=GAIN)
    for path, piped in [(name, b""), ("/dev/stdin", (tmp_path / name).read_bytes())]:
        done = files.run("clean", f"{path}#data", "-o", "out.npy", input=piped)
        assert done.returncode == 0, done.stderr
        assert_same(np.load(tmp_path / "out.npy"), (DATA - DARK) * GAIN)


def test_a_bound_operand_wins(files, tmp_path):
    save(tmp_path / "in.h5", data=DATA, dark=DARK, gain=GAIN)
    words = ["sub @dark | mul @gain", "in.h5#data", "--with", "dark=in.h5#data[0, 1]"]
    assert files.run(*words, "-o", "out.npy").returncode == 0
    assert_same(np.load(tmp_path / "out.npy"), (DATA - DATA[0, 1]) * GAIN)
    plan = files.rowpipe("explain", *words, "--json", "--connect", files.daemon.address, cwd=tmp_path)
    assert [operand["name"] for operand in json.loads(plan.stdout)["operands"]] == ["dark", "gain"]


def test_each_input_brings_its_own(files, tmp_path):
    save(tmp_path / "a.h5", data=DATA, dark=DARK)
    save(tmp_path / "b.h5", data=DATA)
    save(tmp_path / "c.h5", data=DATA, dark=DARK[1:])
    save(tmp_path / "d.h5", data=DATA, dark=GAIN)
    done = files.run("sub @dark", *(f"{name}.h5#data" for name in "abcd"), "-o", "out/")
    assert done.returncode == 2
    assert b"--with dark=FILE (b.h5 has no array named 'dark'" in done.stderr
    assert b"(@dark is the whole of c.h5#dark)" in done.stderr
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a-data.npy", "d-data.npy"]
    assert_same(np.load(tmp_path / "out/a-data.npy"), DATA - DARK)
    assert_same(np.load(tmp_path / "out/d-data.npy"), DATA - GAIN)


def test_an_operand_is_found_by_a_scans_name_and_through_a_link(files, tmp_path):
    (tmp_path / "day").mkdir()
    save(tmp_path / "day/frames.h5", dark=GAIN)
    save(
        tmp_path / "day/scan.h5",
        data=DATA,
        data_white=GAIN + 1,
        data_dark=h5py.ExternalLink("frames.h5", "/exchange/dark"),
    )
    done = files.run("sub @darks | mul @flats", "day/scan.h5", "-o", "out.npy")
    assert done.returncode == 0, done.stderr
    assert_same(np.load(tmp_path / "out.npy"), (DATA - GAIN) * (GAIN + 1))
