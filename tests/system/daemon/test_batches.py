"""Small fused chunks on the GPU, which share launches and reach the host's memory without copies."""

import json
from collections import Counter

import numpy as np
import pytest

from support.cases import BAND_JOB, LINE_JOB, check
from support.library import Connection
from support.marks import needs_gpu
from support.programs import Daemon
from support.signals import fringes, noise

pytestmark = needs_gpu

JOBS = 28  # of two regions each, within limits.regions
ROUNDS = 5


@pytest.fixture(scope="module")
def pipe():
    """With one stream, so that chunks gather behind it."""
    with Daemon("--device", "cuda", cuda_streams=1) as daemon, Connection(daemon.address) as connection:
        yield connection


def assert_same_together_as_alone(pipe, jobs):
    """Each job is a chain, an array, an axis and operands. Returns their results."""
    alone = [check(pipe, chain, array, axis, operands=operands).data for chain, array, axis, operands in jobs]
    placed = [
        (chain, pipe.shared_copy(array), axis, operands, pipe.empty(result.shape, result.dtype))
        for (chain, array, axis, operands), result in zip(jobs, alone, strict=True)
    ]
    for _ in range(ROUNDS):
        for *_, out in placed:
            out.fill(7)
        running = [pipe.submit(*job, operands=operands, out=out) for *job, operands, out in placed]
        for job in running:
            job.wait()
        for (*_, out), result in zip(placed, alone, strict=True):
            assert out.tobytes() == result.tobytes()
    for _, array, *_, out in placed:
        pipe.free(array)
        pipe.free(out)
    return alone


@pytest.mark.parametrize(("chain", "length"), [(LINE_JOB, 128), ("rfft | slice 1::3 | abs", 512), (BAND_JOB, 128)])
def test_a_jobs_bits_do_not_depend_on_its_company(pipe, chain, length):
    arrays = [fringes(1 + 7 * i % 45, length) + np.float32(i) for i in range(JOBS)]
    jobs = [(chain, array, 1, {}) if i % 3 else (chain, array.T.copy(), 0, {}) for i, array in enumerate(arrays)]
    assert_same_together_as_alone(pipe, jobs)


def test_a_nan_stays_in_its_own_row(pipe):
    arrays = [fringes(5, 128).copy() for _ in range(JOBS)]
    for array in arrays[::2]:
        array[2, 17] = np.nan
    results = assert_same_together_as_alone(pipe, [(LINE_JOB, array, 1, {}) for array in arrays])
    assert [np.isnan(result).any(axis=1).sum() for result in results] == [1, 0] * (JOBS // 2)


def test_each_job_keeps_its_own_plan_and_operand(pipe):
    chains = "rfft | mul @gain | power", LINE_JOB, "rfft | mul @gain | power", "detrend"
    jobs = [
        (chain, fringes(9, 64), 1, {"gain": noise((33,), "c8", seed=i)} if "@" in chain else {})
        for i, chain in enumerate(chains * (JOBS // len(chains)))
    ]
    assert_same_together_as_alone(pipe, jobs)


@pytest.mark.parametrize("route", ["socket", "shared"])
def test_a_row_has_the_same_bits_in_a_small_chunk_as_in_a_large_one(pipe, route):
    rows = fringes(2000, 128)
    whole, pieces = (check(pipe, LINE_JOB, rows, route=route, chunk_rows=most) for most in (0, 37))
    assert pieces.data.tobytes() == whole.data.tobytes()


def test_chunks_that_wait_together_share_a_launch_and_have_no_copies(tmp_path):
    trace = tmp_path / "trace.json"
    with Daemon("--device", "cuda", "--trace", trace, cuda_streams=1) as daemon, Connection(daemon.address) as pipe:
        check(pipe, LINE_JOB, fringes(2000, 128), route="shared", chunk_rows=10)
    stages = [event for event in json.loads(trace.read_text())["traceEvents"] if event["ph"] == "X"]
    assert [event["name"] for event in stages] == ["compute"] * 200
    assert max(Counter(event["ts"] for event in stages).values()) > 1
