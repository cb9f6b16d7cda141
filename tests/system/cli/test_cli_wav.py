"""A WAV file gives (channels, samples), with the values as they are stored."""

import io
import struct

import numpy as np
import pytest
import scipy.io.wavfile
import soundfile

from support.files import samples

SOUND = samples((20_001, 3), "i4") / 2**31


def wav(subtype="PCM_16", container="WAV", endian="FILE", sound=SOUND):
    file = io.BytesIO()
    soundfile.write(file, sound, 8000, subtype, endian, container)
    return file.getvalue()


def by_scipy(content):
    return np.atleast_2d(scipy.io.wavfile.read(io.BytesIO(content))[1].T)


def with_length(content, length):
    at = content.index(b"data") + 4
    return content[:at] + struct.pack("<I", length) + content[at + 4 :]


@pytest.mark.filterwarnings("ignore:Chunk")
@pytest.mark.parametrize(
    "kind",
    [
        *((subtype,) for subtype in ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"]),
        ("PCM_24", "WAVEX"),
        ("FLOAT", "WAVEX"),
        ("PCM_16", "RF64"),
        ("PCM_16", "WAV", "BIG"),
        ("PCM_24", "WAV", "BIG"),
    ],
    ids="-".join,
)
def test_reads_what_scipy_reads(files, tmp_path, kind):
    content = wav(*kind)
    (tmp_path / "sound.dat").write_bytes(content)
    expected = by_scipy(content)
    files.assert_reads("sound.dat", expected // 256 if kind[0] == "PCM_24" else expected)  # SciPy shifts those up


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_24"])
def test_one_channel_of_an_odd_length(files, subtype):
    content = wav(subtype, sound=SOUND[:, 0])
    files.assert_reads("-", by_scipy(content) // (256 if subtype == "PCM_24" else 1), input=content)


def test_tags_after_the_samples_are_not_samples(files):
    content = wav() + b"LIST" + struct.pack("<I", 4) + b"INFO"
    files.assert_reads("-", by_scipy(wav()), input=content[:4] + struct.pack("<I", len(content) - 8) + content[8:])


def test_a_length_left_open_means_to_the_end(files):
    files.assert_reads("-", by_scipy(wav()), input=with_length(wav(), 2**32 - 1))


BAD_FILES = {
    "cut": (wav()[:-6], "cut off: it holds 120000 bytes of samples, but its header claims 120006"),
    "cut RF64": (wav(container="RF64")[:-6], "cut off: it holds 120000 bytes"),
    "cut in the header": (wav()[:30], "header"),
    "never finished": (with_length(wav(), 0), "--offset 44"),
    "part of a sample": (with_length(wav(), 120_005), "do not fill every channel"),
    "compressed": (wav("ULAW"), "compressed as U-Law"),
}


@pytest.mark.parametrize(("content", "cause"), BAD_FILES.values(), ids=BAD_FILES)
def test_refuses(files, tmp_path, content, cause):
    (tmp_path / "bad.wav").write_bytes(content)
    files.assert_refuses("bad.wav", cause)
