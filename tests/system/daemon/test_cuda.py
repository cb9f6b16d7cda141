"""What the CUDA device promises beyond right numbers: its budget, its staging, its stamps and its rest."""

import contextlib
import json
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from support.cases import BAND_JOB, LINE_JOB, check
from support.library import Code, Connection, RowpipeError
from support.marks import needs_gpu
from support.programs import Daemon
from support.signals import fringes, noise

pytestmark = needs_gpu


@contextlib.contextmanager
def gpu(*arguments, **settings):
    with Daemon("--device", "cuda", *arguments, **settings) as daemon, Connection(daemon.address) as pipe:
        yield daemon, pipe


def test_a_row_past_the_budget_fails_its_job_alone():
    with gpu(cuda_memory="64MiB") as (_, pipe):
        with pytest.raises(RowpipeError, match=r"cuda\.memory") as refusal:
            pipe.run("dc | slice :2", np.ones((1, 6_000_000), "f4"))
        assert refusal.value.code == Code.LIMIT
        check(pipe, LINE_JOB, fringes(100, 128))


def test_long_rows_take_turns_at_a_budget_that_holds_one():
    with gpu(cuda_memory="64MiB", cuda_streams=3) as (_, pipe):
        check(pipe, "linfit", noise((6, 3_000_000)), route="shared")


def test_shared_operands_count_against_the_budget_until_their_job_ends():
    rows = noise((3, 2048))
    with gpu(cuda_memory="64MiB") as (_, pipe):
        with pytest.raises(RowpipeError, match=r"cuda\.memory") as refusal:
            pipe.run("lut @table", rows, operands={"table": np.ones(10_000_000, "f4")})
        assert refusal.value.code == Code.LIMIT
        for value in range(12):
            assert (
                pipe.run("lut @table", rows, operands={"table": np.full(2_000_000, value, "f4")}).data == value
            ).all()


def test_matmul_in_several_groups_of_rows_and_pieces():
    with gpu() as (_, pipe):
        check(pipe, "matmul @m", noise((350, 1300), "c8"), operands={"m": noise((1300, 1100), "c8", seed=1)})


def test_escape_carries_on_from_launch_to_launch():
    """With c a hair past 1/4, 0 crawls out in about pi / sqrt(hair) steps."""
    hair, limit = 2.0**-36, 1_000_000
    with gpu() as (_, pipe):
        crawl, outside = pipe.run(f"escape c={0.25 + hair!r} limit={limit}", np.array([0, 3], "f8")).data
        assert (crawl, outside) == (pytest.approx(np.pi / np.sqrt(hair), abs=5), 0)
        assert pipe.run(f"escape c=0 limit={limit}", np.array([0.5, 2], "f4")).data.tolist() == [limit, 1]


@pytest.mark.parametrize("chain", [BAND_JOB, "detrend"])
def test_regions_that_are_not_pinned_are_staged(chain):
    rows = fringes(3 * 450, 128)
    with gpu(limits_pinned="4KiB") as (_, pipe):
        check(pipe, chain, rows, route="shared", chunk_rows=100)
        check(pipe, chain, np.moveaxis(rows.reshape(3, 450, 128), 2, 1), axis=1, route="shared", chunk_rows=100)


@pytest.mark.large
def test_frames_further_apart_than_a_strided_copy_can_reach():
    pixels = 2**28 + 3
    with gpu() as (_, pipe):
        frames = pipe.empty((2, pixels), "f8")
        marked = np.arange(0, pixels, 99_991)
        frames[1, marked] = marked + 1
        second = pipe.run("slice 1:", frames, axis=0, precision="f32", out=pipe.empty((1, pixels), "f4")).data[0]
        assert np.array_equal(second[marked], (marked + 1).astype("f4"))
        assert np.count_nonzero(second) == len(marked)


@pytest.mark.parametrize(
    ("chain", "stages"), [("dc | rfft", ["upload", "compute", "download"]), (LINE_JOB, ["upload", "compute"])]
)
def test_a_streams_stages_follow_one_another(tmp_path, chain, stages):
    """The fused kernel writes a fit's few columns to the host itself."""
    with gpu("--trace", tmp_path / "trace.json", cuda_streams=3) as (_, pipe):
        check(pipe, chain, fringes(6000, 128), route="shared", chunk_rows=500)
    tracks = defaultdict(list)
    for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]:
        if event["ph"] == "X":
            tracks[event["tid"]].append(event)

    assert 1 <= len(tracks) <= 3
    assert sum(map(len, tracks.values())) == len(stages) * 12
    for events in tracks.values():
        assert [event["name"] for event in events] == stages * (len(events) // len(stages))
        assert all(event["dur"] > 0 for event in events)
        assert all(earlier["ts"] < later["ts"] for earlier, later in pairwise(events))


@pytest.mark.parametrize(("chain", "length", "axis"), [(LINE_JOB, 128, 1), (LINE_JOB, 150, 1), (BAND_JOB, 128, 0)])
def test_a_job_that_its_upload_bounds_has_long_chunks_and_a_short_tail(tmp_path, chain, length, axis):
    rows = fringes(12_000, length)
    rows = rows if axis else rows.T.copy()
    with gpu("--trace", tmp_path / "trace.json", engine_chunk="256KiB") as (_, pipe):
        even, first, second = (check(pipe, chain, rows, axis, route=route) for route in ("socket", "shared", "shared"))
    assert first.data.tobytes() == second.data.tobytes() == even.data.tobytes()

    jobs = defaultdict(dict)
    for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]:
        if event["name"] == "compute":
            jobs[event["args"]["job"]][event["args"]["first_row"]] = event["args"]["rows"]
    even, first, second = ([rows for _, rows in sorted(chunks.items())] for chunks in jobs.values())
    assert first == second
    assert first[0] > 3 * even[0]
    assert first[0] > 2 * first[-1]


def test_an_idle_devices_threads_sleep():
    def run_times(pid):
        threads = [
            task for task in Path(f"/proc/{pid}/task").iterdir() if "rowpipe-cuda" in (task / "comm").read_text()
        ]
        return [(task / "stat").read_text().split()[13:15] for task in threads]

    with gpu(cuda_streams=3) as (daemon, pipe):
        check(pipe, LINE_JOB, fringes(6000, 128), chunk_rows=500)
        check(pipe, LINE_JOB, fringes(32, 128))
        time.sleep(0.1)
        before = run_times(daemon.pid)
        time.sleep(0.3)
        assert len(before) == 3 * 3 + 2  # the streams of each tier, the small chunks and the compiler
        assert run_times(daemon.pid) == before


def test_a_volume_past_the_budget_is_made_in_slabs_and_the_largest_leaves_room_for_its_chunks():
    """The volume has 20 MiB, and a chunk of its slices outgrows a stream's workspace."""
    step, views = "fdk sod=900 sdd=900 center=11 size=512", noise((3, 20, 24))
    with gpu(cuda_memory="40MiB") as (_, pipe):
        whole = check(pipe, step, views)
        assert whole.input_reads > 1
        most = max(n for n in range(1, 20) if pipe.explain(f"{step} slices=:{n}", views).input_reads == 1)
        np.testing.assert_allclose(pipe.run(f"{step} slices=:{most}", views).data, whole.data[:most], atol=1e-4)
        with pytest.raises(RowpipeError, match="voxel=") as refusal:
            pipe.run(f"{step} | render", views)
        assert refusal.value.code == Code.LIMIT


def test_a_volume_goes_on_to_later_steps_on_the_gpu():
    views = noise((70, 21, 20))
    with gpu() as (_, pipe):
        for chain in "stencil 1,2,1 | {}", "{} | stencil 1,2,1", "{} | total mean | abs", "{} | render sum":
            check(pipe, chain.format("fbp center=9"), views, chunk_rows=3)
