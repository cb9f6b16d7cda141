"""`rowpipe` reads from MATLAB's files what SciPy reads, refuses what is damaged, and writes for SciPy."""

import contextlib
import io
import itertools
import json
import struct
import zlib

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse

from support.files import COPY, read_with_notes

ROWS = np.arange(24.0).reshape(4, 6)
CUBE = np.arange(3 * 70 * 50.0).reshape(3, 70, 50)
INT8, UINT8, INT16, INT32, UINT32, DOUBLE, MATRIX, COMPRESSED = 1, 2, 3, 5, 6, 9, 14, 15
DOUBLE_CLASS, INT32_CLASS, OPAQUE_CLASS = 6, 12, 17


def saved(variables, **options):
    scipy.io.savemat(file := io.BytesIO(), variables, **options)
    return file.getvalue()


def element(kind, body, order="<"):
    return struct.pack(order + "II", kind, len(body)) + body + bytes(-len(body) % 8)


def matrix(name, matlab_class, shape, kind, samples, order="<"):
    flags, extents = struct.pack(order + "II", matlab_class, 0), np.array(shape, order + "i4").tobytes()
    parts = [(UINT32, flags), (INT32, extents), (INT8, name), (kind, samples)]
    return element(MATRIX, b"".join(element(*part, order) for part in parts), order)


def v5(*variables, order="<"):
    return b"MATLAB 5.0".ljust(124) + struct.pack(order + "HH", 0x100, 0x4D49) + b"".join(variables)


@pytest.fixture
def listing(rowpipe):
    def listing(path):
        arrays = json.loads(rowpipe("info", "--json", path).stdout)["arrays"]
        return {each["name"]: each.get("unreadable") or (each["dtype"], *each["shape"]) for each in arrays}

    return listing


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (ROWS * (1 - 2j), {"format": "4"}),
        (ROWS.astype("i2"), {"format": "4"}),
        (CUBE * (1 - 2j), {}),
        ((CUBE * (1 - 2j)).astype("c8"), {"do_compression": True}),
        (-CUBE.astype("i8"), {}),
        (ROWS > 9, {"do_compression": True}),
    ],
)
def test_types_and_versions(read, tmp_path, data, options):
    (tmp_path / "in").write_bytes(saved({"note": "text", "x": data}, **options))
    np.testing.assert_array_equal(read("in", "--axis", 1), data)


def test_a_class_stored_narrower_and_big_endian(read, listing, tmp_path):
    samples = (ROWS - 5).astype(">i2").tobytes("F")
    (tmp_path / "in").write_bytes(v5(matrix(b"x", INT32_CLASS, (4, 6), INT16, samples, ">"), order=">"))
    assert listing(tmp_path / "in") == {"x": ("i32", 4, 6)}
    np.testing.assert_array_equal(read("in"), ROWS - 5)


@pytest.mark.parametrize("compressed", [False, True])
def test_what_a_file_holds(run, read, listing, tmp_path, compressed):
    variables = {
        "s": {"a": ROWS + 1, "ab": {"c": ROWS.astype("u1")}, "cell": np.array([1, "a"], object), "none": []},
        "sparse": scipy.sparse.eye(3, format="csc"),
        "many": np.zeros(2, [("f", "f8")]),
        "text": "words",
    }
    names = b"".join(element(INT8, name) for name in [b"label", b"MCOS", b"string"])
    string = element(UINT32, struct.pack("<II", OPAQUE_CLASS, 0)) + names + matrix(b"", 13, (1, 1), UINT32, bytes(4))
    rest = saved(variables, do_compression=compressed)[128:]
    (tmp_path / "in").write_bytes(v5(element(MATRIX, string), rest, matrix(b"", 9, (1, 8), UINT8, bytes(8))))
    assert listing(tmp_path / "in") == {
        "label": "an object",
        "s.a": ("f64", 4, 6),
        "s.ab.c": ("u8", 4, 6),
        "s.cell": "a cell array",
        "s.cell{1}": ("i64", 1, 1),
        "s.cell{2}": "text",
        "s.none": ("f64", 0, 0),
        "sparse": "a sparse array",
        "many": "a struct array",
        "many(1).f": ("f64", 1, 1),
        "many(2).f": ("f64", 1, 1),
        "text": "text",
    }
    np.testing.assert_array_equal(read("in#s.ab.c"), ROWS)
    done = run(COPY, "in#sparse")
    assert done.returncode == 2 and "in#sparse is a sparse array" in done.stderr


@contextlib.contextmanager
def version_7_3(path):
    def put(name, matlab_class, data=None, **attributes):
        made = file.create_group(name) if data is None else file.create_dataset(name, data=data.T, compression="gzip")
        made.attrs.update(MATLAB_class=np.bytes_(matlab_class), **attributes)
        return made

    with h5py.File(path, "w", userblock_size=512) as file:
        yield put
    with open(path, "r+b") as raw:
        raw.write(b"MATLAB 7.3".ljust(124) + b"\0\2IM")


def test_version_7_3(read, listing, tmp_path):
    pairs = np.rec.fromarrays([CUBE, -CUBE], [("real", "i2"), ("imag", "i2")])
    with version_7_3(tmp_path / "in") as put:
        put("s", "struct")
        put("s/z", "int16", pairs)
        put("mask", "logical", (ROWS > 9).astype("u1"))
        put("none", "single", np.array([0, 3], "u8"), MATLAB_empty=1)
        put("text", "char", np.array([[104, 105]], "u2"))
        put("cell", "cell", np.array([[put("#refs#/a", "double", ROWS).ref]], h5py.ref_dtype))
        put("sparse", "double", MATLAB_sparse=3)["data"] = [1.0]
    assert listing(tmp_path / "in") == {
        "cell": "a cell array",
        "cell{1}": ("f64", 4, 6),
        "mask": ("bool", 4, 6),
        "none": ("f32", 0, 3),
        "s.z": ("c64", 3, 70, 50),
        "sparse": "a sparse array",
        "text": "text",
    }
    np.testing.assert_array_equal(read("in#s.z"), CUBE * (1 - 1j))
    np.testing.assert_array_equal(read("in#mask"), ROWS > 9)
    assert read("in#none").shape == (0, 3)


def cell_of(*members):
    cell = np.empty(len(members), object)
    cell[:] = list(members)
    return cell


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(
    ("other", "what"),
    [
        (cell_of(ROWS, ROWS[1:]), "but the data may be #trials{1};"),
        (cell_of("label", {"y": ROWS}), "but the data may be #trials{2}.y;"),
        (np.zeros(2, [("y", "f8")]), "but the data may be #trials(1).y;"),
        (scipy.sparse.eye(3, format="csc"), "since #trials is a sparse array,"),
        (cell_of("left", "right", np.zeros((0, 0))), None),
        ("words", None),
    ],
)
def test_the_only_readable_array_gets_a_note_if_the_data_may_be_elsewhere(run, tmp_path, other, what, compressed):
    (tmp_path / "in").write_bytes(saved({"trials": other, "x": ROWS}, do_compression=compressed))
    rows, notes = read_with_notes(run, tmp_path, "in")
    np.testing.assert_array_equal(rows, ROWS)
    assert [f"took #x, {what}" in note for note in notes] == [True] * bool(what)
    assert read_with_notes(run, tmp_path, "in#x")[1] == []


@pytest.mark.parametrize(("matlab_class", "count"), [(b"string", 0), (b"table", 1)])
def test_an_object_gets_a_note_unless_it_is_a_string(run, tmp_path, matlab_class, count):
    names = b"".join(element(INT8, name) for name in [b"other", b"MCOS", matlab_class])
    opaque = element(UINT32, struct.pack("<II", OPAQUE_CLASS, 0)) + names + matrix(b"", 13, (1, 1), UINT32, bytes(4))
    (tmp_path / "in").write_bytes(v5(element(MATRIX, opaque), saved({"x": ROWS})[128:]))
    assert len(read_with_notes(run, tmp_path, "in")[1]) == count


@pytest.mark.parametrize(("member", "count"), [("char", 0), ("double", 1)])
def test_a_cell_of_version_7_3_gets_a_note_unless_it_is_text(run, tmp_path, member, count):
    with version_7_3(tmp_path / "in") as put:
        put("x", "double", ROWS)
        put("cell", "cell", np.array([[put("#refs#/a", member, ROWS).ref]], h5py.ref_dtype))
    assert len(read_with_notes(run, tmp_path, "in")[1]) == count


@pytest.mark.parametrize("version", ["6", "7", "7.3"])
def test_cells_and_struct_arrays(run, read, listing, tmp_path, version):
    grid, runs = np.empty((2, 3), object), np.empty((1, 2), [("y", object), ("parts", object)])
    for at in np.ndindex(grid.shape):
        grid[at] = ROWS + 10 * at[0] + at[1]
    for at in range(2):
        runs[0, at] = (ROWS * (at + 2), cell_of("label", {"z": -ROWS - at}))
    if version == "7.3":
        with version_7_3(tmp_path / "in") as put:
            numbers = itertools.count()

            def store(value, name=None):
                name = name or f"#refs#/{next(numbers)}"
                if isinstance(value, dict):
                    group = put(name, "struct")
                    store(value["z"], f"{name}/z")
                    return group
                if isinstance(value, str):
                    return put(name, "char", np.array([[104, 105]], "u2"))
                return put(name, "cell", refer(value)) if value.dtype == object else put(name, "double", value)

            def refer(values):
                return np.array([[store(it).ref for it in row] for row in np.atleast_2d(values)], h5py.ref_dtype)

            store(grid, "grid")
            group = put("runs", "struct")
            group["y"], group["parts"] = refer(runs["y"]).T, refer(runs["parts"]).T
    else:
        (tmp_path / "in").write_bytes(saved({"grid": grid, "runs": runs}, do_compression=version == "7"))
    expected = {f"grid{{{i + 1},{j + 1}}}": grid[i, j] for i, j in np.ndindex(grid.shape)}
    for at in range(2):
        expected |= {f"runs({at + 1}).y": ROWS * (at + 2), f"runs({at + 1}).parts{{2}}.z": -ROWS - at}
    assert {name for name, what in listing(tmp_path / "in").items() if what == ("f64", 4, 6)} == set(expected)
    for name, array in (expected | {"grid{4}": grid[1, 1], "runs(1, 2).y[1:, ::2]": 3 * ROWS[1:, ::2]}).items():
        np.testing.assert_array_equal(read(f"in#{name}"), array)
    for name, told in [
        ("grid{7}", "subscript 7 of #grid is out of range: it counts from 1 to 6"),
        ("runs(0).y", "subscript 0 of #runs is out of range"),
        ("grid", "It holds grid{1,1}: f64 (4, 6)"),
        ("runs(1).none", "has no array named"),
    ]:
        done = run(COPY, f"in#{name}")
        assert done.returncode == 2 and told in done.stderr


def test_a_cell_that_holds_itself_spoils_no_other_variable(read, listing, tmp_path):
    with version_7_3(tmp_path / "in") as put:
        put("x", "double", ROWS)
        cell = put("cell", "cell", np.full((1, 2), h5py.Reference(), h5py.ref_dtype))
        cell[0, 0] = cell[1, 0] = cell.ref
    np.testing.assert_array_equal(read("in"), ROWS)
    assert listing(tmp_path / "in")["cell{2}"] == "a reference that loops"


def test_version_7_3_opens_a_named_variable_alone(run, read, tmp_path):
    with version_7_3(path := tmp_path / "in") as put:
        put("s", "struct")
        put("s/x", "double", ROWS)
        put("old", "inline")
        put("old/x", "double", ROWS)
        put("#refs#/a", "double", ROWS)
        header = 512 + h5py.h5o.get_info(put("broken", "double", ROWS).id).addr
    path.write_bytes(path.read_bytes()[:header] + b"?" + path.read_bytes()[header + 1 :])
    np.testing.assert_array_equal(read("in#s.x"), ROWS)
    assert "in#broken is damaged (bad object header" in run(COPY, "in#broken").stderr
    assert [run(COPY, name).returncode for name in ["in", "in#old.x", "in##refs#.a"]] == [2, 2, 2]


def compressed(variable):
    body = zlib.compress(variable)
    return struct.pack("<II", COMPRESSED, len(body)) + body


PACKED = saved({"x": CUBE}, do_compression=True)
DAMAGED = {
    "cut": (saved({"x": ROWS})[:-8], "cut off: the variable at byte 128 needs"),
    "cut v4": (saved({"x": ROWS}, format="4")[:-1], "cut off: the variable at byte 0 needs 214 bytes"),
    "cut compressed": (PACKED[:-1], "cut off: the variable at byte 128"),
    "checksum": (PACKED[:-4] + bytes(4), "at byte 128: its compressed data is corrupt"),
    "vast": (v5(matrix(b"x", DOUBLE_CLASS, (2**30, 2**30), DOUBLE, bytes(8))), "shape does not match"),
    "short": (v5(compressed(matrix(b"x", DOUBLE_CLASS, (2, 2), DOUBLE, bytes(24)))), "shape does not match"),
    "no imaginary part": (v5(matrix(b"x", DOUBLE_CLASS | 0x800, (1, 1), DOUBLE, bytes(8))), "samples are missing"),
    "claims gigabytes": (v5(compressed(struct.pack("<II", MATRIX, 2**31))), "compressed data is corrupt"),
}


@pytest.mark.parametrize("case", DAMAGED)
def test_damage(run, tmp_path, case):
    content, cause = DAMAGED[case]
    (tmp_path / "in").write_bytes(content)
    done = run(COPY, "in")
    assert done.returncode == 2 and cause in done.stderr and done.stderr.count("\n") == 1


def test_a_pipe_and_the_limit(run):
    np.testing.assert_array_equal(np.load(io.BytesIO(run(COPY, "-", "-o", "-", input=PACKED).stdout)), CUBE)
    done = run(COPY, "-", "--limit", "64KiB", input=PACKED)
    assert done.returncode == 2 and b"compressed, and needs" in done.stderr


@pytest.mark.parametrize("order", "CF")
def test_writing(run, read, tmp_path, order):
    np.save(tmp_path / "in.npy", CUBE.astype("f4", order))
    chain = "coords start=3 step=0.5 | rfft | slice 1:"
    assert run(chain, "in.npy", "-o", "out.mat", "-o", "same.npy").returncode == 0
    written, expected = scipy.io.loadmat(tmp_path / "out.mat"), np.load(tmp_path / "same.npy")
    np.testing.assert_array_equal(written["result"], expected, strict=True)
    np.testing.assert_allclose(written["coordinates"][0], np.fft.rfftfreq(50, 0.5)[1:])
    assert written["chain"][0] == chain
    np.testing.assert_array_equal(read("out.mat#result"), expected)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_named_columns_are_variables(run, tmp_path, axis):
    np.save(tmp_path / "in.npy", CUBE**2)
    assert run("linfit", "in.npy", "--axis", axis, "-o", "out.mat", "-o", "same.npy").returncode == 0
    written, columns = scipy.io.loadmat(tmp_path / "out.mat"), np.moveaxis(np.load(tmp_path / "same.npy"), axis, 0)
    *names, last = [name for name, *_ in scipy.io.whosmat(tmp_path / "out.mat")]
    assert "slope" in names and last == "chain"
    for name, column in zip(names, columns, strict=True):
        np.testing.assert_array_equal(written[name], column, strict=True)


@pytest.mark.parametrize("name", ["chain", "coordinates"])
def test_a_parameter_cannot_take_the_name_of_another_variable(run, tmp_path, name):
    np.save(tmp_path / "in.npy", ROWS)
    done = run(f"fit a*x+{name} a=1 {name}=0", "in.npy", "-o", "out.mat")
    assert done.returncode == 2 and f'"{name}" names a variable' in done.stderr


def test_our_own_file_needs_no_name(run, read, tmp_path):
    np.save(tmp_path / "in.npy", ROWS)
    assert run("coords step=2", "in.npy", "-o", "own.mat").returncode == 0
    assert np.array_equal(read("own.mat"), ROWS) and read("own.mat#coordinates").tolist() == [[0, 2, 4, 6, 8, 10]]
    (tmp_path / "other.mat").write_bytes(saved({"result": ROWS, "coordinates": ROWS}))
    assert "has 2 numeric arrays" in run(COPY, "other.mat").stderr


def test_what_version_5_cannot_hold_is_written_as_7_3(run, listing, tmp_path):
    np.save(tmp_path / "in.npy", np.zeros((2**31, 0, 6), "f4"))
    assert run("coords step=2 | " + COPY, "in.npy", "-o", "out.mat").returncode == 0
    assert scipy.io.matlab.matfile_version(tmp_path / "out.mat") == (2, 0)
    with h5py.File(tmp_path / "out.mat") as file:
        np.testing.assert_array_equal(file["coordinates"][:, 0], np.arange(0, 12, 2))
    assert listing(tmp_path / "out.mat")["result"] == ("f32", 2**31, 0, 6)


def test_files_that_matlab_wrote(read, listing, data_dir):
    types = {"double": ("f64", "c128"), "single": ("f32", "c64")}
    paths = sorted((data_dir / "formats/mat").glob("*.mat"))
    assert paths
    for path in paths:
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                expected = {name: (file[name][...].T, "double") for name in file}
        else:
            loaded = scipy.io.loadmat(path)
            expected = {name: (loaded[name], kind) for name, _, kind in scipy.io.whosmat(path) if kind in types}
        listed = {name: entry for name, entry in listing(path).items() if isinstance(entry, tuple)}
        assert listed == {name: (types[kind][np.iscomplexobj(x)], *x.shape) for name, (x, kind) in expected.items()}
        for name, (data, _) in expected.items():
            np.testing.assert_array_equal(read(f"{path}#{name}"), data)


def test_ultrasound(read, data_dir, tmp_path):
    path = data_dir / "ultrasound/contact_notch_aluminium.mat"
    traces, fields = f"{path}#exp_data.time_data", scipy.io.loadmat(path, simplify_cells=True)["exp_data"]
    np.testing.assert_array_equal(read(traces), fields["time_data"])
    echo = "coords step=40e-9 | slice {} | dc | rfft"
    np.save(tmp_path / "first.npy", read(traces, "--axis", 0, chain=echo.format("259:387")))
    fit = " | mulconj @first | band 3e6:7e6 | phasefit range=centered weights=none | pick delay"
    delays = read(traces, "--axis", 0, "--with", "first=first.npy", chain=echo.format("572:700") + fit)
    depths = (delays[fields["tx"] == fields["rx"]] + 313 * 40e-9) * 6320 / 2
    assert np.median(depths) == pytest.approx(39.46e-3, abs=5e-6)
