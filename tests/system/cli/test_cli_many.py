"""`rowpipe info`, raw data, several outputs and inputs, the summary's median, and what a terminal shows."""

import contextlib
import gzip
import json
import os
import resource
import signal
import subprocess
import time

import h5py
import numpy as np
import pytest

from support.files import COPY, npy
from support.programs import BUILD, ROOT, TIMEOUT_S, environment
from support.screen import Screen

ROWS = np.arange(240, dtype="f4").reshape(4, 6, 10)
WIPE = b"\r\033[K"


def assert_holds(path, expected):
    np.testing.assert_array_equal(np.load(path), expected, strict=True)


@pytest.fixture
def command(command, tmp_path):
    """Runs in the test's folder, where a.npy, b.npy and c.npy hold ROWS plus 0, 1 and 2."""
    for number, name in enumerate("abc"):
        np.save(tmp_path / name, ROWS + number)
    return command


def test_info_needs_no_daemon_and_goes_past_a_bad_file(command):
    done = command("info", "a.npy", "missing#1.npy", "b.npy", env={}, status=2)
    assert done.stdout == "a.npy: .npy, f32 (4, 6, 10)\nb.npy: .npy, f32 (4, 6, 10)\n"
    assert done.stderr == (
        "rowpipe: cannot read missing#1.npy: No such file or directory\nrowpipe: 1 of 3 inputs failed\n"
    )


def test_a_limit_holds_for_inputs_and_operands(command, tmp_path):
    (tmp_path / "packed").write_bytes(gzip.compress(npy(ROWS)))
    for words in [[COPY, "packed"], ["add @x", "a.npy", "--with", "x=packed"]]:
        assert "packed is compressed, and needs 960" in command("run", *words, "--limit", 959, status=2).stderr
        command("run", *words, "--limit", 960)


@pytest.mark.parametrize("offset", [3, 5000])
def test_an_offset_skips_a_header(command, offset, tmp_path):
    content = b"\x93NUMPY".ljust(offset)[:offset] + ROWS.tobytes()
    (tmp_path / "raw").write_bytes(content)
    words = ["--shape", "4x6x10", "--dtype", "f32", "--axis", 0, "-o", "out.npy", "--offset"]
    for name, piped in [("raw", b""), ("-", content), ("-", gzip.compress(content))]:
        command("run", COPY, name, *words, offset, input=piped)
        assert_holds(tmp_path / "out.npy", ROWS)
    assert "holds 959 bytes" in command("run", COPY, "raw", *words, offset + 1, status=2).stderr
    assert f"ends after {len(content)} bytes" in command("run", COPY, "raw", *words, 2**64 - 1, status=2).stderr


@pytest.mark.parametrize("order", "CF")
def test_raw_output_is_in_c_order(command, tmp_path, order):
    np.save(tmp_path / "in.npy", np.array(ROWS, order=order))
    done = command("run", COPY, "in.npy", "--axis", 1, "-o", "out.raw", "-o", "-.bin", "-o", "out.npy", text=False)
    assert done.stdout == (tmp_path / "out.raw").read_bytes() == ROWS.tobytes()
    assert b"--shape 4x6x10 --dtype f32" in done.stderr
    assert_holds(tmp_path / "out.npy", ROWS)


def test_no_output_appears_unless_all_do(command, tmp_path):
    """The raw file fits the limit on a file's size, and the other, with its header, does not."""
    (tmp_path / "old.raw").write_bytes(b"older")
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))}
    done = command("run", COPY, "a.npy", "-o", "old.raw", "-o", "new.npy", status=1, **limit)
    assert "new.npy: File too large" in done.stderr and (tmp_path / "old.raw").read_bytes() == b"older"
    assert sorted(os.listdir(tmp_path)) == ["a.npy", "b.npy", "c.npy", "old.raw"]


def test_several_inputs_share_a_daemon_and_go_past_a_bad_one(command, tmp_path):
    (tmp_path / "d.1.npy.gz").write_bytes(gzip.compress(npy(ROWS + 3)))
    (tmp_path / "b.npy").write_bytes(npy(ROWS)[:-1])
    inputs, outputs = ["a.npy", "b.npy", "d.1.npy.gz", "-"], ["-o", "out/deep/", "-o", "out/{}/{}.raw"]
    done = command("run", COPY, *inputs, *outputs, "--json", input=npy(ROWS + 4), env={}, status=2)
    reports = [json.loads(line) for line in done.stdout.splitlines()]
    assert [report["input"] for report in reports] == inputs and "cut off" in reports[1]["error"]
    assert reports[0]["outputs"] == ["out/deep/a.npy", "out/a/a.raw"]
    assert done.stderr.count(b"private") == 1 and done.stderr.endswith(b"1 of 4 inputs failed\n")
    assert len(os.listdir(tmp_path / "out/deep")) == 3
    for name, added in [("a", 0), ("d.1", 3), ("stdin", 4)]:
        assert_holds(tmp_path / f"out/deep/{name}.npy", ROWS + added)
        assert (tmp_path / f"out/{name}/{name}.raw").read_bytes() == (ROWS + added).tobytes()


@pytest.mark.parametrize("operand", [ROWS[0, 0], np.asfortranarray(ROWS)], ids=["shared", "streamed"])
def test_a_piped_operand_serves_every_input(command, tmp_path, operand):
    command("run", "add @x", "a.npy", "b.npy", "c.npy", "--with", "x=-", "-o", "out/", input=npy(operand))
    for number, name in enumerate("abc"):
        assert_holds(tmp_path / f"out/{name}.npy", ROWS + number + operand)


def test_an_output_may_not_replace_what_another_job_reads(command, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/a.npy").symlink_to("../c.npy")
    for words in [[COPY, "a.npy", "c.npy"], ["add @x", "a.npy", "b.npy", "--with", "x=c.npy"]]:
        assert "a.npy would overwrite c.npy" in command("run", *words, "-o", "out", status=2).stderr
    assert os.listdir(tmp_path / "out") == ["a.npy"]
    assert_holds(tmp_path / "c.npy", ROWS + 2)


@pytest.mark.parametrize("words", [["rftt"], ["add @x"], ["add @x", "--with", "x=missing"]])
def test_a_fault_of_the_command_is_told_once(command, tmp_path, words):
    done = command("run", *words, "a.npy", "b.npy", "c.npy", "-o", "out/", status=2)
    assert done.stderr.count("\n") == 1 and "stopped at input 1 of 3" in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_chain_that_suits_only_some_inputs_runs_on_those(command, tmp_path):
    np.save(tmp_path / "long.npy", np.arange(100, dtype="f4"))
    done = command("run", "slice 50:52", "a.npy", "b.npy", "c.npy", "long.npy", status=2)
    first, repeats, total = done.stderr.splitlines()
    assert first.startswith("rowpipe: a.npy: step 1") and "next 2 inputs, up to c.npy" in repeats and "3 of 4" in total
    assert done.stdout == "long.npy:\n50  51\n\n"


@pytest.mark.parametrize(("dtype", "axis"), [("f4", 1), ("f8", 0), ("c8", 1)])
def test_each_of_a_few_columns_has_its_exact_median(command, tmp_path, dtype, axis):
    """The columns outgrow the memory that a median has."""
    random, count = np.random.default_rng(3), 150_000
    columns = [
        random.normal(size=count),
        random.normal(size=count) * 10.0 ** random.integers(-15, 15, count),
        1 + random.integers(0, 500, count) * np.finfo(dtype).eps,
        random.permutation(np.repeat([-3.0, 1e9], count // 2)),
        random.permutation(np.r_[np.nan, np.inf, -np.inf, -random.random(count - 3)]),
        np.full(count, np.nan),
    ]
    array = np.stack(columns, axis).astype(dtype)
    np.save(tmp_path / "in.npy", array)
    summary = json.loads(command("run", COPY, "in.npy", "--axis", axis, "--json").stdout)["summary"]
    values = np.moveaxis(np.abs(array.real) if dtype == "c8" else array, axis, 0).astype("f8")
    assert [entry["median"] for entry in summary] == [*np.nanmedian(values[:-1], axis=1), None]
    assert [entry["nan"] for entry in summary] == [0, 0, 0, 0, 1, count]
    assert summary[2]["name"] == ("magnitude 2" if dtype == "c8" else "column 2")


def test_medians_of_extremes(command, tmp_path):
    pairs = [[1e308, 1.5e308], [5e-324, 5e-324], [-0.0, 0.0], [-np.inf, np.inf], [7, np.nan]]
    np.save(tmp_path / "in.npy", pairs)
    summary = json.loads(command("run", COPY, "in.npy", "--axis", 0, "--json").stdout)["summary"]
    assert [entry["median"] for entry in summary] == [1.25e308, 5e-324, 0, None, 7]


@contextlib.contextmanager
def half_done(daemon, folder, axis, activity):
    """A command that has had half of its input, and shows that."""
    screen = Screen()
    words = ["run", "sum", "-", "--shape", "4000x4000", "--dtype", "u8", "--axis", axis, "-o", "a.npy", "-o", "b.raw"]
    with subprocess.Popen(
        [BUILD / "rowpipe", *words, "--connect", daemon.address],
        stdin=subprocess.PIPE,
        stderr=screen.terminal,
        cwd=folder,
        env=environment(),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        command.stdin.write(bytes(8_000_000))
        command.stdin.flush()
        screen.wait_for(rb"\r" + activity + rb" \[#+ +\] [2-5]\d%, [\d.]+ MB/s, \d+:\d\d left")
        yield command, screen


@pytest.mark.engine
@pytest.mark.parametrize(("axis", "activity"), [("1", b"running"), ("0", b"spooling")])
def test_long_work_shows_progress_and_leaves_a_clean_line(daemon, tmp_path, axis, activity):
    with half_done(daemon, tmp_path, axis, activity) as (command, screen):
        command.communicate(bytes(8_000_000), TIMEOUT_S)
    assert command.returncode == 0 and screen.close().split(WIPE)[-1].startswith(b"rowpipe: wrote f32 (4000) to a.npy")


def test_ctrl_c_cancels_the_job_and_leaves_nothing(rowpipe, start_daemon, tmp_path):
    own = start_daemon()
    (tmp_path / "a.npy").write_bytes(b"older")
    with half_done(own, tmp_path, "1", b"running") as (command, screen):
        command.send_signal(signal.SIGINT)
        assert command.wait(TIMEOUT_S) == -signal.SIGINT
    assert WIPE in screen.close()
    assert os.listdir(tmp_path) == ["a.npy"] and (tmp_path / "a.npy").read_bytes() == b"older"
    deadline = time.monotonic() + TIMEOUT_S
    while json.loads(rowpipe("status", "--json", "--connect", own.address).stdout)["jobs_running"]:
        assert time.monotonic() < deadline


def test_text_alone_may_go_to_a_terminal(command):
    screen = Screen()
    assert "no place for binary" in command("run", "sum", "a.npy", "-o", "-", stdout=screen.terminal, status=2).stderr
    command("run", "sum", "a.npy", "-o", "-.csv", stdout=screen.terminal)
    assert np.array_equal(np.loadtxt(screen.close().splitlines()[-4:], delimiter=","), ROWS.sum(2))


def test_names_in_a_file_are_listed_completed_and_name_outputs(command, tmp_path):
    with h5py.File(tmp_path / "run.h5", "w") as file:
        file.update({"scan/z": ROWS, "scan/$(touch x)\x1b[2J": ROWS[0], "note": "text"})
    shown = command("info", "run.h5").stdout
    assert shown.startswith("run.h5: HDF5\n") and r"\x1b[2J  f32 (6, 10)" in shown and "\x1b" not in shown
    arrays = json.loads(command("info", "run.h5", "--json").stdout)["arrays"]
    assert "unreadable" in arrays[0] and arrays[2] == {"name": "/scan/z", "shape": [4, 6, 10], "dtype": "f32"}

    script = """source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                _rowpipe "$1" "${@: -1}"; echo "${COMPREPLY[*]}" """
    (tmp_path / "frames.2").mkdir()
    command("gen", "zeros", "--shape", "2x3", "-o", "frames.2/0.tif", "-o", "frames.2/1.tif")
    for words, offered in [
        ("run.h5#/s", "run.h5#/scan/z"),
        ("run.h5#z", "run.h5#z"),
        ("frames.2#1", "frames.2#1.tif"),
        ("--precision f", "f32 f64"),
        ("--dtype c6", "c64 c64be"),
    ]:
        line = ["bash", "-c", script, "-", ROOT / "client/cli/completion.bash", BUILD / "rowpipe", "run", "dc"]
        assert subprocess.check_output(line + words.split(), cwd=tmp_path, env=environment()).decode() == offered + "\n"

    command("run", COPY, "run.h5#/scan/z", "frames.2/", "-o", "out/")
    assert_holds(tmp_path / "out/run-scan-z.npy", ROWS)
    assert_holds(tmp_path / "out/frames.2.npy", np.zeros((2, 2, 3), "f4"))


def test_a_file_large_enough_for_shared_memory(command, tmp_path):
    array = np.arange(100 * 401 * 107, dtype="f4").reshape((100, 401, 107), order="F")
    np.save(tmp_path / "in.npy", array)
    report = json.loads(command("run", "slice ::9", "in.npy", "--axis", 0, "-o", "out.npy", "--json").stdout)
    assert report["shape"] == [12, 401, 107]
    assert_holds(tmp_path / "out.npy", array[::9])

    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**22, 2**22))}
    assert "too large" in command("run", COPY, "in.npy", "--axis", 0, "-o", "out.npy", status=1, **limit).stderr
    assert_holds(tmp_path / "out.npy", array[::9])
