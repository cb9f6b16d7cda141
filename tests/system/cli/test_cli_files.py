"""`rowpipe run` reads what np.load reads, refuses what is damaged, and writes whole files or none."""

import gzip
import io
import os
import resource
import signal
import stat
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest

from support.files import COPY, assert_same, flip, header_of, npy, npy_with_header, numbered
from support.programs import BUILD, TIMEOUT_S, environment

TYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
ROWS = np.arange(24, dtype="f4").reshape(4, 6)


@pytest.fixture
def copy(run, tmp_path):
    """Passes a file's bytes through the command, by files or by pipes, and loads what comes out."""

    def copy(content, *flags, piped=False, **options):
        if piped:
            done = run(COPY, "-", "-o", "-", *flags, input=content, **options)
        else:
            (tmp_path / "input").write_bytes(content)
            done = run(COPY, "input", "-o", "out.npy", *flags, **options)
        assert done.returncode == 0, done.stderr
        return np.load(io.BytesIO(done.stdout) if piped else tmp_path / "out.npy")

    return copy


@pytest.fixture
def rows(tmp_path):
    np.save(tmp_path / "rows.npy", ROWS)
    return "rows.npy"


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("code", TYPES)
def test_reads_every_type(copy, code, byte_order):
    values = np.random.default_rng(1).uniform(0 if code[0] == "u" else -100, 100, (2, 5, 7))
    array = (values[0] + 1j * values[1] if code[0] == "c" else values[0].round()).astype(byte_order + code)
    assert_same(copy(npy(array)), array)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_reads_every_version(copy, version):
    assert_same(copy(npy(ROWS, version)), ROWS)


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
@pytest.mark.parametrize(
    "header",
    [
        header_of(shape="(4L, 6L)"),
        header_of(shape="(24L,)"),
        header_of(shape="( +0x2 ,1_2, )"),
        '{"shape":(6,4),"fortran_order":True,"descr":"<f4"}',
        " {u'descr' : u'<f4', # a remark\n\t'fortran_order': False, 'shape': (1,), 'shape': (4, 6)}  \n",
        *(header_of(f"'{name}'", "(2, 3)") for name in ["f4", "=f4", "|f4", "float32", "f", ">f", "double", "B", "l"]),
    ],
)
def test_reads_other_spellings_of_the_header(copy, header):
    content = npy_with_header(header, ROWS.tobytes())
    expected = np.load(io.BytesIO(content))
    assert_same(copy(content), expected.astype("f8"))


@pytest.mark.parametrize("name", ["python3.npy", "win64python2.npy"])
def test_reads_old_files(copy, data_dir, name):
    assert_same(copy((data_dir / "formats/npy" / name).read_bytes()), np.ones(2))


@pytest.mark.parametrize("piped", [False, True])
def test_reads_gzip_of_several_members_and_ignores_what_follows_the_array(copy, piped):
    content = npy(ROWS) + npy(ROWS + 1)
    assert_same(copy(content, piped=piped), ROWS)
    assert_same(copy(gzip.compress(content[:3]) + gzip.compress(content[3:]) + bytes(9), piped=piped), ROWS)


@pytest.mark.parametrize("shape", [(0, 6), (3, 0, 6), (6,), (1, 2, 1, 2, 1, 2, 1, 3)])
@pytest.mark.parametrize("piped", [False, True])
def test_odd_shapes(copy, shape, piped):
    assert_same(copy(gzip.compress(npy(numbered(shape))), piped=piped), numbered(shape))


@pytest.mark.parametrize("order", "CF")
def test_pieces_of_any_layout_by_any_route(copy, start_daemon, order):
    """The chunks are small, so that these take the direct, strided, spooled and turned routes between them."""
    small = start_daemon(engine_chunk="64KiB")
    cases = [((7, 30, 301), axis, "f4") for axis in range(3)]
    cases += [((3, 1500, 23), 1, dtype) for dtype in ["u1", ">u2", "f8", "c16"]] + [((1100, 1300), 0, "f4")]
    for shape, axis, dtype in cases:
        array = np.asarray(numbered(shape, dtype), order=order)
        for piped in [False, True]:
            assert_same(copy(npy(array), "--axis", axis, piped=piped, on=small), array)


@pytest.mark.parametrize("piped", [False, True])
def test_reads_raw_data(copy, piped):
    flags = ["--shape", "4x6", "--dtype", "float32", "--axis", "0"]
    assert_same(copy(ROWS.tobytes(), *flags, piped=piped), ROWS)
    assert_same(copy(gzip.compress(ROWS.tobytes()), *flags, piped=piped), ROWS)


@pytest.mark.parametrize("start", [b"\x1f\x8b\x08", b"\x93NUMPY"])
def test_raw_data_may_look_like_a_format(copy, start):
    content = start.ljust(16, b"x")
    assert_same(copy(content, "--shape", "16", "--dtype", "u8"), np.frombuffer(content, "u1"))


@pytest.mark.parametrize("size", [95, 97])
@pytest.mark.parametrize("name", ["raw", "-"])
def test_raw_data_of_the_wrong_size_gives_both_sizes(run, tmp_path, size, name):
    (tmp_path / "raw").write_bytes(bytes(size))
    done = run(COPY, name, "--shape", "4x6", "--dtype", "f32", input=bytes(size))
    assert done.returncode == 2
    assert f"holds {size} bytes" in done.stderr.decode() and "needs 96" in done.stderr.decode()


def test_standard_input_is_read_from_where_it_stands(run, tmp_path):
    (tmp_path / "both").write_bytes(b"skip me" + npy(ROWS))
    with open(tmp_path / "both", "rb", buffering=0) as file:
        file.seek(7)
        assert run(COPY, "-", "--axis", "0", "-o", "out.npy", stdin=file).returncode == 0
    assert_same(np.load(tmp_path / "out.npy"), ROWS)


GZIPPED = gzip.compress(npy(ROWS))
BAD_FILES = {
    "empty": (b"", "is empty"),
    "unknown": (b"\x01\x02\x03\n", "in no format that rowpipe knows"),
    "cut in the magic": (npy(ROWS)[:4], "cut off in its header"),
    "cut in the header": (npy(ROWS)[:50], "cut off in its header"),
    "cut in the samples": (npy(ROWS)[:-1], "cut off: it holds 95 bytes"),
    "claims too much to count": (npy_with_header(header_of(shape=f"({2**70}, 6)")), "too large"),
    "claims a huge header": (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", "header of 4294967295 bytes"),
    "negative length": (npy_with_header(header_of(shape="(-4, 6)")), "header is damaged"),
    "no shape": (npy_with_header("{'descr': '<f4', 'fortran_order': False}"), "no 'shape'"),
    "open dictionary": (npy_with_header("{'descr': '<f4'"), "header is damaged"),
    "future version": (b"\x93NUMPY\x04\x00" + npy(ROWS)[8:], "version 4.0"),
    "nine dimensions": (npy(np.zeros((1,) * 9)), "limit of 8"),
    "no dimensions": (npy(np.array(1.0)), "no axis"),
    "structured": (npy(np.zeros(3, "f4,i2")), "structured"),
    "objects": (npy(np.array([None, 1])), "objects"),
    "strings": (npy(np.array(["a", "b"])), "strings"),
    "dates": (npy(np.zeros(3, "M8[s]")), "dates"),
    "long doubles": (npy_with_header(header_of("'<f16'")), "long doubles"),
    "gzip of a cut file": (gzip.compress(npy(ROWS)[:-1]), "cut off: it holds 95 bytes"),
    "gzip cut in the trailer": (GZIPPED[:-1], "cut off"),
    "gzip with a wrong checksum": (flip(GZIPPED, -8), "damaged gzip"),
    "gzip with a wrong length": (flip(GZIPPED, -1), "damaged gzip"),
    "gzip damaged after the array": (flip(gzip.compress(npy(ROWS) + bytes(10**6)), -8), "damaged gzip"),
    "gzip of no rows, damaged": (flip(gzip.compress(npy(ROWS[:0]) + bytes(10**6)), -8), "damaged gzip"),
}


@pytest.mark.parametrize(("content", "cause"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_is_named_and_the_older_output_survives(run, tmp_path, content, cause):
    (tmp_path / "bad.npy").write_bytes(content)
    (tmp_path / "out.npy").write_bytes(b"older")
    for name, called in [("bad.npy", "bad.npy"), ("-", "standard input")]:
        done = run(COPY, name, "-o", "out.npy", input=content)
        assert done.returncode == 2
        assert called in done.stderr.decode() and cause in done.stderr.decode()
        assert (tmp_path / "out.npy").read_bytes() == b"older"
        assert sorted(os.listdir(tmp_path)) == ["bad.npy", "out.npy"]


@pytest.mark.parametrize(
    ("name", "output", "message"),
    [
        ("missing.npy", "out.npy", "missing.npy: No such file"),
        ("long/" * 300 + "missing.npy", "out.npy", "missing.npy: No such file"),
        ("folder", "out.npy", "folder is a folder with no TIFF frames"),
        ("rows.npy", "nowhere/out.npy", "nowhere/out.npy: No such file"),
        ("rows.npy", "loop", "loop: Too many levels"),
        ("rows.npy", "out.xlsx", "but not .xlsx"),
    ],
    ids=["missing", "long path", "folder in", "no folder", "loop", "foreign"],
)
def test_a_bad_path(run, rows, tmp_path, name, output, message):
    (tmp_path / "folder").mkdir()
    (tmp_path / "loop").symlink_to("loop")
    done = run(COPY, name, "-o", output)
    assert done.returncode == 2 and message in done.stderr


def test_the_output_may_be_the_input(run, rows, tmp_path):
    assert run("slice 1:3", rows, "-o", rows, "--axis", "0").returncode == 0
    assert_same(np.load(tmp_path / rows), ROWS[1:3])
    assert os.listdir(tmp_path) == [rows]


def test_links_and_permissions_are_kept(run, rows, tmp_path):
    (tmp_path / "far").mkdir()
    (tmp_path / "out.npy").symlink_to("far/link")
    (tmp_path / "far/link").symlink_to("target.npy")
    target = tmp_path / "far/target.npy"
    assert run(COPY, rows, "-o", "out.npy", umask=0o027).returncode == 0
    assert stat.S_IMODE(target.stat().st_mode) == 0o640

    target.chmod(0o604)
    assert run("slice :2", rows, "-o", "out.npy").returncode == 0
    assert stat.S_IMODE(target.stat().st_mode) == 0o604
    assert (tmp_path / "out.npy").is_symlink() and (tmp_path / "far/link").is_symlink()
    assert_same(np.load(target), ROWS[:, :2])


def test_a_fifo_is_written_and_not_replaced(run, rows, tmp_path):
    fifo, received = tmp_path / "fifo", []
    os.mkfifo(fifo)
    reader = threading.Thread(target=lambda: received.append(fifo.read_bytes()), daemon=True)
    reader.start()
    assert run(COPY, rows, "-o", fifo).returncode == 0
    assert fifo.is_fifo()
    reader.join(TIMEOUT_S)
    assert_same(np.load(io.BytesIO(received[0])), ROWS)


def test_an_open_file_is_written_and_not_replaced(run, rows, tmp_path):
    with open(tmp_path / "open.npy", "w+b") as file:
        assert run(COPY, rows, "-o", f"/dev/fd/{file.fileno()}", pass_fds=[file.fileno()]).returncode == 0
        assert_same(np.load(file), ROWS)


def test_devices_as_outputs(run, rows, tmp_path):
    null, full = Path("/dev/null"), Path("/dev/full")
    if os.geteuid() == 0:  # a fault could replace the machine's own, so use twins
        try:
            for device in [null, full]:
                os.mknod(tmp_path / device.name, stat.S_IFCHR | 0o600, device.stat().st_rdev)
                (tmp_path / device.name).open("wb").close()
        except OSError:
            pytest.skip("device files cannot be made here")
        null, full = tmp_path / "null", tmp_path / "full"
    assert run(COPY, rows, "-o", null).returncode == 0
    assert null.is_char_device()
    done = run(COPY, rows, "-o", full)
    assert done.returncode == 1 and "full: No space left" in done.stderr
    with open(full, "wb") as output:
        assert run(COPY, rows, stdout=output).returncode == 1


def test_running_out_of_room_keeps_the_older_file(run, tmp_path):
    np.save(tmp_path / "in.npy", numbered((100, 100)))
    (tmp_path / "out.npy").write_bytes(b"older")
    done = run(
        COPY, "in.npy", "-o", "out.npy", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))
    )
    assert done.returncode == 1 and "out.npy: File too large" in done.stderr
    assert (tmp_path / "out.npy").read_bytes() == b"older"
    assert sorted(os.listdir(tmp_path)) == ["in.npy", "out.npy"]


def test_a_header_that_claims_petabytes(run, tmp_path):
    content = npy_with_header(header_of(shape="(1000000000000000, 6)"), bytes(8))
    (tmp_path / "bad.npy").write_bytes(content)
    for words, cause in [
        (["bad.npy", "-o", "out.npy"], b"bad.npy is cut off: it holds 8 bytes"),
        (["-"], b"standard input is cut off: it holds 8 bytes"),
        (["-", "-o", "out.npy"], b"no room for out.npy"),
    ]:
        done = run(COPY, *words, input=content)
        assert done.returncode == 2 and cause in done.stderr
    assert os.listdir(tmp_path) == ["bad.npy"]


def test_what_cannot_fit_on_its_disk_is_refused_at_once(rowpipe, run, tmp_path):
    """The limit on a file's size makes sure that a fault here fills no disk."""
    careful = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))}
    absurd, older = ["--shape", "100x100000000000000", "--dtype", "f32"], tmp_path / "older.npy"
    older.write_bytes(b"older")
    with open(older, "ab") as redirected:
        attempts = {
            str(older): rowpipe("gen", "zeros", *absurd, "-o", older, **careful),
            "standard output": rowpipe("gen", "zeros", *absurd, "-o", "-", stdout=redirected, **careful),
            "a temporary file": run(COPY, "-", *absurd, "--axis", "0", **careful),
        }
    for name, done in attempts.items():
        assert done.returncode == 2 and f"no room for {name}" in done.stderr and "free" in done.stderr
    assert os.listdir(tmp_path) == ["older.npy"] and older.read_bytes() == b"older"


@pytest.mark.parametrize("axis", ["0", "1"])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_in_mid_job_leaves_only_the_older_file(daemon, tmp_path, ending, axis):
    (tmp_path / "out.npy").write_bytes(b"older")
    with subprocess.Popen(
        [BUILD / "rowpipe", "run", COPY, "-", "--axis", axis, "-o", "out.npy", "--connect", daemon.address],
        stdin=subprocess.PIPE,
        cwd=tmp_path,
        env=environment(TMPDIR=str(tmp_path)),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        command.stdin.write(npy_with_header(header_of(shape="(10000, 1000)"), bytes(20_000_000)))
        command.stdin.flush()
        command.send_signal(ending)
        assert command.wait(TIMEOUT_S) == -ending
    assert os.listdir(tmp_path) == ["out.npy"]
    assert (tmp_path / "out.npy").read_bytes() == b"older"
