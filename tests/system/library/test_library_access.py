"""librowpipe over TLS, and with tokens."""

import contextlib
import os
import signal
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.certificates import TOKEN, make_certificate
from support.expecting import failing
from support.fake_daemon import ROWS
from support.faults import STICKY, arm
from support.library import Code, Connection, RowpipeError
from support.programs import TIMEOUT_S
from support.row_jobs import STENCIL, numbered, stencil_of

pytestmark = pytest.mark.engine


@pytest.fixture(autouse=True)
def no_defaults(monkeypatch):
    for name in "ROWPIPE_TOKEN", "ROWPIPE_CA_FILE":
        monkeypatch.delenv(name, raising=False)


def doubles(pipe, array=ROWS, axis=-1):
    return np.array_equal(pipe.run("mul 2", array, axis).data, 2 * array)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_large_payloads_cross_both_ways(guarded, host):
    secure = guarded()
    with Connection(secure.tls_address.replace("127.0.0.1", host), TOKEN, secure.ca_file) as pipe:
        assert doubles(pipe, numbered((3001, 1777)))
        for shape in (129, 20011), (33, 500, 7):  # a payload of long runs, and one of short ones
            assert doubles(pipe, numbered(shape), axis=len(shape) - 2)
        small = numbered((100, 50))
        assert np.array_equal(pipe.run(STENCIL, small, chunk_rows=7).data, stencil_of(small, -1))
        assert pipe.retries() == 0


def test_jobs_of_every_size_round_a_record_share_a_connection(guarded):
    secure = guarded()
    with Connection(secure.tls_address, TOKEN, secure.ca_file) as pipe:
        arrays = [numbered((1, length)) for middle in (4096, 8192, 262144) for length in range(middle - 20, middle + 4)]
        jobs = [pipe.submit("mul 2", array) for array in arrays]
        assert all(np.array_equal(job.wait().data, 2 * array) for job, array in zip(jobs, arrays, strict=True))


def test_a_job_refused_in_mid_payload_leaves_the_session_sound(guarded):
    secure = guarded()
    with Connection(secure.tls_address, TOKEN, secure.ca_file) as pipe:
        for _ in range(5):
            with failing(Code.INVALID):
                pipe.run("nonsense", numbered((1000, 128)))
        assert doubles(pipe) and pipe.retries() == 0


@pytest.mark.parametrize(
    ("host", "names", "cause"),
    [
        ("localhost", "DNS:elsewhere.invalid,IP:127.0.0.1", "hostname mismatch"),
        ("127.0.0.1", "DNS:localhost,DNS:127.0.0.1", "IP address mismatch"),
    ],
)
def test_a_certificate_for_another_host_is_denied(guarded, host, names, cause):
    secure = guarded(names=names)
    with failing(Code.DENIED, cause):
        Connection(secure.tls_address.replace("127.0.0.1", host), TOKEN, secure.ca_file)


def test_only_the_chosen_authorities_are_trusted(guarded, tmp_path, monkeypatch):
    secure, (stranger, _) = guarded(), make_certificate(tmp_path, "stranger")
    for ca_file in None, stranger:
        with failing(Code.DENIED, "unable to get local issuer"):
            Connection(secure.tls_address, TOKEN, ca_file)
    monkeypatch.setenv("SSL_CERT_FILE", str(secure.ca_file))  # OpenSSL's name for the system's store
    Connection(secure.tls_address, TOKEN).close()
    with failing(Code.DENIED):
        Connection(secure.tls_address, TOKEN, stranger)
    for useless in tmp_path / "absent.pem", secure.token_file, "":
        with failing(Code.INVALID, "cannot read the authorities"):
            Connection(secure.tls_address, TOKEN, useless)


def test_the_environment_gives_the_defaults(guarded, monkeypatch):
    secure = guarded()
    monkeypatch.setenv("ROWPIPE_TOKEN", TOKEN)
    monkeypatch.setenv("ROWPIPE_CA_FILE", str(secure.ca_file))
    with Connection(secure.tls_address) as pipe:
        assert doubles(pipe)
    with failing(Code.DENIED, "needs a token"):
        Connection(secure.tls_address, token="")


@pytest.mark.parametrize(("host", "announced"), [("localhost", "localhost"), ("127.0.0.1", None)])
def test_a_name_is_announced_and_a_stranger_is_called_once(tmp_path, host, announced):
    context, names = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    context.load_cert_chain(*make_certificate(tmp_path, "stranger"))
    context.sni_callback = lambda _socket, name, _context: names.append(name)
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        listener.settimeout(TIMEOUT_S)
        shaken = thread.submit(lambda: context.wrap_socket(listener.accept()[0], server_side=True))
        with failing(Code.DENIED, "self-signed"):
            Connection(f"tls:{host}:{listener.getsockname()[1]}", TOKEN)
        assert "ALERT" in str(shaken.exception()) and names == [announced]
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize(
    ("token", "code", "cause"),
    [
        (None, Code.DENIED, "needs a token"),
        (TOKEN + "x", Code.DENIED, "token is wrong"),
        (TOKEN + "\n", Code.INVALID, "printable"),
        (TOKEN * 10, Code.INVALID, "at most 256"),
    ],
    ids=["missing", "wrong", "newline", "long"],
)
def test_a_bad_token_is_refused_and_never_repeated(guarded, token, code, cause):
    secure = guarded(daemon_log_level="debug")
    for address in secure.tls_address, secure.tcp_address:
        with pytest.raises(RowpipeError, match=cause) as raised:
            Connection(address, token, secure.ca_file)
        assert raised.value.code == code and TOKEN not in raised.value.message
    assert TOKEN not in secure.log()


def test_a_token_withdrawn_meanwhile_denies_the_job_with_no_further_retry(guarded):
    secure = guarded(faulty=True)
    with Connection(secure.tls_address, TOKEN, secure.ca_file) as pipe:
        secure.token_file.write_text(TOKEN[::-1])
        os.kill(secure.pid, signal.SIGHUP)
        secure.wait_for_log("reloaded")
        arm(secure, STICKY)
        with failing(Code.DENIED, "token is wrong"):
            pipe.run("mul 2", ROWS)
        retries = pipe.retries()
        with failing(Code.DENIED):
            pipe.run("mul 2", ROWS)
        assert pipe.retries() == retries


def test_the_wrong_kind_of_listener_is_explained(daemon):
    with failing(Code.INVALID, "for HTTP clients"):
        Connection(daemon.tcp_address.replace("tcp:", "http:"))
    with failing(Code.PROTOCOL, "TLS failed"):
        Connection(daemon.tcp_address.replace("tcp:", "tls:"))


def test_a_silent_peer_cannot_hold_up_the_handshake():
    with socket.create_server(("127.0.0.1", 0)) as listener, failing(Code.UNAVAILABLE, "within 50 ms"):
        Connection(f"tls:127.0.0.1:{listener.getsockname()[1]}", timeout_ms=50)


def test_a_dead_daemon_raises_no_sigpipe(guarded):
    secure, caught = guarded(), []
    with contextlib.ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGPIPE, signal.signal(signal.SIGPIPE, lambda *_: caught.append(True)))
        pipe = stack.enter_context(Connection(secure.tls_address, TOKEN, secure.ca_file))
        secure.kill()
        with failing(Code.EXPIRED, "refused|lost the connection"):
            pipe.run("mul 2", numbered((1000, 128)), deadline_ms=200)
    assert not caught
