"""Daemons set up for the release: their files, flags, signals and environment, and their clients' credentials."""

import grp
import json
import os
import re
import signal
import socket
import stat
from pathlib import Path

import pytest

from .. import today
from . import SHIPPED
from .calls import ROWS, write_inputs
from .compare import assert_close
from .test_http import npy, request

EVERY_KEY = Path(__file__).with_name("every_key.ini").read_text()
TOKEN = "a-token-of-release-0.1.0"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("configured")
    write_inputs(folder)
    today.make_certificate(folder, "daemon", issuer=today.make_certificate(folder, "authority"))
    (folder / "tokens").write_text(f"{TOKEN}\n")
    (folder / "rowpiped.ini").write_text(EVERY_KEY.replace("$GROUP", grp.getgrgid(os.getgid()).gr_name))
    return folder


@pytest.fixture(scope="module")
def configured(folder):
    with today.Daemon("--config rowpiped.ini", folder) as daemon:
        yield daemon


def json_of(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_file_sets_every_key_that_the_release_lists():
    listed = set(re.findall(r"(?m)^;(\w+) =", (SHIPPED / "rowpiped.ini").read_text())) - {"height"}
    assert len(listed) > 30
    assert listed <= set(re.findall(r"(?m)^(\w+) =", EVERY_KEY))


def test_the_shipped_files_pass_with_their_defaults_spelt_out(tmp_path):
    (tmp_path / "defaults.ini").write_text(re.sub(r"(?m)^;", "", (SHIPPED / "rowpiped.ini").read_text()))
    for file in tmp_path / "defaults.ini", SHIPPED / "rowpiped.ini", SHIPPED / "presets.ini":
        done = today.run(f"rowpiped --config '{file}' --check-config")
        assert done.returncode == 0, done.stderr


def test_the_settings_take_effect(configured, folder):
    status = json_of(today.run("rowpipe status --connect unix:socket --json", folder))
    assert (status["pool_bytes"], status["pid"]) == (32 << 20, configured.process.pid)
    assert re.search(r"\b1 thread.*scalar", status["devices"][0])
    assert stat.S_IMODE((folder / "socket").stat().st_mode) == 0o660
    assert json.loads(configured.log().splitlines()[0]).keys() >= {"time", "level", "message"}

    result = json_of(today.run("rowpipe run sum rows.npy --connect unix:socket --json", folder))
    assert_close(result["values"], 2 * ROWS.max(axis=1))

    for chain, shape, setting in [
        ("dc", "1x1x1x2", "limits.dimensions"),
        ("|".join(["conj"] * 9), "2x2", "limits.steps"),
        ("stencil 1,1,1,1", "9x2", "limits.taps"),
        ("escape c=0 limit=501", "2x2", "limits.escape"),
    ]:
        done = today.run(f"rowpipe explain '{chain}' --shape {shape} --connect unix:socket", folder)
        assert (done.returncode, setting in done.stderr.decode()) == (2, True), done.stderr


def test_credentials_by_flag_and_by_variable(configured, folder):
    tls, tcp = configured.addresses["tls"], configured.addresses["tcp"]
    flags = f"--connect {tls} --token-file tokens --ca-file authority.pem"
    for command in "run dc rows.npy", "explain dc rows.npy", "ops", "status", "load dc --shape 2x2 --jobs 1":
        assert json_of(today.run(f"rowpipe {command} {flags} --json", folder))
    variables = {"ROWPIPE_ADDRESS": tls, "ROWPIPE_TOKEN": TOKEN, "ROWPIPE_CA_FILE": "authority.pem"}
    assert json_of(today.run("rowpipe status --json", folder, **variables))["address"] == tls
    assert today.run(f"rowpipe status --connect {tcp}").returncode == 1


def test_a_token_and_a_limit_over_http(configured):
    address, bearer = configured.addresses["http"], {"Authorization": f"Bearer {TOKEN}"}
    assert request(address, "POST", "/v1/run?chain=twice", npy(ROWS), bearer)[0] == 200
    assert request(address, "POST", "/v1/run?chain=twice", None, bearer | {"Content-Length": "999999"})[0] == 413
    assert request(address, "GET", "/readyz")[0] == 200
    status, headers, body = request(address, "GET", "/metrics")
    assert (status, headers["WWW-Authenticate"], json.loads(body)["code"]) == (401, "Bearer", "denied")


def test_flags_override_the_file_and_sighup_reloads_it(shell, tmp_path):
    file = tmp_path / "rowpiped.ini"
    file.write_text("[daemon]\nlisten = unix:unused\ndevice = cuda:9\n[engine]\npool = 16MiB\n")
    flags = "--config=rowpiped.ini --listen http:127.0.0.1:0 --device=cpu,cpu --set engine.pool=64MiB --trace=trace"
    with today.Daemon(flags, tmp_path, ROWPIPE_SPIN="no") as daemon:

        def ask(command):
            """With no address, both sides take rowpipe.sock in $XDG_RUNTIME_DIR."""
            variables = {"XDG_RUNTIME_DIR": daemon.runtime_dir, "ROWPIPE_SPIN": "yes"}
            return today.run(f"rowpipe {command} --json", shell.folder, **variables)

        status = json_of(ask("status"))
        assert status["address"] == f"unix:{daemon.runtime_dir}/rowpipe.sock"
        assert (status["pool_bytes"], len(status["devices"])) == (64 << 20, 2)
        file.write_text(file.read_text() + "[presets]\nlater = max\n")
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_until(lambda: ask("ops later").returncode == 0)
    assert "compute" in (tmp_path / "trace").read_text()
    assert json.loads((tmp_path / "trace").read_text())


def test_it_tells_systemd_when_it_is_ready_and_stopping():
    with today.short_folder() as folder, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"{folder}/notify")
        manager.settimeout(today.PATIENCE_S)
        with today.Daemon("--device cpu", NOTIFY_SOCKET=f"{folder}/notify"):
            assert b"READY=1" in manager.recv(1000).splitlines()
        assert b"STOPPING=1" in manager.recv(1000).splitlines()


def test_it_takes_a_named_socket_from_systemd():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http:127.0.0.1:{listener.getsockname()[1]}"
        with today.Daemon("--device cpu", listener=listener, LISTEN_FDNAMES="http"):
            assert request(address, "GET", "/healthz")[0] == 200


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("--version", 0),
        ("--help", 0),
        ("'-?'", 0),
        ("--usage", 0),
        ("--check-config --device cuda:0,cuda,cpu --set cpu.isa=baseline --set daemon.log_level=warning", 0),
        ("--check-config --device auto --set daemon.log_level=error --set cuda.fused=yes", 0),
        ("--check-config --set access.allow_unencrypted_beyond_loopback=yes", 0),
        ("--check-config --set engine.no_such_key=1", 2),
        ("--no-such-flag", 2),
        ("--device cpu --listen unix:no/such/folder", 1),
    ],
)
def test_the_daemon_keeps_its_exit_status(tmp_path, flags, status):
    done = today.run(f"rowpiped {flags}", tmp_path)
    assert done.returncode == status, done.stderr
