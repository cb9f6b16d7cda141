"""rowpiped's command line, configuration, sockets and exit."""

import contextlib
import json
import os
import re
import resource
import signal
import stat
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.library import Connection
from support.programs import BUILD, ROOT, TIMEOUT_S, environment
from support.wire import Peer, dial, greet

EXAMPLE = ROOT / "config/rowpiped.ini"


@pytest.fixture
def rowpiped(runtime_dir):
    def run(*arguments, **variables):
        command = [BUILD / "rowpiped", *arguments]
        variables = environment(XDG_RUNTIME_DIR=runtime_dir, **variables)
        return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S, env=variables)

    return run


@pytest.fixture
def launch(runtime_dir):
    """Starts a daemon with these arguments alone. Gives the process and its log up to "ready"."""
    with contextlib.ExitStack() as started:

        def start(*arguments, **variables):
            variables = environment(XDG_RUNTIME_DIR=runtime_dir, **variables)
            process = subprocess.Popen(
                [BUILD / "rowpiped", *arguments], stderr=subprocess.PIPE, text=True, env=variables
            )
            started.enter_context(process)
            started.callback(process.kill)
            log = ""
            while "ready on" not in log:
                line = process.stderr.readline()
                assert line, log
                log += line
            return process, log

        yield start


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_it_needs_no_configuration_and_leaves_nothing_behind(launch, runtime_dir, number):
    process, log = launch(CUDA_VISIBLE_DEVICES="")
    assert "using the CPU, for want of a GPU: " in log
    path = Path(runtime_dir, "rowpipe.sock")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with greet(f"unix:{path}"):
        process.send_signal(number)
        assert process.wait(TIMEOUT_S) == 0
    assert os.listdir(runtime_dir) == []


def test_it_starts_over_a_killed_daemon_but_not_over_a_live_one(launch, rowpiped, runtime_dir):
    first, _ = launch("--device", "cpu")
    second = rowpiped("--device", "cpu")
    assert second.returncode == 1
    assert "another daemon is using it" in second.stderr
    greet(f"unix:{runtime_dir}/rowpipe.sock").socket.close()

    first.kill()
    first.wait()
    launch("--device", "cpu")
    greet(f"unix:{runtime_dir}/rowpipe.sock").socket.close()


def test_it_never_removes_a_file_that_is_in_the_way(rowpiped, runtime_dir):
    path = Path(runtime_dir, "notes")
    path.write_text("precious")
    run = rowpiped("--listen", f"unix:{path}")
    assert run.returncode == 2
    assert "no socket" in run.stderr
    assert (os.listdir(runtime_dir), path.read_text()) == (["notes"], "precious")


def test_a_device_that_is_named_must_be_there(rowpiped):
    run = rowpiped("--device", "cuda", CUDA_VISIBLE_DEVICES="")
    assert run.returncode == 1
    assert re.search(r" error .*(CUDA|GPU|cuda)", run.stderr)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--listen", "tcp:0.0.0.0:0"], "beyond loopback it needs a token"),
        (["--listen", "tcp:[::]:0"], "beyond loopback it needs a token"),
        (["--listen", "tcp:localhost"], "must end in a port"),
        (["--listen", "tcp:localhost:65536"], "must end in a port"),
        (["--listen", "/tmp/socket"], "it must be unix:PATH, tcp:HOST:PORT"),
        (["--listen", "unix:/" + "x" * 107], "1 to 107 bytes"),
        (["--device", "tpu"], "auto, cpu, cuda or cuda:N"),
        *(
            (["--device", bad], "a list such as cuda,cpu")
            for bad in ("", "cpu,", ",cpu", "cpu cpu", "auto,cpu", "cpu,auto")
        ),
        (["--device", ",".join(["cpu"] * 17)], "at most 16 devices"),
        (["--set", "engine.pol=1GiB"], 'did you mean "engine.pool"?'),
        (["--set", "engine.pool"], "SECTION.KEY=VALUE"),
        (["--set", "engine.pool=1KiB"], "from 1 MiB to 1 TiB"),
        (["--set", "engine.pool=99999999999TiB"], "from 1 MiB to 1 TiB"),
        (["--set", "limits.jobs=-1"], "from 1 to 4096"),
        (["--set", "limits.stall=never"], "number of seconds"),
        (["--set", "cuda.fused=perhaps"], "one of no|yes"),
        (["--set", "a\nforged line=1"], r'no setting "a\x0aforged line"'),
        (["--set", "presets.mine=dc | ftt"], 'presets.mine: step 2: no operation "ftt"'),
        (["--set", "presets.loop=dc | loop"], 'no operation "loop"'),
        (["--set", "presets.mine=rfft m=3"], 'has no option "m"'),
        (["--set", "presets.a|b=dc"], "cannot name a preset"),
        (["--set", "presets.line=line | line"] * 12, "at most 4096 bytes"),
        (["--config", "/nonexistent.ini"], "/nonexistent.ini: No such file"),
        (["--config", "/"], "/: Is a directory"),
        (["--frobnicate"], "--frobnicate: unknown option"),
        (["extra"], 'unexpected argument "extra"'),
    ],
)
def test_a_bad_setting_exits_2_and_says_why(rowpiped, arguments, cause):
    run = rowpiped("--check-config", *arguments)
    assert run.returncode == 2
    assert cause in run.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[engine]\n\n# a comment\nchunks = 1MiB\nworse = 2\n", ':4: no setting "engine.chunks"'),
        ("[limits]\n  jobs = many\n", ':2: limits.jobs cannot be "many"'),
        ("[limits]\njobs\nworse = 2\n", ":2: expected [SECTION] or KEY = VALUE"),
        ("jobs = 2\n", ':1: no setting "jobs"'),
        pytest.param(f"[limits]\n{'#' * 199}jobs = 2\n", ":2: a line may have at most", id="long-comment"),
        pytest.param(f"[presets]\n{'p = abs':199}| sum\n", ":2: a line may have at most", id="long-preset"),
    ],
)
def test_a_mistake_in_the_file_is_named_by_line(rowpiped, tmp_path, text, cause):
    (tmp_path / "bad.ini").write_text(text)
    run = rowpiped("--config", tmp_path / "bad.ini", "--check-config")
    assert run.returncode == 2
    assert f"bad.ini{cause}" in run.stderr


def test_flags_override_a_file_as_windows_saves_it(launch, tmp_path, runtime_dir):
    lines = ["[daemon]", f"  listen = unix:{runtime_dir}/file", "  device = cpu", "", "[Limits]", "\tjobs = 5 ; few"]
    lines += ["\tmessage = 2 KiB", "[engine]", "chunk=1MiB"]
    (tmp_path / "saved.ini").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    address = f"unix:{runtime_dir}/flag"
    _, log = launch("--set", "engine.chunk=2MiB", "--config", tmp_path / "saved.ini", "--listen", address)
    assert re.findall(r"listening on (.*)", log) == [address]
    with Peer(dial(address)) as client:
        client.send(1, hello={"version": 1})
        welcome = client.expect(1, "welcome")
    assert (welcome.max_jobs, welcome.max_message_bytes, welcome.chunk_bytes) == (5, 2048, 2 * 2**20)


def test_the_example_file_is_good_with_every_line_switched_on(rowpiped, tmp_path):
    (tmp_path / "all.ini").write_text(re.sub(r"(?m)^;", "", EXAMPLE.read_text()))
    for path in (EXAMPLE, tmp_path / "all.ini"):
        run = rowpiped("--config", path, "--check-config")
        assert (run.returncode, run.stderr) == (0, "")


def test_the_trace_has_every_chunk(start_daemon, tmp_path):
    daemon = start_daemon("--trace", tmp_path / "trace.json")
    with Connection(daemon.address) as connection:
        connection.run("dc", np.ones((25, 8), "f4"), chunk_rows=10)
    daemon.stop()
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    computed = [event["args"] for event in events if event["name"] == "compute"]
    assert sorted((args["first_row"], args["rows"]) for args in computed) == [(0, 10), (10, 10), (20, 5)]


def test_out_of_descriptors_it_serves_those_it_has_and_recovers(start_daemon):
    daemon = start_daemon()
    with greet(daemon.address) as served:
        limits = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        with Peer(dial(daemon.address)) as waiting:
            waiting.send(1, hello={"version": 1})
            daemon.wait_for_log("cannot accept connections for now")
            served.send(2, report={})
            assert served.expect(2, "report").connections == 1
            resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, limits)
            waiting.expect(1, "welcome")
