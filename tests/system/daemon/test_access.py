"""Who gets in. Nothing here listens or connects beyond loopback: those addresses are only checked."""

import contextlib
import grp
import os
import signal
import socket
import ssl
import stat
import subprocess
import threading
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from support.certificates import TOKEN, make_certificate
from support.exchanges import ROWS, check_works, expect_farewell, expect_rows, expect_status, job, send_rows
from support.probes import get
from support.programs import BUILD, environment
from support.wire import PREFIX, Peer, dial, greet

pytestmark = pytest.mark.engine

OTHER_TOKEN = "another-token-of-good-length"


@pytest.fixture
def tokens(tmp_path):
    (tmp_path / "tokens").write_text(TOKEN + "\n")
    return tmp_path / "tokens"


@pytest.fixture
def authority(tmp_path):
    return make_certificate(tmp_path, "authority")


@pytest.fixture
def tls_settings(tmp_path, authority):
    certificate, key = make_certificate(tmp_path, "daemon", issuer=authority)
    return {"tls_certificate": certificate, "tls_key": key}


def check_config(*addresses, **settings):
    words = [word for address in addresses for word in ("--listen", address)]
    words += [word for name, value in settings.items() for word in ("--set", f"{name.replace('_', '.', 1)}={value}")]
    command = [BUILD / "rowpiped", "--check-config", *words]
    return subprocess.run(command, capture_output=True, text=True, env=environment(), stdin=subprocess.DEVNULL)


def denied(address, token):
    with Peer(dial(address)) as peer:
        peer.send(1, hello={"version": 1, "token": token})
        peer.send(2, job=job())
        expect_farewell(peer, "DENIED", "the token is wrong" if token else "needs a token")


def greet_over_tls(daemon, authority, token=""):
    context = ssl.create_default_context(cafile=authority[0])
    plain = dial(daemon.listening_on("tls").replace("tls:", "tcp:"))
    client = Peer(context.wrap_socket(plain, server_hostname="localhost"))
    client.send(1, hello={"version": 1, "token": token})
    client.expect(1, "welcome")
    return client


def reload(daemon, outcome):
    """Sends SIGHUP, and waits for one more line about it."""
    seen = daemon.log().count(outcome)
    os.kill(daemon.pid, signal.SIGHUP)
    daemon.wait_for_log(outcome, seen + 1)


class TestBeyondLoopback:
    @pytest.mark.parametrize("scheme", ["tcp", "http"])
    def test_plain_listeners_need_a_token_and_the_waiver(self, tokens, tls_settings, scheme):
        address, waiver = f"{scheme}:0.0.0.0:7411", {"access_allow_unencrypted_beyond_loopback": "yes"}
        for settings, cause in [(waiver, "needs a token"), ({"access_token_file": tokens} | tls_settings, "needs TLS")]:
            run = check_config(address, **settings)
            assert run.returncode == 2
            assert f"cannot listen on {address}: beyond loopback it {cause}" in run.stderr
        assert check_config(address, access_token_file=tokens, **waiver).returncode == 0

    def test_tls_needs_a_token_and_a_certificate(self, tokens, tls_settings):
        assert "needs a token" in check_config("tls:[::]:7411", **tls_settings).stderr
        assert "needs tls.certificate" in check_config("tls:[::]:7411", access_token_file=tokens).stderr
        assert check_config("tls:[::]:7411", access_token_file=tokens, **tls_settings).returncode == 0

    def test_start_up_refuses_as_the_check_does(self, start_daemon):
        with pytest.raises(AssertionError, match=r"exit status 2(.|\n)*beyond loopback it needs a token"):
            start_daemon("--listen", "tcp:192.0.2.1:7411")  # kept for documentation, so it could not be bound anyway


class TestTokens:
    def test_a_port_needs_one_and_the_unix_socket_does_not(self, start_daemon, tokens):
        tokens.write_bytes(f"# the lab's\r\n  {OTHER_TOKEN} \r\n\r\n{TOKEN}".encode("utf-8-sig"))
        daemon = start_daemon(access_token_file=tokens, daemon_log_level="debug")
        for wrong in ("", TOKEN[:-1], TOKEN + "x", TOKEN.upper(), "# the lab's"):
            denied(daemon.tcp_address, wrong)
        for address, token in [(daemon.tcp_address, TOKEN), (daemon.tcp_address, OTHER_TOKEN), (daemon.address, "")]:
            with greet(address, token) as client:
                check_works(client)
        assert TOKEN[:-1] not in daemon.log() + Path(f"/proc/{daemon.pid}/cmdline").read_text()

    def test_metrics_need_one_and_the_probes_do_not(self, start_daemon, tokens):
        daemon = start_daemon("--listen", "http:127.0.0.1:0", access_token_file=tokens)
        assert [get(daemon, path)[0] for path in ("/healthz", "/readyz", "/metrics")] == [200, 200, 401]
        assert [get(daemon, "/metrics", token)[0] for token in (OTHER_TOKEN, TOKEN)] == [401, 200]

    @pytest.mark.parametrize(
        ("content", "cause"),
        [
            (b"# none\n", "holds no token"),
            (b"\nsecret\n", "tokens:2: a token needs at least 16 characters"),
            (b"secret with spaces in it\n", "tokens:1: a token is at most 256 printable ASCII"),
            ("secret-saved-as-utf-16".encode("utf-16"), "ASCII text"),
            (b"secret" * 6000, "under 32 KiB"),
        ],
        ids=["empty", "short", "spaces", "utf-16", "huge"],
    )
    def test_a_bad_file_is_refused_without_repeating_it(self, tokens, content, cause):
        tokens.write_bytes(content)
        run = check_config(access_token_file=tokens)
        assert run.returncode == 2
        assert cause in run.stderr
        assert "secret" not in run.stderr


class TestBeforeTheHello:
    def test_a_peer_gets_a_kilobyte(self, daemon):
        with Peer(dial(daemon.tcp_address)) as peer:
            peer.socket.sendall(PREFIX.pack(b"RPIP", 1025, 0))
            expect_farewell(peer, "LIMIT", "a hello may have at most 1024 bytes")

    def test_trickling_does_not_buy_time(self, start_daemon):
        with Peer(dial(start_daemon(limits_hello=0.3).tcp_address)) as peer:
            peer.socket.sendall(PREFIX.pack(b"RPIP", 1000, 0))
            peer.socket.settimeout(0.05)
            for _ in range(999):
                peer.socket.sendall(b"\0")
                with contextlib.suppress(TimeoutError):
                    peer.socket.recv(1, socket.MSG_PEEK)
                    break
            expect_farewell(peer, "UNAVAILABLE", "limits.hello is 0.3 s")

    @pytest.mark.parametrize(
        ("sent", "cause"),
        [
            (b"", "no hello came in time"),
            (PREFIX.pack(b"RPIP", 0, 0), "TLS failed"),
            (b"\x16\x03\x01\x00\x04\x01\x01\x00\x00" + (b"\x16\x03\x01\x10\x00" + bytes(4096)) * 5, "at most 16 KiB"),
        ],
        ids=["nothing", "plain", "endless"],
    )
    def test_a_handshake_that_goes_nowhere_is_dropped(self, start_daemon, tls_settings, authority, sent, cause):
        daemon = start_daemon("--listen", "tls:127.0.0.1:0", limits_hello=1, **tls_settings)
        with dial(daemon.listening_on("tls").replace("tls:", "tcp:")) as peer:
            peer.sendall(sent)
            daemon.wait_for_log(cause)
        greet_over_tls(daemon, authority).socket.close()


class TestTls:
    def test_jobs_pass_both_ways_however_the_records_fall(self, start_daemon, tls_settings, authority, tokens):
        daemon = start_daemon("--listen", "tls:127.0.0.1:0", access_token_file=tokens, **tls_settings)
        rows = np.random.default_rng(5).normal(size=(200_000, 16)).astype("f4")
        cuts = [0, 1, 256, 257, 60_000, 120_001, 180_000, 200_000]
        with greet_over_tls(daemon, authority, TOKEN) as client:
            check_works(client)
            client.send(2, job=job(rows.shape))
            for first, end in pairwise(cuts):
                send_rows(client, 2, first, end - first, rows)  # unread, the results fill the socket
            client.expect(2, "acceptance")
            for first, end in pairwise(cuts):
                expect_rows(client, 2, first, end - first, rows)
            expect_status(client, 2, "OK")

    def test_a_bad_certificate_or_key_is_named(self, tmp_path, tls_settings, authority):
        for change, cause in [
            ({"tls_key": authority[1]}, "tls.key: "),
            ({"tls_key": ""}, "must be set together"),
            ({"tls_certificate": tmp_path / "missing"}, "missing: No such file"),
            ({"tls_certificate": authority[1]}, "tls.certificate: "),
        ]:
            run = check_config(**tls_settings | change)
            assert run.returncode == 2
            assert cause in run.stderr


class TestReloading:
    def test_it_takes_new_tokens_certificate_and_presets(self, start_daemon, tmp_path, tokens, tls_settings, authority):
        (tmp_path / "ini").write_text("[presets]\nmine = abs\n")
        arguments = ("--listen", "tls:127.0.0.1:0", "--config", tmp_path / "ini")
        daemon = start_daemon(*arguments, access_token_file=tokens, **tls_settings)

        def run_mine(client):
            client.send(2, job=job(chain="mine"))
            send_rows(client, 2, 0, len(ROWS))
            client.expect(2, "acceptance")
            payload = client.receive()[1]
            expect_status(client, 2, "OK")
            return payload

        with greet_over_tls(daemon, authority, TOKEN) as earlier:
            assert run_mine(earlier) == np.abs(ROWS).tobytes()
            tokens.write_text(OTHER_TOKEN)
            new_authority = make_certificate(tmp_path, "new")
            make_certificate(tmp_path, "daemon", issuer=new_authority)
            (tmp_path / "ini").write_text("[presets]\nmine = mul 2\n")
            reload(daemon, "reloaded")
            assert run_mine(earlier) == (ROWS * 2).tobytes()
        denied(daemon.tcp_address, TOKEN)
        greet_over_tls(daemon, new_authority, OTHER_TOKEN).socket.close()

    @pytest.mark.parametrize("spoilt", ["ini", "daemon.key", "daemon.pem", "tokens"])
    def test_one_bad_file_keeps_all_the_old(self, start_daemon, tmp_path, tokens, tls_settings, authority, spoilt):
        (tmp_path / "ini").write_text("")
        arguments = ("--listen", "tls:127.0.0.1:0", "--config", tmp_path / "ini")
        daemon = start_daemon(*arguments, access_token_file=tokens, **tls_settings)
        tokens.write_text(OTHER_TOKEN)
        (tmp_path / spoilt).write_text("oops\n")
        reload(daemon, "kept the old configuration")
        assert f"{tmp_path / spoilt}" in daemon.log()
        denied(daemon.tcp_address, OTHER_TOKEN)
        greet_over_tls(daemon, authority, TOKEN).socket.close()

    def test_it_cannot_take_a_listener_s_certificate_away(self, start_daemon, tmp_path, tls_settings, authority):
        (tmp_path / "ini").write_text("[tls]\ncertificate={tls_certificate}\nkey={tls_key}\n".format(**tls_settings))
        daemon = start_daemon("--listen", "tls:127.0.0.1:0", "--config", tmp_path / "ini")
        (tmp_path / "ini").write_text("")
        reload(daemon, "kept the old configuration")
        greet_over_tls(daemon, authority).socket.close()

    def test_jobs_go_on_meanwhile(self, start_daemon):
        daemon = start_daemon(presets_abs="abs")
        reloading = threading.Thread(target=lambda: [reload(daemon, "reloaded") for _ in range(20)])
        reloading.start()
        with greet(daemon.tcp_address) as client:
            while reloading.is_alive():
                check_works(client)
        assert daemon.log().count("reloaded") == 20


def test_the_unix_socket_opens_to_a_group_only_when_asked(start_daemon):
    group = grp.getgrgid(os.getgid())
    assert stat.S_IMODE(start_daemon().socket_path.stat().st_mode) == 0o600
    shared = start_daemon(access_socket_group=group.gr_name).socket_path.stat()
    assert (stat.S_IMODE(shared.st_mode), shared.st_gid) == (0o660, group.gr_gid)
    assert 'there is no group "no-such-group"' in check_config(access_socket_group="no-such-group").stderr
