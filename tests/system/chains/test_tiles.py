"""The GPU's tile kernel: where plans are cut, that NVRTC compiles them, and that its kernels keep the bits."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from support.cases import LINE_JOB, check
from support.draw import draw
from support.library import Connection
from support.marks import needs_cuda_module, needs_gpu
from support.programs import BUILD, TIMEOUT_S, Daemon, children_of, environment
from support.signals import fringes, noise

TURING_KIB, AMPERE_KIB, HOPPER_KIB = 64, 99, 227


@needs_cuda_module
@pytest.mark.parametrize(
    ("chain", "dtype", "length", "order", "kib", "stages"),
    [
        (LINE_JOB, "f32", 750, "frames", TURING_KIB, ["segment"]),
        ("stencil 1,2,1 | linfit x=@each | total", "u16", 300, "rows", TURING_KIB, ["segment"]),
        ("rfft | phasefit", "f64", 61, "rows", TURING_KIB, ["segment", "cuFFT", "segment"]),
        ("add 1 | stencil 1,1", "c64", 5, "frames", TURING_KIB, ["segment", "segment"]),
        ("burst | pick position", "u8", 128, "frames", TURING_KIB, ["segment"]),
        ("fft", "c64", 4096, "rows", AMPERE_KIB, ["segment"]),
        ("fft", "c64", 4096, "rows", TURING_KIB, ["segment", "cuFFT", "segment"]),
        ("resample @row | hilbert | bin 2 | flip | cumsum", "u16", 128, "rows", TURING_KIB, ["segment"]),
        ("map where(x > @row, erf(x), @each) | peak | map value*row", "u16", 128, "rows", TURING_KIB, ["segment"]),
        ("filter :0.1 | smooth 9 | convolve 1,2 | convolve @row", "f32", 128, "rows", TURING_KIB, ["segment"]),
        ("medfilt 5 | detrend order=3 | median", "f32", 128, "rows", TURING_KIB, ["segment"]),
        ("absorb @row dark=21 | sub @row | medfilt 3 residual=yes", "u16", "4x128", "rows", TURING_KIB, ["segment"]),
        ("map sin(x) | max", "f16", 100_000, "rows", HOPPER_KIB, ["segment", "long", "segment"]),
        ("frames 256 hop=64 | window hann | rfft | power", "i16", 5000, "frames", TURING_KIB, ["segment"]),
        ("fft2 | abs | map x * row | peak2", "u16", "48x64", "rows", TURING_KIB, ["segment"] * 3 + ["own", "segment"]),
        (
            "fft2 | fftshift2 | keep :0,: | ifftshift2 | ifft2 | mul @each",
            "f32",
            "7x8",
            "rows",
            TURING_KIB,
            ["segment"] * 2,
        ),
    ],
)
def test_a_plan_is_cut_only_where_it_must_be_and_each_segment_compiles(chain, dtype, length, order, kib, stages):
    command = BUILD / "compile-chain", chain, dtype, str(length), order, str(kib)
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S, env=environment())
    assert done.returncode == 0, done.stderr
    assert [line.split()[0] for line in done.stdout.splitlines()] == stages


@contextlib.contextmanager
def tiles(**settings):
    with Daemon("--device", "cuda", cuda_fused="no", **settings) as daemon, Connection(daemon.address) as pipe:
        yield daemon, pipe


@pytest.fixture(scope="module")
def both():
    with tiles(cuda_compile="never") as (_, interpreted), tiles(cuda_compile="first") as (_, compiled):
        yield interpreted, compiled


def assert_same_bits(interpreted, compiled):
    """Any NaN stands for any other."""
    a, b = (np.where(np.isnan(each), np.nan, each).tobytes() for each in (interpreted.data, compiled.data))
    assert a == b


@needs_gpu
@pytest.mark.parametrize("seed", range(96))
def test_a_compiled_kernel_gives_the_interpreters_bits(both, seed):
    case = draw(seed, fixed_lengths=True)
    assert_same_bits(*(case.check(pipe) for pipe in both))


@needs_gpu
@pytest.mark.parametrize(
    ("chain", "dtype", "length"),
    [
        (LINE_JOB, "f4", 750),
        (LINE_JOB, "f8", 128),
        ("burst", "u1", 128),
        ("burst band=0.2:0.35 width=12 gap=1", "f8", 750),
        ("window hann | rfft | power | total mean", "f4", 4096),
        ("detrend | fft | keep 0.2:0.3 | ifft | abs | peak", "u1", 2 * 7 * 11 * 13),
        ("map 2*sin(x) + x^2/(1 + col) - atan2(row, exp(-x/100))^1.5", "f4", 33),
        ("map " + " + ".join(f"{n}*x" for n in range(20)), "f4", 33),
        ("map where(0.2 < x <= col, erf(x), where(x != row, tanh(x), atan(x))) | linfit | map slope/rms", "f4", 33),
        ("burst | map where(amplitude > 0.1, position, nan)", "f4", 128),
        ("hilbert | bin 3 | flip | abs | peak refine=yes", "f4", 750),
        ("phasor | cumsum | bin 70", "f8", 1500),
        ("medfilt 31 | detrend order=8", "f4", 750),
        ("median", "f8", 128),
        ("filter 0.1:0.2 | smooth 71 order=2 | convolve 1,-2,3", "f4", 4096),
        ("filter :0.1 causal=yes | convolve " + ",".join("123" * 30), "f8", 128),
        (" | ".join(["add 1 | fftshift"] * 20), "f4", 100),
    ],
)
def test_so_does_one_for_each_of_these(both, chain, dtype, length):
    rows = fringes(300, length, dtype)
    assert_same_bits(*(check(pipe, chain, rows) for pipe in both))


@needs_gpu
@pytest.mark.parametrize("method", ["linear", "cubic", "lanczos"])
def test_so_does_one_that_resamples(both, method):
    rows, operands = fringes(300, 500, "f4"), {"at": np.linspace(-2, 502, 333)}
    assert_same_bits(*(check(pipe, f"resample @at method={method}", rows, operands=operands) for pipe in both))


@needs_gpu
@pytest.mark.parametrize("axes", [(1, 2), (1, 0)])
@pytest.mark.parametrize(
    "chain", ["fft2 | sub @flat | abs | map x * row | peak2 refine=yes", "transpose | dc | stencil 1,2"]
)
def test_so_do_those_of_passes_over_planes(both, chain, axes):
    planes = noise((12, 96, 60))
    operands = {"flat": noise(tuple(planes.shape[axis] for axis in axes), seed=1)} if "@" in chain else {}
    assert_same_bits(*(check(pipe, chain, planes, axes, operands=operands) for pipe in both))


@needs_gpu
def test_so_does_one_that_reads_overlapping_windows(both):
    recording = noise((5000, 3), "i2")
    assert_same_bits(*(check(pipe, "frames 128 hop=40 | window hann | rfft | power", recording, 0) for pipe in both))


@needs_gpu
def test_a_busy_chain_is_compiled_in_the_background_and_keeps_its_bits():
    with tiles() as (daemon, pipe):
        rows = pipe.empty((1 << 15, 750), "f4")
        rows[:] = fringes(128, 750).repeat(256, 0)
        first = pipe.run(LINE_JOB, rows)
        assert "compiled" not in daemon.log()
        for _ in range(12):
            assert_same_bits(first, pipe.run(LINE_JOB, rows))
        daemon.wait_for_log("compiled a GPU kernel")
        assert_same_bits(first, pipe.run(LINE_JOB, rows))


@needs_gpu
def test_a_daemon_stops_cleanly_while_it_compiles_and_ends_the_compiler():
    with tiles() as (daemon, pipe):
        rows = pipe.empty((1 << 15, 750), "f4")
        rows[:] = 1
        deadline = time.monotonic() + TIMEOUT_S
        while not (compiler := children_of(daemon.pid).get("rowpipe-nvrtc")):
            assert time.monotonic() < deadline, daemon.log()
            pipe.run(LINE_JOB, rows)
        os.kill(compiler, signal.SIGSTOP)
    assert not Path(f"/proc/{compiler}").exists()
    assert "compil" not in daemon.log()


@needs_gpu
@pytest.mark.parametrize("kib", [48, TURING_KIB, AMPERE_KIB, HOPPER_KIB])
def test_rows_on_either_side_of_what_a_tile_holds(kib):
    with tiles(cuda_shared_memory=f"{kib}KiB") as (_, pipe):
        for length in (2048, 3072, 4096, 6000, 8192, 12288, 16384, 24576, 32768):
            for dtype in ("f4", "f8"):
                rows = noise((3, length), dtype)
                check(pipe, "dc | rfft | fftshift | abs | total mean", rows)
                check(pipe, "fft | keep 0.1:0.3 | ifft | real | std", rows.T.copy(), 0)


@needs_gpu
@pytest.mark.parametrize("shape", [(2, 5, 8192), (2, 8192, 5), (3, 34, 61), (20_000, 7, 7)])
def test_planes_whose_lines_no_tile_holds_and_many_that_share_one(shape):
    with tiles(cuda_shared_memory=f"{TURING_KIB}KiB") as (_, pipe):
        planes, operands = noise(shape), {"gain": noise(shape[1:], seed=1)}
        check(pipe, "fft2 | mul @gain | fftshift2 | abs", planes, (1, 2), operands=operands)
        check(pipe, "transpose | dc | mul 3 | transpose | peak2", planes, (1, 2))


@needs_gpu
def test_the_first_of_equal_peaks_counts_and_a_nan_spoils_its_plane_whichever_blocks_find_them():
    planes = np.zeros((4, 150, 201), "f4")
    planes[0, [149, 90, 90], [200, 7, 150]] = 1
    planes[1, -1, -1] = 2
    planes[2, 0, 0], planes[2, 100, 3] = np.inf, np.nan
    planes[3] = -np.inf
    with tiles() as (_, pipe):
        peaks = pipe.run("peak2", planes).data
    np.testing.assert_array_equal(peaks, [[90, 7, 1], [149, 200, 2], [np.nan] * 3, [0, 0, -np.inf]])


@needs_gpu
def test_windows_of_more_samples_than_one_launch_takes():
    with tiles() as (_, pipe):
        highest = pipe.run("frames 4096 hop=1 | max", np.arange(80_000, dtype="f4").reshape(2, -1)).data
    np.testing.assert_array_equal(highest, np.arange(80_000).reshape(2, -1)[:, 4095:])


@needs_gpu
def test_planes_that_outgrow_a_streams_workspace_take_turns_to_borrow_one():
    with tiles(cuda_memory="24MiB") as (_, pipe):
        planes = noise((9, 512, 512))
        operands = {"each": noise(planes.shape, seed=1)}
        check(pipe, "fft2 | mulconj @each | abs | max", planes, (1, 2), operands=operands, chunk_rows=1)
