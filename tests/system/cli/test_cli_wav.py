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


@pytest.mark.parametrize("length", [2**32 - 1, 0x7FFFF000, 0x7FFFF000 // 6 * 6, 2**31], ids=hex)
def test_a_placeholder_length_means_to_the_end(files, tmp_path, length):
    (tmp_path / "piped.wav").write_bytes(with_length(wav(), length))
    files.assert_reads("piped.wav", by_scipy(wav()))
    files.assert_reads("-", by_scipy(wav()), input=with_length(wav(), length))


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


@pytest.mark.parametrize(
    ("shape", "code", "order"), [((9001,), "f4", "C"), ((3, 9001), "f4", "C"), ((3, 9001), "f8", "F")]
)
def test_writes_what_soundfile_reads(files, tmp_path, shape, code, order):
    sound = np.asarray(samples(shape, code), order=order)
    np.save(tmp_path / "in.npy", sound)
    done = files.run("slice 0:", "in.npy", "-o", "out.wav", "-o", "-.wav", "--sample-rate", "44100")
    assert b"players clip at 1" in done.stderr and done.stdout == (tmp_path / "out.wav").read_bytes()
    written, rate = soundfile.read(tmp_path / "out.wav")
    np.testing.assert_array_equal(written.T, sound)
    assert rate == 44100


def test_the_written_rate_follows_the_coordinates(files, tmp_path):
    (tmp_path / "in.wav").write_bytes(wav())
    done = files.run("slice ::2 | div 32768", "in.wav", "--coords", "-o", "out.wav")
    assert done.returncode == 0 and b"clip" not in done.stderr, done.stderr
    written, rate = soundfile.read(tmp_path / "out.wav")
    np.testing.assert_array_equal(written, soundfile.read(tmp_path / "in.wav")[0][::2])
    assert rate == 4000


@pytest.mark.parametrize(
    ("chain", "shape", "cause"),
    [
        ("abs", (2, 8), "--sample-rate HZ, or --coords"),
        ("coords step=0.3", (2, 8), "3.33333333"),
        ("fft", (2, 8), "complex"),
        ("coords step=0.5", (2000, 2), "1 to 1024 channels"),
        ("coords step=0.5", (2, 2, 8), "(channels, samples)"),
    ],
)
def test_refuses_to_write(files, tmp_path, chain, shape, cause):
    np.save(tmp_path / "in.npy", samples(shape))
    done = files.run(chain, "in.npy", "-o", "out.wav")
    assert done.returncode == 2 and cause in done.stderr.decode() and not (tmp_path / "out.wav").exists()


@pytest.mark.parametrize(("frames", "channels"), [(2_200_001, 2), (900_001, 7)])
def test_a_few_long_channels_need_no_temporary_file(files, tmp_path, frames, channels):
    sound = samples((frames, channels), "i2")
    (tmp_path / "in.wav").write_bytes(wav(sound=sound))
    for chain, expected in ("slice 3::49999", sound[3::49999].T), ("sum", sound.sum(0)):
        done = files.run(chain, "in.wav", "--precision=f64", "-o", "out.npy", env={"TMPDIR": str(tmp_path / "missing")})
        assert done.returncode == 0, done.stderr
        np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), expected)
