"""pipe.stream and long recordings. Whatever the batches were, the results must be those of one job."""

import itertools
import os
import queue
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import rowpipe
from rowpipe import _live
from support.programs import TIMEOUT_S, Daemon


@pytest.fixture(scope="module")
def pipe(device_daemon):
    """Batches are cut alike for every instruction set, so one will do."""
    with rowpipe.connect(device_daemon.address) as connected:
        yield connected


@pytest.fixture
def cpu_pipe(daemon):
    with rowpipe.connect(daemon.address) as connected:
        yield connected


def noise(*shape, dtype=np.float32):
    return (100 * np.random.default_rng(sum(shape)).standard_normal(shape)).astype(dtype)


def assert_same(result, wanted):
    assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
    np.testing.assert_allclose(result, wanted, rtol=0, atol=2e-5 * np.abs(wanted).max(), equal_nan=False)


def in_bursts(items):
    """So that batches differ in size."""
    for number, item in enumerate(items):
        if number in (1, 2, 5, 11):
            time.sleep(0.003)
        yield item


# The large items fill several segments, and the last is larger than one.
@pytest.mark.parametrize(
    ("chain", "shape", "axis"),
    [
        ("dc | rfft | abs", (40, 64), -1),
        ("mean", (40, 64), -1),
        ("peak", (20, 16, 5), 0),
        ("stencil 1,2,3,4,5 origin=3 edge=zero | stencil 1,-1 edge=nearest", (13, 8), -1),
        ("stencil 1,2,3,4,5,6,7 origin=3", (2, 8), -1),
        ("stencil 1,2,3,4,5,6,7 origin=3 | max", (45, 2, 60_000), -1),
        ("stencil 1,2,3 origin=1 | max", (5, 600_000), -1),
        ("map x + 100 * row | stencil 1,2,1 origin=2", (14, 6, 3), 0),
        ("mean | map x + row", (40, 3, 20_000), -1),
        ("stencil 1,-1 | mean", (14, 6, 10), (0, 1)),
        ("fft2 | abs | peak2", (14, 6, 10), -1),
        ("mean | map x + 100 * row", (14, 6, 3, 10), (2, 0)),
    ],
)
def test_items_give_one_jobs_result(pipe, chain, shape, axis):
    items = noise(*shape)
    wanted = pipe.run(chain, items, axis if axis == -1 else np.add(axis, 1).tolist())
    results = list(pipe.stream(chain, in_bursts(items), axis))
    assert_same(np.stack(results), wanted)
    assert results[-1].columns == wanted.columns


@pytest.mark.parametrize(
    ("chain", "axis"),
    [
        ("total", -1),
        ("stencil 1,2,3 origin=1 | rfft | total mean", -1),
        ("map x * row | total mean", -1),
        ("coords step=0.5 | power | total mean | mul @gain | peak", -1),
        ("total mean | transpose | cumsum", (0, 1)),
    ],
)
def test_a_total_comes_once_at_the_end(pipe, chain, axis):
    items, operands = noise(50, 3, 8000), {"gain": noise(8000)} if "@" in chain else {}
    (result,) = pipe.stream(chain, in_bursts(items), axis, operands=operands)
    assert_same(result, pipe.run(chain, items, axis if axis == -1 else (1, 2), operands=operands))


RECORDING_CHAINS = [
    "coords start=5 step=1/8000 | frames 256 hop=100 | window hann | rfft | abs",
    "frames 64 hop=1000 | peak",
    "coords start=-3 step=0.25 | frames 128 | map x + row | mean | map x + col",
    "frames 128 | power | total mean | bin 16",
    "coords step=0.5 | frames 500 hop=250 | std | smooth 5 | peak",
    "frames 2000 | bin 100 | transpose | map x + row - col / 1000",
    "welch 256",
    "coords step=1/8000 | welch 1000 hop=333 | total mean | band 100:900 | peak",
]


@pytest.mark.parametrize("chain", RECORDING_CHAINS)
def test_blocks_of_any_size_make_one_recording(pipe, chain):
    recording = noise(2, 300_001)
    blocks = np.split(recording, [1, 1, 30, 900, 901, 5000, 290_000], axis=1)
    wanted = pipe.run(chain, recording)
    results = list(pipe.stream(chain, in_bursts(blocks)))
    if len(results) == 1:
        return assert_same(results[0], wanted)
    assert_same(np.concatenate(results, wanted.ndim - 1 - (wanted.down_coordinates is not None)), wanted)
    times = [
        each.coordinates if each.down_coordinates is None else each.down_coordinates for each in (wanted, *results)
    ]
    np.testing.assert_allclose(np.concatenate(times[1:]), times[0], rtol=1e-12)


@pytest.mark.parametrize("chain", RECORDING_CHAINS)
@pytest.mark.parametrize(("shape", "axis"), [((150_000, 3), 0), ((2, 120_000, 2), 1)])
def test_a_long_recording_in_an_array(pipe, monkeypatch, chain, shape, axis):
    recording = noise(*shape)
    wanted = pipe.run(chain, recording, axis, deadline=TIMEOUT_S)
    monkeypatch.setattr(_live, "LONG_ROW_BYTES", 1)
    assert_same(pipe.run(chain, recording, axis, deadline=TIMEOUT_S), wanted)


def test_a_recording_may_pass_the_limit_on_a_row(start_daemon):
    recording = np.broadcast_to(np.int16(3), 40_000_000)
    with rowpipe.connect(start_daemon(engine_pool="64MiB", engine_overflow="32MiB").address) as pipe:
        with pytest.raises(rowpipe.LimitError):
            pipe.run("mean", recording)
        np.testing.assert_array_equal(pipe.run("frames 4000 | mean", recording), np.full(10_000, 3))
        with pytest.raises(rowpipe.LimitError, match="needs all the recording's windows at once"):
            pipe.run("frames 4000 | transpose", recording)
        with pytest.raises(rowpipe.LimitError, match="needs all the recording's windows at once"):
            list(pipe.stream("frames 4000 | transpose", itertools.repeat(np.zeros(100_000, np.int16))))


@pytest.mark.engine
def test_no_result_waits_for_the_next_item_and_no_pause_is_a_stall(start_daemon):
    items = queue.Queue()
    with rowpipe.connect(start_daemon(limits_stall=0.05).address) as pipe:
        results = pipe.stream("sum", iter(items.get, None))
        for value in range(3):
            items.put([value, 1.0])
            assert next(results) == value + 1
            time.sleep(0.08)
        items.put(None)
        assert not list(results)


@pytest.mark.engine
def test_a_slow_consumer_holds_the_producer_back(cpu_pipe):
    drawn, frame = itertools.count(), np.empty(2**16, np.float32)

    def camera():
        for number in itertools.islice(drawn, 400):
            frame[:] = number  # it reuses its buffer
            yield frame

    results = cpu_pipe.stream("max", camera())
    first = next(results)
    time.sleep(0.2)
    skipped = next(drawn)
    assert skipped * frame.nbytes <= 25 << 20
    assert [first, *results] == [number for number in range(401) if number != skipped]


@pytest.mark.engine
@pytest.mark.parametrize(
    "pause", [0, pytest.param(1.3, marks=pytest.mark.large)], ids=["at once", "after the usual retries"]
)
def test_a_restart_loses_and_repeats_nothing(runtime_dir, pause):
    address, items, dark = f"unix:{runtime_dir}/socket", noise(200, 2**15), noise(2**15)
    daemons = [Daemon("--listen", address)]
    restart = threading.Timer(pause, lambda: daemons.append(Daemon("--listen", address)))
    results = []
    try:
        with rowpipe.connect(address) as pipe:
            wanted = pipe.run("sub @dark | stencil 1,2,3 origin=1 | max", items, dark=dark)
            for result in pipe.stream("sub @dark | stencil 1,2,3 origin=1 | max", items, dark=dark):
                results.append(result)
                if len(results) == 20:
                    daemons[0].kill()
                    restart.start()
    finally:
        daemons[-1].stop()
    assert len(daemons) == 2
    assert_same(np.stack(results), wanted)


@pytest.mark.parametrize("shape", [(600, 9001), (6, 1_050_001)])
def test_an_array_of_items_or_a_large_item_is_copied_on_threads(cpu_pipe, shape):
    items, chain = noise(*shape), "stencil 1,2,3 origin=1 | sum"
    wanted = cpu_pipe.run(chain, items)
    for given in items, iter(items), np.asfortranarray(items):
        assert_same(np.stack(list(cpu_pipe.stream(chain, given))), wanted)
    left = cpu_pipe.stream(chain, items)
    next(left)
    left.close()  # while the threads wait for room


def copying_threads():
    return sum(path.read_text() == "rowpipe-copy\n" for path in Path("/proc/self/task").glob("*/comm"))


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core has no threads to help it")
@pytest.mark.parametrize(
    ("length", "count"), [(40_001, 100), (300_001, 100), pytest.param(270_001, 10, marks=pytest.mark.engine)]
)
def test_a_shared_copy_is_whole_before_its_buffer_is_reused(cpu_pipe, monkeypatch, length, count):
    monkeypatch.setenv("ROWPIPE_SPIN", "yes")
    buffer, helpers = np.empty(length, np.float32), []

    def camera():
        for number in range(1, count + 1):
            buffer.fill(number)
            yield from [buffer] * 2
        helpers.append(copying_threads())

    sums = np.stack(list(cpu_pipe.stream("sum", camera(), precision="f64")))
    assert np.array_equal(sums, length * np.arange(1, count + 1).repeat(2))
    assert 1 <= helpers[0] <= 7


def shared_memory_files():
    lines = Path("/proc/self/maps").read_text().splitlines()
    return {line.split()[4] for line in lines if "memfd:rowpipe" in line}


def test_the_next_stream_has_the_last_ones_memory_even_after_a_restart(runtime_dir):
    address, items, others = f"unix:{runtime_dir}/socket", noise(5, 300), shared_memory_files()
    with Daemon("--listen", address):
        pipe = rowpipe.connect(address)
        assert list(pipe.stream("max", items)) == list(items.max(1))
        assert len(kept := shared_memory_files() - others) == 1
    with Daemon("--listen", address), pipe:
        assert list(pipe.stream("min", items)) == list(items.min(1))
        assert shared_memory_files() - others == kept
        together = zip(pipe.stream("min", items), pipe.stream("max", items), strict=True)
        assert list(together) == list(zip(items.min(1), items.max(1), strict=True))
        assert len(shared_memory_files() - others) == 1
    assert not shared_memory_files() - others


def test_a_stream_has_the_operands_that_are_kept_now(daemon):
    with rowpipe.connect(daemon.address) as pipe:
        pipe.keep("dark", np.ones(2))
        assert list(pipe.stream("sub @dark | sum", [[3.0, 4.0]])) == [5]
        pipe.forget("dark")
        with pytest.raises(rowpipe.InvalidError, match="dark"):
            list(pipe.stream("sub @dark | sum", [[3.0, 4.0]]))


def test_it_runs_over_tcp(daemon):
    items = noise(70, 3, 9000)
    with rowpipe.connect(daemon.tcp_address) as pipe:
        for chain in "stencil 1,2,3", "stencil 1,2,3 origin=1 | total":
            wanted = pipe.run(chain, items)
            assert_same(np.stack(list(pipe.stream(chain, in_bursts(items)))).reshape(wanted.shape), wanted)


@pytest.mark.engine
def test_a_producers_failure_comes_after_its_results(cpu_pipe):
    results = cpu_pipe.stream("sum", [[1.0, 2.0], [3.0, 4.0], [5.0]])
    assert [next(results), next(results)] == [3, 7]
    with pytest.raises(rowpipe.InvalidError, match=r"item 2 is \(1,\) float64, but the first was \(2,\) float64"):
        next(results)
    with pytest.raises(ZeroDivisionError):
        next(cpu_pipe.stream("total", ([1 / value] for value in (1, 0))))


@pytest.mark.parametrize(
    ("chain", "axis", "message"),
    [
        ("frames 64 | rftt", -1, "rftt"),
        ("frames 64", -1, "window longer than the row, which has 30 columns"),
        ("fft2", -1, "planes lie along axis 0"),
        ("dc", 1, "lacks the axis 1"),
    ],
)
def test_refusals(cpu_pipe, chain, axis, message):
    with pytest.raises(rowpipe.InvalidError, match=message):
        list(cpu_pipe.stream(chain, noise(3, 10), axis))


def test_an_operand_that_does_not_fit_is_told_of_the_unknown_count(cpu_pipe):
    with pytest.raises(rowpipe.InvalidError, match=r"\(N, 3, 4\) as one row for each, \(N, 3\) as one value"):
        next(cpu_pipe.stream("sub @dark", np.ones((2, 3, 4)), dark=np.ones((3, 4))))


@pytest.mark.parametrize("option", ["out", "deadline"])
def test_options_of_run_are_not_taken_for_operands(cpu_pipe, option):
    for method in cpu_pipe.stream, cpu_pipe.inspect:
        with pytest.raises(TypeError, match=f"takes no {option};"):
            method("mean", np.ones((2, 3)), **{option: 1})


def test_batches_do_not_expand_a_preset_twice(start_daemon, monkeypatch):
    monkeypatch.setattr(_live, "LONG_ROW_BYTES", 8)
    with rowpipe.connect(start_daemon(presets_abs="abs | mul 2").address) as pipe:
        with pytest.raises(rowpipe.InvalidError, match="a preset has the name of an operation"):
            next(pipe.stream("frames 4 | abs", [np.ones(8)] * 2))
        assert np.array_equal(pipe.run("frames 4 | abs", np.ones(16)), np.full((4, 4), 2))


def test_blocks_are_never_taken_for_recordings_of_their_own(cpu_pipe):
    with pytest.raises(rowpipe.InvalidError, match="@plane"):
        list(cpu_pipe.stream("frames 5 | mul @plane", noise(3, 10), plane=noise(2, 5)))


@pytest.mark.engine
def test_no_items_and_leaving_early(daemon):
    with rowpipe.connect(daemon.address) as pipe:
        assert not list(pipe.stream("dc", []))
        left, open_at_close = (pipe.stream("sum", itertools.repeat([1.0, 2.0])) for _ in range(2))
        assert next(left) == next(open_at_close) == 3
        left.close()
    with pytest.raises(rowpipe.CancelledError):
        list(open_at_close)
    for thread in threading.enumerate():
        if thread.name == "rowpipe-feed":
            thread.join(TIMEOUT_S)
            assert not thread.is_alive()
