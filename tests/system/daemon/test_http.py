"""What /v1/run and /v1/ops answer. support.web holds each answer to the OpenAPI file."""

import io
import itertools
import re
from contextlib import closing
from urllib.parse import quote

import numpy as np
import pytest

from support.accuracy import Expected
from support.cases import LINE_JOB
from support.certificates import TOKEN
from support.files import npy
from support.probes import get
from support.programs import Daemon
from support.signals import fringes
from support.web import FORM, HTTP, answer_on, ask, begin, connect, curl, form, openapi, port_of, post, target

pytestmark = pytest.mark.engine

RANDOM = np.random.default_rng(6)
ROWS = RANDOM.normal(size=(300, 16)).astype("f4")
STACK = RANDOM.normal(size=(8, 21, 13)).astype("f4")
LIMIT = 2 * 2**20


@pytest.fixture(scope="module")
def server():
    """Its chunks are small, so that every job has several."""
    with Daemon(*HTTP, engine_chunk="4KiB", http_body=LIMIT, http_result=LIMIT, presets_twice="mul 2") as daemon:
        yield daemon


def url(daemon, path):
    return f"http://127.0.0.1:{port_of(daemon)}{path}"


def test_curl_is_a_client(server, tmp_path):
    rows = fringes(3000, 128)  # past the size at which curl asks before it sends
    np.save(tmp_path / "rows.npy", rows)
    expected, address = Expected(LINE_JOB, rows), url(server, f"/v1/run?chain={quote(LINE_JOB)}&axis=1")
    whole = curl("-v", "--data-binary", "@rows.npy", address, cwd=tmp_path)
    expected.check(np.load(io.BytesIO(whole.stdout)))
    assert b"100 Continue" in whole.stderr
    piped = curl("-v", "-X", "POST", "-T", "-", address, input=npy(rows))
    assert b"chunked" in piped.stderr and piped.stdout == whole.stdout
    assert b"--data-binary" in curl("-d", "rows.npy", address).stdout


def test_curl_sends_operands_as_a_form(server, tmp_path):
    np.save(tmp_path / "stack.npy", STACK)
    np.save(tmp_path / "dark.npy", STACK[0])
    parts = "-F", "dark=@dark.npy", "-F", "input=@stack.npy"
    done = curl(*parts, url(server, target("sub @dark", axis=0)), cwd=tmp_path)
    assert np.array_equal(np.load(io.BytesIO(done.stdout)), STACK - STACK[0])


@pytest.mark.parametrize(
    "chain", ["rfft", "max", "stencil 1,2,3,4,5 origin=3", "map x+row", "total mean", "total | fft n=64"]
)
def test_any_order_byte_order_and_axis_on_one_connection(server, chain):
    with closing(connect(server)) as connection:
        connection.connect()
        first = connection.sock
        for axis in range(3):
            expected = Expected(chain, STACK, axis)
            for array in (STACK, np.asfortranarray(STACK), STACK.astype(">f4"), np.asfortranarray(STACK, ">f4")):
                expected.check(ask(connection, target(chain, axis=axis), npy(array)).array())
        assert connection.sock is first


@pytest.mark.parametrize("shape", [(2, 16), (5, 700), (67, 16)])
def test_a_halo_may_be_wider_than_a_chunk_or_the_array(server, shape):
    rows, chain = RANDOM.normal(size=shape).astype(">f4"), "stencil 1,2,3,4,5,6,7 origin=2 edge=nearest"
    Expected(chain, rows.astype("f4")).check(post(server, target(chain), npy(rows)).array())


@pytest.mark.parametrize("dtype", ["?", "u1", ">i2", ">u8", ">f2", ">c8", "c16"])
def test_types(server, dtype):
    rows = np.arange(60).reshape(5, 12).astype(dtype)
    assert np.array_equal(post(server, target("real"), npy(rows)).array(), rows.real)


def test_arrays_with_no_rows_or_one(server):
    assert post(server, target("rfft"), npy(ROWS[:0])).array().shape == (0, 9)
    assert np.array_equal(post(server, target("total"), npy(ROWS[:0])).array(), np.zeros(16))
    with_operand = form(("b", ROWS[0]), ("input", ROWS[:0]))
    assert np.array_equal(post(server, target("total | add @b"), with_operand, FORM).array(), ROWS[0])
    assert post(server, target("abs", axis=0), npy(STACK[:, :0])).array().shape == (8, 0, 13)
    assert post(server, target("max"), npy(ROWS[0])).array() == ROWS[0].max()


@pytest.mark.parametrize("axis", [0, 1])
def test_a_body_may_come_in_any_pieces(server, axis):
    body, cuts = npy(ROWS), [0, 1, 5, 9, 60, 127, 129, 131, 4225, 4226, None]
    pieces = [body[start:end] for start, end in itertools.pairwise(cuts)]
    chain = "stencil 1,-1"
    Expected(chain, ROWS, axis).check(post(server, target(chain, axis=axis), pieces).array())


@pytest.mark.parametrize("order", ["C", "F"])
def test_operands_in_any_order(server, order):
    chain = "sub @dark | mul @gain | stencil 1,2 | matmul @M"
    operands = {"M": RANDOM.normal(size=(8, 3)).astype("f4"), "gain": STACK + 1, "dark": STACK[1]}
    expected = Expected(chain, STACK, 0, **operands)
    parts = [("input", STACK), *((name, each.astype(">f4", order=order)) for name, each in operands.items())]
    expected.check(post(server, target(chain, axis=0), form(*parts), FORM).array())
    parts[0] = ("input", np.asfortranarray(STACK))
    expected.check(post(server, target(chain, axis=0), [b"a preamble\r\n", form(*parts[::-1])], FORM).array())
    plain = post(server, target("sub @dark", axis=0), form(parts[0], parts[3]), FORM).array()
    assert np.array_equal(plain, STACK - STACK[1])


def test_headers_describe_the_result(server):
    spectrum = post(server, target("coords step=0.5 | rfft | slice 1:", precision="f64"), npy(ROWS))
    assert spectrum.array().dtype == "c16"
    assert [float(spectrum.headers[name]) for name in ("Rowpipe-Start", "Rowpipe-Step")] == [0.125, 0.125]
    assert spectrum.headers["Rowpipe-Device"] == server.device
    assert float(re.search(r"compute;dur=([\d.]+)", spectrum.headers["Server-Timing"])[1]) > 0
    assert post(server, target("linfit"), npy(ROWS)).headers["Rowpipe-Columns"] == "slope, intercept, rms"


@pytest.mark.parametrize("chain", ["map+x%2B1", "map%20x%2B1", "map%20x+1", "map%20x%20+1", "add+1", "add%201e+0&"])
def test_a_plus_means_what_its_encoder_meant(server, chain):
    assert np.array_equal(post(server, f"/v1/run?chain={chain}", npy(ROWS)).array(), ROWS + 1)


@pytest.mark.parametrize("chain", ["map+x+1", "map+x++1", "map+x*1+2", "add+1e+0", "add+1+2j", "abs%20|add+1"])
def test_a_plus_that_was_left_bare_among_others_is_never_misread(server, chain):
    post(server, f"/v1/run?chain={chain}", npy(ROWS)).expect(400, "invalid", "")


def test_the_longest_chain_fits_with_every_byte_encoded(server):
    def send(length):
        return post(server, "/v1/run?chain=" + "%61%62%73" + "%20" * (length - 3), npy(ROWS))

    assert np.array_equal(send(16384).array(), abs(ROWS))
    send(16385).expect(413, "limit", "limits.chain")


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("", "needs a chain"),
        ("chain", "has no value"),
        ("chain=abs&chain=abs", "given twice"),
        ("chain=abs&axes=0", 'no parameter "axes"'),
        ("chain=abs&axis=", "whole number"),
        ("chain=abs&axis=2", "axis"),
        ("chain=abs&precision=half", "f32 or f64"),
        ("chain=abs%00x", '"%00"'),
        ("chain=abs%2", "%25"),
        ("chain=rftt", "rfft"),
        ("chain=sub+@dark", "dark"),
        ("chain=abs&axis=%ff%22%0d%0aX:+y", r'\xff"\x0d\x0aX: y'),
    ],
)
def test_a_bad_query_is_explained(server, query, cause):
    post(server, f"/v1/run?{query}", npy(ROWS)).expect(400, "invalid", cause)


@pytest.mark.parametrize(
    ("body", "headers", "cause"),
    [
        (b"", {}, "is empty"),
        (b"1,2,3\n", {}, "send a .npy file"),
        (npy(ROWS)[:40], {}, "cut off in its header"),
        (npy(ROWS)[:-1], {}, "cut off"),
        (npy(ROWS) + b"\n", {}, "too long"),
        (npy(np.array(["a"])), {}, "strings"),
        (b"", FORM, "is empty"),
        (form(("stack", ROWS)), FORM, 'no part named "input"'),
        (form(("input", ROWS), ("input", ROWS)), FORM, "two parts"),
        (form(("input", ROWS), ("spare", ROWS)), FORM, "spare"),
        (form(("input", ROWS), ("", ROWS)), FORM, "needs a name"),
        (form(("input", ROWS), ("w", np.array(["a"]))), FORM, 'the operand "w"'),
        (form(("input", ROWS))[:-12], FORM, "last boundary"),
        (form(("input", ROWS)), {"Content-Type": "multipart/form-data"}, "needs a boundary"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_explained(server, body, headers, cause):
    for sent in (body, [body]):
        post(server, target("abs"), sent, headers).expect(400, "invalid", cause)


def test_a_damaged_form_is_run_or_refused(server):
    sound, random = form(("w", ROWS[0, :2]), ("input", ROWS[:1, :2])), np.random.default_rng(9)
    statuses = set()
    with closing(connect(server)) as connection:
        for at, length in random.integers((len(sound), 4), size=(100, 2)):
            damaged = sound[:at] + random.choice([b"", b'"', b";", b"\r\n", b"\r\n--a b"]) + sound[at + length :]
            statuses.add(ask(connection, target("mul @w"), damaged, FORM).status)
    assert statuses == {200, 400}


def test_other_mistakes_have_their_own_statuses(server):
    post(server, target("abs"), npy(ROWS), {"Content-Encoding": "gzip"}).expect(415, "invalid", "Content-Encoding")
    post(server, "/v2/run", npy(ROWS)).expect(404, "invalid", "/v1/run")
    many = form(("input", ROWS), *((f"w{number}", ROWS[0]) for number in range(17)))
    post(server, target("abs"), many, FORM).expect(413, "limit", "16 operands")


def test_limits_are_told_as_soon_as_they_are_known(server):
    largest = np.ones((LIMIT // 1024, 256), "f4")
    assert np.array_equal(post(server, target("abs"), npy(largest)).array(), largest)
    for headers in ({"Expect": "100-continue"}, {}):
        with begin(server, target("abs"), 2**40, headers=headers) as client:
            answer_on(client).expect(413, "limit", "http.body is 2 MiB")
    with begin(server, target("fft"), len(npy(largest)), npy(largest)[:128]) as client:
        answer_on(client).expect(413, "limit", "http.result is 2 MiB")
    too_large = np.ones((3 * LIMIT // 1024, 256), "f4")
    with begin(server, target("sum"), None, b"80\r\n" + npy(too_large)[:128] + b"\r\n") as client:
        answer_on(client).expect(413, "limit", "http.body")
    # A client that reads nothing until it has sent everything still hears why.
    post(server, target("sum"), npy(too_large)).expect(413, "limit", "http.body")
    post(server, target("sum"), [form(("input", too_large))], FORM).expect(413, "limit", "http.body")


def test_curl_hears_of_a_bad_chain_in_mid_body(server):
    done = curl("--data-binary", "@-", url(server, target("rftt")), input=npy(np.ones((500, 1000), "f4")))
    assert done.returncode == 0 and b'"invalid"' in done.stdout


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:1", "Host": "localhost:2"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Host": "rebound.example", "Origin": "http://rebound.example", "Sec-Fetch-Site": "same-origin"}, 403),
        ({"Host": "127.0.0.1.rebound.example"}, 403),
        ({"Origin": "http://localhost:2", "Host": "localhost:2", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "[::1]:7412"}, 200),
    ],
)
def test_another_origins_page_cannot_run_a_job(server, headers, status):
    assert post(server, target("abs"), npy(ROWS), headers).status == status
    assert post(server, "/v1/ops", headers=headers, method="GET").status == status


def test_tokens(start_daemon, tmp_path):
    (tmp_path / "tokens").write_text(TOKEN)
    daemon = start_daemon(*HTTP, access_token_file=tmp_path / "tokens")
    good = {"Authorization": f"bearer {TOKEN}", "Host": "rowpipe.example"}
    post(daemon, target("abs"), npy(ROWS)).expect(401, "denied", "needs a bearer token")
    post(daemon, target("abs"), npy(ROWS), {"Authorization": f"Bearer {TOKEN}x"}).expect(401, "denied", "wrong")
    for path in ("/v1/ops", "/metrics"):
        post(daemon, path, method="GET").expect(401, "denied", "token")
    assert post(daemon, target("abs"), npy(ROWS), good).status == 200
    assert post(daemon, target("abs"), npy(ROWS), good | {"Origin": "https://elsewhere.example"}).status == 403


def test_the_catalogue_is_the_command_lines(server, rowpipe):
    catalogue = post(server, "/v1/ops", method="GET").json()
    listed = rowpipe("ops", "--connect", server.address).stdout
    assert len(catalogue["operations"]) > 30
    assert all(operation["summary"] in listed for operation in catalogue["operations"])
    assert {"name": "twice", "chain": "mul 2"} in catalogue["presets"]


def test_the_openapi_file_has_every_route_and_parameter(server):
    paths = openapi()["paths"]
    assert set(re.findall(r"/[\w/]+", get(server, "/")[1])) == set(paths)
    for path, operations in paths.items():
        preflight = post(server, path, method="OPTIONS")
        assert preflight.status == 405 and "Access-Control-Allow-Origin" not in preflight.headers
        assert set(preflight.headers["Allow"].lower().split(", ")) - {"head"} == set(operations)
        assert "get" not in operations or post(server, path, method="GET").status == 200
    known = post(server, "/v1/run?other=1").json()["message"].partition("there are ")[2]
    assert re.split(", | and ", known) == [parameter["name"] for parameter in paths["/v1/run"]["post"]["parameters"]]
