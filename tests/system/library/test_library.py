"""What rowpipe.h promises, against the real daemon."""

import ctypes
import gc
import os
import re
import select
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from support import library
from support.cases import BAND_JOB
from support.faults import frozen
from support.library import Code, Connection, RowpipeError
from support.programs import BUILD, ROOT, TIMEOUT_S, environment
from support.row_jobs import numbered

# It moves samples and computes nothing, so every bit can be checked.
ODD_COLUMNS = "slice 1::2"


def odd_columns(array, axis=-1):
    return array.take(range(1, array.shape[axis], 2), axis)


def refusal(function, *arguments, **options):
    with pytest.raises(RowpipeError) as raised:
        function(*arguments, **options)
    return raised.value.code, raised.value.message


@pytest.fixture
def pipe(cpu_pipe):
    return cpu_pipe


@pytest.fixture(params=["address", "tcp_address"], ids=["unix", "tcp"])
def any_pipe(request, daemon):
    with Connection(getattr(daemon, request.param)) as connection:
        yield connection


# ---- The product ----


def test_it_exports_the_header_and_needs_little():
    def read(*flags):
        return subprocess.check_output(["readelf", "-W", *flags, BUILD / "librowpipe.so"], text=True, env=environment())

    header = ROOT / "client/lib/rowpipe.h"
    if not header.exists():
        pytest.skip("the sources are not at hand")
    exported = re.findall(r"(?:GLOBAL|WEAK) +DEFAULT +\d+ (\S+)", read("--dyn-syms"))
    assert set(exported) == set(re.findall(r"^\w.*\b(rowpipe_\w+)\(", header.read_text(), re.MULTILINE))
    assert "[librowpipe.so.0]" in read("--dynamic")
    assert not re.search(r"\[lib(uv|cu)", read("--dynamic"))


@pytest.mark.parametrize("transport", ["address", "tcp_address"])
def test_the_example_finds_its_delays(daemon, transport):
    command = [BUILD / "example-band", getattr(daemon, transport)]
    printed = subprocess.check_output(command, text=True, env=environment(), timeout=TIMEOUT_S)
    assert float(re.search(r"error of (\S+) samples", printed)[1]) < 1e-3


def test_report_and_catalogue(daemon, pipe):
    before = pipe.report()
    pipe.run("dc", numbered((2, 8)))
    after = pipe.report()
    assert (after.pid, after.release) == (daemon.pid, library.c.release())
    assert after.jobs_done == before.jobs_done + 1 and len(after.devices) == 1
    rfft = next(operation for operation in pipe.catalogue() if operation.name == "rfft")
    assert rfft.usage.startswith("rfft") and rfft.takes and rfft.summary


def test_the_catalogue_lists_presets(start_daemon):
    with Connection(start_daemon(presets_odd=ODD_COLUMNS).address) as pipe:
        presets = pipe.presets()
    assert presets["odd"] == ODD_COLUMNS and presets["spectrum"] == "dc | rfft | abs" and "line" in presets


def test_descriptors_close_on_exec_and_with_the_connection(daemon):
    def descriptors():
        return {int(name) for name in os.listdir("/proc/self/fd") if os.path.exists(f"/proc/self/fd/{name}")}

    def mappings():
        return Path("/proc/self/maps").read_text().count("memfd:rowpipe")

    gc.collect()
    before, mapped, threads = descriptors(), mappings(), set(os.listdir("/proc/self/task"))
    with Connection(daemon.address) as pipe:
        pipe.submit("dc", pipe.empty((4, 8), "f4"))
        assert [os.get_inheritable(each) for each in descriptors() - before] == [False, False]
        assert set(os.listdir("/proc/self/task")) <= threads
    assert (descriptors(), mappings()) == (before, mapped)


def test_tcp_sends_without_delay(daemon):
    with Connection(daemon.tcp_address) as pipe:
        pipe.submit("dc", numbered((2, 8)))
        with socket.socket(fileno=os.dup(pipe.interest().descriptor)) as theirs:
            assert theirs.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


# ---- Arrays ----

# Chunks that begin and end inside an outer index, with runs on both sides of the lengths at which the library copies.
LAYOUTS = [
    ((1000, 16), 1, 0),
    ((1000, 16), 1, 333),
    ((16, 1000), 0, 7),
    ((2000, 40), 0, 33),
    ((1500, 600), 0, 200),
    ((6, 9000), 0, 4000),
    ((5, 6, 700), 1, 1900),
    ((3, 4, 5, 6), -3, 1),
    ((16,), 0, 0),
    ((0, 16), 1, 0),
]


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("shape", "axis", "chunk_rows"), LAYOUTS)
def test_every_layout_crosses_the_socket(any_pipe, shape, axis, chunk_rows, order):
    if order == "F":
        shape, axis = shape[::-1], -1 - axis
    array = numbered(shape, order)
    result = any_pipe.run(ODD_COLUMNS, array, axis, chunk_rows=chunk_rows)
    assert np.array_equal(result.data, odd_columns(array, axis))
    assert not chunk_rows or result.chunk_rows <= chunk_rows


@pytest.mark.parametrize("result_in", ["shared", "own", "library's"])
@pytest.mark.parametrize("input_in", ["shared", "own"])
def test_input_and_result_choose_their_memory_apart(any_pipe, input_in, result_in):
    array = numbered((3, 8, 500))
    expected = odd_columns(array, 1)
    out = {"shared": any_pipe.empty, "own": np.empty}.get(result_in, lambda *_: None)(expected.shape, "f4")
    given = any_pipe.shared_copy(array) if input_in == "shared" else array
    result = any_pipe.run(ODD_COLUMNS, given, 1, out=out, chunk_rows=400)
    assert np.array_equal(result.data, expected)
    assert result.timings.chunks == 4 and result.timings.total_ns > 0 and result.device


def test_a_result_describes_itself_and_outlives_its_connection(daemon):
    array = numbered((5, 128))
    with Connection(daemon.address) as pipe:
        sliced = pipe.run("coords step=0.5 start=3 | slice 4::2", array, precision="f64")
        fitted = pipe.run(f"{BAND_JOB} | pick rms,delay", array)
        dropped = pipe.run(f"{BAND_JOB} | pick delay", array)
    assert (sliced.start, sliced.step, sliced.dtype, sliced.row_length) == (5, 1, "f8", 62)
    assert np.array_equal(sliced.data, array[:, 4::2])
    assert (fitted.shape, fitted.columns, fitted.steps) == ((5, 2), ["rms", "delay"], [])
    assert (dropped.shape, dropped.row_length) == ((5,), 1)


def test_explain_lists_the_steps_and_needs_no_data(pipe):
    described = library.describe((1 << 40, 128), "u1")
    pointer = library.call(library.c.explain, pipe.handle, BAND_JOB.encode(), described, -1, None)
    assert not pointer.contents.array.data and pointer.contents.array.shape[:2] == [1 << 40, 6]
    library.c.result_free(pointer)

    steps = pipe.explain(BAND_JOB, numbered((3, 128))).steps
    assert [(step.text, step.shape[1], step.dtype) for step in steps] == [
        ("dc", 128, "f4"),
        ("rfft", 65, "c8"),
        ("slice 30:40", 10, "c8"),
        ("phasefit", 6, "f4"),
    ]


def test_a_small_job_whose_chunks_are_smaller_than_it_looks(start_daemon):
    array = np.arange(256 * 128).astype("u1").reshape(256, 128)  # it fits a chunk, but its result does not
    with Connection(start_daemon(engine_chunk="64KiB").address) as pipe:
        result = pipe.run("coords", array)
    assert result.chunk_rows < len(array) and np.array_equal(result.data, array)


# ---- Bad input ----


def test_a_refused_job_leaves_the_connection_usable(any_pipe):
    array = numbered((4, 16))
    for chain, axis, code, text in [
        ("rftt", -1, Code.INVALID, "rftt"),
        ("dc", 2, Code.INVALID, "axis 2"),
        ("dc" + " " * 100_000, -1, Code.LIMIT, "limits.message"),
    ]:
        got, message = refusal(any_pipe.run, chain, array, axis)
        assert got == code and text in message
        assert np.array_equal(any_pipe.run(ODD_COLUMNS, array).data, odd_columns(array))


@pytest.mark.parametrize(
    ("changes", "code", "text"),
    [
        ({"type": 0}, Code.INVALID, "type"),
        ({"type": 15}, Code.INVALID, "type"),
        ({"rank": 0}, Code.INVALID, "no axis"),
        ({"rank": 9}, Code.LIMIT, "9 dimensions"),
        ({"shape": (1 << 40, 1 << 40)}, Code.LIMIT, "too large"),
        ({"data": None}, Code.INVALID, "NULL"),
    ],
)
def test_a_bad_array_is_refused(pipe, changes, code, text):
    array = numbered((4, 16))
    described = library.describe(array.shape, "f4", data=array.ctypes.data)
    assert library.array_bytes(described) == array.nbytes
    for name, value in changes.items():
        setattr(described, name, value)
    run = library.run
    got, message = refusal(library.call, run, pipe.handle, b"dc", described, -1, None)
    assert got == code and text in message
    assert not run(pipe.handle, b"dc", described, -1, None, None)


def test_null_is_harmless_where_the_header_says_so(pipe):
    for name in "close", "result_free", "report_free", "catalogue_free":
        getattr(library.c, name)(None)
    library.free(pipe.handle, None)
    assert library.array_bytes(library.describe((1 << 40, 1 << 40), "f4")) == 0
    assert refusal(Connection, "localhost")[0] == Code.INVALID


def test_options_are_read_as_far_as_their_size(pipe):
    class Newer(ctypes.Structure):
        _fields_ = ("known", library.c.JobOptions), ("unknown", ctypes.c_uint64)

    def chunk_rows(size, unknown=0):
        options = Newer(library.c.JobOptions(size, chunk_rows=3), unknown)
        arguments = pipe.handle, b"dc", library.describe((100, 8), "f4"), -1, options.known
        pointer = library.call(library.c.explain, *arguments)
        rows = pointer.contents.chunk_rows
        library.c.result_free(pointer)
        return rows

    assert chunk_rows(library.c.JobOptions.chunk_rows.offset) > 3
    assert chunk_rows(ctypes.sizeof(library.c.JobOptions), unknown=1) == chunk_rows(ctypes.sizeof(Newer)) == 3
    assert "does not have" in refusal(chunk_rows, ctypes.sizeof(Newer), unknown=1)[1]
    assert "size is 0" in refusal(chunk_rows, 0)[1]


@pytest.mark.parametrize("memory", ["shared", "own"])
def test_too_little_room_gives_both_sizes_and_overlap_is_refused(pipe, memory):
    buffer = (pipe.empty if memory == "shared" else np.zeros)(1000, "f4")
    array = buffer[400:560].reshape(10, 16)
    array[...] = numbered((10, 16))
    code, message = refusal(pipe.run, ODD_COLUMNS, array, out=buffer[:79])
    assert code == Code.INVALID and "320" in message and "316" in message
    assert not buffer[:400].any()

    for out in buffer[321:401], buffer[400:480], buffer[559:639], buffer:
        code, message = refusal(pipe.run, ODD_COLUMNS, array, out=out)
        assert code == Code.INVALID and "overlaps the input; to run in place" in message
    assert np.array_equal(array, numbered((10, 16)))
    for out in buffer[320:400], buffer[560:640]:
        assert np.array_equal(pipe.run(ODD_COLUMNS, array, out=out).data, odd_columns(array).ravel())


# ---- Shared memory ----


def test_a_buffer_is_zeroed_aligned_and_given_back(start_daemon):
    with Connection(start_daemon(limits_regions=2).address) as pipe:
        for _ in range(3):
            buffers = [pipe.empty(1 << 20, "u1"), pipe.empty(0, "u1")]
            assert buffers[0].ctypes.data % 4096 == 0 and not buffers[0].any()
            assert pipe.report().region_bytes >= 1 << 20
            code, message = refusal(pipe.empty, 1, "u1")
            assert code == Code.LIMIT and "limits.regions" in message
            for buffer in buffers:
                pipe.free(buffer)
        assert refusal(pipe.empty, (1 << 32, 1 << 31), "u1")[0] == Code.FAILED


def test_a_job_in_shared_memory_runs_by_itself(pipe):
    array = pipe.shared_copy(numbered((10_000, 64)))
    out = pipe.empty(320_001, "f4")[1:].reshape(10_000, 32)
    job = pipe.submit(ODD_COLUMNS, array, out=out)
    deadline = time.monotonic() + TIMEOUT_S
    while not np.array_equal(out, odd_columns(array)):
        assert time.monotonic() < deadline
        time.sleep(0.001)
    assert job.wait().data is out


@pytest.mark.parametrize(("input_offset", "result_offset"), [(1, 0), (0, 2), (4, 4)])
def test_misaligned_places_work_all_the_same(pipe, input_offset, result_offset):
    array = np.ndarray((10, 16), "f8", pipe.empty(2000, "u1"), input_offset)
    out = np.ndarray((10, 8), "f8", pipe.empty(2000, "u1"), result_offset)
    array[...] = numbered((10, 16))
    assert np.array_equal(pipe.run(ODD_COLUMNS, array, out=out).data, odd_columns(array))


def test_an_array_may_not_run_past_its_buffer(any_pipe):
    array = np.lib.stride_tricks.as_strided(any_pipe.empty((10, 16), "f4"), (11, 16))
    assert refusal(any_pipe.run, "dc", array) == (
        Code.INVALID,
        "the input has 704 bytes, but its buffer ends after 640",
    )


def test_buffers_outlive_a_killed_daemon(start_daemon, runtime_dir):
    address = f"unix:{runtime_dir}/socket"
    first = start_daemon("--listen", address)
    with Connection(address) as pipe:
        array, out = pipe.shared_copy(numbered((100, 16))), pipe.empty((100, 8), "f4")
        with frozen(first):
            job = pipe.submit(ODD_COLUMNS, array, out=out)
            first.kill()
        second = start_daemon("--listen", address)
        assert np.array_equal(job.wait().data, odd_columns(array))
        assert pipe.report().pid == second.pid and pipe.report().region_bytes >= array.nbytes + out.nbytes


# ---- Many jobs ----


@pytest.mark.engine
def test_more_jobs_than_the_daemon_allows_are_waited_for_in_any_order(start_daemon):
    with Connection(start_daemon(limits_jobs=4, engine_pool="8MiB", engine_chunk="64KiB").address) as pipe:
        rng = np.random.default_rng(1)
        arrays = [rng.random((rng.choice([1, 30, 5000]), 32), "f4") for _ in range(60)]
        given = [pipe.shared_copy(array) if n % 3 == 0 else array for n, array in enumerate(arrays)]
        jobs = [pipe.submit(ODD_COLUMNS, array) for array in given]
        for n in rng.permutation(len(jobs)):
            assert np.array_equal(jobs[n].wait().data, odd_columns(arrays[n]))
        assert pipe.report().jobs_failed == 0


@pytest.mark.engine
def test_threads_with_a_connection_each(daemon):
    def work(seed):
        array = np.random.default_rng(seed).random((3000, 32), "f4")
        with Connection(daemon.tcp_address if seed % 2 else daemon.address) as pipe:
            results = [pipe.run(ODD_COLUMNS, given, chunk_rows=500) for given in [array, pipe.shared_copy(array)] * 5]
        return all(np.array_equal(result.data, odd_columns(array)) for result in results)

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(work, range(4)))


@pytest.mark.engine
def test_cancel_ends_one_job_and_spares_its_neighbour(any_pipe):
    array = numbered((200_000, 32))
    doomed, spared = (any_pipe.submit(ODD_COLUMNS, array, chunk_rows=10_000) for _ in range(2))
    doomed.cancel()
    assert refusal(doomed.wait)[0] == Code.CANCELLED
    assert spared.poll(-1)
    spared.cancel()
    assert np.array_equal(spared.wait().data, odd_columns(array))


def test_an_event_loop_drives_a_large_job(any_pipe):
    array = numbered((100_000, 32))
    job = any_pipe.submit(ODD_COLUMNS, array)
    while not job.poll(0):
        interest, watch = any_pipe.interest(), select.poll()
        watch.register(interest.descriptor, interest.events)
        assert interest.timeout_ms == -1 and watch.poll(TIMEOUT_S * 1000)
    assert np.array_equal(job.wait().data, odd_columns(array))


# ---- Streams ----


def test_a_streams_pieces_lie_as_the_header_says(any_pipe):
    array = numbered((3, 6, 50))
    expected, events = odd_columns(array, 1), []

    def piece_of(whole, first, rows):
        blocks = [whole[n, :, max(first - 50 * n, 0) : max(first + rows - 50 * n, 0)] for n in range(3)]
        return np.concatenate([block.ravel() for block in blocks])

    def read(first, rows, piece):
        assert events
        piece[:] = piece_of(array, first, rows)

    def write(first, rows, piece):
        events.append((first, rows))
        assert np.array_equal(piece, piece_of(expected, first, rows))

    result = any_pipe.stream(
        ODD_COLUMNS, array.shape, "f4", read, write, 1, chunk_rows=70, begin=lambda told: events.append(told.shape)
    )
    assert events == [(3, 3, 50), (0, 70), (70, 70), (140, 10)]
    assert result.data is None and result.timings.chunks == 3


@pytest.mark.parametrize("failing", ["begin", "read", "write"])
def test_a_callback_fails_its_job_alone_and_is_not_called_again(pipe, failing):
    calls = []

    def callback(name):
        def called(*arguments):
            calls.append(name)
            if name == "read":
                arguments[2][:] = 0
            if name == failing:
                raise RowpipeError(Code.BUSY, "the disk is full")

        return called

    arguments = "dc", (100_000, 16), "f4", callback("read"), callback("write")
    failure = refusal(pipe.stream, *arguments, begin=callback("begin"), chunk_rows=1000, repeatable=True)
    assert failure == (Code.BUSY, "the disk is full")
    assert calls.index(failing) == len(calls) - 1
    assert pipe.run(ODD_COLUMNS, numbered((1, 4))).data.tolist() == [[1, 3]]


@pytest.mark.large
def test_a_stream_past_four_gigabytes_keeps_to_one_piece_each_way(pipe):
    rows, length, places, written = (1 << 16) + 100, 1 << 16, set(), []

    def read(first, count, piece):
        places.add((piece.ctypes.data, "read"))
        piece[::length] = np.arange(first, first + count) % 251

    def write(first, count, piece):
        places.add((piece.ctypes.data, "write"))
        written.append(piece.copy())

    pipe.stream("slice 0:1", (rows, length), "u1", read, write)
    assert np.array_equal(np.concatenate(written), np.arange(rows) % 251)
    assert len(places) == 2
