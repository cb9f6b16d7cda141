"""Volumes on a daemon that others use too, and the notes on a scan whose centre is given."""

import io
import subprocess
import time

import numpy as np
import pytest

from support import web
from support.accuracy import Expected
from support.exchanges import check_works, job, wait_until_all_is_back
from support.files import npy
from support.library import Code, Connection, RowpipeError
from support.marks import needs_gpu
from support.phantoms import generated, project
from support.probes import metrics
from support.programs import BUILD
from support.signals import noise
from support.wire import greet

VIEWS = noise((20, 40, 24))
WIDE = "fbp center=11 size=256"  # a volume of 10 MiB
NARROW = "fbp center=11 size=64"  # and one of 640 KiB


def mistakes(notes):
    return [word for note in notes for word in ("counts", "opposite direction") if word in note]


def fan(columns, arc, count=180):
    """Its step, but for the arc, and its sinogram."""
    geometry = {"sod": 2 * columns, "sdd": 2 * columns, "center": 0.47 * columns}
    step = "fdk size=8 " + " ".join(f"{key}={value}" for key, value in geometry.items())
    return step, project(generated(columns), np.arange(count) * arc / count, 1, columns, **geometry).astype("f4")


@pytest.mark.parametrize(("columns", "arc"), [(96, 360), (96, -230), (700, -360), (700, 230)])
def test_a_given_centre_gets_the_notes_from_one_read(pipe, columns, arc):
    step, views = fan(columns, arc)
    right, wrong = (pipe.run(f"{step} arc={given}", views) for given in (arc, -arc))
    assert (right.notes, mistakes(wrong.notes), wrong.input_reads) == ([], ["opposite direction"], 1)
    counts = 4000 * np.exp(-views)
    counts[:, 0, 40] = np.nan
    assert mistakes(pipe.run(f"{step} arc={arc} | render", counts).notes) == ["counts"]


@pytest.mark.parametrize("shift", [-20, -3, 1.5, 3, 20])
@pytest.mark.parametrize("arc", [360, 240])
def test_a_wrong_centre_is_not_taken_for_a_wrong_direction(pipe, arc, shift):
    views = fan(96, arc)[1]
    assert pipe.run(f"fdk sod=192 sdd=192 size=8 arc={arc} center={0.47 * 96 + shift}", views).notes == []


@pytest.mark.parametrize("center", ["23.5", "auto"])
def test_a_note_comes_once_from_slabs(start_daemon, center):
    counts = np.exp(-project(generated(48), np.arange(60) * 3, 40, 48)).astype("f4")
    with Connection(start_daemon(limits_volumes="4MiB").address) as pipe:
        result = pipe.run(f"fbp size=200 center={center}", counts)
    assert result.input_reads > 1
    assert mistakes(result.notes) == ["counts"]


def test_a_note_on_the_views_over_http(start_daemon):
    step, views = fan(96, 360)
    reply = web.post(start_daemon(*web.HTTP), web.target(f"{step} arc=-360"), npy(views))
    assert "opposite direction" in reply.headers["Rowpipe-Note"]


def test_a_volume_waits_for_room_until_its_deadline_or_a_cancel(start_daemon):
    daemon = start_daemon(limits_volumes="20MiB")
    with greet(daemon.address, version=2) as other, Connection(daemon.address) as pipe:
        other.send(2, job=job(VIEWS.shape, WIDE))
        other.expect(2, "acceptance")
        with pytest.raises(RowpipeError, match="beside other jobs'") as expiry:
            pipe.run(WIDE, VIEWS, deadline_ms=150)
        assert expiry.value.code == Code.EXPIRED

        before = pipe.retries()
        waiting, unwanted = pipe.submit(WIDE, VIEWS), pipe.submit(WIDE, VIEWS)
        while pipe.retries() < before + 10:  # more than both could have for any other cause
            assert not waiting.poll(10)
        unwanted.cancel()
        with pytest.raises(RowpipeError, match="cancelled"):
            unwanted.wait()
        other.send(2, cancel={})
        Expected(WIDE, VIEWS).check(waiting.wait().data)


def test_a_pipe_that_feeds_a_volume_may_pause(start_daemon):
    views, chain = noise((40, 30, 64)), "fbp center=30"  # more than a pipe holds
    line = [BUILD / "rowpipe", "run", chain, "-", "-o", "-", "--connect", start_daemon(limits_stall=0.1).address]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(npy(views)[:-5])
        time.sleep(0.4)
        made = process.communicate(npy(views)[-5:])[0]
    assert process.returncode == 0
    Expected(chain, views).check(np.load(io.BytesIO(made)))


def stream_with_pauses(address, pause, may_pause=True):
    """It pauses before its last view, and at its first slices."""
    pieces = []

    def read(first, rows, piece):
        if first + rows == len(VIEWS):
            pause()
        piece[:] = VIEWS[first : first + rows].ravel()

    def write(first, rows, piece):
        if not first:
            pause()
        pieces.append(piece.reshape(rows, 64, 64).copy())

    with Connection(address) as pipe:
        pipe.stream(NARROW, VIEWS.shape, "f4", read, write, (1, 2), may_pause=may_pause, chunk_rows=4)
    return np.concatenate(pieces)


def test_a_stream_that_makes_a_volume_may_pause_if_it_says_so(start_daemon):
    daemon = start_daemon(limits_stall=0.05)
    Expected(NARROW, VIEWS).check(stream_with_pauses(daemon.address, lambda: time.sleep(0.25)))
    with pytest.raises(RowpipeError, match=r"limits\.stall"):
        stream_with_pauses(daemon.address, lambda: daemon.wait_for_log("limits.stall"), may_pause=False)


def test_a_paused_volume_makes_way_for_one_that_lacks_room(start_daemon):
    address, made = start_daemon(limits_stall=0.2, limits_volumes="1MiB").address, []
    with Connection(address) as other, pytest.raises(RowpipeError, match=r"limits\.stall"):
        stream_with_pauses(address, lambda: made.append(other.run(NARROW, VIEWS)))
    Expected(NARROW, VIEWS).check(made[0].data)


@needs_gpu
def test_a_fold_on_the_gpu_lets_others_pass_and_frees_its_memory_when_cancelled(start_daemon):
    """The job has 1e11 updates in each of 16 slices, and three such volumes would pass the budget."""
    daemon = start_daemon("--device", "cuda", *web.HTTP, cuda_memory="192MiB")
    views, chain = np.zeros((100_000, 16, 8), "f4"), "fbp center=4 size=1024 voxel=0.008 slices=:16"
    with Connection(daemon.address) as pipe, greet(daemon.address) as other:
        for turn in range(3):
            long_job = pipe.submit(chain, views)
            before = metrics(daemon)["rowpipe_chunks_total"]
            while metrics(daemon)["rowpipe_chunks_total"] < before + 4:
                assert not long_job.poll(1)
            assert metrics(daemon)["rowpipe_volume_bytes"] >= 64 << 20
            check_works(other, 2 + turn)
            assert not long_job.poll()
            long_job.cancel()
            with pytest.raises(RowpipeError, match="cancelled"):
                long_job.wait()
            assert metrics(daemon)["rowpipe_volume_bytes"] == 0
        assert pipe.retries() == 0
    wait_until_all_is_back(daemon)
