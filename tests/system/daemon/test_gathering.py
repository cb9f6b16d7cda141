"""A step that gathers, as the daemon runs it: on the wire, within its limits, and when something goes wrong."""

import re

import numpy as np
import pytest

from support import web
from support.accuracy import Expected
from support.exchanges import check_works, expect_status, job, wait_until_all_is_back
from support.faults import STICKY, arm
from support.files import npy
from support.library import Code, Connection, RowpipeError
from support.probes import metrics
from support.signals import noise
from support.wire import greet

pytestmark = pytest.mark.engine

CHAIN = "fbp center=11"
VIEWS = noise((150, 40, 24))  # more than two batches, and more than two units of slices
WIDE = f"{CHAIN} size=256"  # a volume of 10 MiB


@pytest.fixture(scope="module")
def volume(daemon):
    with Connection(daemon.address) as pipe:
        made = pipe.run(CHAIN, VIEWS).data
    Expected(CHAIN, VIEWS).check(made)
    return made


def replies(client, id):
    """Those before the status, with their payloads, and then that."""
    earlier = []
    while not (received := client.receive())[0].HasField("status"):
        assert received[0].id == id
        earlier.append(received)
    return earlier, received[0].status


def send_views(client, id, chunk_rows, views=VIEWS):
    for first in range(0, len(views), chunk_rows):
        some = views[first : first + chunk_rows]
        client.send(id, some.tobytes(), data={"first": first, "count": len(some)})


def begin(client, chain=WIDE):
    """Leaves the job waiting for most of its views."""
    client.send(2, job=job(VIEWS.shape, chain))
    client.expect(2, "acceptance")
    send_views(client, 2, 1, VIEWS[:1])


def volume_bytes(daemon):
    return metrics(daemon)["rowpipe_volume_bytes"]


def test_results_number_the_slices_and_progress_covers_the_job(start_daemon, volume):
    with greet(start_daemon(engine_chunk="32KiB").address, version=2) as client:
        client.send(2, job=job(VIEWS.shape, CHAIN))
        acceptance = client.expect(2, "acceptance")
        assert (acceptance.gathers, acceptance.result.stacked, acceptance.result.array.shape) == (
            True,
            40,
            [40, 24, 24],
        )
        send_views(client, 2, acceptance.chunk_rows)
        earlier, status = replies(client, 2)
    assert status.message == ""
    results = [(reply.result, payload) for reply, payload in earlier if reply.HasField("result")]
    assert [rows.first for rows, _ in results] == [0, *np.cumsum([rows.count for rows, _ in results[:-1]])]
    assert len(results) > 1
    assert b"".join(payload for _, payload in results) == volume.tobytes()
    done = [reply.progress.done for reply, _ in earlier if reply.HasField("progress")]
    assert done == sorted(done)
    assert done[0] < 0.2 < 0.99 < done[-1] <= 1


def test_a_slab_is_those_slices_of_the_volume(daemon, volume):
    with greet(daemon.address, version=2) as client:
        for id, (first, count) in enumerate([(0, 7), (7, 7), (7, 33)], 2):
            client.send(id, job=job(VIEWS.shape, CHAIN, slab={"first": first, "count": count}))
            send_views(client, id, client.expect(id, "acceptance").chunk_rows)
            slab = np.frombuffer(b"".join(payload for _, payload in replies(client, id)[0]), "f4")
            np.testing.assert_allclose(slab.reshape(-1, 24, 24), volume[first : first + count], atol=1e-5)


@pytest.mark.parametrize(
    ("chain", "fields", "code", "cause"),
    [
        (CHAIN, {"rows": {"first": 0, "count": 9}}, "INVALID", "fbp needs all the planes in one job"),
        (f"{CHAIN} | total", {"partial": True}, "INVALID", "fbp needs all the planes in one job"),
        (CHAIN, {"slab": {"first": 39, "count": 2}}, "INVALID", "makes 40 slices"),
        ("abs", {"slab": {"first": 0, "count": 2}}, "INVALID", "makes no volume"),
        (f"total | {CHAIN}", {}, "INVALID", "needs a stack of planes"),
        (" | ".join([CHAIN] * 4), {}, "LIMIT", "the most is 3 times"),
    ],
)
def test_a_refusal(daemon, chain, fields, code, cause):
    with greet(daemon.address, version=2) as client:
        client.send(2, job=job(VIEWS.shape, chain, **fields))
        expect_status(client, 2, code, cause)
        check_works(client)


@pytest.mark.parametrize("shape", [VIEWS.shape, (150, 24)])
def test_a_client_of_the_first_release_is_refused(daemon, shape):
    with greet(daemon.address, version=1) as client:
        client.send(2, job=job(shape, CHAIN))
        expect_status(client, 2, "INVALID", "this client is too old")


@pytest.mark.parametrize("limit", [{"limits_volumes": "6MiB"}, {"cpu_memory": "12MiB"}], ids=str)
def test_a_volume_past_the_limit_is_told_how_many_slices_fit(start_daemon, limit):
    views = VIEWS[:8]
    with greet(start_daemon(**limit).address, version=2) as client:
        client.send(2, job=job(views.shape, WIDE))
        fitting = client.expect(2, "acceptance").fitting_slices
        assert 0 < fitting < 40
        assert f"slices=0:{fitting}" in expect_status(client, 2, "LIMIT", "limits.volumes allows").message

        client.send(3, job=job(views.shape, f"{WIDE} slices=0:{fitting + 1}", explain=True))
        assert client.expect(3, "acceptance").fitting_slices == fitting
        expect_status(client, 3, "OK")

        client.send(4, job=job(views.shape, f"{WIDE} slices=0:{fitting} | max"))
        send_views(client, 4, client.expect(4, "acceptance").chunk_rows, views)
        assert replies(client, 4)[1].message == ""


@pytest.mark.parametrize("later", ["render", "total", "stencil 1,1"])
def test_a_chain_that_needs_the_whole_volume_is_refused_naming_voxel(start_daemon, later):
    with Connection(start_daemon(limits_volumes="6MiB").address) as pipe, pytest.raises(RowpipeError) as refusal:
        pipe.run(f"{WIDE} | {later}", VIEWS)
    assert refusal.value.code == Code.LIMIT
    assert re.search(r"limits\.volumes allows 6 MiB .* all of it at once.* voxel=", str(refusal.value))


def test_a_cancel_gives_the_room_to_the_job_that_was_busy(start_daemon):
    daemon = start_daemon(*web.HTTP, limits_volumes="20MiB")
    with greet(daemon.address, version=2) as first, greet(daemon.address, version=2) as second:
        begin(first)
        assert volume_bytes(daemon) >= 40 * 256 * 256 * 4
        second.send(2, job=job(VIEWS.shape, WIDE))
        expect_status(second, 2, "BUSY", "limits.volumes allows 20 MiB")
        check_works(second)

        first.send(2, cancel={})
        assert "cancelled" in replies(first, 2)[1].message
        begin(second)
    wait_until_all_is_back(daemon)
    assert volume_bytes(daemon) == 0


def test_a_long_fold_lets_others_pass_and_stops_when_cancelled(start_daemon):
    """Left alone, it would take many minutes."""
    daemon = start_daemon(*web.HTTP, cpu_threads=1, cpu_isa="scalar")
    views = noise((20000, 1, 8))
    with Connection(daemon.address) as pipe, greet(daemon.address) as other:
        long_job = pipe.submit("fbp center=4 size=2048 voxel=0.004", views)
        while metrics(daemon)["rowpipe_chunks_total"] < 2:
            assert not long_job.poll(10)
        for id in range(2, 22):
            check_works(other, id)
        assert not long_job.poll()
        long_job.cancel()
        with pytest.raises(RowpipeError, match="cancelled"):
            long_job.wait()
    wait_until_all_is_back(daemon)
    assert volume_bytes(daemon) == 0


@pytest.mark.parametrize("repeatable", [True, False])
def test_a_restart_ends_in_the_right_volume_or_an_error(start_daemon, volume, repeatable):
    daemon = start_daemon(faulty=True)
    made, faults = np.zeros_like(volume), [STICKY]

    def read(first, rows, piece):
        if first >= 100 and faults:
            arm(daemon, faults.pop())
        piece[:] = VIEWS[first : first + rows].ravel()

    def write(first, rows, piece):
        made[first : first + rows] = piece.reshape(rows, 24, 24)

    with Connection(daemon.address) as pipe:
        arguments = CHAIN, VIEWS.shape, "f4", read, write, (1, 2)
        if repeatable:
            pipe.stream(*arguments, repeatable=True, chunk_rows=10)
            assert pipe.retries()
            assert np.array_equal(made, volume)
        else:
            with pytest.raises(RowpipeError, match="restarting"):
                pipe.stream(*arguments, chunk_rows=10)
    daemon.wait_for_log("ready on", 2)


def test_volumes_spread_over_the_devices(start_daemon):
    daemon = start_daemon("--device", "cpu,cpu", *web.HTTP, limits_volumes="20MiB")
    with greet(daemon.address, version=2) as first, greet(daemon.address, version=2) as second:
        begin(first)
        begin(second)
        assert volume_bytes(daemon) > 20 * 2**20


@pytest.mark.parametrize("order", "CF")
def test_over_http(start_daemon, volume, order):
    daemon = start_daemon(*web.HTTP, engine_chunk="32KiB")
    apart = np.asarray(VIEWS.swapaxes(0, 1), order=order)
    for array, parameters in (np.asarray(VIEWS, order=order), {}), (apart, {"axis": "0,2"}):
        made = web.post(daemon, web.target(CHAIN, **parameters), npy(array)).array()
        assert np.array_equal(made, volume)
    total = web.post(daemon, web.target(f"{CHAIN} | total"), npy(VIEWS)).array()
    np.testing.assert_allclose(total, volume.sum(0, dtype="f8"), atol=1e-5)
    sinogram = web.post(daemon, web.target(CHAIN), npy(np.asarray(VIEWS[:, 3], order=order))).array()
    np.testing.assert_allclose(sinogram, volume[3:4], atol=1e-5)
