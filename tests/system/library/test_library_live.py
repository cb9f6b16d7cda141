"""Live input through rowpipe.h, on one thread. The Python package's tests cover the results of every kind of chain."""

import contextlib
import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rowpipe import InvalidError
from rowpipe import _library as c
from support.library import Connection, RowpipeError
from support.programs import Daemon


@pytest.fixture
def open_live(daemon):
    with contextlib.ExitStack() as stack:
        connection = c.checked(c.connect, c.ConnectOptions(ctypes.sizeof(c.ConnectOptions), daemon.address.encode()))
        stack.callback(c.close, connection)

        def open_live(chain, *item, axis=-1, fortran=False, **options):
            items = c.Array(None, c.TYPES[np.dtype("f4")], 1 + len(item), (c.UNKNOWN, *item), fortran)
            given = c.JobOptions(ctypes.sizeof(c.JobOptions), **options)
            live = c.checked(c.live_open, connection, chain.encode(), items, axis, given)
            stack.callback(c.live_close, live)
            return live

        yield open_live


def take(live, pieces, timeout_ms):
    piece, error = c.Piece(), c.Error()
    event = c.live_next(live, piece, timeout_ms, error)
    assert event != c.LIVE_FAILED, error.message
    if event == c.LIVE_PIECE:
        assert piece.first == sum(map(len, pieces))
        values = ctypes.cast(piece.array.data, ctypes.POINTER(ctypes.c_float))
        pieces.append(np.ctypeslib.as_array(values, piece.array.shape[: piece.array.rank]).copy())
    return event


OK = 1
READER = ctypes.CFUNCTYPE(
    ctypes.c_bool, ctypes.c_void_p, ctypes.c_uint64, ctypes.c_void_p, ctypes.c_size_t, ctypes.POINTER(c.Error)
)
live_put_from = c.declare(
    "live_put_from",
    ctypes.c_uint64,
    *(ctypes.c_void_p, ctypes.c_uint64, READER, ctypes.c_void_p, ctypes.c_size_t, ctypes.POINTER(c.Error)),
)


@pytest.mark.engine
@pytest.mark.parametrize(("threads", "fails"), [(0, False), (3, True), (64, False), (64, True)])
@pytest.mark.parametrize(("window", "hop"), [(1500, 1100), (1000, 1700)])
def test_reads_on_threads_fill_the_ring_in_order_up_to_a_failure(open_live, window, hop, threads, fails):
    """With 64 threads, the parts that are begun reach beyond the ring."""
    items = np.random.default_rng(0).integers(0, 100, (2_000_000, 3), "u1").astype("f4")
    live, error, pieces = open_live(f"frames {window} hop={hop} | sum", 3, axis=0), c.Error(), []
    early, bad = 5, 3_000_000 if fails else -1

    @READER
    def read(_, offset, place, size, failure):
        ctypes.memmove(place, items.ctypes.data + early + offset, size)
        failure.contents.message = b"a bad block"
        return not offset <= bad < offset + size

    def produce():
        taken = c.live_put(live, items.ctypes.data, early, -1)
        taken += live_put_from(live, items.nbytes - early, read, None, threads, error)
        c.live_end(live)
        return taken

    with ThreadPoolExecutor() as producer:
        taken = producer.submit(produce)
        while take(live, pieces, -1) != c.LIVE_ENDED:
            pass
    if fails:
        assert bad - 2**19 < taken.result() - early <= bad
        assert error.code != OK
        assert b"a bad block" in error.message
    else:
        assert (taken.result(), error.code) == (items.nbytes, OK)
    windows = np.lib.stride_tricks.sliding_window_view(items[: taken.result() // 12], window, 0)
    np.testing.assert_array_equal(np.concatenate(pieces), windows[::hop].sum(-1))


@pytest.mark.engine
@pytest.mark.parametrize("seed", range(6))
def test_bytes_in_any_portions_give_one_jobs_result(open_live, seed):
    """More than the library holds, so the producer meets a full ring, and halos and windows cross segments."""
    generator = np.random.default_rng(seed)
    width = int(generator.integers(1, [4, 300_000][seed % 2]))
    items = generator.integers(0, 100, (7_000_000 // width, width)).astype("f4")
    if seed % 2:
        before, after = generator.integers(0, 6, 2)
        live = open_live(f"stencil {','.join(['1'] * (before + 1 + after))} origin={before} | max", width)
        padded = np.pad(items, ((before, after), (0, 0)))
        wanted = sum(padded[tap : tap + len(items)] for tap in range(before + 1 + after)).max(1)
    else:
        window, hop = sorted(generator.integers(1000, 2000, 2), reverse=seed > 0)
        live = open_live(f"frames {window} hop={hop} | sum", width, axis=0)
        wanted = np.lib.stride_tricks.sliding_window_view(items, window, 0)[::hop].sum(-1)

    data, sent, pieces = np.append(items.view("u1"), np.uint8([1, 2, 3])), 0, []
    while sent < len(data):
        size = min(int(2 ** generator.uniform(0, 25)), len(data) - sent)
        sent += (taken := c.live_put(live, data.ctypes.data + sent, size, 0))
        if taken < size or generator.random() < 0.3:
            take(live, pieces, 0 if taken else 10)
    c.live_end(live)
    assert c.live_put(live, data.ctypes.data, 1, -1) == 0
    while take(live, pieces, -1) != c.LIVE_ENDED:
        pass
    np.testing.assert_array_equal(np.concatenate(pieces), wanted)
    result = c.live_result(live).contents.array
    assert tuple(result.shape[: result.rank]) == wanted.shape


@pytest.fixture(scope="module")
def small_pipe():
    with Daemon(engine_pool="16MiB", engine_overflow="8MiB") as daemon, Connection(daemon.address) as connection:
        yield connection


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("shape", "axis"), [((1_200_000,), 0), ((2, 1_200_000, 2), 1)])
def test_rowpipe_run_takes_a_recording_past_the_limit(small_pipe, cpu_pipe, shape, axis, order):
    recording = np.random.default_rng(0).integers(0, 100, shape, "i4").copy(order)
    with pytest.raises(RowpipeError, match=r"engine\.overflow"):
        small_pipe.run("cumsum", recording, axis)
    for chain in "frames 900 hop=1000 | bin 300", "frames 1000 | bin 500 | total | transpose", "welch 64 | max":
        result, wanted = (pipe.run(chain, recording, axis) for pipe in (small_pipe, cpu_pipe))
        assert (result.shape, result.step) == (wanted.shape, wanted.step)
        np.testing.assert_allclose(result.data, wanted.data, rtol=1e-12)


def test_with_nothing_to_do_it_waits_for_its_timeout(open_live):
    assert take(open_live("dc", 8), [], 1) == c.LIVE_WAITING


@pytest.mark.parametrize(
    ("item", "options", "message"),
    [
        ((8,), {"fortran": True}, "lies in C order"),
        ((8,), {"partial": True}, "takes none of the options"),
        ((0, 8), {}, "has no samples"),
        ((8,), {"axis": 0}, "the one that grows"),
    ],
)
def test_refusals(open_live, item, options, message):
    with pytest.raises(InvalidError, match=message):
        open_live("dc", *item, **options)
