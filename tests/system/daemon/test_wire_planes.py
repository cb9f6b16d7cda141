"""Planes on the wire and over HTTP."""

import numpy as np
import pytest

from support import web, wire
from support.files import npy
from support.plane_jobs import LAYOUTS, ORDERED_JOBS, PLANE_JOBS, SHAPE, frames_of, whole_numbers
from support.programs import Daemon

pytestmark = pytest.mark.engine

ARRAY = whole_numbers(SHAPE)
INPUT = {"type": "TYPE_F32", "shape": SHAPE}


@pytest.fixture(scope="module")
def served():
    with Daemon(*web.HTTP) as daemon:
        yield daemon


def test_planes_that_lie_apart_travel_whole(daemon):
    with wire.greet(daemon.address, version=2) as client:
        client.send(2, job={"chain": "max", "input": INPUT, "planes": True, "down_axis": 3, "axis": 1})
        acceptance = client.expect(2, "acceptance")
        assert (acceptance.planes, acceptance.result.array.shape, acceptance.result.length) == (True, [3, 6, 5], 6)
        planes = ARRAY.swapaxes(1, 2)
        client.send(2, planes.tobytes(), data={"first": 0, "count": 15})
        assert client.receive()[1] == planes.max(2).tobytes()
        assert wire.code_of(client.expect(2, "status")) == "OK"

        client.send(3, job={"chain": "max", "input": INPUT, "planes": True, "axis": 2, "input_place": {"region": 1}})
        assert "takes no place" in client.expect(3, "status").message


@pytest.mark.parametrize(("chain", "axis"), [("fft2", 3), ("fft2", -1), ("frames 2", 0), ("total | frames 2", 3)])
def test_a_client_of_the_first_release_is_refused_planes_and_works_on(daemon, chain, axis):
    with wire.greet(daemon.address, version=1) as client:
        client.send(2, job={"chain": chain, "input": INPUT, "axis": axis})
        status = client.expect(2, "status")
        assert wire.code_of(status) == "INVALID"
        assert "this client is too old" in status.message

        client.send(3, job={"chain": "total", "input": INPUT, "axis": axis, "explain": True})
        assert not client.expect(3, "acceptance").steps[0].is_total


@pytest.mark.parametrize(("axes", "order"), LAYOUTS)
def test_any_two_axes_over_http(served, axes, order):
    array, connection = np.asarray(ARRAY, order=order), web.connect(served)
    for job in PLANE_JOBS + ORDERED_JOBS:
        path = web.target(job.chain, axis="{},{}".format(*axes))
        operands = job.operands(SHAPE, axes, "F")
        if operands:
            answer = web.ask(connection, path, web.form(("input", array), *operands.items()), web.FORM)
        else:
            answer = web.ask(connection, path, npy(array))
        job.check(answer.array(), array, axes)
    connection.close()


def test_headers_give_both_axes_coordinates(served):
    answer = web.post(served, web.target("coords start=1,2 step=3,4 | transpose"), npy(ARRAY))
    assert np.array_equal(answer.array(), ARRAY.swapaxes(2, 3))
    names = "Start", "Step", "Down-Start", "Down-Step"
    assert [answer.headers[f"Rowpipe-{name}"] for name in names] == ["1", "3", "2", "4"]

    answer = web.post(served, web.target("frames 2 hop=1", axis=1), npy(np.asfortranarray(ARRAY)))
    assert np.array_equal(answer.array(), frames_of(ARRAY, 1, 2, 1))
    assert "Rowpipe-Down-Step" not in web.post(served, web.target("mean", axis="1,2"), npy(ARRAY)).headers


def test_a_header_gives_the_distance_between_slices(served):
    views = npy(np.ones((6, 3, 8), "f4"))
    assert web.post(served, web.target("fbp center=3.5 pixel=0.25"), views).headers["Rowpipe-Slice-Step"] == "0.25"
    assert "Rowpipe-Slice-Step" not in web.post(served, web.target("transpose"), views).headers


@pytest.mark.parametrize(
    ("axis", "cause"),
    [("1,", "two with a comma"), (",1", "two with a comma"), ("0,1,2", "two with a comma"), ("3,-1", "two different")],
)
def test_bad_pairs_of_axes(served, axis, cause):
    web.post(served, web.target("mean", axis=axis), npy(ARRAY)).expect(400, "invalid", cause)
