"""Sends jobs over HTTP. Every answer is held to the OpenAPI file as it is read."""

import functools
import http.client
import io
import json
import socket
import subprocess
from urllib.parse import urlencode

import numpy as np
import yaml

from support.files import npy
from support.programs import ROOT, TIMEOUT_S, environment

HTTP = ("--listen", "http:127.0.0.1:0")
GENERAL_HEADERS = {"date", "connection", "content-length", "content-type", "cache-control"}


@functools.cache
def openapi():
    return yaml.safe_load((ROOT / "proto/openapi.yaml").read_text())


def _validate(value, schema):
    import jsonschema  # here, so that a host without it loses only the tests that come this far

    jsonschema.Draft202012Validator(schema | {"components": openapi()["components"]}).validate(value)


class Answer:
    def __init__(self, response, path="/v1/run", method="POST"):
        with response:
            self.status, self.headers, self.body = response.status, response.headers, response.read()
        operation = openapi()["paths"].get(path, {}).get(method.lower())
        if operation:
            self._check(operation["responses"][str(self.status)])
        else:
            _validate(self.json(), {"$ref": "#/components/schemas/Error"})

    def _check(self, described):
        content = described["content"][self.headers.get_content_type()]
        if self.headers.get_content_type() == "application/json":
            _validate(self.json(), content["schema"])
        headers = described.get("headers", {})
        assert {name.lower() for name in self.headers} <= GENERAL_HEADERS | {name.lower() for name in headers}
        for name, header in headers.items():
            if header.get("required") or name in self.headers:
                is_number = header["schema"].get("type") in ("number", "integer")
                assert name in self.headers
                _validate(json.loads(self.headers[name]) if is_number else self.headers[name], header["schema"])

    def json(self):
        return json.loads(self.body)

    def array(self):
        assert self.status == 200, self.body
        return np.load(io.BytesIO(self.body))

    def expect(self, status, code, cause):
        assert self.status == status, self.body[:300]
        error = self.json()
        assert (error["code"], error["retry"]) == (code, status == 503)
        assert cause in error["message"]


def target(chain, **parameters):
    return "/v1/run?" + urlencode({"chain": chain} | parameters)


FORM = {"Content-Type": 'multipart/form-data; boundary="a b"'}


def form(*parts):
    """The body that goes with FORM, from pairs of a name and an array."""
    head = '--a b\r\ncontent-disposition: form-data; filename="x; name=y"; name="{}"\r\n\r\n'
    return b"".join(head.format(name).encode() + npy(array) + b"\r\n" for name, array in parts) + b"--a b--\r\n"


def port_of(daemon):
    return int(daemon.listening_on("http").rsplit(":", 1)[1])


def connect(daemon):
    return http.client.HTTPConnection("127.0.0.1", port_of(daemon), timeout=TIMEOUT_S)


def ask(connection, path, body=None, headers=None, method="POST"):
    """A body that is a list is sent chunked."""
    connection.request(method, path, iter(body) if isinstance(body, list) else body, headers or {})
    return Answer(connection.getresponse(), path.partition("?")[0], method)


def post(daemon, *arguments, **options):
    connection = connect(daemon)
    try:
        return ask(connection, *arguments, **options)
    finally:
        connection.close()


def begin(daemon, path, length, first_bytes=b"", headers=None):
    """A socket on which a request has been begun. With no length, its body is chunked."""
    headers = (headers or {}) | ({"Transfer-Encoding": "chunked"} if length is None else {"Content-Length": length})
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    client = socket.create_connection(("127.0.0.1", port_of(daemon)), timeout=TIMEOUT_S)
    client.sendall(f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{lines}\r\n".encode() + first_bytes)
    return client


def answer_on(client):
    response = http.client.HTTPResponse(client)
    response.begin()
    return Answer(response)


def curl(*arguments, **options):
    command = ["curl", "-q", "-sS", "--noproxy", "*", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, env=environment(), timeout=TIMEOUT_S, **options)
