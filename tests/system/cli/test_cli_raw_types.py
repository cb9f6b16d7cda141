"""Raw samples that are big-endian, or complex as pairs of integers."""

import gzip
import io

import numpy as np
import pytest

from support.files import COPY, assert_same, samples

SHAPE = (70, 601)
TYPES = {
    "i16be": ">i2",
    "u32_be": ">u4",
    "F64BE": ">f8",
    "c64be": ">c8",
    "cf32_le": "<c8",
    "ci8": "i1",
    "cu8": "u1",
    "ci16": "<i2",
    "cu16": "<u2",
    "ci16_be": ">i2",
    "ci32be": ">i4",
}


def stored(name):
    """The file's bytes, and what they stand for."""
    if not name.startswith(("ci", "cu")):
        values = samples(SHAPE, TYPES[name])
        return values.tobytes(), values
    parts = samples((*SHAPE, 2), TYPES[name])
    return parts.tobytes(), parts[..., 0] + 1j * parts[..., 1]


@pytest.mark.parametrize("name", TYPES)
def test_from_a_file_and_live(files, tmp_path, name):
    content, expected = stored(name)
    (tmp_path / "in").write_bytes(content)
    files.assert_reads("in", expected, "--shape", "70x601", "--dtype", name)
    done = files.run(COPY, "-", "--shape", "Nx601", "--dtype", name, "-o", "-", input=content)
    assert_same(np.load(io.BytesIO(done.stdout)), expected)


def test_pairs_by_every_other_way(files, tmp_path):
    content, expected = stored("ci16_be")
    flags = ["--shape", "70x601", "--dtype", "ci16be"]
    (tmp_path / "in").write_bytes(content)
    files.assert_reads("-", expected, *flags, input=content)
    files.assert_reads("-", expected, *flags, "--axis", "0", "--offset", "3", input=gzip.compress(b"abc" + content))
    files.assert_reads("in[3:60:2, 5:]", expected[3:60:2, 5:], *flags)
    done = files.run("add @b", "in", *flags, "--with", "b:ci16be:70x601=in", "-o", "-")
    assert_same(np.load(io.BytesIO(done.stdout)), 2 * expected)


@pytest.mark.parametrize("surplus", [-2, 2])
def test_pairs_of_the_wrong_length(files, tmp_path, surplus):
    (tmp_path / "in").write_bytes(bytes(24 + surplus))
    flags = ["--shape", "2x3", "--dtype", "ci16"]
    files.assert_refuses("in", f"holds {24 + surplus} bytes", "needs 24", flags=flags)
    assert files.run(COPY, "-", *flags, input=bytes(24 + surplus)).returncode == 2


def test_they_are_only_for_input(rowpipe, tmp_path):
    done = rowpipe("gen", "noise", "--shape", "4", "--dtype", "ci16", "-o", tmp_path / "out.npy")
    assert done.returncode == 2 and "only for raw input" in done.stderr
