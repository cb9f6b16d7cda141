"""After a sticky error or a hang, the daemon ends its jobs as worth a retry and executes itself again."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from support.certificates import TOKEN, make_certificate
from support.exchanges import ROWS, check_works, expect_farewell, expect_status, job, place, send_rows, share
from support.faults import HANG, STICKY, arm
from support.library import Connection
from support.probes import get, metrics
from support.programs import BUILD, TIMEOUT_S
from support.wire import Peer, dial, greet

pytestmark = pytest.mark.engine


@pytest.fixture
def start_faulty(start_daemon):
    return lambda *arguments, **settings: start_daemon(
        "--listen", "http:127.0.0.1:0", *arguments, faulty=True, **settings
    )


def provoke(daemon, fault):
    with greet(daemon.address) as victim:
        arm(daemon, fault)
        victim.send(2, job=job())
        send_rows(victim, 2, 0, len(ROWS))
        victim.expect(2, "acceptance")
        expect_status(victim, 2, "UNAVAILABLE", "restarting")
        expect_farewell(victim, "UNAVAILABLE", "restarting")


def descriptors(daemon):
    return len(os.listdir(f"/proc/{daemon.pid}/fd"))


@pytest.mark.parametrize("fault", [STICKY, HANG], ids=["sticky", "hang"])
def test_jobs_in_hand_are_worth_a_retry_and_the_sockets_stay(start_faulty, device, fault):
    daemon = start_faulty("--device", device, engine_watchdog=2 if fault == HANG else 120)
    with greet(daemon.tcp_address) as bystander:
        check_works(bystander)
        bystander.send(2, job=job())
        bystander.expect(2, "acceptance")
        provoke(daemon, fault)
        expect_status(bystander, 2, "UNAVAILABLE", "restarting")

    for address in (daemon.address, daemon.tcp_address):
        with greet(address) as client:
            check_works(client)
            client.send(2, report={})
            report = client.expect(2, "report")
            assert (report.pid, report.devices) == (daemon.pid, [daemon.device])
    assert get(daemon, "/readyz") == (200, "ready\n")
    assert metrics(daemon)["rowpipe_restarts_total"] == 1
    if (device, fault) == ("cuda", STICKY):
        assert "the illegal access gave CUDA error 700" in daemon.log()


def test_a_hung_job_gets_no_status_while_its_region_could_be_written(start_faulty):
    daemon = start_faulty(engine_watchdog=0.3)
    with greet(daemon.address) as client:
        share(client, 7, ROWS.nbytes)
        arm(daemon, HANG)
        client.send(2, job=job(result_place=place(0)))
        send_rows(client, 2, 0, len(ROWS))
        client.expect(2, "acceptance")
        expect_farewell(client, "UNAVAILABLE", "restarting")
    greet(daemon.address).socket.close()


@pytest.mark.parametrize(("fault", "why"), [(STICKY, "restarting"), (HANG, "does not answer")], ids=["sticky", "hang"])
def test_the_probe_itself_finds_a_fault(start_faulty, fault, why):
    daemon = start_faulty(engine_watchdog=3)
    arm(daemon, fault)
    try:
        status, text = get(daemon, "/readyz")
        assert status == 503
        assert why in text
    except ConnectionError:
        assert fault == STICKY  # the restart came before the answer
    daemon.wait_for_log("ready on", 2)
    assert get(daemon, "/readyz")[0] == 200


def test_it_backs_off_when_faults_repeat_and_leaks_nothing(start_faulty):
    daemon = start_faulty()
    counts = set()
    for _ in range(4):
        with greet(daemon.address) as client:
            client.send(2, report={})
            if client.expect(2, "report").connections == 1:
                counts.add(descriptors(daemon))
        provoke(daemon, STICKY)
    assert len(counts) == 1
    daemon.wait_for_log("4 faults in a row")
    assert (get(daemon, "/healthz")[0], get(daemon, "/readyz")) == (200, (503, "starting\n"))
    assert re.findall(r"waiting (\S+) s", daemon.log()) == ["0.25", "0.5", "1"]

    os.kill(daemon.pid, signal.SIGTERM)
    assert daemon.process.wait(TIMEOUT_S) == 0
    assert list(daemon.socket_path.parent.iterdir()) == []


def test_a_hung_chunk_cannot_keep_it_from_stopping(start_faulty):
    daemon = start_faulty(engine_watchdog=1)
    with greet(daemon.address) as client:
        arm(daemon, HANG)
        for id in (2, 3):
            client.send(id, job=job())
            send_rows(client, id, 0, len(ROWS))
        while not (reply := client.receive()[0]).HasField("status"):
            continue
        os.kill(daemon.pid, signal.SIGTERM)  # one job is done, so the device has the other
        assert daemon.process.wait(TIMEOUT_S) == 1
        expect_status(client, 5 - reply.id, "UNAVAILABLE")
    daemon.kill()


def test_the_trace_of_a_fault_is_kept(start_faulty, tmp_path):
    daemon = start_faulty("--trace", tmp_path / "trace")
    for provoked in (True, False):
        with greet(daemon.address) as client:
            check_works(client)
        if provoked:
            provoke(daemon, STICKY)
    daemon.stop()
    for name in ("trace", "trace.1"):
        assert "compute" in [event["name"] for event in json.loads((tmp_path / name).read_text())["traceEvents"]]


@pytest.mark.parametrize("change", ["refused reload", "removed", "edited"])
def test_it_comes_back_with_the_configuration_in_use(start_faulty, tmp_path, change):
    folder = tmp_path / "etc"
    folder.mkdir()
    ini, tokens = folder / "ini", folder / "tokens"
    files = f"[access]\ntoken_file={tokens}\n[tls]\ncertificate={folder}/daemon.pem\nkey={folder}/daemon.key\n"
    ini.write_text(f"{files}[engine]\npool = 8MiB\n")
    tokens.write_text("the-token-before-the-reload\n")
    make_certificate(folder, "daemon")
    daemon = start_faulty("--config", ini, "--listen", "tls:127.0.0.1:0", "--trace", folder / "trace")

    # A reload takes the credentials and the presets, and not the pool. This preset hides the operation that it uses.
    ini.write_text(f"{files}[engine]\npool = 16MiB\n[presets]\nabs = abs | mul 3\n")
    tokens.write_text(TOKEN)
    root = make_certificate(tmp_path, "root")
    intermediate = make_certificate(tmp_path, "intermediate", issuer=root, is_authority=True)
    certificate, key = make_certificate(folder, "daemon", issuer=intermediate)
    certificate.write_text(certificate.read_text() + intermediate[0].read_text())
    secrets = [TOKEN, key.read_text().splitlines()[1]]
    os.kill(daemon.pid, signal.SIGHUP)
    daemon.wait_for_log("reloaded")

    if change == "refused reload":
        for spoilt in (ini, tokens, certificate, key):
            spoilt.write_text("oops\n")
        os.kill(daemon.pid, signal.SIGHUP)
        daemon.wait_for_log("kept the old configuration")
    elif change == "removed":
        shutil.rmtree(folder)
    else:
        ini.write_text(f"{files}[engine]\npool = 1TiB\n")

    for life in (2, 3):
        provoke(daemon, STICKY)
        daemon.wait_for_log("ready on", life)
    with Connection(daemon.listening_on("tls"), token=TOKEN, ca_file=root[0]) as pipe:
        assert np.array_equal(pipe.run("abs", ROWS).data, 3 * abs(ROWS))
        assert pipe.report().pool_bytes == 8 * 2**20
    with Peer(dial(daemon.tcp_address)) as stranger:
        stranger.send(1, hello={"version": 1, "token": "the-token-before-the-reload"})
        expect_farewell(stranger, "DENIED", "the token is wrong")

    process = Path(f"/proc/{daemon.pid}")
    visible = (process / "environ").read_bytes() + (process / "cmdline").read_bytes()
    assert not any(secret.encode() in visible for secret in secrets)
    assert "snapshot" not in (process / "maps").read_text()


def test_the_daemon_that_ships_has_no_trigger():
    for mark in (b"fault armed", b"an injected sticky error", b"cuLaunchKernel"):
        assert mark in (BUILD / "rowpiped-faulty").read_bytes()
        assert mark not in (BUILD / "rowpiped").read_bytes()
