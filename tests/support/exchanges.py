"""Steps and checks that the hand-spoken tests of the daemon share."""

import os
import time

import numpy as np
import pytest

from support.wire import code_of, greet, memfd

ROWS = np.random.default_rng(1).normal(size=(40, 16)).astype("f4")


def job(shape=ROWS.shape, chain="abs", **fields):
    return {"chain": chain, "input": {"type": "TYPE_F32", "shape": shape}, "axis": -1} | fields


def send_rows(client, id, first, count, rows=ROWS):
    client.send(id, rows[first : first + count].tobytes(), data={"first": first, "count": count})


def expect_rows(client, id, first, count, rows=ROWS):
    reply, payload = client.receive()
    assert (reply.id, reply.result.first, reply.result.count) == (id, first, count), reply
    assert payload == np.abs(rows[first : first + count]).tobytes()


def expect_status(client, id, code, cause=""):
    status = client.expect(id, "status")
    assert code_of(status) == code, status
    assert cause in status.message
    assert status.retry == (code in ("BUSY", "UNAVAILABLE"))
    return status


def expect_farewell(client, code, cause):
    expect_status(client, 0, code, cause)
    with pytest.raises((EOFError, ConnectionResetError)):
        client.receive()


def check_works(client, id=999):
    client.send(id, job=job())
    send_rows(client, id, 0, len(ROWS))
    client.expect(id, "acceptance")
    expect_rows(client, id, 0, len(ROWS))
    expect_status(client, id, "OK")


def wait_until(daemon, condition):
    """Returns the first report that meets the condition."""
    deadline = time.monotonic() + 60
    with greet(daemon.address) as observer:
        while True:
            observer.send(2, report={})
            report = observer.expect(2, "report")
            if condition(report):
                return report
            assert time.monotonic() < deadline, report
            time.sleep(0.005)


def wait_until_all_is_back(daemon):
    def held(report):
        return report.jobs_running or report.pool_used_bytes or report.region_bytes or report.operand_bytes

    wait_until(daemon, lambda report: report.connections == 1 and not held(report))


def share(client, number, size):
    descriptor, memory = memfd(size)
    client.send(500, descriptors=[descriptor], share={"number": number})
    os.close(descriptor)
    expect_status(client, 500, "OK")
    return memory


def place(offset, size=ROWS.nbytes, region=7):
    return {"region": region, "offset": offset, "size": size}
