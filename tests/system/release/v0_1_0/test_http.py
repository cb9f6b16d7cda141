"""Callers of the HTTP routes, and dashboards on the metrics."""

import http.client
import io
import json
import re
from urllib.parse import quote

import numpy as np
import pytest

from .. import today
from . import RECORDED
from .calls import OPERANDS, ROWS, STACK
from .compare import assert_same


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def request(address, method, path, body=None, headers=None):
    connection = http.client.HTTPConnection(address.removeprefix("http:"), timeout=today.PATIENCE_S)
    try:
        connection.request(method, path, body, headers or {})
        answer = connection.getresponse()
        return answer.status, answer.headers, answer.read()
    finally:
        connection.close()


@pytest.fixture
def post(addresses):
    def post(query, body, headers=None):
        status, headers, body = request(addresses["http"], "POST", f"/v1/run?{query}", body, headers)
        assert (status, headers["Content-Type"]) == (200, "application/x-npy"), body
        return headers, np.load(io.BytesIO(body))

    return post


def test_a_job_and_its_headers(post):
    headers, result = post(f"chain={quote('coords step=0.5 | rfft | slice 1:')}", npy(ROWS))
    assert_same(result, np.fft.rfft(ROWS)[:, 1:])
    assert (float(headers["Rowpipe-Start"]), float(headers["Rowpipe-Step"])) == (0.125, 0.125)
    assert headers["Rowpipe-Device"].startswith("cpu")
    stages = re.findall(r"(\w+);dur=[0-9.]+", headers["Server-Timing"])
    assert stages == ["total", "queue", "upload", "compute", "download"]
    assert post("chain=dc|linfit", npy(ROWS))[0]["Rowpipe-Columns"] == "slope, intercept, rms"


def test_parameters_and_order(post):
    _, result = post("chain=mul+2&axis=0&precision=f64", npy(np.asfortranarray(STACK)))
    assert_same(result, 2.0 * STACK)
    assert np.isfortran(result)
    assert_same(post("chain=map%20x+1%2B1&precision=f32", npy(ROWS))[1], (ROWS + 2).astype(np.float32))
    assert_same(post("chain=stencil+2,1", iter([npy(ROWS[:1])]))[1], 2 * ROWS[:1])  # in chunked encoding


def test_operands_in_a_form(post):
    parts = [
        b'--cut\r\nContent-Disposition: form-data; name="%s"; filename="a.npy"\r\n\r\n%s\r\n' % (name, npy(array))
        for name, array in [(b"input", ROWS), (b"dark", OPERANDS["row"])]
    ]
    form = {"Content-Type": "multipart/form-data; boundary=cut"}
    assert_same(post("chain=sub+@dark", b"".join(parts) + b"--cut--\r\n", form)[1], ROWS - OPERANDS["row"])


@pytest.mark.parametrize(
    ("method", "path", "headers", "status", "code"),
    [
        ("POST", "/v1/run?chain=dc&axis=x", {}, 400, "invalid"),
        ("GET", "/v1/ops", {"Sec-Fetch-Site": "cross-site"}, 403, "denied"),
        ("GET", "/v1/nothing", {}, 404, "invalid"),
        ("GET", "/v1/run", {}, 405, "invalid"),
        ("POST", "/v1/run?chain=dc", {"Content-Length": str(1 << 40)}, 413, "limit"),
        ("POST", "/v1/run?chain=dc", {"Content-Encoding": "gzip"}, 415, "invalid"),
    ],
)
def test_an_error_keeps_its_status_and_its_keys(addresses, method, path, headers, status, code):
    answered, _, body = request(addresses["http"], method, path, None, headers)
    error = json.loads(body)
    assert error.keys() == {"code", "message", "retry"}  # the release's schema allows no others
    assert (answered, error["code"], error["retry"]) == (status, code, False)


def test_the_catalogue(addresses):
    catalogue = json.loads(request(addresses["http"], "GET", "/v1/ops")[2])
    operations = {operation["name"]: operation for operation in catalogue["operations"]}
    assert operations["rfft"].keys() >= {"name", "usage", "takes", "summary", "help"}
    assert ("spectrum", "dc | rfft | abs") in {(preset["name"], preset["chain"]) for preset in catalogue["presets"]}


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/metrics", "/v1/ops"])
def test_a_page_answers_get_and_head(addresses, path):
    assert [request(addresses["http"], method, path)[0] for method in ("GET", "HEAD")] == [200, 200]


def test_every_metric_keeps_its_name_type_and_labels(addresses):
    def series(text):
        text = re.sub(r'\b(device|release)="[^"]*"', r"\1", text)
        return set(re.findall(r"(?m)^# TYPE .*|^rowpipe_\S+", text))

    now = request(addresses["http"], "GET", "/metrics")[2].decode()
    assert series((RECORDED / "metrics.txt").read_text()) - series(now) == set()
