"""Each default limit refuses by name, from the request alone: the daemon has no memory to spare, nor time to work."""

import contextlib
import os
import resource
from pathlib import Path

import pytest

from support.exchanges import expect_farewell, expect_status, job, share
from support.wire import PREFIX, Peer, dial, greet, memfd

pytestmark = pytest.mark.large  # a sanitizer cannot live under the cap


def cap(daemon, spare_bytes):
    """Past either cap, allocations fail or the kernel kills it, and the test with it."""
    ticks = sum(map(int, Path(f"/proc/{daemon.pid}/stat").read_text().split()[13:15]))
    seconds = ticks // os.sysconf("SC_CLK_TCK") + 3
    memory = daemon.memory_bytes("VmData") + spare_bytes
    resource.prlimit(daemon.pid, resource.RLIMIT_CPU, (seconds, seconds))
    resource.prlimit(daemon.pid, resource.RLIMIT_DATA, (memory, memory))
    return daemon


def table(size):
    return [{"name": "t", "array": {"type": "TYPE_F32", "shape": (size // 4,)}}]


@pytest.mark.parametrize(
    ("request_", "limit"),
    [
        (job((2**20, 2**30)), "engine.overflow allows"),
        (job(chain=f"rfft n={2**40}"), "engine.overflow allows"),
        (job((2,) * 9), "limits.dimensions is 8"),
        (job(chain="dc|" * 5000 + "dc"), "limits.steps is 64"),
        (job(chain="dc" + " " * 60000), "limits.chain is 16384"),
        (job(chain="lut @t", operands=table(2**28 + 4)), "limits.operands is 256 MiB"),
        (job(chain="stencil 1" + ",1" * 5000), "limits.taps is 64"),
        (job(chain=f"escape c=0 limit={2**28 + 1}"), "limits.escape is 4294967296"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_job(start_daemon, request_, limit):
    with greet(cap(start_daemon(), 2**24).address) as client:
        client.send(2, job=request_)
        expect_status(client, 2, "LIMIT", limit)


def test_a_message(start_daemon):
    with greet(cap(start_daemon(), 2**24).address) as client:
        client.socket.sendall(PREFIX.pack(b"RPIP", 2**32 - 1, 2**63))
        expect_farewell(client, "LIMIT", "limits.message is 65536")


def test_jobs_in_flight(start_daemon):
    with greet(cap(start_daemon(), 2**26).address) as client:
        for id in range(2, 258):
            client.send(id, job=job((2**40, 16)))
            client.expect(id, "acceptance")
        client.send(258, job=job())
        expect_status(client, 258, "BUSY", "limits.jobs is 256")


def test_all_operands(start_daemon):
    daemon = cap(start_daemon(), 2**30 + 2**26)
    with greet(daemon.address) as client:
        for id in range(2, 7):
            client.send(id, job=job(chain="lut @t", operands=table(2**28)))
        for id in range(2, 6):
            client.expect(id, "acceptance")
        expect_status(client, 6, "BUSY", "limits.operand_memory is 1 GiB")
        assert daemon.memory_bytes() < 2**26


def test_regions(start_daemon):
    with greet(cap(start_daemon(), 2**26).address) as client:
        for number in range(64):
            share(client, number, 4096)
        descriptor, _ = memfd(4096)
        client.send(2, descriptors=[descriptor], share={"number": 64})
        os.close(descriptor)
        expect_status(client, 2, "LIMIT", "limits.regions is 64")


def test_connections(start_daemon):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4096), most))
    daemon = cap(start_daemon(), 2**27)
    with contextlib.ExitStack() as stack:
        for _ in range(1024):
            stack.enter_context(greet(daemon.address))
        with Peer(dial(daemon.address)) as another:
            expect_farewell(another, "BUSY", "limits.connections is 1024")
