"""Large jobs that librowpipe stripes over several sockets, and over several daemons."""

import contextlib
import fcntl
import os
import re
import select
import socket
import struct
import termios
from pathlib import Path

import numpy as np
import pytest

from support.accuracy import Expected
from support.certificates import TOKEN
from support.expecting import failing, until
from support.faults import frozen
from support.library import Code, Connection, RowpipeError
from support.programs import TIMEOUT_S, Daemon
from support.streams import stream

pytestmark = pytest.mark.engine

STRIPES = 3
NOISE = np.random.default_rng(6).standard_normal((70, 251, 128), np.float32)  # 9 MB: just enough to stripe
NOISE.flags.writeable = False
ROWS = NOISE.reshape(-1, 128)
RANGES = -(-ROWS.nbytes // 2**20)
STENCIL = "stencil 1,2,3,4 origin=1"
ABSENT = "unix:/nonexistent/rowpipe.sock"


@pytest.fixture(scope="module")
def other():
    """Its chunks are smaller than the shared daemon's, so that it must cut a range into several frames."""
    with Daemon(engine_chunk="300KiB") as started:
        yield started


@pytest.fixture
def striped(daemon):
    with Connection(daemon.tcp_address, stripes=STRIPES) as connection:
        yield connection


@pytest.fixture
def both(daemon, other):
    with Connection([daemon.address, other.address], stripes=2) as connection:
        yield connection


def workers():
    count = 0
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):
            count += (task / "comm").read_text() == "rowpipe-stripe\n"
    return count


def report(daemon):
    with Connection(daemon.address) as pipe:
        return pipe.report()


def doubles(pipe):
    return np.array_equal(pipe.run("mul 2", ROWS).data, 2 * ROWS)


def connect_all(pipe, daemon):
    """Runs jobs until the daemon has had a share of one."""
    before = report(daemon).jobs_done
    until(lambda: doubles(pipe) and report(daemon).jobs_done > before + 1)


# ---- One daemon ----


def test_only_a_large_job_through_the_socket_starts_threads(daemon):
    with Connection(daemon.address, stripes=STRIPES) as pipe:
        shared = pipe.empty(ROWS.shape, ROWS.dtype)
        pipe.run("mul 2", ROWS[:8000])
        pipe.run("mul 2", shared, out=shared)
        assert workers() == 0
        result = pipe.run("mul 2", ROWS, out=shared)
        assert np.array_equal(shared, 2 * ROWS)
        until(lambda: workers() == STRIPES)
        assert result.device == daemon.device and result.steps == [] and pipe.retries() == 0
        assert result.timings.chunks >= 9 and result.timings.total_ns > 0 and result.timings.compute_ns > 0
    until(lambda: workers() == 0)


def test_a_run_of_large_results_is_striped_whatever_the_input(daemon):
    with Connection(daemon.address, stripes=STRIPES) as pipe:
        shared = pipe.empty(ROWS.shape, ROWS.dtype)
        shared[:] = ROWS
        for _ in range(2):
            assert np.array_equal(pipe.run("mul 2", shared).data, 2 * ROWS)
        until(lambda: workers() == STRIPES)
        small = pipe.run("mul 2", ROWS[:7])
        assert np.array_equal(small.data, 2 * ROWS[:7]) and small.timings.chunks == 1 and small.steps == []


@pytest.mark.parametrize(("axis", "order"), [(2, "C"), (0, "C"), (1, "C"), (0, "F"), (2, "F")])
@pytest.mark.parametrize("chain", ["mul 2", f"{STENCIL} | map x + row"])
def test_every_layout_gives_one_sockets_result_in_place_too(both, cpu_pipe, chain, axis, order):
    array = NOISE.copy(order)
    expected = cpu_pipe.run(chain, array, axis).data
    assert np.array_equal(both.run(chain, array, axis).data, expected)
    both.run(chain, array, axis, out=array)
    assert np.array_equal(array, expected) and workers() and both.retries() == 0


def test_operands_of_each_kind_reach_every_stripe(striped, daemon):
    operands = {"each": np.asfortranarray(ROWS[::-1]), "all": ROWS[0]}
    before = report(daemon).operand_bytes
    for kept in ROWS[1], ROWS[2]:
        striped.keep("kept", kept)
        result = striped.run("add @each | sub @all | add @kept", ROWS, operands=operands)
        assert np.array_equal(result.data, ROWS + ROWS[::-1] - ROWS[0] + kept)
    striped.forget("kept")
    until(lambda: report(daemon).operand_bytes <= before)
    assert doubles(striped) and striped.retries() == 0


@pytest.mark.parametrize("kind", ["sum", "mean"])
def test_a_total_is_added_in_double_and_repeats(striped, kind):
    """The halves all but cancel, so rounding any range's sum to single would show."""
    array = ROWS.copy()
    array[: len(array) // 2] += 1000
    array[len(array) // 2 :] -= 1000
    exact = getattr(array, kind)(0, np.float64)
    first, again = (striped.run(f"total {kind}", array).data for _ in range(2))
    assert first.dtype == np.float32 and np.array_equal(first, again)
    np.testing.assert_allclose(first, exact, rtol=1e-7)
    np.testing.assert_allclose(stream(striped, f"total {kind}", array, 1)[0], exact, rtol=1e-7)
    pairs = array.view(np.complex64)
    np.testing.assert_allclose(striped.run(f"total {kind}", pairs, precision="f64").data, exact.view(complex))


@pytest.mark.parametrize(
    "chain",
    [
        "add @each | mul @all | total mean | sub @all | mul @kept | rfft n=1000",
        "add @each | coords start=3 step=0.5 | peak | total mean | pick position | lut @all low=0 high=70",
    ],
)
def test_steps_follow_a_total(both, chain):
    operands = {"each": ROWS[::-1].copy(), "all": ROWS[0]}
    both.keep("kept", ROWS[1])
    expected = Expected(chain, ROWS, kept=ROWS[1], **operands)
    result = both.run(chain, ROWS, operands=operands)
    expected.check(result.data)
    expected.check(stream(both, chain, ROWS, 1, operands).reshape(expected.shape))
    assert workers() and both.retries() == 0


def test_the_steps_after_a_total_can_be_cancelled_or_expire(striped, daemon):
    endless = "total | mul 0 | escape c=0 limit=30000000"
    with failing(Code.EXPIRED):
        striped.run(endless, ROWS, deadline_ms=300)
    before = report(daemon).jobs_done
    job = striped.submit(endless, ROWS)
    until(lambda: not job.poll(1) and report(daemon).jobs_done > before + RANGES and report(daemon).jobs_running)
    job.cancel()
    with failing(Code.CANCELLED):
        job.wait()
    assert doubles(striped)


@pytest.mark.parametrize("axis", [2, 1])
def test_a_stream_keeps_its_order(both, cpu_pipe, axis):
    chain = f"add @each | mul @all | {STENCIL} | map x + row"
    operands = {"each": NOISE[::-1].copy(), "all": ROWS[: NOISE.shape[axis], 0].copy()}
    expected = np.moveaxis(cpu_pipe.run(chain, NOISE, axis, operands=operands).data, axis, -1)
    result = stream(both, chain, NOISE, axis, operands, chunk_rows=1500)
    assert np.array_equal(result.reshape(expected.shape), expected) and workers() and both.retries() == 0


@pytest.mark.parametrize("callback", ["read", "write"])
def test_a_callback_fails_a_stream(striped, callback):
    def third_fails(first, _rows, _piece):
        if first >= 2000:
            raise RowpipeError(Code.INVALID, "the disk is full")

    callbacks = dict.fromkeys(["read", "write"], lambda *_: None) | {callback: third_fails}
    with failing(Code.INVALID, "the disk is full"):
        striped.stream("mul 2", ROWS.shape, ROWS.dtype, **callbacks, chunk_rows=1000)
    assert doubles(striped)


def test_an_event_loop_drives_large_and_small_jobs_together(striped):
    arrays = [ROWS, ROWS[:5], ROWS, ROWS[:9]]
    jobs = [striped.submit(f"mul {number}", array) for number, array in enumerate(arrays)]
    for job in jobs:
        while not job.poll():
            interest, watch = striped.interest(), select.poll()
            watch.register(interest.descriptor, interest.events)
            assert interest.timeout_ms == -1 and watch.poll(1000 * TIMEOUT_S)
    assert all(np.array_equal(jobs[number].wait().data, number * array) for number, array in enumerate(arrays))


def test_a_refusal_is_as_on_one_socket(striped):
    with failing(Code.INVALID, "nonsense"):
        striped.run("nonsense", ROWS)
    with failing(Code.INVALID, "has room for"):
        striped.run("mul 2", ROWS, out=np.empty(5, np.float32))


def test_workers_bring_the_token_over_tls(guarded):
    secure = guarded()
    with Connection(secure.tls_address, TOKEN, secure.ca_file, stripes=STRIPES) as pipe:
        until(lambda: doubles(pipe) and pipe.report().connections == 1 + STRIPES)


@pytest.mark.parametrize("allowed", [1, 2])
def test_a_daemon_may_refuse_the_extra_sockets(start_daemon, allowed):
    with Connection(start_daemon(limits_connections=allowed).address, stripes=STRIPES) as pipe:
        assert doubles(pipe)
        assert np.array_equal(stream(pipe, "mul 2", ROWS, 1, chunk_rows=1000), 2 * ROWS)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_may_close_the_connection_in_mid_job(striped):
    assert doubles(striped)
    job = striped.submit("mul 2", ROWS)
    job.poll(1)
    if not (child := os.fork()):
        striped.close()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    assert np.array_equal(job.wait().data, 2 * ROWS) and doubles(striped)


# ---- Several daemons ----


def test_a_slow_daemon_takes_fewer_ranges(both, daemon, other):
    connect_all(both, other)
    before = report(daemon).jobs_done
    with frozen(other):
        job = both.submit("mul 2", ROWS)
        until(lambda: job.poll(1) or report(daemon).jobs_done >= before + 6)  # of 9
    assert np.array_equal(job.wait().data, 2 * ROWS)


def unread_bytes(daemon):
    """The most that this process has sent on one socket, and the daemon has yet to read."""
    most = 0
    for descriptor in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/self/fd/{descriptor}").startswith("socket:"):
                with socket.socket(fileno=os.dup(int(descriptor))) as own:
                    if struct.unpack("i", own.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4)) == (daemon.pid,):
                        most = max(most, *struct.unpack("i", fcntl.ioctl(own, termios.TIOCOUTQ, bytes(4))))
    return most


def start_stuck(pipe, frozen_daemon, **options):
    """Submits jobs until the daemon, whose stripes are connected, is sent a range. A slow job is no sign of that."""
    for _ in range(100):
        job = pipe.submit("mul 2", ROWS, **options)
        while not job.poll(1):
            if unread_bytes(frozen_daemon):
                return job
        job.wait()
    pytest.fail("the frozen daemon was given no range")


def test_a_dead_daemons_ranges_go_to_another(daemon, start_daemon):
    doomed = start_daemon()
    with Connection([daemon.address, doomed.tcp_address], stripes=4) as pipe:
        connect_all(pipe, doomed)
        with frozen(doomed):
            while (job := pipe.submit("mul 2", ROWS)).poll(150):
                job.wait()
            doomed.kill()
        assert np.array_equal(job.wait().data, 2 * ROWS) and doubles(pipe)


def test_a_hung_daemons_ranges_go_to_another(daemon, other):
    with Connection([daemon.address, other.address], stripes=4) as pipe:
        until(lambda: doubles(pipe) and report(other).connections == 3)  # its two stripes, and the report's
        connect_all(pipe, other)
        with frozen(other):
            job = start_stuck(pipe, other)
            assert job.poll(1000 * TIMEOUT_S) and np.array_equal(job.wait().data, 2 * ROWS)
            assert pipe.retries() > 0


def test_a_range_that_ran_in_place_is_never_run_twice(daemon, start_daemon):
    doomed, array = start_daemon(), ROWS.copy()
    with Connection([daemon.address, doomed.address], stripes=2) as pipe:
        connect_all(pipe, doomed)
        job = pipe.submit("add 1", array, out=array, chunk_rows=64)
        job.poll(2)
        doomed.kill()
        try:
            job.wait()
        except RowpipeError as failure:
            assert failure.code == Code.UNAVAILABLE and failure.message.count("spent") == 1
        else:
            assert np.array_equal(array, ROWS + 1)


def test_a_pipe_outlasts_the_daemon_that_planned_it(daemon, start_daemon):
    doomed, reads = start_daemon(), iter(range(100))
    with Connection([doomed.address, daemon.address], stripes=2) as pipe:
        result = stream(pipe, "mul 2", ROWS, 1, on_read=lambda _: next(reads) == 8 and doomed.kill(), chunk_rows=1000)
        assert np.array_equal(result, 2 * ROWS) and not doomed.running


def lose_daemon_after_total(pipe, doomed, chain, **options):
    """Gives a job whose ranges are done. Its daemon has been killed, with the steps after the total still unread."""
    until(lambda: not workers())
    done = report(doomed).jobs_done + 1 + RANGES  # with its plan
    job = pipe.submit(chain, ROWS, **options)
    until(lambda: job.poll() or workers())
    until(lambda: report(doomed).jobs_done >= done)  # the workers need no polling, but the later steps do
    with frozen(doomed):
        until(lambda: job.poll(1) or unread_bytes(doomed))
        doomed.kill()
    return job


def test_a_restarted_daemon_finishes_a_total_without_the_rows(start_daemon, runtime_dir):
    address, chain = f"unix:{runtime_dir}/restarted", "total mean | sub @all | mul @kept"
    doomed = start_daemon("--listen", address)
    with Connection(address, stripes=STRIPES) as pipe:
        pipe.keep("kept", ROWS[1])
        job = lose_daemon_after_total(pipe, doomed, chain, operands={"all": ROWS[0]})
        successor = start_daemon("--listen", address)
        Expected(chain, ROWS, all=ROWS[0], kept=ROWS[1]).check(job.wait().data)
        assert pipe.retries() > 0 and report(successor).jobs_done == 1


def test_a_restarted_daemon_with_other_presets_does_not_finish_a_total(start_daemon, runtime_dir):
    address = f"unix:{runtime_dir}/restarted"
    doomed = start_daemon("--listen", address, presets_gain="mul 2")
    with Connection(address, stripes=STRIPES) as pipe:
        job = lose_daemon_after_total(pipe, doomed, "gain | total | add 1")
        start_daemon("--listen", address, presets_gain="mul 3")
        with failing(Code.INVALID, "a preset has changed"):
            job.wait()


def test_a_job_fails_when_no_daemon_is_left(start_daemon):
    doomed, reads = start_daemon(), iter(range(100))
    with Connection([doomed.address, ABSENT], stripes=2) as pipe, failing(Code.UNAVAILABLE, "none of the 2 daemons"):
        stream(pipe, "mul 2", ROWS, 1, on_read=lambda _: next(reads) == 8 and doomed.kill(), chunk_rows=1000)


def test_a_striped_job_can_be_cancelled_or_closed_or_expire(both, other):
    connect_all(both, other)
    with frozen(other):
        job = start_stuck(both, other)
        job.cancel()
    with failing(Code.CANCELLED):
        job.wait()
    with frozen(other):
        with failing(Code.EXPIRED):
            start_stuck(both, other, deadline_ms=200).wait()
        assert doubles(both)  # a daemon that does not answer the hello gets no range
        both.submit("mul 2", ROWS).poll(1)
        both.close()


def test_small_jobs_fail_over_with_their_buffers_and_kept_operands(daemon, start_daemon):
    doomed = start_daemon()
    with Connection([ABSENT, doomed.address, daemon.tcp_address]) as pipe:
        assert pipe.report().pid == doomed.pid
        shared = pipe.empty((4, 128), np.float32)
        shared[:] = ROWS[:4]
        pipe.keep("kept", ROWS[9])
        doomed.kill()
        assert np.array_equal(pipe.run("add @kept", shared).data, ROWS[:4] + ROWS[9])
        assert pipe.report().pid == daemon.pid


def test_a_silent_daemon_is_passed_over(daemon):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        addresses = [f"tcp:127.0.0.1:{silent.getsockname()[1]}", daemon.address]
        with Connection(addresses, timeout_ms=300, stripes=2) as pipe:
            assert doubles(pipe)


def test_daemons_whose_presets_differ_are_an_error(start_daemon):
    addresses = [start_daemon(presets_gain=f"mul {gain}").address for gain in (2, 3)]
    with Connection(addresses, stripes=2) as pipe, failing(Code.PROTOCOL, re.escape(addresses[1]) + ".*disagree"):
        until(lambda: not np.array_equal(pipe.run("gain", ROWS).data, 2 * ROWS))


def test_the_command_line_stripes_a_file_and_names_the_daemon_that_answered(rowpipe, daemon, other, tmp_path):
    np.save(tmp_path / "in.npy", NOISE)
    flags = [word for address in (ABSENT, daemon.address, other.tcp_address) for word in ("--connect", address)]
    before = report(daemon).jobs_done + report(other).jobs_done
    done = rowpipe("run", "mul 2", tmp_path / "in.npy", "--axis", 0, "-o", tmp_path / "out.npy", "--stripes", 3, *flags)
    assert done.returncode == 0, done.stderr
    assert np.array_equal(np.load(tmp_path / "out.npy"), 2 * NOISE)
    assert report(daemon).jobs_done + report(other).jobs_done >= before + 3
    assert daemon.address in rowpipe("status", env={"ROWPIPE_ADDRESS": f"{ABSENT},{daemon.address}"}).stdout
    assert "--stripes: 65 is past the limit of 64" in rowpipe("run", "dc", "in.npy", "--stripes", 65).stderr


def test_a_sockets_path_may_hold_commas(start_daemon, runtime_dir, rowpipe, monkeypatch):
    address = f"unix:{runtime_dir}/a,b, c:d"
    started = start_daemon("--listen", address)
    for listed in address, f"{ABSENT},{address}", f"{address}, {ABSENT}":
        monkeypatch.setenv("ROWPIPE_ADDRESS", listed)
        with Connection() as pipe:
            assert pipe.report().pid == started.pid
    assert address in rowpipe("status", env={"ROWPIPE_ADDRESS": address}).stdout
    monkeypatch.setenv("ROWPIPE_ADDRESS", "tcp:127.0.0.1:1,127.0.0.1:2")
    with failing(Code.INVALID, "host has a comma"):
        Connection()


def test_the_environment_may_list_daemons(daemon, monkeypatch):
    monkeypatch.setenv("ROWPIPE_ADDRESS", f"{ABSENT}, {daemon.tcp_address}")
    with Connection() as pipe:
        assert pipe.report().pid == daemon.pid


@pytest.mark.parametrize(
    ("addresses", "stripes", "code", "message"),
    [
        ([ABSENT, ABSENT], 0, Code.UNAVAILABLE, "none of the 2 daemons can be used: cannot reach"),
        ([ABSENT, "tcp:nonsense"], 0, Code.INVALID, "nonsense"),
        ([ABSENT] * 65, 0, Code.LIMIT, "ROWPIPE_MAX_ADDRESSES is 64"),
        ([ABSENT], 65, Code.LIMIT, "ROWPIPE_MAX_STRIPES is 64"),
    ],
)
def test_bad_options_are_named(addresses, stripes, code, message):
    with failing(code, message):
        Connection(addresses, stripes=stripes)
