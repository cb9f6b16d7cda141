"""The command line against a daemon that is guarded, slow, or lost in mid-job."""

import contextlib
import io
import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from support.certificates import TOKEN
from support.faults import HANG, STICKY, arm
from support.library import Connection
from support.programs import BUILD, TIMEOUT_S, environment
from support.row_jobs import numbered

INPUT = numbered((20_000, 64))


@pytest.fixture
def files(tmp_path):
    """An input, and the name of an output in a folder of its own."""
    np.save(tmp_path / "in.npy", INPUT)
    (tmp_path / "out").mkdir()
    return tmp_path / "in.npy", tmp_path / "out/out.npy"


@pytest.fixture
def launch(runtime_dir):
    """Starts the command line, and does not wait for it."""
    with contextlib.ExitStack() as stack:

        def start(*arguments, **variables):
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            variables = environment(XDG_RUNTIME_DIR=runtime_dir, **variables)
            process = subprocess.Popen([BUILD / "rowpipe", *map(str, arguments)], env=variables, **pipes)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def wait_for_a_job(daemon, command):
    """Of a daemon whose next chunk hangs, so that the job, once there, stays."""
    with Connection(daemon.address) as watcher:
        while not (report := watcher.report()).jobs_running or not (report.pool_used_bytes or report.region_bytes):
            assert command.poll() is None, command.stderr.read()
            time.sleep(0.001)


def test_every_command_takes_a_token_and_an_authority(rowpipe, guarded, files):
    daemon, (source, target) = guarded(), files
    flags = "--connect", daemon.tls_address, "--token-file", daemon.token_file, "--ca-file", daemon.ca_file
    for words in (
        ("run", "mul 2", source, "-o", target),
        ("explain", "dc", source),
        ("ops",),
        ("status", "--json"),
        ("load", "dc", "--shape", "300x128", "--connections", 5, "--jobs", 50),
    ):
        done = rowpipe(*words, *flags, env={"ROWPIPE_TOKEN": "outranked", "ROWPIPE_CA_FILE": "outranked"})
        assert done.returncode == 0 and TOKEN not in done.stdout + done.stderr, done.stderr
    assert np.array_equal(np.load(target), 2 * INPUT)


def test_a_refusal_names_its_cause_and_never_the_token(rowpipe, guarded, tmp_path):
    daemon = guarded(daemon_log_level="debug")
    trusting = "--ca-file", daemon.ca_file
    (tmp_path / "spaced").write_text(f"{TOKEN} {TOKEN}\n")
    for flags, token, status, cause in (
        (trusting, "", 1, "needs a token"),
        (trusting, f"{TOKEN}x", 1, "token is wrong"),
        (trusting, f"{TOKEN} ", 2, "ROWPIPE_TOKEN: a token is"),
        ((), TOKEN, 1, "certificate is not trusted"),
        (("--ca-file", tmp_path / "absent"), TOKEN, 2, "absent: No such file"),
        (("--token-file", tmp_path / "absent"), TOKEN, 2, "absent: No such file"),
        (("--token-file", tmp_path / "spaced"), "", 2, "spaced:1: a token is"),
        (("--token", TOKEN), "", 2, "use --token-file"),
        ((f"--token={TOKEN}",), "", 2, "use --token-file"),
        ((f"--tokne={TOKEN}",), "", 2, "no flag --tokne"),
    ):
        done = rowpipe("ops", "--connect", daemon.tls_address, *flags, env={"ROWPIPE_TOKEN": token})
        assert done.returncode == status and cause in done.stderr and TOKEN not in done.stderr, done.stderr
    assert TOKEN not in daemon.log()


@pytest.mark.parametrize("way", ["file", "environment"])
def test_no_process_list_or_log_shows_the_token(launch, guarded, way):
    daemon = guarded(daemon_log_level="debug")
    flags = ["--token-file", daemon.token_file] if way == "file" else []
    variables = {"ROWPIPE_CA_FILE": str(daemon.ca_file)} | ({} if flags else {"ROWPIPE_TOKEN": TOKEN})
    raw = "--shape", "1x4", "--dtype", "u8"
    command = launch("run", "sum", "-", *raw, "--json", "--connect", daemon.tls_address, *flags, **variables)
    for pid in command.pid, daemon.pid:
        while not (words := Path(f"/proc/{pid}/cmdline").read_text()):
            continue
        assert "tls:" in words and TOKEN not in words
    output, errors = command.communicate(bytes([1, 2, 3, 4]), TIMEOUT_S)
    assert json.loads(output)["values"] == [10]
    assert TOKEN not in (output + errors).decode() + daemon.log()


def test_a_missed_deadline_leaves_no_file(rowpipe, start_daemon, files):
    daemon, (source, target) = start_daemon(faulty=True), files
    run = "run", "mul 2", source, "-o", target, "--connect", daemon.address
    for bad in 0, "1e7", "soon", "nan":
        done = rowpipe(*run, "--deadline", bad)
        assert done.returncode == 2 and "--deadline: needs seconds" in done.stderr
    assert rowpipe(*run, "--deadline", 100).returncode == 0
    target.unlink()

    arm(daemon, HANG)
    done = rowpipe(*run, "--deadline", 0.2)
    daemon.kill()
    assert done.returncode == 1 and "deadline passed" in done.stderr
    assert not os.listdir(target.parent)


def test_a_fault_is_hidden_from_a_run_on_files(rowpipe, start_daemon, device, files):
    daemon, (source, target) = start_daemon("--device", device, faulty=True), files
    arm(daemon, STICKY)
    done = rowpipe("run", "mul 2", source, "-o", target, "--connect", daemon.address)
    assert done.returncode == 0, done.stderr
    assert np.array_equal(np.load(target), 2 * INPUT) and daemon.log().count("ready on") == 2


@pytest.mark.parametrize(
    ("replaced", "rows"), [(False, 20_000), (True, 20_000), (True, 70_000)], ids=["lost", "replaced", "in the ring"]
)
def test_a_daemon_killed_in_mid_job_leaves_75_or_the_whole_file(
    launch, start_daemon, files, runtime_dir, replaced, rows
):
    """The first daemon's device hangs, so the job cannot end before the kill. A link names the daemon in use."""
    first, (source, target), link = start_daemon(faulty=True), files, Path(runtime_dir, "link")
    np.save(source, array := numbered((rows, 64)))
    link.symlink_to(first.socket_path)
    target.write_bytes(b"older")
    arm(first, HANG)
    command = launch("run", "mul 2", source, "-o", target, "--connect", f"unix:{link}")
    wait_for_a_job(first, command)
    if replaced:
        link.unlink()
        link.symlink_to(start_daemon().socket_path)
    first.kill()

    assert command.wait(TIMEOUT_S) == (0 if replaced else 75), command.stderr.read()
    assert os.listdir(target.parent) == [target.name]
    assert np.array_equal(np.load(target), 2 * array) if replaced else target.read_bytes() == b"older"


def test_a_daemon_killed_after_half_of_a_pipe_leaves_75_and_no_file(launch, start_daemon, files):
    daemon, (_, target), whole = start_daemon(engine_chunk="64KiB"), files, io.BytesIO()
    np.save(whole, INPUT)
    half = whole.tell() // 2
    command = launch("run", "mul 2", "-", "-o", target, "--connect", daemon.address)
    command.stdin.write(whole.getvalue()[:half])  # far more than a pipe holds, so the job is well under way
    daemon.kill()
    _, errors = command.communicate(whole.getvalue()[half:], TIMEOUT_S)
    assert command.returncode == 75 and b"cannot reach a daemon" in errors
    assert not os.listdir(target.parent)
