"""Arrays that are already on a GPU. With no GPU a stand-in plays the driver, and CuPy's and PyTorch's tests skip."""

import asyncio
import importlib.util
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import rowpipe
from support.accuracy import Expected
from support.backends import why_no_gpu
from support.cases import BAND_JOB, LINE_JOB
from support.exchanges import check_works, expect_status, job, wait_until
from support.faults import HANG, STICKY, arm
from support.gpu import Gpu, GpuArray
from support.marks import needs_gpu
from support.probes import metrics
from support.programs import ROOT, environment
from support.signals import fringes, noise, pulse_spectrum
from support.wire import greet

ROWS = noise((300, 64))
NO_ALLOCATION = {"handle": bytes(64), "gpu": bytes(16)}


@pytest.fixture(scope="module")
def machine():
    gpu = Gpu()
    with gpu.start_daemon() as daemon:
        yield gpu, daemon


@pytest.fixture
def gpu(machine):
    yield machine[0]
    machine[0].free()


@pytest.fixture
def served(machine):
    """The daemon, which must have let go of everything by the end of each test."""
    yield machine[1]
    wait_until(machine[1], lambda report: report.region_bytes == report.operand_bytes == 0)


@pytest.fixture
def pipe(gpu, served):
    with rowpipe.connect(served.address) as connected:
        yield connected


def refused(cause, error=rowpipe.InvalidError):
    return pytest.raises(error, match=cause)


def doubles(pipe, rows, out):
    return np.array_equal(pipe.run("mul 2", rows, out=out).get(), 2 * rows.get())


# ---- Results ----


@pytest.mark.parametrize(
    ("chain", "host", "axis"),
    [
        (LINE_JOB, fringes(1001, 128), -1),
        (BAND_JOB, fringes(1001, 128, "u1").T.copy(), 0),
        ("rfft", noise((7, 64, 45)), 1),
        ("rfft | abs", np.asfortranarray(noise((9, 11, 64))), 2),
        ("dc | rfft | abs", noise((90, 75), "f8"), -1),
        ("stencil 1,2,3 origin=1", noise((40, 9000)), 0),
        ("abs | total mean", noise((9000, 130)), -1),
        ("abs | total mean | rfft n=400", noise((9000, 130)), -1),
        ("add 1", noise((7, 5, 300), "u1"), 1),
        ("coords step=2", noise((50, 3)), -1),
        ("rfft | abs", noise((61, 200)), 0),
        ("dc | rfft | abs", noise((2, 200_000)), -1),
    ],
    ids=["line", "stack", "middle", "fortran", "tile", "stencil", "total", "rest", "flat", "copy", "cufft", "long"],
)
def test_each_side_may_lie_on_the_gpu_or_the_host(gpu, pipe, chain, host, axis):
    expected, order = Expected(chain, host, axis), "C" if host.flags.c_contiguous else "F"
    rows = gpu.put(host)
    expected.check(pipe.run(chain, rows, axis, out=gpu.room_for(expected, order)).get())
    expected.check(pipe.run(chain, host, axis, out=gpu.room_for(expected, order)).get())
    expected.check(pipe.run(chain, rows, axis, out=np.empty(expected.shape, expected.dtype, order)))
    assert np.array_equal(rows.get(), host)


@pytest.mark.parametrize(
    ("chain", "host", "axis"),
    [
        ("fft2 | abs | peak2", noise((9, 20, 33), "c8"), (1, 2)),
        ("transpose | dc", noise((20, 33, 9)), (1, 0)),
        ("frames 32 hop=5 | rfft", noise((400, 3)), 0),
    ],
    ids=["passes", "interleaved", "windows"],
)
def test_so_may_planes(gpu, pipe, chain, host, axis):
    test_each_side_may_lie_on_the_gpu_or_the_host(gpu, pipe, chain, host, axis)


@pytest.mark.parametrize("chain", ["mean", "std | add 1", "dc", "flip", "cumsum"])
@pytest.mark.parametrize("axis", [0, 1])
def test_long_rows_are_read_where_they_lie_and_left_alone(gpu, pipe, chain, axis):
    host = noise((3, 70_001) if axis else (70_001, 3))
    expected, rows = Expected(chain, host, axis), gpu.put(host)
    expected.check(pipe.run(chain, rows, axis, out=gpu.room_for(expected)).get())
    assert np.array_equal(rows.get(), host)


@pytest.mark.parametrize("chain", [LINE_JOB, "dc"])
def test_pieces_of_one_allocation_share_a_region_and_keep_to_their_bounds(gpu, pipe, chain):
    host = fringes(101, 128)
    expected, whole = Expected(chain, host), gpu.put(np.full(1 << 19, np.nan, "f4"))
    rows = gpu.put(host, at=whole.address + 4)  # too loosely aligned for the kernel's wide loads
    out = gpu.room_for(expected, at=rows.address + host.nbytes + 8)
    expected.check(pipe.run(chain, rows, out=out).get())
    assert np.count_nonzero(~np.isnan(whole.get())) == host.size + np.prod(expected.shape)
    assert pipe.status().region_bytes == 4 << 19


def test_operands_may_lie_on_either_side(gpu, pipe):
    chain = "sub @dark | rfft | mul @filter"
    operands = {"dark": noise((300, 64), "i2"), "filter": pulse_spectrum(64)}
    expected = Expected(chain, ROWS, **operands)
    on_gpu = {name: gpu.put(each) for name, each in operands.items()}
    expected.check(pipe.run(chain, gpu.put(ROWS), out=gpu.room_for(expected), **on_gpu).get())
    expected.check(pipe.run(chain, gpu.put(ROWS), out=gpu.room_for(expected), **operands).get())
    expected.check(np.asarray(pipe.run(chain, ROWS, **on_gpu)))

    fused = Expected("rfft | mul @filter", ROWS, filter=operands["filter"])
    fused.check(pipe.run(fused.chain, gpu.put(ROWS), out=gpu.room_for(fused), filter=on_gpu["filter"]).get())


@pytest.mark.parametrize("chain", ["mul 2", "rfft n=128 | slice 0:64 | abs", "fftshift"])
def test_a_job_runs_in_place(gpu, pipe, chain):
    rows = gpu.put(ROWS)
    assert pipe.run(chain, rows, out=rows) is rows
    Expected(chain, ROWS).check(rows.get())


def test_a_total_of_no_rows_reaches_the_gpu(gpu, pipe):
    out = pipe.run("total", GpuArray(gpu, 0, (0, 5), "f4"), out=gpu.put(np.ones(5, "f4")))
    assert np.array_equal(out.get(), np.zeros(5))


# ---- Refusals ----


def test_what_cannot_be_done_is_refused_and_overwrites_nothing(gpu, pipe):
    rows, cube = gpu.put(ROWS), gpu.put(np.asfortranarray(noise((4, 5, 6))))
    with refused("stencil cannot run in place in a GPU's memory"):
        pipe.run("stencil 1,1", rows, out=rows)
    with refused("overlaps the input"):
        pipe.run("total", rows, out=GpuArray(gpu, rows.address, (64,), "f4"))
    with refused("put all its arrays in C order"):
        pipe.run("stencil 1,1", cube, out=gpu.put(cube.get()))
    with refused("put all its arrays in C order"):
        pipe.run("add @other", ROWS, other=gpu.put(np.asfortranarray(ROWS)))
    with refused("contiguous in the input's order, C"):
        pipe.run("abs", rows, out=gpu.put(np.asfortranarray(ROWS)))
    with refused(r"out is \(300, 64\) float32, but the result is \(300,\)"):
        pipe.run("sum", rows, out=rows)
    with refused("only for CuPy and PyTorch: pass out="):
        pipe.run("abs", rows)
    assert np.array_equal(rows.get(), ROWS)


def test_memory_that_the_daemon_cannot_use_is_refused(gpu, pipe):
    rows, out = gpu.put(ROWS), np.empty((10, 64), "f4")
    with refused("managed memory.*use memory from cudaMalloc"):
        pipe.run("abs", GpuArray(gpu, gpu.allocate(4096, managed=True), (10, 64), "f4"), out=out)
    with refused("must be aligned"):
        pipe.run("abs", GpuArray(gpu, rows.address + 2, (10, 64), "f4"), out=out)
    with refused("its buffer ends after 256"):
        pipe.run("abs", GpuArray(gpu, rows.address + ROWS.nbytes - 256, (10, 64), "f4"), out=out)
    with refused("not a multiple of its samples"):
        pipe.run("abs", out, out=GpuArray(gpu, rows.address + 2, (10, 64), "f4"))

    strided = GpuArray(gpu, rows.address, (10, 64), "f4")
    strided.__cuda_array_interface__["strides"] = 512, 4
    with refused("must be contiguous: pass cupy.ascontiguousarray"):
        pipe.run("abs", strided, out=out)
    rows.__cuda_array_interface__["data"] = rows.address, True
    with refused("read-only"):
        pipe.run("abs", ROWS, out=rows)


def test_a_daemon_that_cannot_reach_the_gpu_says_what_to_do(gpu, served, daemon):
    rows = gpu.put(ROWS)
    for address, cause in (
        (daemon.address, "runs on cpu.*--device cuda, or copy the array to the host"),
        (served.tcp_address, "only a daemon on a Unix socket.*copy the array to the host"),
    ):
        with rowpipe.connect(address) as pipe:
            for _ in range(2):
                with refused(cause):
                    pipe.run("mul 2", rows, out=rows)
            assert np.array_equal(pipe.run("mul 2", ROWS), 2 * ROWS)


def test_the_driver_is_opened_only_when_asked_for(daemon):
    script = f"""
import numpy, rowpipe
class Claimed:
    __cuda_array_interface__ = dict(shape=(4,), typestr="<f4", data=(4096, False))
with rowpipe.connect({daemon.address!r}) as pipe:
    pipe.run("abs", numpy.ones(4))
    assert "libcuda" not in open("/proc/self/maps").read()
    if {bool(why_no_gpu())}:
        pipe.run("abs", Claimed(), out=numpy.ones(4, "f4"))
"""
    variables = environment() | {
        name: os.environ[name] for name in ("LD_PRELOAD", "ASAN_OPTIONS") if name in os.environ
    }
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=variables)
    assert "driver" in done.stderr.splitlines()[-1] if why_no_gpu() else done.returncode == 0, done.stderr


# ---- Regions ----


def test_an_address_that_is_used_again_is_another_region(gpu, pipe):
    out, addresses = gpu.put(ROWS), set()
    for round in range(4):
        address = gpu.allocate((4 << 20) if round < 2 else ROWS.nbytes + 512 * round)
        assert doubles(pipe, gpu.put(ROWS + round, at=address), out)
        addresses.add(address)
        gpu.free(address)
    assert len(addresses) < 4


def test_freed_allocations_go_back(gpu, pipe, served):
    size = 2 << 20
    first, second, third = (gpu.put(np.ones((512, 1024), "f4")) for _ in range(3))
    assert doubles(pipe, first, second)
    gpu.free(first.address)
    assert doubles(pipe, third, second)
    wait_until(served, lambda report: report.region_bytes == 2 * size)
    pipe.release_gpu_memory()
    wait_until(served, lambda report: report.region_bytes == 0)
    assert doubles(pipe, third, second)


def test_allocations_make_way_at_the_limit_of_regions(gpu):
    pairs = [(gpu.put(ROWS + number), gpu.put(ROWS)) for number in range(6)]
    with gpu.start_daemon(limits_regions=3) as daemon, rowpipe.connect(daemon.address) as pipe:
        assert all(doubles(pipe, *pair) for pair in 2 * pairs)
        futures = [pipe.submit("mul 3", rows, out=out) for rows, out in pairs]
        assert all(np.array_equal(each.result().get(), 3 * (ROWS + number)) for number, each in enumerate(futures))
        with refused("limits.regions is 3", rowpipe.LimitError):
            pipe.run("add @a | add @b", pairs[0][0], out=pairs[0][1], a=pairs[1][0], b=pairs[2][0])
        shared = pipe.empty(ROWS.shape, "f4")
        assert np.array_equal(pipe.run("mul 2", pairs[0][0], out=shared), 2 * ROWS)


def test_beside_a_cpu_the_job_stays_where_its_arrays_are(gpu):
    rows, out = gpu.put(ROWS), gpu.put(ROWS)
    with (
        gpu.start_daemon("--listen", "http:127.0.0.1:0", beside_a_cpu=True, engine_chunk="4KiB") as daemon,
        rowpipe.connect(daemon.address) as pipe,
    ):
        assert doubles(pipe, rows, out)
        assert np.array_equal(pipe.run("mul 2", rows, out=np.empty_like(ROWS)), 2 * ROWS)
        assert np.array_equal(pipe.run("mul 2", -ROWS, out=out).get(), -2 * ROWS)
        on_cpu, on_gpu = (count for name, count in metrics(daemon).items() if "device_chunks" in name)
        assert on_cpu == 0 < on_gpu


def test_the_daemon_sleeps_again_after_polling_for_a_job(gpu, pipe, served):
    def all_asleep():
        threads = [stat.read_text() for stat in Path(f"/proc/{served.pid}/task").glob("*/stat")]
        return {stat.split()[2] for stat in threads if "(rowpipe-io)" in stat} == {"S"}

    assert doubles(pipe, gpu.put(ROWS), gpu.put(ROWS))
    assert any(time.sleep(0.005) or all_asleep() for _ in range(2000))


def test_an_allocation_outlasts_one_of_two_connections(gpu, pipe, served):
    rows, out = gpu.put(ROWS), gpu.put(ROWS)
    assert doubles(pipe, rows, out)
    held = pipe.status().region_bytes
    with rowpipe.connect(served.address) as other:
        assert doubles(other, out, rows)
    wait_until(served, lambda report: report.region_bytes == held)
    assert doubles(pipe, rows, out)


@pytest.mark.engine
def test_after_a_fault_allocations_are_shared_again_but_a_result_on_its_way_is_given_up(gpu):
    rows, out = gpu.put(ROWS), gpu.put(ROWS)
    with gpu.start_daemon() as daemon, rowpipe.connect(daemon.address) as pipe:
        assert doubles(pipe, rows, out)
        arm(daemon, STICKY)
        assert np.array_equal(pipe.run("mul 2", rows, out=np.empty_like(ROWS)), 2 * ROWS)
        daemon.wait_for_log("ready on", times=2)
        assert doubles(pipe, out, rows)

        arm(daemon, HANG)
        running = pipe.submit("mul 2", rows, out=out)
        wait_until(daemon, lambda report: report.jobs_running == 1)
        daemon.kill()
        with refused("may still write to the result's buffer: it is on a GPU", rowpipe.UnavailableError):
            running.result()


# ---- The wire ----


def test_the_wire_takes_only_a_whole_allocation_on_a_unix_socket(gpu, served):
    known_gpu = NO_ALLOCATION | {"gpu": gpu.export(gpu.allocate(4096))["gpu"]}
    with greet(served.tcp_address) as client:
        client.send(2, share={"number": 1, "allocation": known_gpu})
        expect_status(client, 2, "INVALID", "only on a Unix socket")
    with greet(served.address) as client:
        for allocation, cause in (
            ({}, "not 0 and 0"),
            (known_gpu | {"handle": bytes(65)}, "not 65 and 16"),
            (known_gpu, "cannot open the client's GPU memory"),
            (NO_ALLOCATION, "another GPU than this daemon's" if gpu.is_real else "cannot open"),
        ):
            client.send(2, share={"number": 1, "allocation": allocation})
            expect_status(client, 2, "INVALID", cause)
        check_works(client)


@pytest.mark.parametrize("size", [4096, 2 << 20])
def test_the_daemon_checks_places_against_the_drivers_size(gpu, served, size):
    gpu.allocate(512)  # a small allocation need not begin its page
    allocation = gpu.export(gpu.allocate(size))

    def place(region, offset):
        return {"region": region, "offset": offset, "size": 1024}

    with greet(served.address) as client:
        for number in (1, 2):
            client.send(2, share={"number": number, "allocation": allocation})
            expect_status(client, 2, "OK")
        client.send(3, job=job((4, 64), input_place=place(1, size - 1020), result_place=place(1, 0)))
        expect_status(client, 3, "INVALID", f"passes the end of its region of {size} bytes")
        client.send(4, job=job((4, 64), input_place=place(1, 0), result_place=place(2, 512)))
        expect_status(client, 4, "INVALID", "overlaps the input")
        client.send(5, job=job((4, 64), input_place=place(1, size - 1024), result_place=place(2, 0)))
        client.expect(5, "acceptance")
        expect_status(client, 5, "OK")


@needs_gpu
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("chunk_rows", "chunks"), [(0, 1), (3333, 4)])
def test_a_fused_job_is_one_launch_with_no_copy(gpu, served, axis, chunk_rows, chunks):
    host = fringes(10_000, 128) if axis else fringes(10_000, 128).T.copy()
    expected = Expected(LINE_JOB, host, axis)
    rows, out = gpu.put(host), gpu.room_for(expected)
    with greet(served.address) as client:
        for number, array in enumerate((rows, out)):
            client.send(2, share={"number": number, "allocation": gpu.export(array.address)})
            expect_status(client, 2, "OK")
        places = {"input_place": {"size": host.nbytes}, "result_place": {"region": 1, "size": out.get().nbytes}}
        client.send(3, job=job(host.shape, LINE_JOB, axis=axis, chunk_rows=chunk_rows) | places)
        client.expect(3, "acceptance")
        timings = client.expect(3, "status").timings
    assert (timings.chunks, timings.upload_ns, timings.download_ns) == (chunks, 0, 0)
    expected.check(out.get())


# ---- CuPy, PyTorch and others ----


@pytest.fixture(params=["cupy", "torch"])
def xp(request):
    return pytest.importorskip(request.param)


def to_gpu(xp, host):
    return xp.asarray(host.copy("K"), **({"device": "cuda"} if xp.__name__ == "torch" else {}))


def to_host(array):
    return array.get() if hasattr(array, "get") else array.cpu().numpy()


@needs_gpu
def test_the_result_is_of_the_inputs_kind(pipe, xp):
    for chain, host in ((LINE_JOB, fringes(500, 128)), ("rfft", np.asfortranarray(ROWS)), ("sum | total", ROWS)):
        rows = to_gpu(xp, host)
        result = pipe.run(chain, rows)
        assert (type(result), result.device) == (type(rows), rows.device)
        Expected(chain, host).check(to_host(result))
    rows = to_gpu(xp, ROWS)
    assert pipe.explain("rfft", rows).shape == (300, 33)
    assert tuple(pipe.run("rfft", rows[:0]).shape) == (0, 33)
    assert np.array_equal(to_host(asyncio.run(pipe.run_async("mul 2", rows[7:]))), 2 * ROWS[7:])
    with refused("must be contiguous"):
        pipe.run("abs", rows[:, ::2])


@needs_gpu
@pytest.mark.parametrize("waits", [True, False], ids=["run", "submit"])
def test_a_job_follows_the_callers_stream(pipe, xp, waits):
    rows, ballast = to_gpu(xp, np.zeros((300, 64), "f4")), to_gpu(xp, np.zeros(1 << 26, "f4"))
    stream = xp.cuda.Stream(non_blocking=True) if xp.__name__ == "cupy" else xp.cuda.Stream()
    with stream if xp.__name__ == "cupy" else xp.cuda.stream(stream):
        for round in range(1, 5):  # by the last, nothing slow is left to do on the way
            for _ in range(200):
                ballast += 1
            rows += 1
            result = pipe.run("mul 2", rows) if waits else pipe.submit("mul 2", rows).result()
            assert (to_host(result) == 2 * round).all()


@needs_gpu
def test_dlpack_alone_is_enough(pipe, xp):
    class Packed:
        def __init__(self, array):
            self.__dlpack__ = array.__dlpack__

        def __dlpack_device__(self):
            return 2, 0

    rows, out = to_gpu(xp, ROWS), to_gpu(xp, 0 * ROWS[1:])
    pipe.run("mul 2", Packed(rows[1:]), out=Packed(out))
    assert np.array_equal(to_host(out), 2 * ROWS[1:])


@needs_gpu
def test_tensors_whose_memory_is_not_their_values_are_refused(pipe):
    torch = pytest.importorskip("torch")
    ones = torch.ones(4, 8, device="cuda")
    for tensor, cause in (
        (ones.clone().requires_grad_(), "detach"),
        (ones.cfloat().conj(), "resolve_conj"),
        (ones.bfloat16(), "bfloat16"),
    ):
        with refused(cause):
            pipe.run("abs", tensor)


TENSOR = "import torch; rows = torch.ones(4, 8, device='cuda')"


@needs_gpu
@pytest.mark.parametrize(
    ("module", "making", "allocator", "cause"),
    [
        ("torch", TENSOR, "expandable_segments:True", "expandable_segments"),
        ("torch", TENSOR, "backend:cudaMallocAsync", "stream-ordered pool"),
        ("jax", "import jax; rows = jax.numpy.ones((4, 8))", "", "cupy.from_dlpack"),
    ],
    ids=["expandable", "pool", "jax"],
)
def test_other_allocators_are_refused_by_name(served, module, making, allocator, cause):
    if not importlib.util.find_spec(module):
        pytest.skip(f"{module} is not installed")
    script = f"import rowpipe; {making}; rowpipe.connect({served.address!r}).run('abs', rows)"
    variables = environment(PYTORCH_CUDA_ALLOC_CONF=allocator, XLA_PYTHON_CLIENT_PREALLOCATE="false")
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=variables)
    assert re.search(f"InvalidError: .*{cause}", done.stderr), done.stderr


@needs_gpu
def test_a_client_that_dies_in_mid_job_harms_no_other(gpu, pipe, served):
    script = f"""
import numpy, os, rowpipe, time
from support.gpu import Gpu
rows, pipe = Gpu().put(numpy.ones((400_000, 100), "f4")), rowpipe.connect({served.address!r})
pipe.run("dc", rows, out=rows)
for _ in range(16):
    pipe.submit("dc", rows, out=rows)
time.sleep(0.005)
os._exit(7)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT / "tests", env=environment()).returncode == 7
    wait_until(served, lambda report: report.region_bytes == 0)
    assert doubles(pipe, gpu.put(ROWS), gpu.put(ROWS))
    assert served.log().count("ready on") == 1
