"""HDF5 as detectors and beamlines write it: links, virtual datasets, filters, records, SWMR and tomography."""

import gzip
import os
import resource

import h5py
import hdf5plugin
import numpy as np
import pytest

from support.files import COPY, numbered, read_with_notes

STACK = numbered((12, 5, 7))


def save(path, data, **options):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=data, **options)
    return path


def save_virtual(path, shape, *parts, **options):
    layout = h5py.VirtualLayout(shape, "f4")
    for place, source in parts:
        layout[place] = source
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("x", layout, **options)
    return path


def test_links_are_sought_beside_the_file_that_holds_them(read, refused, listing, tmp_path):
    frames = save(tmp_path / "scan/frames.h5", STACK, compression="gzip")
    save(tmp_path / "frames.h5", -STACK)
    with h5py.File(tmp_path / "scan/master.h5", "w") as file:
        file["data"], file["group"] = h5py.ExternalLink("frames.h5", "x"), h5py.ExternalLink("frames.h5", "/")
        file["moved"] = h5py.ExternalLink("/no/such/frames.h5", "x")
        file["lost"], file["misnamed"] = h5py.ExternalLink("lost.h5", "x"), h5py.ExternalLink("frames.h5", "y")
        file["loop"] = h5py.ExternalLink("master.h5", "loop")
    readable = [name for name, what in listing("scan/master.h5").items() if what == STACK.shape]
    assert readable == ["/data", "/group/x", "/moved"]
    for name in readable:
        np.testing.assert_array_equal(read(f"scan/master.h5#{name}"), STACK)
    assert "a link to lost.h5#x (that file is missing" in refused("scan/master.h5#lost")
    assert "a link to frames.h5#y (that file has no such name" in refused("scan/master.h5#misnamed")
    assert "a link that loops" in refused("scan/master.h5#loop")
    frames.write_bytes(frames.read_bytes()[:-1])
    assert "scan/frames.h5 is cut off" in refused("scan/master.h5#data")


@pytest.mark.parametrize("options", [{}, {"chunks": (2, 3, 4), "compression": "lzf"}])
def test_a_virtual_dataset_is_read_as_by_h5py(run, read, refused, tmp_path, options):
    a, b = (h5py.VirtualSource(name, "x", STACK.shape) for name in ["a.h5", "b.h5"])
    save(tmp_path / "a.h5", STACK, **options)
    save(tmp_path / "b.h5", (STACK + 1000).astype(">i2"), **options)
    parts = [(np.s_[::2, :5], a), (np.s_[1::2, :5], b), (np.s_[3, 6:], a[7]), (np.s_[4:8, 6:9, 1:], b[::3, 2:, :6])]
    save_virtual(tmp_path / "inner.h5", (24, 11, 7), *parts, fillvalue=-1)
    inner = h5py.VirtualSource("inner.h5", "x", (24, 11, 7))
    save_virtual(tmp_path / "outer.h5", (20, 11, 7), (np.s_[:], inner[2:22]))
    with h5py.File(tmp_path / "inner.h5") as file:
        expected = file["x"][...]
    for name, part in [("inner.h5", expected), ("outer.h5", expected[2:22])]:
        result, notes = read_with_notes(run, tmp_path, name)
        np.testing.assert_array_equal(result, part)
        assert len(notes) == 1 and "hold its fill value" in notes[0]
    np.testing.assert_array_equal(read("outer.h5#x[1::3, 2:9, -1]"), expected[2:22][1::3, 2:9, -1])
    save(tmp_path / "a.h5", STACK[:11])
    assert "over a.h5#x (its shape does not hold" in refused("outer.h5#x")
    (tmp_path / "a.h5").unlink()
    assert "over a.h5#x (that file is missing" in refused("outer.h5#x")


@pytest.mark.parametrize("seed", range(4))
def test_drawn_virtual_datasets(read, tmp_path, seed):
    """Each source gives a drawn part to one place on an axis, which the source itself may lack."""
    random = np.random.default_rng(seed)
    sides, axis, parts = random.integers(1, 40, 2).tolist(), int(random.integers(3)), []
    for at in range(3):
        starts, steps = random.integers(0, 5, 2).tolist(), random.choice([1, 1, 1, 2], 2).tolist()
        shape = tuple(start + side * step for start, side, step in zip(starts, sides, steps, strict=True))
        chunks = tuple(random.integers(1, np.add(shape, 1)).tolist())
        save(tmp_path / f"{at}.h5", random.random(shape, "f4"), chunks=chunks, compression="lzf")
        taken = tuple(slice(start, None, step) for start, step in zip(starts, steps, strict=True))
        parts.append(((slice(None),) * axis + (at,), h5py.VirtualSource(f"{at}.h5", "x", shape)[taken]))
    with h5py.File(save_virtual(tmp_path / "in.h5", (*sides[:axis], 3, *sides[axis:]), *parts)) as file:
        np.testing.assert_array_equal(read("in.h5"), file["x"][...])


def test_a_virtual_dataset_that_loops(refused, tmp_path):
    save_virtual(tmp_path / "in.h5", (4,), (np.s_[:], h5py.VirtualSource("in.h5", "x", (4,))))
    assert "its sources loop" in refused("in.h5#x")


def test_more_sources_than_can_be_open(run, tmp_path):
    rows = numbered((80, 3))
    sources = [h5py.VirtualSource(save(tmp_path / f"{at}.h5", row), "x", (3,)) for at, row in enumerate(rows)]
    save_virtual(tmp_path / "in.h5", rows.shape, *enumerate(sources))
    done = run(COPY, "in.h5", "-o", "out.npy", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), rows)


def save_growing(folder, is_pattern):
    """Its three sources follow one another if they are named by a pattern, and else take frames in turn."""

    def space(start, count, stride, frames):
        made = h5py.h5s.create_simple(STACK.shape, (h5py.h5s.UNLIMITED, 5, 7))
        made.select_hyperslab((start, 0, 0), (count, 1, 1), (stride, 1, 1), (frames, 5, 7))
        return made

    creation, endless = h5py.h5p.create(h5py.h5p.DATASET_CREATE), h5py.h5s.UNLIMITED
    for at in range(3):
        with h5py.File(folder / f"{at}.h5", "w", libver=("v110", "v110")) as file:
            file.create_dataset("x", data=STACK[4 * at :][:4] if is_pattern else STACK[at::3], maxshape=(None, 5, 7))
        if not is_pattern:
            creation.set_virtual(space(at, endless, 3, 1), b"%d.h5" % at, b"x", space(0, endless, 1, 1))
    if is_pattern:
        creation.set_virtual(space(0, endless, 4, 4), b"%b.h5", b"x", h5py.h5s.create_simple((4, 5, 7)))
    with h5py.File(folder / "in.h5", "w") as file:
        h5py.h5d.create(file.id, b"x", h5py.h5t.NATIVE_FLOAT, space(0, 1, 1, 1), creation).close()


@pytest.mark.parametrize("is_pattern", [False, True])
def test_a_virtual_dataset_that_grows(read, refused, tmp_path, is_pattern):
    save_growing(tmp_path, is_pattern)
    np.testing.assert_array_equal(read("in.h5"), STACK)
    (tmp_path / "0.h5").unlink()
    assert "over 0.h5#x (that file is missing" in refused("in.h5")
    if is_pattern:
        save(tmp_path / "0.h5", STACK[:4])
        (tmp_path / "1.h5").unlink()
        assert "over 1.h5#x (that file is missing" in refused("in.h5")


def test_a_numbered_series_does_not_end_at_a_damaged_file_or_a_gap(refused, tmp_path):
    save_growing(tmp_path, is_pattern=True)
    last = tmp_path / "2.h5"
    os.truncate(last, last.stat().st_size - 1)
    assert "2.h5 is cut off" in refused("in.h5")
    last.rename(tmp_path / "1002.h5")
    assert "over 2.h5#x (that file is missing" in refused("in.h5")


@pytest.mark.parametrize("is_pattern", [False, True])
def test_a_virtual_dataset_that_grows_while_its_last_source_is_written(refused, tmp_path, is_pattern):
    save_growing(tmp_path, is_pattern)
    with h5py.File(tmp_path / "2.h5", "a", libver=("v110", "v110")) as file:
        file.swmr_mode = True
        assert "over 2.h5#x (its length is not known while" in refused("in.h5")


FILTERS = {
    "gzip": {"compression": 1, "shuffle": True},
    "lzf": {"compression": "lzf", "shuffle": True},
    "lzf with a checksum": {"compression": "lzf", "fletcher32": True},
    "bitshuffle": hdf5plugin.Bitshuffle(),
    "bitshuffle alone": hdf5plugin.Bitshuffle(cname="none"),
    "bitshuffle and zstd": hdf5plugin.Bitshuffle(64, cname="zstd"),
    "blosc": hdf5plugin.Blosc(),
    "blosc and zstd": hdf5plugin.Blosc("zstd", shuffle=hdf5plugin.Blosc.BITSHUFFLE),
    "lz4": hdf5plugin.LZ4(nbytes=4096),
    "zstd": hdf5plugin.Zstd(),
}


@pytest.mark.parametrize("dtype", ["u2", ">f8"])  # the second is converted, and so goes through the library
@pytest.mark.parametrize("name", FILTERS)
def test_filters(read, refused, tmp_path, name, dtype):
    data = np.random.default_rng(1).poisson(3, (7, 211, 203)).astype(dtype)
    path = save(tmp_path / "in.h5", data, chunks=(1, 101, 103), **FILTERS[name])
    np.testing.assert_array_equal(read("in.h5"), data)
    with h5py.File(path, "a") as file:
        file["x"].id.write_direct_chunk((3, 0, 0), file["x"].id.read_direct_chunk((3, 0, 0))[1][:-9])
    assert "in.h5 is damaged at /x" in refused("in.h5")


def test_a_field_beside_text_of_any_length(read, tmp_path):
    table = np.array([("one", 1.5), ("two", 2.5)] * 50, [("name", h5py.string_dtype()), ("value", "f8")])
    save(tmp_path / "in.h5", table, compression="lzf")
    np.testing.assert_array_equal(read("in.h5"), table["value"])


def test_an_index_unpacks_only_its_own_chunks(read, tmp_path):
    data = numbered((600, 5, 7))
    with h5py.File(save(tmp_path / "in.h5", data, chunks=(1, 3, 7), compression="gzip"), "a") as file:
        file["x"].id.write_direct_chunk((1, 0, 0), b"damaged")
    np.testing.assert_array_equal(read("in.h5[2:, 1:4, 2]"), data[2:, 1:4, 2])
    np.testing.assert_array_equal(read("in.h5[::2]"), data[::2])


def test_fields(read, refused, listing, tmp_path):
    fields = [("name", "S4"), ("counts/s", ">u2"), ("at", [("x", "f8"), ("z", "c8")]), ("trace", "i2", (2, 3))]
    table = np.zeros(5, fields)
    table["counts/s"], table["at"]["x"], table["at"]["z"], table["trace"] = range(5), 0.5, 2j, numbered((5, 2, 3))
    save(tmp_path / "in.h5", table, compression="gzip")
    expected = {"counts/s": table["counts/s"], "at/x": table["at"]["x"], "at/z": table["at"]["z"]}
    expected["trace"] = table["trace"]
    assert listing("in.h5") == {"/x": "a table of records"} | {f"/x/{key}": it.shape for key, it in expected.items()}
    for name, field in expected.items():
        np.testing.assert_array_equal(read(f"in.h5#x/{name}"), field)
    assert "It holds /x/counts/s: u16 (5" in refused("in.h5#x")


def test_a_file_that_is_being_written(run, refused, tmp_path):
    with h5py.File(tmp_path / "master.h5", "w") as master:
        master["x"] = h5py.ExternalLink("in.h5", "x")
    save_virtual(tmp_path / "virtual.h5", STACK.shape, (np.s_[:], h5py.VirtualSource("in.h5", "x", STACK.shape)))
    with h5py.File(path := tmp_path / "in.h5", "w", libver=("v110", "v110")) as file:
        frames = file.create_dataset("x", data=STACK[:2], maxshape=(None, 5, 7))
        file.swmr_mode = True
        frames.resize(12, 0)
        frames[2:] = STACK[2:]
        frames.flush()
        for name in ["in.h5", "master.h5", "virtual.h5"]:
            result, notes = read_with_notes(run, tmp_path, name)
            np.testing.assert_array_equal(result, STACK)
            assert len(notes) == 1 and "in.h5 is still open for writing" in notes[0]
        (tmp_path / "in.gz").write_bytes(gzip.compress(path.read_bytes()))
        assert "in.gz was not closed by its writer" in refused("in.gz")
    os.truncate(path, path.stat().st_size - 1)
    (tmp_path / "in.gz").write_bytes(gzip.compress(path.read_bytes()))
    for name in "in.h5", "in.gz":
        assert f"{name} is cut off" in refused(name)


@pytest.mark.parametrize(
    ("attributes", "told"),
    [
        ({"scale_factor": 0.01, "add_offset": 5}, "'mul 0.01 | add 5'"),
        ({"scaling_factor": 2, "offset": -3}, "'add -3 | mul 2'"),
        ({"scale": 4}, "has scale=4, but"),
        ({"scale_factor": 1, "offset": [0, 0, 1]}, None),
    ],
)
def test_packed_values_get_a_note(run, tmp_path, attributes, told):
    with h5py.File(save(tmp_path / "in.h5", STACK), "a") as file:
        file["x"].attrs.update(attributes)
    result, notes = read_with_notes(run, tmp_path, "in.h5")
    np.testing.assert_array_equal(result, STACK)
    assert [told in note for note in notes] == [True] * bool(told)


KEYS, ANGLES = np.array([2, 2, 1, 1, 0, 0, 0, 3, 1, 0, 0, 1]), np.arange(12, dtype="f4") / 4


def add_nxtomo(entry, keys=KEYS, units="rad", **options):
    entry["definition"], entry["instrument/detector/image_key"] = "NXtomo", keys
    entry.create_dataset("instrument/detector/data", data=STACK, **options)
    entry.create_dataset("sample/rotation_angle", data=ANGLES).attrs["units"] = units


@pytest.mark.parametrize("options", [{}, {"chunks": (5, 2, 7), "compression": "gzip"}])
def test_nxtomo(read, listing, tmp_path, options):
    with h5py.File(tmp_path / "in.nx", "w") as file:
        file.create_group("entry1").attrs["NX_class"] = np.bytes_("NXentry")
        add_nxtomo(file.create_group("entry1/tomo_entry"), **options)
    for key, name in enumerate(["projections", "flats", "darks"]):
        np.testing.assert_array_equal(read(f"in.nx#{name}"), STACK[key == KEYS])
        assert listing("in.nx")[name] == STACK[key == KEYS].shape
    np.testing.assert_array_equal(read("in.nx#projections[::-2, 1:, 3]"), STACK[KEYS == 0][::-2, 1:, 3])
    np.testing.assert_array_equal(read("in.nx#darks[1]"), STACK[1])
    np.testing.assert_array_equal(read("in.nx"), STACK[KEYS == 0])
    np.testing.assert_allclose(read("in.nx#angles"), np.degrees(ANGLES[KEYS == 0].astype("f8")), rtol=1e-15)


def test_several_scans_and_unsound_ones(read, refused, tmp_path):
    with h5py.File(tmp_path / "in.nx", "w") as file:
        add_nxtomo(file.create_group("a"), units="turns")
        add_nxtomo(file.create_group("b"), keys=KEYS[1:])
    np.testing.assert_array_equal(read("in.nx#a/darks"), STACK[:2])
    assert "choose one" in refused("in.nx")
    assert "units other than degrees or radians" in refused("in.nx#a/angles")
    assert "of 12 frames, with an image_key for 11" in refused("in.nx#b/projections")


def test_dxchange_hides_no_array_of_the_file_s_own(run, read, tmp_path):
    save(tmp_path / "frames.h5", STACK)
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["exchange/data"], file["exchange/theta"] = h5py.ExternalLink("frames.h5", "x"), ANGLES
    result, notes = read_with_notes(run, tmp_path, "in.h5")
    np.testing.assert_array_equal(result, STACK)
    assert any("took #projections, and not #/exchange/theta" in note for note in notes)
    assert "taken as degrees" in read_with_notes(run, tmp_path, "in.h5#angles")[1][0]
    with h5py.File(tmp_path / "in.h5", "a") as file:
        file["angles"] = -ANGLES
    np.testing.assert_array_equal(read("in.h5#angles"), -ANGLES)
    result, notes = read_with_notes(run, tmp_path, "in.h5")
    assert np.array_equal(result, STACK) and notes == []


def test_a_scan_whose_projections_are_missing_is_not_read_as_its_angles(refused, tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["exchange/data"], file["exchange/theta"] = h5py.ExternalLink("frames.h5", "x"), ANGLES
    assert "#projections is a link to frames.h5#x (that file is missing" in refused("in.h5")


def test_tooth(read, data_dir):
    names = {"": "data", "#projections": "data", "#flats": "data_white", "#darks": "data_dark", "#angles": "theta"}
    with h5py.File(path := data_dir / "tooth/tooth.h5") as file:
        for name, dataset in names.items():
            np.testing.assert_array_equal(read(f"{path}{name}"), file["exchange"][dataset])
