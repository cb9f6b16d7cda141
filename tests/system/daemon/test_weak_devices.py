"""A device that is slow to plan, or short of memory, holds up no job that can do without it."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.cases import check, check_stencil_in_place
from support.exchanges import wait_until
from support.library import Code, Connection, RowpipeError
from support.marks import needs_gpu
from support.programs import TIMEOUT_S
from support.signals import noise

pytestmark = pytest.mark.engine

ROWS = noise((1000, 64))
GAIN = noise((64,), seed=1)


@pytest.fixture
def weak(start_daemon, monkeypatch):
    """Starts a daemon whose last device has one of the weaknesses of tests/faults/faulty_device.c."""

    def start(weakness, devices):
        monkeypatch.setenv("ROWPIPE_WEAKNESS", weakness)
        return start_daemon("--device", devices, faulty=True)

    return start


def assert_all_is_back(daemon):
    wait_until(daemon, lambda report: report.pool_used_bytes == report.region_bytes == report.operand_bytes == 0)


def run_past_a_refusal(daemon, run):
    """Every run must succeed. A device may miss the first few, while it prepares the plan."""
    for _ in range(2000):
        refused = "cannot take" in daemon.log()
        run()
        if refused:
            return
    pytest.fail("no device was short of room")


def test_slow_plans_hold_up_no_operand_region_or_other_plan(weak, device):
    daemon, table = weak("plans", device), np.full(100_000, 7, "f4")

    def other_job():
        with Connection(daemon.address) as pipe:
            return (pipe.run("lut @table", pipe.empty((3, 64), "f4"), operands={"table": table}).data == 7).all()

    with Connection(daemon.address) as planner, ThreadPoolExecutor(1) as thread:
        slow = [planner.submit(f"fft n={length}", ROWS[:1]) for length in range(70, 78)]
        try:
            daemon.wait_for_log("a slow plan has begun", 4)
            assert thread.submit(other_job).result(TIMEOUT_S)
        finally:
            os.kill(daemon.pid, signal.SIGWINCH)
        assert [job.wait().data.shape[1] for job in slow] == list(range(70, 78))


@pytest.mark.parametrize("weakness", ["operands", "chunks"])
@pytest.mark.parametrize("route", ["socket", "shared"])
@pytest.mark.parametrize("chain", ["mul @gain", "mul @gain | abs | total | mul @gain"])
def test_a_device_with_no_room_leaves_the_job_to_the_other(weak, weakness, route, chain):
    daemon = weak(weakness, "cpu,cpu")
    with Connection(daemon.address) as pipe:
        run_past_a_refusal(
            daemon, lambda: check(pipe, chain, ROWS, operands={"gain": GAIN}, route=route, chunk_rows=40)
        )
        assert pipe.retries() == 0
    assert_all_is_back(daemon)


@pytest.mark.parametrize("weakness", ["operands", "chunks"])
def test_a_stencil_in_place_with_a_kept_operand_survives_it(weak, weakness):
    daemon = weak(weakness, "cpu,cpu")
    with Connection(daemon.address) as pipe:
        run_past_a_refusal(daemon, lambda: check_stencil_in_place(pipe, ROWS))


@pytest.mark.parametrize("weakness", ["operands", "chunks"])
def test_with_no_other_device_the_job_fails_and_says_why(weak, weakness):
    daemon = weak(weakness, "cpu")
    with Connection(daemon.address) as pipe, pytest.raises(RowpipeError, match="no room") as refusal:
        pipe.run("mul @gain", ROWS, operands={"gain": GAIN})
    assert refusal.value.code == Code.LIMIT
    assert_all_is_back(daemon)


@needs_gpu
@pytest.mark.parametrize(
    ("chain", "shape", "dtype", "table_values"),
    [
        ("lut @table", (3, 2048), "f4", 10_000_000),
        ("dc | slice :2", (3, 6_000_000), "f4", 0),
        ("dc | rfft | slice :2", (12_000, 1009), "u1", 0),
    ],
    ids=["an operand", "a long row", "a chunk that swells"],
)
def test_the_cpu_runs_what_is_past_a_real_gpus_memory(start_daemon, chain, shape, dtype, table_values):
    daemon = start_daemon("--device", "cuda,cpu", cuda_memory="24MiB")
    operands = {"table": np.ones(table_values, "f4")} if table_values else {}
    with Connection(daemon.address) as pipe:

        def run():
            result = pipe.run(chain, np.ones(shape, dtype), operands=operands)
            assert (result.data == (1 if table_values else 0)).all()

        run_past_a_refusal(daemon, run)
    assert "cuda.memory" in daemon.log()
