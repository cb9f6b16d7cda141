"""Several devices share a job. How they split it is tested on a simulated clock, in tests/unit/test_scheduler.c."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.accuracy import Expected
from support.backends import why_no_gpu
from support.cases import BAND_JOB, LINE_JOB, check_stencil_in_place
from support.exchanges import wait_until
from support.faults import HANG, STICKY, arm
from support.library import Connection
from support.probes import get, metrics
from support.programs import Daemon
from support.signals import fringes, noise
from support.web import HTTP

pytestmark = pytest.mark.engine

ROWS = noise((1000, 64))
CHUNK_ROWS = 40


@pytest.fixture(scope="module", params=["cpu,cpu", "cuda,cpu", "cuda:0,cuda:0"])
def devices(request):
    if "cuda" in request.param and (reason := why_no_gpu()):
        pytest.skip(reason)
    return request.param


@pytest.fixture(scope="module")
def pair(devices):
    with Daemon("--device", devices, *HTTP) as daemon:
        yield daemon
        wait_until(daemon, lambda report: report.pool_used_bytes == report.region_bytes == report.operand_bytes == 0)
        assert " warning " not in daemon.log()


def chunks_by_device(daemon):
    return np.array([value for name, value in metrics(daemon).items() if name.startswith("rowpipe_device_chunks")])


def run_on_both(daemon, run):
    """The result of a run in which each device had a part. One may miss the first, while it prepares the plan."""
    for _ in range(2000):
        before = chunks_by_device(daemon)
        result = run()
        if (chunks_by_device(daemon) > before).all():
            return result
    pytest.fail(f"a device stayed idle: {chunks_by_device(daemon)}")


@pytest.mark.parametrize("shared", [False, True], ids=["socket", "region"])
@pytest.mark.parametrize(
    ("chain", "array", "axis", "operands"),
    [
        (LINE_JOB, fringes(1000, 128), -1, {}),
        (BAND_JOB, fringes(1000, 128, "u1").T.copy(), 0, {}),
        ("add @other | matmul @matrix", ROWS, -1, {"other": ROWS[::-1].copy(), "matrix": noise((64, 5), seed=1)}),
        ("abs | total | mul @gain | rfft", ROWS, -1, {"gain": ROWS[0]}),
    ],
    ids=["line", "stack", "operands", "total"],
)
def test_a_shared_job_is_right(pair, shared, chain, array, axis, operands):
    expected = Expected(chain, array, axis, **operands)
    with Connection(pair.address) as pipe:
        given = pipe.empty(array.shape, array.dtype) if shared else np.empty_like(array)
        given[...] = array
        result = run_on_both(pair, lambda: pipe.run(chain, given, axis, operands=operands, chunk_rows=CHUNK_ROWS))
        expected.check(result.data)
        assert result.device == pair.device


def test_a_stencil_in_place_with_a_kept_operand(pair):
    with Connection(pair.address) as pipe:
        run_on_both(pair, lambda: check_stencil_in_place(pipe, ROWS))


def test_many_clients_with_new_plans_and_cancels(pair):
    def client(number):
        with Connection(pair.address) as pipe:
            for factor in range(number, number + 6):
                pipe.submit(f"add {factor}", ROWS, chunk_rows=CHUNK_ROWS).cancel()
                assert np.array_equal(pipe.run(f"mul {factor}", ROWS, chunk_rows=CHUNK_ROWS).data, ROWS * factor)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(client, range(4)))


def test_the_report_lists_each_and_a_status_names_what_ran(pair):
    with Connection(pair.address) as pipe:
        names = pipe.report().devices
        assert len(names) == 2 and " + ".join(dict.fromkeys(names)) == pair.device
        assert pipe.run("abs", ROWS[:1]).device in names


def test_load_finds_nothing_wrong(pair, rowpipe):
    job = "dc | rfft", "--shape", "64x128", "--connections", 4, "--jobs", 200
    done = rowpipe("load", *job, "--connect", pair.address, "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["device"] == pair.device


def test_the_trace_gives_each_device_its_tracks(start_daemon, tmp_path):
    daemon = start_daemon("--device", "cpu,cpu", "--trace", tmp_path / "trace.json", *HTTP)
    with Connection(daemon.address) as pipe:
        run_on_both(daemon, lambda: pipe.run("abs", ROWS, chunk_rows=CHUNK_ROWS))
    counts = chunks_by_device(daemon)
    daemon.stop()
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [(event["pid"], event["args"]["name"]) for event in events if event["ph"] == "M"] == [
        (1, daemon.device),
        (2, daemon.device),
    ]
    assert [sum(event["pid"] == pid and event["name"] == "compute" for event in events) for pid in (1, 2)] == [*counts]


@pytest.mark.parametrize("fault", [STICKY, HANG], ids=["sticky", "hang"])
def test_a_fault_in_the_second_device_restarts_the_daemon(start_daemon, fault):
    daemon = start_daemon("--device", "cpu,cpu", *HTTP, faulty=True, engine_watchdog=0.5)
    arm(daemon, fault)
    with contextlib.suppress(ConnectionError):  # the restart may come before the answer
        assert get(daemon, "/readyz")[0] == 503
    daemon.wait_for_log("ready on", 2)
    assert get(daemon, "/readyz")[0] == 200


def test_a_missing_device_is_an_error_though_another_is_there():
    with pytest.raises(AssertionError, match=r"exit status 1\)"):
        Daemon("--device", "cpu,cuda:999")
