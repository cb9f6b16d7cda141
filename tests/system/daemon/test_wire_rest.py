"""Steps after `total` on the wire: for a client of either version, and in a job that runs in ranges."""

import numpy as np
import pytest

from support.signals import noise
from support.wire import code_of, greet

pytestmark = pytest.mark.engine

ROWS = noise((6, 5))
INPUT = {"type": "TYPE_F32", "shape": ROWS.shape}
TOTAL = {"type": "TYPE_F64", "shape": [5]}
JOB = {"chain": "total mean | max", "input": INPUT, "axis": -1}


def run(client, job, rows, first=0):
    """The acceptance and the result's payload."""
    client.send(2, job=job)
    acceptance = client.expect(2, "acceptance")
    client.send(2, rows.tobytes(), data={"first": first, "count": len(rows)})
    _, payload = client.receive()
    assert code_of(client.expect(2, "status")) == "OK"
    return acceptance, payload


def refusal(client, job):
    client.send(2, job=job)
    status = client.expect(2, "status")
    assert code_of(status) == "INVALID"
    return status.message


@pytest.mark.parametrize("version", [1, 2])
def test_a_whole_job_runs_for_either_version(daemon, version):
    with greet(daemon.address, version=version) as client:
        acceptance, payload = run(client, JOB, ROWS)
    assert np.frombuffer(payload, "f4") == pytest.approx([ROWS.mean(0).max()])
    assert (acceptance.HasField("total_row"), acceptance.row_order_matters) == (version == 2, version == 1)


@pytest.mark.parametrize(
    "changes",
    [
        {"partial": True},
        {"rows": {"first": 1, "count": 2}},
        {"chain": "total | add @b", "input": INPUT | {"shape": [0, 5]}, "operands": [{"name": "b", "array": TOTAL}]},
    ],
)
def test_version_1_is_refused_what_it_would_get_wrong(daemon, changes):
    with greet(daemon.address) as client:
        assert "this client is too old" in refusal(client, JOB | changes)


def test_ranges_stop_at_the_total_and_one_more_job_goes_on_from_it(daemon):
    with greet(daemon.address, version=2) as client:
        sums = np.zeros(5)
        for first in (0, 3):
            ranged = JOB | {"partial": True, "rows": {"first": first, "count": 3}}
            part, payload = run(client, ranged, ROWS[first : first + 3], first)
            sums += np.frombuffer(payload)
        rest, payload = run(client, JOB | {"input": TOTAL, "origin": {"input": INPUT, "axis": 1}}, sums[None] / 6)
    assert np.frombuffer(payload, "f4") == pytest.approx([ROWS.mean(0).max()])
    assert (rest.digest, rest.total) == (part.digest, 0)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"chain": "total"}, "no step of its chain follows a total"),
        ({"input": INPUT}, "is f64 (5), but its input is f32 (6, 5)"),
        ({"origin": {"input": INPUT, "axis": 2}}, "axis"),
        ({"origin": {"axis": 0}}, "origin's type"),
    ],
)
def test_an_origin_must_fit_its_job(daemon, changes, cause):
    with greet(daemon.address, version=2) as client:
        assert cause in refusal(client, JOB | {"input": TOTAL, "origin": {"input": INPUT, "axis": 1}} | changes)
