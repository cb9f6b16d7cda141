"""Programs that import `rowpipe`."""

import asyncio
import concurrent.futures
import json
import pickle
import pkgutil

import numpy as np
import pytest

import rowpipe

from . import RECORDED
from .calls import OPERANDS, ROWS, STACK, parameters_of
from .compare import assert_close, assert_same

NAMES = json.loads((RECORDED / "python.json").read_text())
BAND = "coords step=0.5 | sub @dark | rfft | slice 2: | stencil 1,2"


@pytest.fixture
def pipe(addresses):
    with rowpipe.connect(addresses["unix"]) as pipe:
        yield pipe


def assert_takes_the_same_calls(name, now, then):
    positional = [each for each in then if each[1].startswith("POSITIONAL")]
    assert now[: len(positional)] == positional, name
    assert all(each in now for each in then), name
    for added, kind, default in (each for each in now if each not in then):
        assert default is not None or kind.startswith("VAR_"), f"{name} now needs {added}"
        assert then[-1][1] != "VAR_KEYWORD", f"{name} took {added}= as an operand"


@pytest.mark.parametrize("of_dask", [False, True], ids=["rowpipe", "dask"])
def test_every_public_name_and_signature_remains(of_dask):
    if of_dask:
        pytest.importorskip("dask.array")
    for name, facts in NAMES.items():
        if name.startswith("rowpipe.dask:") != of_dask:
            continue
        thing = pkgutil.resolve_name(name)
        if "parameters" in facts:
            assert_takes_the_same_calls(name, parameters_of(thing), facts["parameters"])
        if "bases" in facts:
            assert set(facts["bases"]) <= {base.__name__ for base in thing.__mro__}, name
        if name.startswith("rowpipe:") and "." not in name:
            assert name.removeprefix("rowpipe:") in rowpipe.__all__


def test_connecting(addresses, monkeypatch):
    monkeypatch.setenv("ROWPIPE_ADDRESS", addresses["tcp"])
    both = [addresses["unix"], addresses["tcp"]]
    for pipe in rowpipe.connect(), rowpipe.connect(address=both, token="", ca_file=None, timeout=60, stripes=2):
        assert isinstance(pipe, rowpipe.Pipe)
        assert_same(pipe.run("sum", [[1.0, 2.0]]), np.array([3.0]))
        pipe.close()


def test_a_result_knows_its_columns(pipe):
    peaks = pipe.run("coords step=2 | peak", STACK, 0, precision="f64", deadline=100)
    assert isinstance(peaks, rowpipe.Result)
    assert peaks.columns == ("position", "value")
    assert_same(peaks.column("position"), 2.0 * STACK.argmax(axis=0))
    assert type(peaks + 1) is np.ndarray
    assert peaks.copy().columns == ()
    total, *stages, chunks = peaks.timings
    assert (total > 0, len(stages), chunks) == (True, 4, 1)
    assert_same(pipe.run("rfft", ROWS).coordinates, np.fft.rfftfreq(16))


def test_a_result_that_the_release_pickled_loads():
    peaks = pickle.loads((RECORDED / "peaks.pickle").read_bytes())
    assert peaks.columns == ("position", "value")
    assert_same(peaks.column("value"), ROWS.max(axis=1))
    assert_same(peaks.coordinates, np.arange(2.0))
    assert peaks.timings.chunks == 1
    assert pickle.loads(pickle.dumps(peaks)).columns == peaks.columns


def test_operands(pipe):
    row, each = OPERANDS["row"], OPERANDS["each"]
    assert_same(pipe.run("sub @dark | div @axis", ROWS, dark=row, operands={"axis": each}), (ROWS - row) / each)
    pipe.keep("kept", row)
    assert_same(pipe.run("mul @kept", ROWS), ROWS * row)
    pipe.forget("kept")
    with pytest.raises(rowpipe.InvalidError):
        pipe.run("mul @kept", ROWS)


def test_shared_memory_and_out(pipe):
    shared = pipe.empty(ROWS.shape, dtype=np.float64, order="F")
    shared[:] = ROWS
    assert pipe.run("mul 2", shared, out=shared) is shared
    pipe.release_gpu_memory()
    pipe.close()
    assert np.isfortran(shared)
    assert_same(shared, 2 * ROWS)


def test_futures_and_asyncio(pipe):
    future = pipe.submit("min", ROWS, axis=0)
    assert isinstance(future, concurrent.futures.Future)
    assert_same(future.result(), ROWS.min(axis=0))
    assert_same(asyncio.run(pipe.run_async("max", ROWS, axis=0)), ROWS.max(axis=0))


@pytest.mark.filterwarnings("ignore")
def test_a_job_that_is_probably_a_mistake_keeps_its_result(pipe):
    assert_same(pipe.run("stencil 2,1", ROWS[0]), 2 * ROWS[0])
    assert_same(pipe.run("fft | band -0.1:0.1", ROWS), np.fft.fft(ROWS)[:, :2])


def test_a_plan(pipe):
    plan = pipe.explain(BAND, ROWS, precision="f32", dark=ROWS)
    assert (plan.shape, plan.dtype, plan.nbytes, plan.row_length, plan.columns) == ((3, 7), np.complex64, 168, 7, ())
    assert (plan.start, plan.step, plan.total, plan.halo, plan.row_order_matters) == (0.25, 0.125, None, (0, 1), True)
    assert_close(plan.coordinates, np.fft.rfftfreq(16, 0.5)[2:])
    assert isinstance(plan.device, str)
    assert plan.roles == {"dark": rowpipe.Role(shared=False, streamed_length=16)}
    assert plan.steps[3] == rowpipe.Step("slice 2:", (3, 7), np.dtype(np.complex64), (), 0.25, 0.125, fused=False)
    assert pipe.explain("total mean", ROWS).total == "mean"


def test_about_the_daemon(pipe):
    operation, status = pipe.operations()["rfft"], pipe.status()
    assert isinstance(operation, rowpipe.Operation)
    assert operation.usage.startswith("rfft")
    assert pipe.presets()["spectrum"] == "dc | rfft | abs"
    assert isinstance(status, rowpipe.Status)
    assert (status.release, status.pool_bytes, status.devices[0][:3]) == (rowpipe.__version__, 256 << 20, "cpu")


def test_a_failure_keeps_its_exception(pipe, tmp_path):
    with pytest.raises(rowpipe.InvalidError):
        pipe.run("rftt", ROWS)
    with pytest.raises(rowpipe.LimitError):
        pipe.run("|".join(["conj"] * 3000), ROWS)
    with pytest.raises(rowpipe.UnavailableError):
        rowpipe.connect(f"unix:{tmp_path}/nobody")
    with pytest.raises(KeyError):
        pipe.run("peak", ROWS).column("delay")


def test_dask(addresses, monkeypatch):
    rows = pytest.importorskip("dask.array").from_array(ROWS, chunks=(2, 16))
    monkeypatch.setenv("ROWPIPE_ADDRESS", addresses["unix"])
    from rowpipe.dask import explain, run

    assert explain("peak", rows).columns == ("position", "value")
    assert_same(run("mul @row", rows, row=OPERANDS["row"]).compute(), ROWS * OPERANDS["row"])
