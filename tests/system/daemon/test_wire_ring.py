"""Jobs with a ring, and with a digest, spoken by hand."""

import numpy as np
import pytest

from support.exchanges import ROWS, check_works, expect_status, job, place, share, wait_until_all_is_back
from support.wire import Request, frame, greet

SIZE = 2 * ROWS.nbytes
RING = place(0, SIZE)


@pytest.fixture
def client(client):
    client.memory = np.frombuffer(share(client, 7, SIZE), "f4").reshape(2, *ROWS.shape)
    return client


def test_one_slot_serves_every_frame(start_daemon, device):
    daemon = start_daemon("--device", device)
    with greet(daemon.address) as client:
        memory = np.frombuffer(share(client, 7, SIZE), "f4").reshape(2, *ROWS.shape)
        client.send(2, job=job(ring=RING))
        client.expect(2, "acceptance")
        for first in 0, 20:
            memory[0, :20] = ROWS[first : first + 20]
            client.send(2, data={"first": first, "count": 20, "offsets": [0, ROWS.nbytes]})
            reply, payload = client.receive()
            assert (reply.result.first, reply.result.count, payload) == (first, 20, b"")
            assert np.array_equal(memory[1, :20], np.abs(ROWS[first : first + 20])) and not memory[1, 20:].any()
        expect_status(client, 2, "OK")
    wait_until_all_is_back(daemon)


@pytest.mark.parametrize(
    ("ring", "offsets", "payload", "cause"),
    [
        (None, [0, ROWS.nbytes], b"", "has no ring"),
        (RING, [], ROWS.tobytes(), "has a payload"),
        (RING, [0], b"", "has 1 offsets, but needs 2"),
        (RING, [0, ROWS.nbytes - 16], b"", "at offset 2544"),
        (RING, [0, ROWS.nbytes + 16], b"", "at offset 2576"),
        (RING, [2**64 - 16, ROWS.nbytes], b"", f"at offset {2**64 - 16}"),
        (RING, [4, ROWS.nbytes], b"", "at offset 4 "),
    ],
    ids=["no ring", "payload", "too few", "overlap", "past the end", "overflow", "unaligned"],
)
def test_a_bad_frame_ends_its_job(client, ring, offsets, payload, cause):
    client.send(2, job=job(ring=ring))
    client.send(2, payload, data={"count": len(ROWS), "offsets": offsets})
    client.expect(2, "acceptance")
    expect_status(client, 2, "PROTOCOL", cause)
    check_works(client)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"ring": place(16, SIZE)}, "passes the end of its region"),
        ({"ring": place(4, 16)}, "not a multiple"),
        ({"ring": RING, "input_place": place(0)}, "takes no place"),
    ],
)
def test_a_bad_ring_is_refused(client, fields, cause):
    client.send(2, job=job(**fields))
    expect_status(client, 2, "INVALID", cause)


def test_only_so_many_frames_may_wait(client):
    """They are read in one go, so that no result leaves in between."""
    client.send(2, job=job((100, 16), "escape c=0 limit=100000", ring=RING))
    client.expect(2, "acceptance")
    rows = ({"first": first, "count": 1, "offsets": [0, ROWS.nbytes]} for first in range(100))
    client.socket.sendall(b"".join(frame(Request(id=2, data=each)) for each in rows))
    expect_status(client, 2, "LIMIT", "at most 64 data frames")


def test_a_job_with_another_digest_is_refused_before_it_writes(client):
    client.send(2, job=job(explain=True))
    digest = client.expect(2, "acceptance").digest
    expect_status(client, 2, "OK")
    client.memory[0] = ROWS
    in_place = {"input_place": place(0), "result_place": place(0), "digest": digest}
    client.send(3, job=job(chain="mul 2", **in_place))
    expect_status(client, 3, "INVALID", "a preset has changed")
    client.send(4, job=job(**in_place))
    client.expect(4, "acceptance")
    expect_status(client, 4, "OK")
    assert np.array_equal(client.memory[0], np.abs(ROWS))
