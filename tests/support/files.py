"""Passes files through `rowpipe run`, for the tests of each format."""

import io
import struct

import numpy as np

COPY = "slice 0:"  # only converts, so results can be compared exactly


def samples(shape, dtype="u2"):
    """Seeded values, with every byte in use, that a float64 holds exactly."""
    generator, dtype = np.random.default_rng(1), np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return generator.integers(max(limits.min, -(2**53)), min(limits.max, 2**53), shape).astype(dtype)
    values = generator.normal(size=(2, *shape))
    return (values[0] + 1j * values[1] if dtype.kind == "c" else values[0]).astype(dtype)


def numbered(shape, dtype="f4"):
    return (np.arange(np.prod(shape)) % 65521).reshape(shape).astype(dtype)


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asarray(array), version)
    return file.getvalue()


def assert_same(result, expected):
    assert result.shape == expected.shape
    np.testing.assert_array_equal(result, expected)


def read_with_notes(run, folder, name, chain=COPY):
    """The array in a file of the folder, and the notes that the `run` fixture printed about it."""
    done = run(chain, name, "-o", "noted.npy")
    assert done.returncode == 0, done.stderr
    return np.load(folder / "noted.npy"), [line for line in done.stderr.splitlines() if line.startswith("note:")]


class Files:
    """Runs the command in one folder, on one daemon."""

    def __init__(self, rowpipe, daemon, folder):
        self.rowpipe, self.daemon, self.folder = rowpipe, daemon, folder

    def run(self, *arguments, **options):
        options.setdefault("input", b"")
        return self.rowpipe("run", *arguments, "--connect", self.daemon.address, cwd=self.folder, **options)

    def assert_reads(self, name, expected, *flags, **options):
        done = self.run(COPY, name, "-o", "-", *flags, **options)
        assert done.returncode == 0, done.stderr
        assert done.stderr.count(b"\n") <= 1, done.stderr  # no library has had its say
        assert_same(np.load(io.BytesIO(done.stdout)), expected)

    def assert_refuses(self, name, *causes, flags=()):
        done = self.run(COPY, name, "-o", "refused.npy", *flags)
        message = done.stderr.decode()
        assert done.returncode == 2 and message.count("\n") == 1, message
        assert all(cause in message for cause in (name.partition("#")[0], *causes)), message
        assert not (self.folder / "refused.npy").exists()


def flip(content, at):
    """The bytes, with one bit of the one at that place inverted."""
    damaged = bytearray(content)
    damaged[at] ^= 1
    return bytes(damaged)


def save_hdf5(path, array, **options):
    """As the file's one dataset, `x`."""
    import h5py  # here, so that a host without it loses only the tests that come this far

    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=array, **options)


def npy_with_header(text, samples=b""):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text.encode() + samples


def header_of(descr="'<f4'", shape="(4, 6)"):
    return f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n"
