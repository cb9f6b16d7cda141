"""Input of unknown length, slow pipes and long recordings."""

import contextlib
import io
import json
import os
import signal
import subprocess
import time

import h5py
import numpy as np
import pytest
import scipy.signal
import soundfile

from support.files import npy, samples
from support.programs import BUILD, TIMEOUT_S, Daemon, children_of, environment

FRAMES = samples((9, 4, 6))
LIVE = ["-", "--shape", "Nx4x6", "--dtype", "u16"]
SOUND = samples((600_001, 4), "i2")  # over the 4 MiB that would run as one job
SPECTROGRAM = "frames 256 hop=1000 | rfft | abs | slice :5"
NO_SPOOLS = {"TMPDIR": "/nonexistent"}


@pytest.fixture
def start(daemon, tmp_path, runtime_dir):
    """Starts `rowpipe run` with pipes for all three streams. `on=None` leaves it to start a private daemon."""
    with contextlib.ExitStack() as stack:

        def start(*arguments, on=daemon.address):
            pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
            command = [BUILD / "rowpipe", "run", *arguments, *(["--connect", on] if on else [])]
            env = environment(XDG_RUNTIME_DIR=runtime_dir)
            # Signals are put back to their defaults, which a test run in the background would lack.
            process = subprocess.Popen(["env", "--default-signal", *command], **pipes, bufsize=0, cwd=tmp_path, env=env)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def exchange(process, item, result_bytes):
    process.stdin.write(item.tobytes())
    return np.frombuffer(process.stdout.read(result_bytes), "f4")


def wait_for_size(path, size):
    deadline = time.monotonic() + TIMEOUT_S
    while not (path.exists() and path.stat().st_size == size):
        assert time.monotonic() < deadline
        time.sleep(0.002)


def assert_close(result, wanted):
    assert result.shape == wanted.shape
    np.testing.assert_allclose(result, wanted, rtol=0, atol=2e-5 * np.abs(wanted).max(), equal_nan=False)


def wav(sound, subtype="PCM_16", container="WAV"):
    file = io.BytesIO()
    soundfile.write(file, sound, 8000, subtype, format=container)
    return file.getvalue()


def spectrogram(channels):
    windows = np.lib.stride_tricks.sliding_window_view(channels.astype(float), 256, -1)[..., ::1000, :]
    return np.abs(np.fft.rfft(windows))[..., :5]


# ---- Live input ----


@pytest.mark.parametrize(
    ("chain", "axis"),
    [
        ("stencil 1,2,3", "2"),
        ("peak", "1"),
        ("map x + row | max", "-1"),
        ("total mean | peak", "2"),
        ("fft2 | abs", "-1"),
        ("cumsum | max", "2,1"),
    ],
)
def test_every_format_is_as_from_one_job(command, tmp_path, chain, axis):
    np.save(tmp_path / "frames.npy", FRAMES)
    kinds = ["raw", "csv", "npy", "h5"]
    command("run", chain, "frames.npy", "--axis", axis, *(f"-oone.{kind}" for kind in kinds))
    command("run", chain, *LIVE, "--axis", axis, *(f"-olive.{kind}" for kind in kinds), input=FRAMES.tobytes())
    for kind in kinds[:3]:
        assert (tmp_path / f"live.{kind}").read_bytes() == (tmp_path / f"one.{kind}").read_bytes()
    with h5py.File(tmp_path / "live.h5") as file:
        np.testing.assert_array_equal(next(iter(file.values())), np.load(tmp_path / "one.npy"))


@pytest.mark.parametrize("chain", ["peak", "mean", "total"])
@pytest.mark.parametrize("count", [0, 2, 9])
def test_the_summary_is_as_from_one_job(command, tmp_path, chain, count):
    np.save(tmp_path / "frames.npy", FRAMES[:count])
    one = json.loads(command("run", chain, "frames.npy", "--json").stdout)
    live = json.loads(command("run", chain, *LIVE, "--json", input=FRAMES[:count].tobytes()).stdout)
    for key in "shape", "summary", "values":
        assert live.get(key) == one.get(key)


@pytest.mark.engine
@pytest.mark.parametrize(("shape", "length"), [("N", 2), ("3", 2048)])
def test_each_result_leaves_at_once_however_slow_the_pipe(start, start_daemon, shape, length):
    daemon = start_daemon(limits_stall=0.05)
    process = start("max", "-", "--shape", f"{shape}x{length}", "--dtype", "u16", "-o", "-.raw", on=daemon.address)
    for value in 7, 8:
        assert exchange(process, np.full(length, value, "u2"), 4) == value
        time.sleep(0.08)
    output, errors = process.communicate(np.full(length, 9, "u2").tobytes())
    assert (process.returncode, np.frombuffer(output, "f4")) == (0, 9), errors


@pytest.mark.engine
@pytest.mark.parametrize("piped", ["an input beside an operand", "an operand", "an input in Fortran order"])
def test_a_pipe_that_feeds_one_job_may_pause(start, start_daemon, tmp_path, piped):
    frames = samples((3, 500, 500))  # more than a pipe holds, so the job has begun by the pause
    np.save(tmp_path / "frames.npy", frames)
    fortran = np.asfortranarray(frames)
    arguments, sent, wanted = {
        "an input beside an operand": (["add @a", "-", "--with", "a=frames.npy"], frames, 2.0 * frames),
        "an operand": (["add @a", "frames.npy", "--with", "a=-"], frames, 2.0 * frames),
        "an input in Fortran order": (["max", "-", "--axis", "0"], fortran, frames.max(0)),
    }[piped]
    process = start(*arguments, "-o", "out.npy", on=start_daemon(limits_stall=0.03).address)
    process.stdin.write(npy(sent)[:-5])
    time.sleep(0.2)
    errors = process.communicate(npy(sent)[-5:])[1]
    assert process.returncode == 0, errors
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), wanted)


@pytest.mark.parametrize("shape", [(1, 128, 3072), (3, 50, 1500), (64, 128, 512)])
@pytest.mark.parametrize("piped", ["the input", "an operand", "the result"])
def test_stripes_keep_the_order_of_piped_frames(start, tmp_path, shape, piped):
    """A pipe has no place for a piece that ends within a frame, and stripes would cut such pieces."""
    frames = samples(shape)
    np.save(tmp_path / "frames.npy", frames)
    names = ["-" if piped == each else "frames.npy" for each in ("the input", "an operand")]
    process = start("add @a", names[0], f"--with=a={names[1]}", "--axis=1", "--stripes=8", "-o", "-")
    result, errors = process.communicate(b"" if piped == "the result" else npy(frames))
    assert process.returncode == 0, errors
    np.testing.assert_array_equal(np.load(io.BytesIO(result)), 2.0 * frames)


@pytest.mark.parametrize(
    ("chain", "flags", "cause"),
    [
        ("max", "-o out.wav", "without a sample rate"),
        ("abs", "-o out.wav --sample-rate 8000", "endless along the first"),
        ("fft | total mean", "-o out.wav --sample-rate 8000", "complex"),
        ("fft", "-o out.tif", "complex"),
        ("fft", "-o out.npy --out-dtype u8 --limits 0:1", "complex"),
    ],
)
def test_an_unsuitable_output_is_refused_before_any_input_is_spent(start, chain, flags, cause):
    process = start(chain, "-", "--shape", "Nx4", "--dtype", "u16", *flags.split())
    assert process.wait(TIMEOUT_S) == 2 and cause in process.stderr.read().decode()


@pytest.mark.parametrize(("chain", "shape"), [("max", (9,)), ("total mean", (24,))])
def test_live_results_as_wav(start, tmp_path, chain, shape):
    process = start(chain, "-", "--shape", "Nx24", "--dtype", "u16", "-o", "out.wav", "--sample-rate", "8000")
    process.communicate(FRAMES.tobytes())
    assert soundfile.read(tmp_path / "out.wav")[0].shape == shape


@pytest.mark.engine
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_outputs_grow_and_ctrl_c_keeps_what_was_done(start, tmp_path, stop):
    process = start("max", *LIVE, "-o", "out.csv", "-o", "out.raw", "-o", "out.npy", on=None)
    process.stdin.write(FRAMES.tobytes()[:-5])
    wait_for_size(tmp_path / "out.raw", 8 * 4 * 4)
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1), FRAMES[:8].max(-1))
    assert not (tmp_path / "out.npy").exists()
    process.send_signal(stop)
    assert process.wait(TIMEOUT_S) == 0
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), FRAMES[:8].max(-1))


@pytest.mark.engine
def test_a_partial_item_is_reported_and_the_rest_kept(command, tmp_path):
    done = command("run", "max", *LIVE, "-o", "out.npy", input=FRAMES.tobytes()[:-5], status=2)
    assert b"ends in a partial item, which is left out: it has 43 of 48 bytes, after 8 whole items" in done.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), FRAMES[:8].max(-1))


@pytest.mark.parametrize("stripes", [1, 8])
def test_a_file_is_read_on_several_threads(command, tmp_path, stripes):
    """More than the library holds, from an offset, and up to a partial item."""
    items = samples((9001, 1501), "u2")
    (tmp_path / "in.raw").write_bytes(b"header!" + items.tobytes() + b"end")
    flags = "--shape", "Nx1501", "--dtype", "u16", "--offset", 7, "--stripes", stripes, "-o", "out.npy"
    done = command("run", "stencil 1,0,0 origin=2", "in.raw", *flags, status=2)
    assert "it has 3 of 3002 bytes, after 9001 whole items" in done.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy")[2:], items[:-2])


@pytest.mark.parametrize("dtype", ["u16", "ci16"])
@pytest.mark.parametrize(("data", "name"), [(npy(FRAMES), ".npy"), (wav(SOUND[:99]), "WAV")], ids=["npy", "wav"])
def test_a_piped_file_is_not_taken_for_bare_samples(command, tmp_path, data, name, dtype):
    done = command("run", "abs", "-", "--shape", "Nx4", "--dtype", dtype, "-o", "out.npy", input=data, status=2)
    assert f"{name}, not raw data; leave out --shape and --dtype" in done.stderr.decode()
    assert not (tmp_path / "out.npy").exists()


def test_an_offset_skips_a_piped_files_header(command, tmp_path):
    data = npy(FRAMES)
    command("run", "max", *LIVE, "--offset", len(data) - FRAMES.nbytes, "-o", "out.npy", input=data)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), FRAMES.max(-1))


def test_a_file_may_be_its_own_growing_output(command, tmp_path):
    (tmp_path / "frames.raw").write_bytes(b"header" + FRAMES.tobytes())
    command("run", "max", "frames.raw", *LIVE[1:], "--offset", 6, "-o", "frames.raw")
    np.testing.assert_array_equal(np.fromfile(tmp_path / "frames.raw", "f4"), FRAMES.max(-1).ravel())


@pytest.mark.engine
def test_a_slow_consumer_holds_the_producer_back(start):
    process = start("slice 0:", "-", "--shape", "Nx1024", "--dtype", "f32", "-o", "-.raw")
    os.set_blocking(process.stdin.fileno(), False)
    data, sent, last_taken = np.arange(10 << 20, dtype="f4").tobytes(), 0, time.monotonic()
    while time.monotonic() - last_taken < 0.2:
        if taken := process.stdin.write(data[sent : sent + 2**20]):
            sent, last_taken = sent + taken, time.monotonic()
    assert sent < 30 << 20
    os.set_blocking(process.stdin.fileno(), True)
    assert process.communicate(data[sent:])[0] == data


@pytest.mark.engine
def test_it_goes_on_after_a_restart(start, runtime_dir):
    address = f"unix:{runtime_dir}/socket"
    with Daemon("--listen", address) as first:
        process = start(
            "stencil 1,1,1 origin=1 edge=zero", "-", "--shape", "Nx1", "--dtype", "f32", "-o", "-.raw", on=address
        )
        assert exchange(process, np.float32([1, 2]), 4) == 3
        first.kill()
    process.stdin.write(np.float32([4]).tobytes())
    with Daemon("--listen", address):
        assert np.frombuffer(process.communicate(np.float32([8]).tobytes())[0], "f4").tolist() == [7, 14, 12]


@pytest.mark.engine
def test_what_was_done_outlasts_a_private_daemon(start, tmp_path):
    process = start("max", *LIVE, "-o", "-.raw", "-o", "out.npy", on=None)
    exchange(process, FRAMES[0], 16)
    os.kill(children_of(process.pid)["rowpiped"], signal.SIGKILL)
    process.stdin.write(FRAMES[1].tobytes())
    assert process.wait(TIMEOUT_S) == 75
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), FRAMES[:1].max(-1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "mean", *LIVE, "--axis", "0"], "rows run along axis 0, which is the one that grows"),
        (["run", "welch 64", *LIVE], "for interleaved channels, add --axis 0"),
        (["run", "welch 64", *LIVE, "--axis", "0"], "window longer than the row, which has 9 columns"),
        (["run", "mean", *LIVE, "-o", "missing/out.npy"], "missing/out.npy"),
        (["run", "mean", "frames.npy", *LIVE[1:]], "is .npy, not raw data"),
        (["run", "mean", "frames.npy", *LIVE], "only in rowpipe run, with one input"),
        (["run", "mean", "-", "--shape", "4xN", "--dtype", "u8"], "lengths such as"),
        (["gen", "noise", "--shape", "Nx4", "-o", "out.npy"], "only in rowpipe run"),
    ],
)
def test_refusals(command, tmp_path, arguments, message):
    np.save(tmp_path / "frames.npy", FRAMES)
    assert message in command(*arguments, input=FRAMES.tobytes(), status=2).stderr.decode()


# ---- Recordings ----


@pytest.mark.parametrize(
    "layout",
    [
        "wav",
        "piped wav",
        "interleaved",
        "piped",
        "endless",
        *(pytest.param(each, marks=pytest.mark.large) for each in ("rows", "middle axis")),
    ],
)
def test_recordings_in_any_layout(run, tmp_path, layout):
    channels, flags, content, name = SOUND.T, [], npy(SOUND), "-" if "piped" in layout else "sound"
    spools = layout in ("piped wav", "endless")  # the result of one whose length is unknown
    if "wav" in layout:
        content = wav(SOUND)
    elif layout == "rows":
        channels = np.tile(SOUND[:, :2].T, 4)
        content = npy(np.ascontiguousarray(channels))
    elif layout == "middle axis":
        channels = np.tile(SOUND.T.reshape(2, 2, -1), 4)
        content, flags = npy(np.ascontiguousarray(channels.swapaxes(1, 2))), ["--axis", "1"]
    elif layout == "endless":
        content, flags = SOUND.tobytes(), ["--axis", "0", "--shape", "Nx4", "--dtype", "i16"]
    else:
        flags = ["--axis", "0"]
    (tmp_path / "sound").write_bytes(content)

    def result_of(chain, own_axes, env):
        done = run(chain, name, *flags, "-o", "out.npy", "--json", input=content if name == "-" else b"", env=env)
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout)["chunks"] > 1
        result = np.load(tmp_path / "out.npy")
        first = int(flags[1]) if flags else 1
        return np.moveaxis(result, range(first, first + own_axes), range(-own_axes, 0))

    wanted = spectrogram(channels)
    assert_close(result_of(SPECTROGRAM, 2, {} if spools else NO_SPOOLS), wanted)
    assert_close(result_of(f"{SPECTROGRAM} | max | cumsum", 1, NO_SPOOLS), wanted.max(-1).cumsum(-1))
    assert_close(result_of("welch 512", 1, NO_SPOOLS), scipy.signal.welch(channels.astype(float), nperseg=512)[1])


@pytest.mark.parametrize(
    ("subtype", "container", "length"),
    [("PCM_24", "WAVEX", None), ("FLOAT", "RF64", None), ("PCM_16", "WAV", 2**32 - 1), ("PCM_24", "WAV", 2**31)],
)
def test_a_piped_wav_is_read_as_it_comes(run, tmp_path, subtype, container, length):
    content = wav(SOUND[:30_000, :1], subtype, container)
    (tmp_path / "sound.wav").write_bytes(content)
    at = content.index(b"data") + 4
    piped = content[:at] + length.to_bytes(4, "little") + content[at + 4 :] if length else content + b"LIST\0\0\0\0"
    for chain in "welch 64 | peak", "frames 100 | mean | map x + col":
        wanted = run(chain, "sound.wav", "--coords", "-o", "-.raw", input=b"")
        done = run(chain, "-", "--coords", "-o", "-.raw", input=piped, env=NO_SPOOLS)
        assert done.returncode == 0, done.stderr
        dtype = "f8" if subtype == "PCM_24" else "f4"
        assert_close(np.frombuffer(done.stdout, dtype), np.frombuffer(wanted.stdout, dtype))


def test_a_piped_wav_that_is_cut_off_says_so(command):
    done = command("run", "welch 64", "-", input=wav(SOUND[:5000])[:-80], status=2)
    assert b"is cut off: it holds 39920 bytes of samples, but its header claims 40000" in done.stderr


def test_an_operand_for_each_channel_makes_it_one_job(read, tmp_path):
    np.save(tmp_path / "sound.npy", SOUND)
    np.save(tmp_path / "gain.npy", [[1.0, 2.0, 3.0, 4.0]])
    plain = read("sound.npy", "--axis", "0", chain="welch 64")
    assert_close(
        read("sound.npy", "--axis", "0", "--with", "g=gain.npy", chain="welch 64 | mul @g"), plain * [1, 2, 3, 4]
    )
