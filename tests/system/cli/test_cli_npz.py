"""A .npz file gives what np.load gives, and its checksums are checked."""

import io
import zipfile

import numpy as np
import pytest

from support.files import flip, npy, read_with_notes, samples

ROWS = samples((40, 600), "f4")


def npz(save=np.savez, **arrays):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


def archive(members, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as opened:
        for name, content in members.items():
            opened.writestr(name, content)
    return file.getvalue()


def claiming(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return file.getvalue() + bytes(8)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_reads_members_by_name(files, tmp_path, save):
    arrays = {"rows": ROWS, "größe/a#b": np.asfortranarray(samples((3, 4, 5), ">c16")), "none": ROWS[:, :5][:0].T}
    (tmp_path / "all.dat").write_bytes(npz(save, **arrays))
    files.assert_reads("all.dat#rows", ROWS, "--axis", "0")
    files.assert_reads("all.dat#größe/a#b", arrays["größe/a#b"])
    files.assert_reads("all.dat#none", arrays["none"], "--axis", "0")


def test_the_only_numeric_array_needs_no_name(files):
    members = {"notes.npy": npy(np.array([None])), "readme.txt": "hi", "a/": "", "__MACOSX/._rows.npy": "fork"}
    files.assert_reads("-", ROWS, input=archive(members | {"rows.npy": npy(ROWS)}))


def test_reads_zip64(files, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    content = npz(notes=np.array("text"), rows=ROWS)
    assert b"PK\6\6" in content
    files.assert_reads("-", ROWS, input=content)


SEVERAL = npz(a=ROWS, b=np.ones(3, "i2"), notes=np.array([None]), table=np.zeros(2, "f4,i2"))
BAD_FILES = {
    "several": (SEVERAL, "", "a: f32 (40, 600); b: i16 (3"),
    "objects": (SEVERAL, "#notes", "is an array of Python objects"),
    "structured": (SEVERAL, "#table", "is a structured array"),
    "no members": (archive({}), "", "holds no array"),
    "cut": (SEVERAL[:-30], "#a", "cut off"),
    "a wrong checksum": (flip(npz(a=ROWS), 50_000), "", "#a is damaged: CRC"),
    "damage after the array": (flip(archive({"a.npy": npy(ROWS) + bytes(10**5)}), 150_000), "", "CRC"),
    "damaged deflate": (flip(npz(np.savez_compressed, a=ROWS), 50_000), "", "#a is damaged"),
    "a damaged neighbour": (archive({"a.npy": npy(ROWS), "b.npy": "not an array"}), "", "#b is damaged"),
    "claims petabytes": (archive({"a.npy": claiming((10**15, 6))}), "", "#a is cut off: it holds 8 bytes"),
    "claims too much to count": (archive({"a.npy": claiming((2**62, 6))}), "", "too large"),
}


@pytest.mark.parametrize(("content", "name", "cause"), BAD_FILES.values(), ids=BAD_FILES)
def test_refuses(files, tmp_path, content, name, cause):
    (tmp_path / "bad.npz").write_bytes(content)
    files.assert_refuses(f"bad.npz{name}", cause)


def test_only_a_compressed_member_is_held_to_the_limit(files, tmp_path):
    (tmp_path / "stored.npz").write_bytes(npz(a=ROWS))
    (tmp_path / "deflated.npz").write_bytes(npz(np.savez_compressed, a=ROWS))
    files.assert_reads("stored.npz", ROWS, "--limit", "64KiB")
    files.assert_refuses("deflated.npz", "is compressed", "--limit", flags=["--limit", "64KiB"])


@pytest.mark.parametrize(("other", "count"), [(np.array([[1, 2], [3]], object), 1), (np.array(["a", "b"]), 0)])
def test_objects_beside_the_only_numeric_array_get_a_note(run, tmp_path, other, count):
    np.savez(tmp_path / "in.npz", trials=other, rate=np.ones(3))
    assert len(read_with_notes(run, tmp_path, "in.npz")[1]) == count
