"""The Python package among threads, futures, tasks, signals and forks. A scripted daemon holds jobs open."""

import _thread
import asyncio
import concurrent.futures
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rowpipe
from support.expecting import until
from support.fake_daemon import ROWS
from support.faults import HANG, arm, frozen
from support.programs import TIMEOUT_S, environment


@pytest.fixture
def played(fake_daemon):
    """A pipe to a scripted daemon, which has been asked about "copy" on ROWS; and the daemon's end."""

    def greet():
        fake_daemon.client = client = fake_daemon.answer().welcome()
        question = client.take("job")
        client.accept(question)
        client.end(question)
        client.serve()

    greeted = fake_daemon.start(greet)
    pipe = rowpipe.connect(fake_daemon.address, stripes=1)
    pipe.run("copy", ROWS)
    greeted.result()
    yield pipe, fake_daemon.client
    fake_daemon.client.socket.close()
    pipe.close()


def take_job(client):
    """Accepts a job and takes its rows. Returns it, and what finishes it."""
    request = client.take("job")
    client.accept(request)
    rows = client.take("data")
    payload = client.payload

    def finish():
        client.send(request.id, payload, result=rows.data)
        client.end(request)

    return request, finish


def heed_cancel(client, request):
    assert client.take("cancel").id == request.id
    client.end(request, "CANCELLED", "cancelled")


def run_python(script, daemon):
    """In a process that has no threads of pytest's, and loads the library as this one did."""
    variables = {name: os.environ[name] for name in ("LD_PRELOAD", "ASAN_OPTIONS") if name in os.environ}
    variables = environment(**variables, ROWPIPE_ADDRESS=daemon.address)
    done = subprocess.run(
        [sys.executable, "-c", script], env=variables, capture_output=True, text=True, timeout=TIMEOUT_S
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_threads_share_a_pipe(daemon):
    def work(number):
        for turn in range(15):
            rows = (pipe.empty if turn % 3 else np.empty)((1 + 37 * turn, 64), "f4")
            rows[...] = 100 * number + turn
            result = pipe.run("add 1", rows) if turn % 2 else pipe.submit("add 1", rows).result()
            np.testing.assert_array_equal(result, rows + 1)

    with rowpipe.connect(daemon.address) as pipe, ThreadPoolExecutor(6) as threads:
        list(threads.map(work, range(6)))


@pytest.mark.parametrize("ending", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_no_job_waits_for_another_threads(played, ending):
    pipe, client = played
    futures, finishers = [], []
    for number in range(3):
        futures.append(pipe.submit("copy", ROWS + number))
        finishers.append(take_job(client)[1])
    for number in ending:
        called = threading.Event()
        futures[number].add_done_callback(lambda _, called=called: called.set())
        assert not futures[number].done()
        finishers[number]()
        assert called.wait(TIMEOUT_S)
        np.testing.assert_array_equal(futures[number].result(), ROWS + number)


def test_a_future_carries_the_daemons_message(played):
    pipe, client = played
    future = pipe.submit("copy", ROWS)
    client.end(take_job(client)[0], "FAILED", "the device is on fire")
    with pytest.raises(rowpipe.FailedError, match=r"^the device is on fire$"):
        future.result(TIMEOUT_S)
    assert not future.cancel()


def test_a_future_is_cancelled_in_flight_or_in_the_queue(fake_daemon, monkeypatch, request):
    monkeypatch.setattr("rowpipe._future.IN_FLIGHT", 1)
    pipe, client = request.getfixturevalue("played")
    running, queued = pipe.submit("copy", ROWS), pipe.submit("copy", ROWS)
    job, _ = take_job(client)
    heeded = fake_daemon.start(lambda: heed_cancel(client, job))
    assert queued.cancel()
    assert running.cancel()
    heeded.result()
    assert not concurrent.futures.wait([running, queued], TIMEOUT_S).not_done
    assert running.cancelled()
    assert client.is_quiet()


def test_closing_cancels_what_other_threads_wait_for(fake_daemon, played):
    pipe, client = played
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(pipe.run, "copy", ROWS)
        job, _ = take_job(client)
        pipe.close()
        heed_cancel(client, job)
        assert isinstance(running.exception(TIMEOUT_S), rowpipe.CancelledError)
    assert client.socket.recv(1) == b""


def test_a_stopped_daemon_holds_up_no_cancel_close_or_deadline(start_daemon, monkeypatch):
    """A job may be waiting for its plan, for shared memory, or for a stream's connection."""
    monkeypatch.setattr("rowpipe._session.LARGEST_COPY", 0)
    daemon, rows = start_daemon(), np.ones((200, 128), "f4")
    waits, ways = [("abs", rows), ("dc", rows), ("dc", rows[::-1])], ["cancel", "close", "deadline"]
    cases = [(rowpipe.connect(daemon.address, timeout=TIMEOUT_S), job, way) for job in waits for way in ways]
    held = [pipe.run("dc", rows) for pipe, _, _ in cases]  # so the next result needs a region

    def stop(pipe, job, way):
        future = pipe.submit(*job, deadline=0.1 if way == "deadline" else None)
        concurrent.futures.wait([future], 0.1)
        if way == "deadline":
            return isinstance(future.exception(), rowpipe.ExpiredError)
        (pipe.close if way == "close" else future.cancel)()
        return future.cancelled()

    with ThreadPoolExecutor(len(cases)) as threads, frozen(daemon):
        assert all(threads.map(stop, *zip(*cases, strict=True), timeout=TIMEOUT_S / 2))
    for (pipe, job, way), result in zip(cases, held, strict=True):
        with pipe:
            assert not result.any() and (way == "close" or pipe.run(*job).shape == rows.shape)


def test_leaving_the_block_waits_for_futures(daemon):
    with rowpipe.connect(daemon.address) as pipe:
        futures = [pipe.submit("sum", [number, 1]) for number in range(40)]
    assert [future.result() for future in futures] == list(range(1, 41))


def test_the_deadline_reaches_the_daemon(played):
    pipe, client = played
    future = pipe.submit("copy", ROWS, deadline=100)
    job, _ = take_job(client)
    assert 50_000 < job.job.deadline_ms <= 100_000
    client.end(job, "EXPIRED", "too late")
    assert isinstance(future.exception(TIMEOUT_S), TimeoutError)


def test_asyncio_runs_jobs_together_and_cancels_one(played):
    pipe, client = played

    async def main():
        doomed = asyncio.create_task(pipe.run_async("copy", ROWS))
        job, _ = await asyncio.to_thread(take_job, client)
        spared = asyncio.create_task(pipe.run_async("copy", ROWS + 1))
        _, finish = await asyncio.to_thread(take_job, client)
        doomed.cancel()
        assert (await asyncio.to_thread(client.take, "cancel")).id == job.id
        finish()
        np.testing.assert_array_equal(await spared, ROWS + 1)
        assert not doomed.done()  # its arrays are still the job's
        client.end(job, "CANCELLED")
        with pytest.raises(asyncio.CancelledError):
            await doomed

    asyncio.run(main())


def interrupt():
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


@pytest.fixture
def ctrl_c():
    """A shell starts its background jobs deaf to it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("heeded", [True, False])
def test_ctrl_c_ends_the_job_and_leaves_the_pipe_usable(fake_daemon, played, ctrl_c, heeded):
    pipe, client = played

    def script():
        job, _ = take_job(client)
        interrupt()
        if heeded:
            heed_cancel(client, job)
            client.serve()
        else:
            client.take("cancel")
            interrupt()
            assert client.socket.recv(1) == b""
            fake_daemon.restart().serve()

    playing, out = fake_daemon.start(script), np.zeros_like(ROWS)
    with pytest.raises(KeyboardInterrupt):
        pipe.run("copy", ROWS, out=out)
    np.testing.assert_array_equal(pipe.run("copy", ROWS + 1), ROWS + 1)
    playing.result()
    assert not out.any()


def test_ctrl_c_stops_a_stream_at_once(start_daemon, ctrl_c):
    out = np.zeros(1 << 20, "f4")
    endless = np.broadcast_to(np.float32(1), (len(out), 1 << 16))

    def interrupt_once_begun():
        until(lambda: out[0])
        interrupt()

    with rowpipe.connect(start_daemon().address) as pipe, ThreadPoolExecutor(1) as thread:
        thread.submit(interrupt_once_begun)
        with pytest.raises(KeyboardInterrupt):
            pipe.run("sum", endless, out=out)
        out[...] = 0
        until(lambda: pipe.status().connections == 1)
        assert not out.any()


def interrupt_without_waking():
    """As a signal does that comes just before the main thread sleeps."""
    time.sleep(0.05)
    _thread.interrupt_main()


@pytest.mark.parametrize("press", [interrupt, interrupt_without_waking])
def test_ctrl_c_interrupts_a_query(fake_daemon, played, ctrl_c, press):
    pipe, client = played
    asked = fake_daemon.start(lambda: (client.take("job"), press()))
    with pytest.raises(KeyboardInterrupt):
        pipe.run("another", ROWS)
    question = asked.result()[0]
    client.end(question, "INVALID")
    fake_daemon.start(client.serve)
    np.testing.assert_array_equal(pipe.run("copy", ROWS), ROWS)


def test_ctrl_c_may_come_at_any_moment(daemon):
    script = """
import random, signal, numpy as np, rowpipe
signal.signal(signal.SIGALRM, signal.default_int_handler)
random.seed(1)
with rowpipe.connect() as pipe:
    rows, out = np.ones((200, 128), "f4"), pipe.empty((200, 128), "f4")
    pipe.run("add 1", rows, out=out)
    for _ in range(200):
        try:
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 5e-4))
            while True:
                pipe.run("add 1", rows, out=out)
        except KeyboardInterrupt:
            out[...] = 0
        assert (pipe.run("add 1", rows) == 2).all() and not out.any()
    print(pipe.status().jobs_running)
"""
    assert run_python(script, daemon) == "0\n"


def test_a_forked_child_has_its_own_connection_and_results(daemon):
    script = """
import os, sys, warnings, numpy as np, rowpipe
warnings.simplefilter("ignore", DeprecationWarning)
pipe = rowpipe.connect()
pipe.keep("one", 1)
rows = pipe.empty((200, 128), "f4")
result = pipe.submit("add @one", rows).result()
if not os.fork():
    result += pipe.submit("add @one", rows).result() + pipe.run("add @one", rows)
    print(np.unique(result))
    sys.exit()
print(os.wait()[1], np.unique(result), np.unique(pipe.run("sub @one", rows)))
pipe.submit("add @one", rows).add_done_callback(lambda last: print(np.unique(last.result())))
"""
    assert run_python(script, daemon) == "[3.]\n0 [1.] [-1.]\n[1.]\n"


def test_a_child_never_sees_what_its_parent_writes_to_a_result_after_the_fork(daemon):
    """The child's first hook waits for that write, as a child that is slow to start would."""
    script = """
import os, warnings
written, tell = os.pipe()
os.register_at_fork(after_in_child=lambda: os.read(written, 1))
import numpy as np, rowpipe
warnings.simplefilter("ignore", DeprecationWarning)
result = rowpipe.connect().run("add 1", np.zeros((200, 128), "f4"))
if not os.fork():
    print(np.unique(result), flush=True)
    os._exit(0)
result[:] = 7
os.write(tell, b"!")
print(os.wait()[1], np.unique(result))
"""
    assert run_python(script, daemon) == "[1.]\n0 [7.]\n"


def test_a_hidden_retry_leaves_an_array_shared_with_a_child(start_daemon):
    daemon = start_daemon(faulty=True, engine_watchdog=0.5)
    arm(daemon, HANG)
    script = """
import os, warnings, numpy as np, rowpipe
warnings.simplefilter("ignore", DeprecationWarning)
pipe = rowpipe.connect()
rows, out, notes = pipe.empty((3, 200, 128), "f4")
retried, tell = os.pipe()
if not os.fork():
    os.read(retried, 1)
    notes[:] = out + 1
    os._exit(0)
pipe.run("add 1", rows, out=out)
os.write(tell, b"!")
print(os.wait()[1], np.unique(notes))
"""
    assert run_python(script, daemon) == "0 [2.]\n"
    assert daemon.log().count("ready on") == 2


def test_a_job_beside_one_that_gives_up_on_a_hung_daemon_is_retried(start_daemon):
    """Its result lies in a region of the pool, which is larger than it."""
    daemon, rows = start_daemon(), np.ones((201, 127), "f4")
    with rowpipe.connect(daemon.address) as pipe:
        shared = pipe.empty(rows.shape, "f4")
        held = [pipe.run("add 1", shared) for _ in range(2)]
        del held
        with frozen(daemon):
            patient = pipe.submit("add 1", shared)
            with pytest.raises(rowpipe.ExpiredError):
                pipe.run("add 1", shared, deadline=0.05)
        np.testing.assert_array_equal(patient.result(), rows)
