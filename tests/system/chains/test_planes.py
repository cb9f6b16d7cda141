"""Jobs whose items are planes, and rows that `frames` cuts into planes."""

import itertools
import threading

import numpy as np
import pytest

from support.cases import Sent, check
from support.library import Code, Connection, RowpipeError
from support.signals import noise

PLANES = 1, 2
RANGE_DOPPLER = "window hann | fft | transpose | dc | window hann | fft | fftshift | power | transpose | total | peak2"

CHAINS = [
    "transpose",
    "mean | mean",
    "fft2 | fftshift2 | band -0.2:0.3,0.1: | ifftshift2 | ifft2",
    "coords step=2,-0.5 start=3 | map x * row + col | peak2 refine=yes",
    "bin 2,3 | peak | transpose | mean",
    "slice 1:,:-1 | stencil 1,-2,3 origin=1 | transpose | stencil 1,1 edge=nearest | dc",
    "stencil 1,2 | fft2 n=8,12 | power | total mean | transpose | max",
    "mean | frames 3 hop=2 | fft2",
]


@pytest.mark.parametrize("chain", CHAINS)
def test_tiny_planes_and_ones_that_threads_share(pipe, chain):
    for shape in (300, 7, 7), (3, 33, 64), (1, 300, 257):
        check(pipe, chain, noise(shape), PLANES, route="shared")


@pytest.mark.parametrize("order", "CF")
def test_any_two_axes(pipe, order):
    """Along axes 0 and 1, each plane's samples lie between those of all the others."""
    stack = noise((20, 17, 18), "i2")
    for axes, route in itertools.product(itertools.permutations(range(3), 2), ("socket", "shared")):
        check(pipe, "stencil 1,2 | fft2", stack, axes, order=order, route=route, chunk_rows=7)


def test_planes_that_share_cache_lines_share_a_chunk(start_daemon):
    cube = noise((96, 96, 40))
    with Connection(start_daemon(engine_chunk="64KiB").address) as pipe:
        for order, chunk_rows in ("F", 1), ("C", 16), ("F", 1):
            assert check(pipe, "transpose | dc", cube, (0, 1), order=order, route="shared").chunk_rows == chunk_rows


@pytest.mark.parametrize("shape", [(2, 1, 1), (2, 1, 40), (2, 40, 1), (0, 3, 4)])
def test_planes_of_one_row_or_one_column_and_no_planes(pipe, shape):
    for chain in "fft2", "transpose | cumsum", "peak2 refine=yes", "sum", "total | transpose":
        check(pipe, chain, noise(shape, "f8"), PLANES)


@pytest.mark.engine
@pytest.mark.parametrize("chain", ["transpose", "transpose | flip", "fftshift2", "stencil 1,2,1 origin=1", "add 1"])
def test_in_place(pipe, chain):
    for shape, route in itertools.product([(40, 9, 9), (2, 300, 300)], ["socket", "shared"]):
        check(pipe, chain, noise(shape), PLANES, route=route, in_place=True, chunk_rows=7)


@pytest.mark.parametrize("shape", [(21,), (1, 21), (18, 1), (18, 21), (5, 18, 21), (5, 1, 21), (5, 18, 1), (5, 1, 1)])
def test_operands(pipe, shape):
    """After fft2, arithmetic joins the pass down the columns, and reads its operand that way."""
    operands = {"a": Sent(noise(shape, "f8", seed=1), order="F")}
    for chain in "sub @a", "fft2 | mul @a | ifft2", "map x - @a | linfit x=@a intercept=no | pick slope":
        check(pipe, chain, noise((5, 18, 21)), PLANES, operands=operands, chunk_rows=2)


def test_an_operand_lies_as_the_planes_do_at_its_step(pipe):
    operands = {"a": Sent(noise((20, 20), seed=1), "kept")}
    check(pipe, "mul @a | transpose | add @a", noise((3, 20, 20)), PLANES, operands=operands)


def test_a_lone_planes_operand_has_the_inputs_axes(pipe):
    frame, dark = noise((6, 9)), noise((6, 9), seed=1)
    np.testing.assert_array_equal(pipe.run("sub @dark", frame, (1, 0), operands={"dark": dark}).data, frame - dark)


def test_operands_that_differ_only_in_their_way_get_plans_of_their_own(pipe):
    for shape in (4, 1, 6), (4, 6, 1), (6, 1), (1, 6):
        check(pipe, "add @a", noise((4, 6, 6)), PLANES, operands={"a": noise(shape, seed=1)})


@pytest.mark.parametrize("step", ["frames 64", "frames 64 hop=16", "frames 5 hop=70", "frames 3000", "frames 1"])
def test_frames(pipe, step):
    for shape, axis in ((3000,), 0), ((3, 3001), 1), ((3001, 2), 0):
        check(pipe, f"coords step=0.5 start=7 | {step} | window hamming | rfft | power", noise(shape, "i2"), axis)


def test_a_spectrogram_has_both_scales(pipe):
    sound = np.sin(2 * np.pi * 1500 * np.arange(4096) / 8000)
    result = pipe.run("coords step=1/8000 | frames 256 hop=64 | window hann | rfft | power", sound)
    assert (result.shape, result.step, result.down_start, result.down_step) == ((61, 129), 31.25, 0.016, 0.008)
    assert set(result.data.argmax(1) * result.step) == {1500}


def test_the_default_axis_means_the_last_two_only_if_the_chain_needs_planes(pipe):
    stack = noise((3, 8, 10))
    shapes = {"fft2": (3, 8, 10), "bin 2,2 | mean": (3, 4), "bin 2 | mean": (3, 8), "frames 5 | peak2": (3, 8, 3)}
    assert {chain: pipe.run(chain, stack).shape for chain in shapes} == shapes


def test_peak2_takes_the_first_of_equals_and_is_spoiled_by_nan(pipe):
    frames = np.zeros((4, 200, 170), "f4")
    frames[0, [199, 120, 120], [0, 169, 5]] = 1
    frames[1, 199, 169] = np.nan
    frames[2] = -np.inf
    frames[3, 0, 7:10] = 1, 4, 3
    expected = [[120, 5, 1], [np.nan] * 3, [0, 0, -np.inf], [0, 8.25, 4.125]]
    np.testing.assert_array_equal(pipe.run("peak2 refine=yes", frames).data, expected)


def test_a_nan_stays_in_its_plane(pipe):
    frames = noise((40, 5, 6)).copy()
    frames[17, 2, 3] = np.nan
    spoiled = np.isnan(check(pipe, "fft2 | abs", frames, PLANES).data).any((1, 2))
    assert np.flatnonzero(spoiled).tolist() == [17]


def test_the_radars_target(pipe, data_dir):
    pairs = np.fromfile(data_dir / "radar/chirps.bin", "<i2").astype("f4")
    found = check(pipe, RANGE_DOPPLER, pairs.view("c8").reshape(128, 8, 128), (0, 2))
    assert (found.data[:2] * 128).tolist() == [7, 60]


REFUSALS = [
    ("fft2", (16,), -1, "needs planes"),
    ("fft2", (4, 16), 0, "step 1 (fft2) needs planes, but the input gives rows; name two axes"),
    ("mean | transpose", (4, 16), (0, 1), "step 2 (transpose) needs planes, but mean gives rows"),
    ("frames 4", (4, 16), (0, 1), "needs rows, but the input gives planes"),
    ("frames 4 | frames 2", (16,), -1, "step 2 (frames 2) needs rows, but frames gives planes"),
    ("frames 17", (16,), -1, "has a window longer than the row"),
    ("frames 4 hop=0", (16,), -1, "needs hop to be a whole number of at least 1"),
    ("fft2 | peak2", (4, 16), -1, "but fft2 gives complex ones"),
    ("peak | peak2", (4, 16), -1, "but peak gives named columns"),
    ("slice 9:,1:", (4, 16), -1, "the columns run from 0 to 3 (down the plane)"),
    ("bin 2,", (4, 16), (0, 1), 'needs a pair as DOWN,ACROSS, with no spaces, not "2,"'),
    ("bin 2,2,2", (4, 16), (0, 1), "needs a pair as DOWN,ACROSS"),
    ("bin 0,2", (4, 16), (0, 1), 'a whole number of at least 1, not "0"'),
    ("abs", (0, 16), (0, 1), "a plane has no samples"),
    ("fft2 n=4000000000", (4, 16), -1, "which no memory can hold"),
    (
        "add @a",
        (3, 4, 16),
        PLANES,
        "(16) as one row for all, (4, 16) as one plane for all, (3, 4, 16) as one plane for each",
    ),
]


@pytest.mark.parametrize(("chain", "shape", "axis", "words"), REFUSALS)
def test_refusals(cpu_pipe, chain, shape, axis, words):
    operands = {"a": np.zeros((16, 4))} if "@" in chain else {}
    with pytest.raises(RowpipeError) as raised:
        cpu_pipe.explain(chain, np.zeros(shape, "f4"), axis, operands=operands)
    assert words in raised.value.message


def test_the_cpus_workspaces_count_against_its_memory(start_daemon):
    """There is room for one, so the jobs take turns. Windows are never copied out, so they need none."""
    daemon, frames, passed = start_daemon(cpu_memory="5MiB"), noise((1, 640, 640)), []

    def transform():
        with Connection(daemon.address) as connection:
            passed.append(check(connection, "fft2", frames, PLANES))

    threads = [threading.Thread(target=transform) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(passed) == 3
    with Connection(daemon.address) as pipe:
        check(pipe, "frames 256 hop=16 | rfft | power | max", noise((100_000,)))
        with pytest.raises(RowpipeError, match=r"cpu\.memory") as raised:
            pipe.run("fft2", noise((1024, 1024)))
    assert raised.value.code == Code.LIMIT


def test_a_cancelled_plane_gives_its_workspace_back(start_daemon):
    daemon = start_daemon(cpu_memory="5MiB")
    with Connection(daemon.address) as pipe:
        job = pipe.submit("escape c=0 limit=1000000 | fft2", np.zeros((640, 640), "f4"))
        assert not job.poll(50)
        job.cancel()
        with pytest.raises(RowpipeError) as raised:
            job.wait()
        assert raised.value.code == Code.CANCELLED
        check(pipe, "fft2", noise((640, 640)))


@pytest.mark.large
def test_lines_too_long_for_a_threads_own_scratch(pipe):
    check(pipe, "cumsum | transpose | cumsum | slice ::50000,:", noise((2, 4_500_000), "f8"), (0, 1))
