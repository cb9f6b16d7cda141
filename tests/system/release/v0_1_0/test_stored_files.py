"""Files that the release wrote open whole, and today's files hold all that those did."""

import struct

import numpy as np
import pytest
import scipy.io

from . import RECORDED
from .calls import OUTPUTS
from .compare import assert_same

FILES = [f"{name}.{extension}" for name, output in OUTPUTS.items() for extension in output.extensions.split()]
RAW_TYPES = {"float32": "f32", "float64": "f64", "complex128": "c128"}


@pytest.mark.parametrize("file", [file for file in FILES if not file.endswith(".png")])
def test_a_stored_file_reads_back(shell, file):
    name, extension = file.split(".")
    output, path = OUTPUTS[name], RECORDED / file
    expected, flags = output.values, ""
    if extension == "mat" and output.columns:
        for column, values in zip(output.columns, expected.T, strict=True):
            assert_same(shell.array(f"coords '{path}#{column}'"), values[None])
        return
    if extension == "mat":
        expected = np.atleast_2d(expected)
    elif extension in ("tif", "tiff"):
        expected = expected.astype(np.float32)
    elif extension == "csv" and expected.ndim > 2:
        expected = expected.reshape(-1, expected.shape[-1]).astype(float)
    elif extension in ("raw", "bin"):
        flags = f"--shape {'x'.join(map(str, expected.shape))} --dtype {RAW_TYPES[expected.dtype.name]}"
    assert_same(shell.array(f"coords '{path}' {flags}"), expected)


def in_npy(path):
    array = np.load(path)
    return {"values": array, "fortran": np.isfortran(array)}


def in_mat(path):
    return {name: value for name, value in scipy.io.loadmat(path).items() if not name.startswith("__")}


def in_hdf5(path):
    with pytest.importorskip("h5py").File(path) as file:
        return {"/result": file["result"][()], **file["result"].attrs}


def in_tiff(path):
    with pytest.importorskip("tifffile").TiffFile(path) as file:
        return {"values": file.asarray(), "pages": len(file.pages), "compression": int(file.pages[0].compression)}


def in_csv(path):
    header, *lines = path.read_bytes().decode().splitlines(keepends=True)
    return {"header": header, "values": np.loadtxt(lines, complex, delimiter=",")}


def in_raw(path):
    return {"values": np.fromfile(path, OUTPUTS[path.stem].values.dtype)}


def in_png(path):
    """A picture's size and pixels depend on the machine's fonts."""
    signature, chunk, depth, colour_type = struct.unpack_from(">8s4x4s8xBB", path.read_bytes())
    return {"signature": signature, "first chunk": chunk, "depth": depth, "colour type": colour_type}


READERS = {
    "npy": in_npy,
    "mat": in_mat,
    "h5": in_hdf5,
    "hdf5": in_hdf5,
    "tif": in_tiff,
    "tiff": in_tiff,
    "csv": in_csv,
    "raw": in_raw,
    "bin": in_raw,
    "png": in_png,
}


@pytest.fixture(scope="module")
def written(shell):
    return {path.name: path for name in OUTPUTS for path in shell.write(name)}


@pytest.mark.parametrize("file", FILES)
def test_an_output_holds_all_that_it_held(written, file):
    contents_of = READERS[file.split(".")[1]]
    then, now = contents_of(RECORDED / file), contents_of(written[file])
    assert then.keys() <= now.keys()
    for name, value in then.items():
        assert_same(np.asarray(now[name]), np.asarray(value))
