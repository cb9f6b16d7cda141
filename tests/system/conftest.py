"""Fixtures for tests of the real programs. Every daemon must exit cleanly, which is how sanitizers fail a test."""

import contextlib
import functools
import gc
import os
from collections import Counter

import numpy as np
import pytest

from support.backends import BACKENDS, why_no_gpu
from support.certificates import TOKEN, make_certificate
from support.fake_daemon import FakeDaemon
from support.files import COPY, Files
from support.library import Connection
from support.marks import needs_gpu
from support.packages import AbsentPackages
from support.programs import DATA, Daemon, run_rowpipe, short_folder

pytest.register_assert_rewrite("support.exchanges", "support.cases")

# Or a build for the CPU alone, on a machine with a GPU, would give every private daemon's job a note.
if why_no_gpu():
    os.environ["CUDA_VISIBLE_DEVICES"] = ""

DEVICES = pytest.param("cuda", marks=needs_gpu), "cpu"


@pytest.fixture(scope="session")
def daemon():
    """A CPU daemon with the default settings, shared by all tests."""
    with Daemon() as shared:
        yield shared


@pytest.fixture
def start_daemon():
    """`start_daemon("--trace", path, engine_pool="8MiB")` gives a daemon that lasts for this test."""
    with contextlib.ExitStack() as started:
        yield lambda *arguments, **settings: started.enter_context(Daemon(*arguments, **settings))


@pytest.fixture
def guarded(start_daemon, tmp_path_factory):
    """As start_daemon, but it asks for TOKEN, and has `tls_address`, `ca_file` and `token_file`."""

    def start(*arguments, names="DNS:localhost,IP:127.0.0.1", **settings):
        folder = tmp_path_factory.mktemp("credentials")
        authority = make_certificate(folder, "authority")
        certificate, key = make_certificate(folder, "daemon", issuer=authority, names=names)
        token_file = folder / "token"
        token_file.write_text(f"{TOKEN}\n")
        settings |= {"access_token_file": token_file, "tls_certificate": certificate, "tls_key": key}
        started = start_daemon("--listen", "tls:127.0.0.1:0", *arguments, **settings)
        started.tls_address, started.ca_file, started.token_file = started.listening_on("tls"), authority[0], token_file
        return started

    return start


@pytest.fixture
def runtime_dir():
    """The XDG_RUNTIME_DIR of this test's `rowpipe`, which keeps it away from the user's own daemon."""
    with short_folder() as folder:
        yield folder


@pytest.fixture
def rowpipe(runtime_dir):
    """`rowpipe("ops", "rfft")` runs the command line. Keywords are subprocess.run's; `env` adds variables."""
    return functools.partial(run_rowpipe, runtime_dir=runtime_dir)


@pytest.fixture
def command(rowpipe, daemon, tmp_path):
    """Runs in the test's folder, on the shared daemon unless `on` gives another, and checks the exit status."""

    def command(*arguments, status=0, on=daemon, **options):
        done = rowpipe(*arguments, **{"cwd": tmp_path, "env": {"ROWPIPE_ADDRESS": on.address}} | options)
        assert done.returncode == status, done.stderr
        return done

    return command


@pytest.fixture
def files(rowpipe, daemon, tmp_path):
    return Files(rowpipe, daemon, tmp_path)


@pytest.fixture
def run(rowpipe, daemon, tmp_path):
    """`rowpipe run` in the test's folder, on the shared daemon unless `on` gives another."""

    def run(*arguments, on=daemon, **options):
        return rowpipe("run", *arguments, "--connect", on.address, cwd=tmp_path, **options)

    return run


@pytest.fixture
def read(run, tmp_path):
    """The array in a file of the test's folder, as `rowpipe run` reads it."""

    def read(name, *flags, chain=COPY):
        done = run(chain, name, "-o", "out.npy", *flags)
        assert done.returncode == 0, done.stderr
        return np.load(tmp_path / "out.npy")

    return read


@pytest.fixture
def refused(run, tmp_path):
    """The one line with which `rowpipe run` refuses a file of the test's folder."""

    def refused(name, *flags):
        done = run(COPY, name, "-o", "never.npy", *flags)
        assert done.returncode == 2 and done.stderr.count("\n") == 1, done.stderr
        assert not (tmp_path / "never.npy").exists()
        return done.stderr

    return refused


@pytest.fixture
def fake_daemon(runtime_dir):
    """A socket on which the test plays the daemon."""
    with contextlib.ExitStack() as stack:
        yield FakeDaemon(f"{runtime_dir}/rowpipe.sock", stack)


@pytest.fixture
def cpu_pipe(daemon):
    """A connection to the shared daemon, for tests that no device could change."""
    with Connection(daemon.address) as connection:
        yield connection


@pytest.fixture(scope="session")
def data_dir():
    if not DATA.is_dir():
        pytest.skip("the measured data is not in ../shared/data")
    return DATA


@pytest.fixture(params=DEVICES)
def device(request):
    """A name for --device."""
    return request.param


@pytest.fixture(scope="module", params=DEVICES)
def device_daemon(request):
    """A daemon on each device in turn, which one file's tests share."""
    with Daemon("--device", request.param) as started:
        yield started


def unless_missing(choice):
    reason = choice.why_missing()
    return pytest.param(choice, id=choice.name, marks=pytest.mark.skip(reason) if reason else ())


@pytest.fixture(scope="session", params=list(map(unless_missing, BACKENDS)))
def backend_choice(request):
    return request.param


@pytest.fixture(scope="session")
def backend_daemons(backend_choice):
    """The daemons that this backend has had. The last is in use."""
    daemons = [backend_choice.start()]
    yield daemons
    daemons[-1].stop()


@pytest.fixture
def backend(backend_choice, backend_daemons):
    """A daemon of each backend in turn. One that a test has broken is replaced, so that failures stay apart."""
    current = backend_daemons[-1]
    logged = len(current.log())
    yield current
    news = current.log()[logged:]
    print(news, end="")
    if not current.running or " error " in news:
        backend_daemons.append(backend_choice.start())
        current.stop()


@pytest.fixture
def pipe(backend):
    """A connection to each backend in turn."""
    with Connection(backend.address) as connection:
        yield connection


def pytest_configure(config):
    config.pluginmanager.register(AbsentPackages(os.environ.get("ROWPIPE_WITHOUT", "").split(",")))


def pytest_itemcollected(item):
    if "backend_choice" in item.fixturenames:
        item.add_marker("backends")
    if item.originalname == "test_drawn_jobs" and os.environ.keys() & {"ROWPIPE_CASES", "ROWPIPE_SECONDS"}:
        item.add_marker(pytest.mark.timeout(0))  # it runs for as long as was asked
    if item.get_closest_marker("skip"):
        item.add_marker(pytest.mark.timeout(0))  # a timer's thread would take longer than the skip


def pytest_collection_finish():
    gc.freeze()  # or every full collection of garbage walks some 20,000 tests


def pytest_terminal_summary(terminalreporter):
    """Says what was skipped in one line for each reason, where pytest's own list has one for each test."""
    reasons = Counter(
        report.longrepr[2].removeprefix("Skipped: ") for report in terminalreporter.stats.get("skipped", [])
    )
    for reason, count in reasons.most_common():
        terminalreporter.write_line(f"skipped {count}: {reason}", yellow=True)
