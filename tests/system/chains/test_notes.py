"""A valid job that is probably a mistake keeps its result, and gets a note by every way in."""

import io
import json
import threading
import warnings
from urllib.parse import quote

import numpy as np
import pytest

import rowpipe
from rowpipe._session import Session
from support.files import npy
from support.wire import Peer, dial

ROWS = np.random.default_rng(11).normal(size=(6, 16))
UNSHIFTED = "fft | band -0.2:0.2"


@pytest.fixture(scope="module")
def pipe(daemon):
    with rowpipe.connect(daemon.address) as connected:
        yield connected


def notes_on(pipe, chain, shape, axis=-1, **operands):
    shaped = {name: np.zeros(each) for name, each in operands.items()}
    return pipe.explain(chain, np.zeros(shape, "f4"), axis, operands=shaped).notes


@pytest.mark.parametrize(
    ("chain", "shape", "axis", "operands", "words"),
    [
        (UNSHIFTED, (6, 16), -1, {}, ["step 2 (band -0.2:0.2)", "fftshift"]),
        ("fft | abs | keep -0.2:0.2", (6, 16), -1, {}, ["step 3 (keep", "fftshift"]),
        ("fft | fftshift | ifft", (6, 16), -1, {}, ["step 3 (ifft)", "ifftshift"]),
        ("fft | keep :0.1 | ifft", (6, 16), -1, {}, ["step 2 (keep :0.1)", "fftshift"]),
        ("fft | fftshift | keep -0.2:0.2 | mul 2 | ifft", (6, 16), -1, {}, ["step 5 (ifft)"]),
        ("fft | fftshift | fftshift | ifft", (6, 15), -1, {}, ["step 4 (ifft)"]),
        ("fft | fftshift | coords | irfft", (6, 16), -1, {}, ["step 4 (irfft)"]),
        ("flip | rfft | keep -0.2:0 | irfft", (6, 16), -1, {}, ["step 2 (rfft)", "falling", '"flip"']),
        ("coords step=-2 | fft | band -0.2:", (6, 16), -1, {}, ["step 2 (fft)", "falling"]),
        ("stencil 1,-1", (16,), -1, {}, ["step 1 (stencil 1,-1)", "single row"]),
        ("fft2 | band -0.2:0.2,0:", (6, 16), -1, {}, ["step 2 (band", '"fftshift2"']),
        ("fft2 | fftshift2 | ifftshift | ifft2", (6, 16), -1, {}, ["step 4 (ifft2)", '"ifftshift2"']),
        ("coords step=-1,1 | fft2", (6, 16), -1, {}, ["step 2 (fft2)", "falling"]),
        ("coords start=1.7e9,0 | peak2", (6, 16), -1, {}, ["step 2 (peak2)", "f64"]),
        ("stencil 1,-1", (6, 16), (0, 1), {}, ["neighbouring planes", "only one"]),
        ("stencil 1,-1", (16, 1), 0, {}, ["single row"]),
        ("total | stencil 1,-1", (6, 16), -1, {}, ["step 2 (stencil 1,-1)", "before total"]),
        ("coords start=1.7e9 | total | peak", (6, 16), -1, {}, ["step 3 (peak)", "f64"]),
        ("coords start=1.7e9 | peak", (6, 16), -1, {}, ["step 2 (peak)", "f64"]),
        ("dc", (16, 1), -1, {}, ["step 1 (dc)", "(16, 1)", "--axis 0"]),
        ("coords step=2 | mul 2 | mean", (1, 1, 16), 0, {}, ["step 3 (mean)", "--axis 2"]),
        ("spectrum", (16, 1), -1, {}, ["in the preset spectrum"]),
        ("sub @a", (16, 16), -1, {"a": (16, 1)}, ["@a as one value for each row", "(16)"]),
        ("sub @a", (16, 16), 0, {"a": (1, 16)}, ["@a as one value for each row"]),
        ("sub @a", (16, 16), 0, {"a": (16,)}, ["@a as one row for all", "(1, 16)"]),
        ("map x*@b - @a", (16, 16), -1, {"a": (16, 1), "b": (1,)}, ["@a as one value for each row"]),
        ("linfit weights=@a", (16, 16), -1, {"a": (16, 1)}, ["@a as one value for each row"]),
    ],
)
def test_a_likely_mistake_gets_one_note(pipe, chain, shape, axis, operands, words):
    (note,) = notes_on(pipe, chain, shape, axis, **operands)
    assert note.startswith("note: ") and all(word in note for word in words), note


@pytest.mark.parametrize(
    ("chain", "shape", "axis", "operands"),
    [
        ("line", (6, 16), -1, {}),
        ("peak | map value*@a", (2, 16), -1, {"a": (2, 1)}),
        ("coords step=-2 | peak", (6, 16), -1, {}),
        ("coords step=-2 | hilbert | flip | fft", (6, 16), -1, {}),
        ("fft | fftshift | band -0.2:0.2", (6, 16), -1, {}),
        ("fft | band :0.2", (6, 16), -1, {}),
        ("fft | keep 0.1:0.2 | ifft", (6, 16), -1, {}),
        ("rfft | band -1:0.2", (6, 16), -1, {}),
        ("coords start=-8 | band -2:2", (6, 16), -1, {}),
        ("fft | fftshift | keep -0.2:0.2 | fftshift | ifft", (6, 16), -1, {}),
        ("fft | fftshift | keep -0.2:0.2 | ifftshift | ifft", (6, 15), -1, {}),
        ("fftshift | ifft", (6, 16), -1, {}),
        ("stencil 1,-1", (16, 1), -1, {}),
        ("add 1 | total", (16, 1), -1, {}),
        ("slice 3:4 | mean", (6, 16), -1, {}),
        ("dc", (16, 1), 0, {}),
        ("sub @a", (16, 16), -1, {"a": (16,)}),
        ("sub @a", (16, 16), -1, {"a": (1, 16)}),
        ("sub @a", (16, 16), 0, {"a": (16, 1)}),
        ("sub @a", (6, 16), -1, {"a": (6, 1)}),
        ("sub @a", (16, 4, 4), 0, {"a": (4, 4)}),
        ("lut @a", (16, 16), 0, {"a": (16,)}),
    ],
)
def test_an_ordinary_job_gets_none(pipe, chain, shape, axis, operands):
    assert notes_on(pipe, chain, shape, axis, **operands) == ()


def test_a_cached_plan_brings_no_note_from_another_shape(pipe):
    pipe.run("stencil 1,-1", ROWS)
    with pytest.warns(rowpipe.NoteWarning, match="single row"):
        pipe.run("stencil 1,-1", ROWS[0])
    assert notes_on(pipe, "stencil 1,-1", (5, 16)) == ()


def test_a_band_wholly_below_zero_is_refused_with_the_cure(pipe):
    with pytest.raises(rowpipe.InvalidError, match="fftshift"):
        pipe.run("fft | band -0.3:-0.1", ROWS)


def test_python_warns_at_the_callers_line_each_time(pipe):
    out = np.empty((6, 4), complex)
    for _ in range(3):
        with pytest.warns(rowpipe.NoteWarning, match="^note: step 2") as caught:
            pipe.run(UNSHIFTED, ROWS, out=out)
        assert [each.filename for each in caught] == [__file__]
    np.testing.assert_allclose(out, np.fft.fft(ROWS)[:, :4], atol=1e-12)
    with pytest.warns(rowpipe.NoteWarning) as caught:
        pipe.submit(UNSHIFTED, ROWS).result()
    assert [each.filename for each in caught] == [__file__]


def test_a_job_in_a_futures_callback_is_blamed_on_its_own_line(pipe, monkeypatch):
    may_run, has_run = threading.Event(), threading.Event()
    run = Session.run
    monkeypatch.setattr(Session, "run", lambda *arguments: may_run.wait() and run(*arguments))

    def follow_up(_):
        monkeypatch.undo()
        pipe.run(UNSHIFTED, ROWS)
        has_run.set()

    with pytest.warns(rowpipe.NoteWarning) as caught:
        pipe.submit("abs", ROWS).add_done_callback(follow_up)
        may_run.set()
        assert has_run.wait(30)
    assert [each.lineno for each in caught] == [follow_up.__code__.co_firstlineno + 2]


def test_dask_warns_of_the_array_and_not_of_its_blocks(daemon, monkeypatch):
    import dask.array as da

    import rowpipe.dask

    monkeypatch.setenv("ROWPIPE_ADDRESS", daemon.address)
    rows = np.arange(32.0).reshape(8, 4)
    with warnings.catch_warnings():
        warnings.simplefilter("error", rowpipe.NoteWarning)
        found = rowpipe.dask.run("sub @a", da.from_array(rows, (4, 4)), a=rows[:, :1]).compute()
    np.testing.assert_array_equal(found, rows - rows[:, :1])
    with pytest.warns(rowpipe.NoteWarning):
        rowpipe.dask.run(UNSHIFTED, ROWS)


def test_the_command_line_prints_it_and_lists_it(command, tmp_path):
    np.save(tmp_path / "column.npy", [[1.0], [2.0], [3.0], [6.0]])
    for verb in ("run", "explain"):
        done = command(verb, "dc", "column.npy", "--json")
        (note,) = json.loads(done.stdout)["notes"]
        assert note.startswith("note: ") and "--axis 0" in note and done.stderr == f"{note}\n"
    assert command("run", "dc", "column.npy").stderr == f"{note}\n"
    done = command("run", "dc", "column.npy", "--axis", 0, "--json")
    told = json.loads(done.stdout)
    assert (told["notes"], told["values"], done.stderr) == ([], [-2, -1, 0, 3], "")


def test_json_on_standard_error_stays_json(command):
    done = command("run", UNSHIFTED, "-", "-o", "-", "--json", input=npy(ROWS))
    assert len(json.loads(done.stderr.splitlines()[-1])["notes"]) == 1 and b"\nnote" not in b"\n" + done.stderr
    assert np.load(io.BytesIO(done.stdout)).shape == (6, 4)


def test_http_sends_it_in_a_header(start_daemon):
    from support.web import HTTP, post  # which needs jsonschema

    server = start_daemon(*HTTP)
    noted = post(server, f"/v1/run?chain={quote(UNSHIFTED)}", npy(ROWS))
    assert noted.headers["Rowpipe-Note"].startswith("note: step 2") and noted.array().shape == (6, 4)
    assert "Rowpipe-Note" not in post(server, "/v1/run?chain=fft", npy(ROWS)).headers


@pytest.mark.parametrize(("version", "count"), [(1, 0), (2, 1)])
def test_the_wire_has_notes_from_version_2(daemon, version, count):
    with Peer(dial(daemon.address)) as client:
        client.send(1, hello={"version": version})
        assert client.expect(1, "welcome").version == version
        array = {"type": "TYPE_F32", "shape": [6, 16]}
        client.send(2, job={"chain": UNSHIFTED, "input": array, "axis": -1, "explain": True})
        assert len(client.expect(2, "acceptance").notes) == count


def test_an_axis_near_the_detectors_edge(pipe):
    assert "add displaced=yes" in notes_on(pipe, "fbp center=2", (30, 4, 20))[0]
    assert not notes_on(pipe, "fbp center=2 displaced=yes", (30, 4, 20))
    assert not notes_on(pipe, "fbp center=6", (30, 4, 20))


def test_fine_voxels_of_a_sinogram_get_advice_that_works(pipe):
    chain, disc = "fbp center=31.5 voxel=0.5", 2 * np.sqrt(np.maximum(400 - (np.arange(64) - 31.5) ** 2, 0))
    (note,) = notes_on(pipe, chain, (90, 64))
    (plane,) = pipe.run(note.split('"')[1] + f" | {chain}", np.tile(disc, (90, 1)))
    assert plane[60:68, 60:68].mean() == pytest.approx(1, rel=0.01)
