"""A large stream to a local daemon, which goes through a ring in shared memory."""

import functools
import os
import signal
import threading
import time

import numpy as np
import pytest

from support import streams
from support.expecting import failing
from support.faults import STICKY, arm
from support.library import Code, Connection, RowpipeError
from support.programs import TIMEOUT_S
from support.row_jobs import STENCIL, rows_of, stencil_of

# Just over the 16 MiB at which the ring begins, and small whole numbers, so that every result is exact.
CUBE = np.random.default_rng(4).integers(0, 4, (3, 11_003, 128)).astype("f4")
ROWS = CUBE.reshape(-1, 128)

SMALL_PIECE = 128  # rows: so few that the ring has room for a slot for each thread

with_and_without_threads = pytest.mark.parametrize("threads", [0, pytest.param(4, marks=pytest.mark.engine)])
stream = functools.partial(streams.stream, array=ROWS, repeatable=True)


@with_and_without_threads
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_halos_operands_and_totals_go_through_it_as_one_job(start_daemon, axis, threads):
    dark, rows = CUBE[::-1].astype("f8"), rows_of(CUBE, axis)
    with Connection(start_daemon(engine_chunk="2MiB").address, stripes=4) as pipe:
        run = functools.partial(stream, pipe, array=CUBE, axis=axis, threads=threads)
        assert np.array_equal(run(STENCIL), rows_of(stencil_of(CUBE, axis), axis))
        assert np.array_equal(run("sub @d", operands={"d": dark}), rows - rows_of(dark, axis))
        assert np.array_equal(run("total"), [rows.sum(0, "f8")])
        assert np.array_equal(run("total | slice 1:3"), [rows.sum(0, "f8")[1:3]])
        report = pipe.report()
        assert report.region_bytes and report.connections == 1 and report.jobs_done == 2 * 4  # each with its plan


@with_and_without_threads
def test_a_daemon_that_refuses_it_gets_the_rows_by_socket(start_daemon, threads):
    with Connection(start_daemon(limits_regions=1).address) as pipe:
        only = pipe.empty(1024, "f4")
        assert np.array_equal(stream(pipe, "mul 2", threads=threads), 2 * ROWS)
        assert pipe.report().region_bytes == only.nbytes


def test_a_failed_callback_ends_the_job_and_leaves_the_ring_fit_for_the_next(cpu_pipe):
    def give_up(first):
        if first > len(ROWS) // 2:
            raise RowpipeError(Code.FAILED, "the disk is gone")

    with failing(Code.FAILED, "the disk is gone"):
        stream(cpu_pipe, "mul 3", on_read=give_up)
    assert np.array_equal(stream(cpu_pipe, "mul 2"), 2 * ROWS)


@with_and_without_threads
def test_a_fault_is_hidden(start_daemon, threads):
    daemon, firsts = start_daemon(faulty=True), []

    def on_read(first):
        firsts.append(first)
        if first == 40 * SMALL_PIECE and firsts.count(first) == 1:
            arm(daemon, STICKY)

    with Connection(daemon.address) as pipe:
        doubled = stream(pipe, "mul 2", on_read=on_read, threads=threads, chunk_rows=SMALL_PIECE)
        assert np.array_equal(doubled, 2 * ROWS)
        assert firsts.count(0) == 2 and pipe.report().region_bytes


def test_a_daemon_that_is_stopping_finishes_it(start_daemon):
    daemon = start_daemon(daemon_drain=100)

    def stop(first):
        if first == 0:
            os.kill(daemon.pid, signal.SIGTERM)
            daemon.wait_for_log("stopping")

    with Connection(daemon.address, stripes=4) as pipe:
        assert np.array_equal(stream(pipe, "mul 2", on_read=stop), 2 * ROWS)
    daemon.process.wait()


@pytest.mark.engine
def test_threads_read_at_once(cpu_pipe):
    together = threading.Barrier(4, timeout=TIMEOUT_S)

    def meet(first):
        if first < together.parties * SMALL_PIECE:
            together.wait()

    assert np.array_equal(stream(cpu_pipe, "mul 2", on_read=meet, threads=4, chunk_rows=SMALL_PIECE), 2 * ROWS)


@pytest.mark.engine
def test_of_failures_on_several_threads_that_of_the_earliest_rows_is_told(cpu_pipe):
    later_has_failed, early = threading.Event(), 100 * SMALL_PIECE

    def fail(first):
        if first == early:
            assert later_has_failed.wait(TIMEOUT_S)
        elif first == early + 3 * SMALL_PIECE:
            later_has_failed.set()
        if first >= early:
            raise RowpipeError(Code.FAILED, f"no row {first}")

    with failing(Code.FAILED, f"no row {early}"):
        stream(cpu_pipe, "mul 3", on_read=fail, threads=4, chunk_rows=SMALL_PIECE)
    assert np.array_equal(stream(cpu_pipe, "mul 2", threads=4), 2 * ROWS)


@pytest.mark.engine
@pytest.mark.parametrize("chunk_rows", [4, 1000])
def test_a_stream_that_may_pause_is_never_stalled(start_daemon, chunk_rows):
    cube = CUBE[:2, :3, :6].copy()
    with Connection(start_daemon(limits_stall=0.03).address, stripes=1) as pipe:
        pausing = {"on_read": lambda first: time.sleep(0 if first else 0.1), "may_pause": True}
        run = functools.partial(stream, pipe, array=cube, axis=1, chunk_rows=chunk_rows, **pausing)
        assert np.array_equal(run(STENCIL), rows_of(stencil_of(cube, 1), 1))
        assert np.array_equal(run("add @d | total | slice 1:", operands={"d": cube}), [2 * cube.sum((0, 2))[1:]])
