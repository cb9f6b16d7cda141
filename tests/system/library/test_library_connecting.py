"""How librowpipe finds a daemon and greets it, against a scripted one."""

import os
import socket
import subprocess
import sys

import pytest

from support.expecting import failing
from support.library import Code, Connection
from support.programs import environment


def test_no_daemon_is_unavailable(runtime_dir):
    with failing(Code.UNAVAILABLE, "nobody.sock"):
        Connection(f"unix:{runtime_dir}/nobody.sock")
    with socket.socket() as unheard, failing(Code.UNAVAILABLE, "refused"):
        unheard.bind(("127.0.0.1", 0))
        Connection(f"tcp:127.0.0.1:{unheard.getsockname()[1]}")


def test_a_silent_daemon_times_out_also_once_its_backlog_is_full(fake_daemon):
    fake_daemon.listener.listen(0)
    for _ in range(3):
        with failing(Code.UNAVAILABLE, "did not answer within 20 ms"):
            Connection(fake_daemon.address, timeout_ms=20)


@pytest.mark.parametrize(
    ("greeting", "code", "text"),
    [
        (lambda client: client.welcome(version=3), Code.PROTOCOL, "version 3"),
        (lambda client: client.welcome(max_jobs=0), Code.PROTOCOL, "no job"),
        (lambda client: client.socket.sendall(b"HTTP/1.1 400 Bad Request\r\n"), Code.PROTOCOL, "not rowpipe's wire"),
        (lambda client: client.send(0, status={"code": "CODE_DENIED", "message": "who?"}), Code.DENIED, "who"),
        (lambda client: client.send(0, status={"code": "CODE_OK"}), Code.PROTOCOL, "no cause"),
    ],
)
def test_a_bad_greeting_is_explained(fake_daemon, greeting, code, text):
    fake_daemon.start(lambda: greeting(fake_daemon.answer()))
    with failing(code, text):
        Connection(fake_daemon.address)


def turn_away(fake_daemon, message):
    client = fake_daemon.answer()
    client.send(0, status={"code": "CODE_BUSY", "message": message, "retry": True})
    client.socket.close()


def test_a_daemon_that_is_busy_or_hangs_up_is_called_again(fake_daemon):
    fake_daemon.start(
        lambda: (turn_away(fake_daemon, "full"), fake_daemon.answer().socket.close(), fake_daemon.answer().welcome())
    )
    with Connection(fake_daemon.address) as pipe:
        assert pipe.retries() == 2


def test_a_daemon_that_stays_busy_is_called_four_times(fake_daemon):
    fake_daemon.start(lambda: [turn_away(fake_daemon, f"call {number}") for number in range(1, 5)])
    with failing(Code.BUSY, "call 4"):
        Connection(fake_daemon.address)


def test_the_default_address_is_the_environments_and_then_the_users_own(fake_daemon, runtime_dir, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", runtime_dir)
    monkeypatch.setenv("ROWPIPE_ADDRESS", f"unix:{runtime_dir}/named.sock")
    with failing(Code.UNAVAILABLE, "named.sock"):
        Connection()
    monkeypatch.delenv("ROWPIPE_ADDRESS")
    greeted = fake_daemon.start(lambda: fake_daemon.answer().welcome())
    with Connection():
        assert greeted.result()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can listen as another user")
def test_another_users_daemon_is_trusted_only_by_name(fake_daemon, runtime_dir, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", runtime_dir)
    monkeypatch.delenv("ROWPIPE_ADDRESS", raising=False)
    # A socket's owner is whoever last called listen on it.
    descriptor = fake_daemon.listener.fileno()
    script = f"import os, socket; os.setuid(12345); socket.socket(fileno={descriptor}).listen()"
    subprocess.run([sys.executable, "-I", "-S", "-c", script], pass_fds=[descriptor], env=environment(), check=True)
    with failing(Code.FAILED, r"another user \(uid 12345\)"):
        Connection()
    with pytest.raises(EOFError):
        fake_daemon.answer().read(1)
    fake_daemon.connect()
