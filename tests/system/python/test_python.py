"""The Python package: what it takes, what it returns, and how long its memory lasts."""

import ctypes
import gc
import os
import pickle
import re
import subprocess
import textwrap
import time
import tracemalloc

import numpy as np
import pytest

import rowpipe
from rowpipe import _library, _memory, _session
from support.accuracy import Expected
from support.cases import LINE_JOB
from support.certificates import TOKEN
from support.programs import ROOT, TIMEOUT_S, environment
from support.row_jobs import STENCIL, numbered, stencil_of
from support.signals import fringes

LARGE = 300, 128  # enough float32 to pass through the pool


@pytest.fixture(autouse=True)
def no_daemon_of_the_users(monkeypatch, runtime_dir):
    monkeypatch.setenv("XDG_RUNTIME_DIR", runtime_dir)
    monkeypatch.delenv("ROWPIPE_ADDRESS", raising=False)


@pytest.fixture(params=["copied", "pooled", "streamed"])
def route(request, monkeypatch):
    """Sends small arrays the way that arrays of each size go."""
    if request.param == "pooled":
        monkeypatch.setattr(_memory, "SMALLEST_POOLED", 16)
        monkeypatch.setattr("rowpipe._arrays.BYTES_FOR_A_COPIER", 64)
    if request.param == "streamed":
        monkeypatch.setattr(_session, "LARGEST_COPY", 0)


def same(actual, expected):
    np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)


def unaligned(array):
    copy = np.empty(array.nbytes + 1, "u1")[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def layouts():
    block = numbered((4, 5, 6))
    return [
        block,
        np.asfortranarray(block),
        block.transpose(1, 2, 0),
        block[::-1, ::2, ::-2],
        np.asfortranarray(block)[1:, :, ::2],
        np.broadcast_to(block[:, :1], (4, 3, 6)),
        block.astype(">f4"),
        np.asfortranarray(block).astype(">f4"),
        unaligned(block),
    ]


def test_the_structs_are_those_of_the_header(tmp_path):
    names = {"ConnectOptions": "connect_options", "JobOptions": "job_options"}
    kinds = {
        f"rowpipe_{names.get(name, name.lower())}": kind
        for name, kind in vars(_library).items()
        if isinstance(kind, type) and issubclass(kind, ctypes.Structure)
    }
    claims = [f"sizeof({name}) >= {ctypes.sizeof(kind)}" for name, kind in kinds.items()]
    for name, kind in kinds.items():
        for field, _ in kind._fields_:
            place = getattr(kind, field)
            claims += [f"offsetof({name}, {field}) == {place.offset}", f"sizeof(({name}){{0}}.{field}) == {place.size}"]
    source = "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    header = ROOT / "client/lib/rowpipe.h"
    if not header.exists():
        pytest.skip("a bundle has no header")
    command = ["cc", "-fsyntax-only", "-include", header, "-xc", "-"]
    subprocess.run(command, input=source, text=True, check=True, env=environment())


class TestInput:
    def test_the_line_job_is_right_from_any_memory_and_address(self, daemon):
        rows = fringes(*LARGE)
        expected = Expected(LINE_JOB, rows)
        for address in daemon.address, daemon.tcp_address, [daemon.address, daemon.tcp_address]:
            with rowpipe.connect(address) as pipe:
                shared = pipe.empty(rows.shape, rows.dtype)
                shared[...] = rows
                expected.check(pipe.run(LINE_JOB, rows))
                expected.check(pipe.run(LINE_JOB, shared))

    @pytest.mark.parametrize("axis", [0, 1, -1])
    def test_any_layout(self, pipe, route, axis):
        for array in layouts():
            plain = np.array(array, "f4", order="C")
            same(pipe.run("slice 1:3", array, axis), plain.take([1, 2], axis))
            same(pipe.run("sum", array, axis), plain.sum(axis))
            same(pipe.run(STENCIL, array, axis), stencil_of(plain, axis))
            same(pipe.run("total sum", array, axis), np.moveaxis(plain, axis, -1).sum((0, 1)))
            same(pipe.run("sum | total sum", array, axis), np.asarray(plain.sum()))
            same(pipe.run("add @other", array, axis, other=array), 2 * plain)
            dark, row = plain.max(axis)[::-1], np.arange(plain.shape[axis], dtype=">i2")
            across = np.moveaxis(row[:, None, None], 0, axis)
            same(
                pipe.run("sub @dark | add @row", array, axis, dark=dark, row=row),
                plain - np.expand_dims(dark, axis) + across,
            )

    def test_a_job_that_is_striped_over_daemons(self, daemon, monkeypatch):
        monkeypatch.setattr(_session, "LARGEST_COPY", 1 << 20)
        rows = numbered((2500, 1000)) % 1001
        with rowpipe.connect([daemon.address, daemon.tcp_address], stripes=2) as pipe:
            same(pipe.submit(STENCIL, rows).result(), stencil_of(rows, -1))
            same(pipe.run("sum", rows[::-1]), rows[::-1].sum(-1))

    def test_every_type(self, pipe):
        for dtype in _library.TYPES:
            array = np.array([[1, 0, 1], [0, 0, 1]], dtype.newbyteorder(">"))
            assert pipe.run("sum", array).tolist() == [2, 1]

    def test_lists_and_arrays_without_rows(self, pipe):
        same(pipe.run("sum", [[1, 2], [3, 4]]), np.array([3.0, 7.0]))
        same(pipe.run("sum", [1, 2], precision="f32"), np.array(3, "f4"))
        same(pipe.run("slice 1:3", np.empty((0, 5), "f4")), np.empty((0, 2), "f4"))
        same(pipe.run("total sum", pipe.empty((0, 3), "f4")), np.zeros(3, "f4"))

    def test_a_transposed_view_is_not_copied(self, pipe, monkeypatch):
        monkeypatch.setattr("rowpipe._arrays.Copier.copy", None)
        block = pipe.empty((40, 30, 20), "f4")
        block[...] = numbered(block.shape)
        view = block.transpose(1, 0, 2)
        same(pipe.run("sum", view), view.sum(-1))
        assert pipe.run("mul 2", view, 0, out=view) is view
        same(block, 2 * numbered(block.shape))

    def test_a_strided_memory_map_is_never_copied_whole(self, start_daemon, tmp_path, monkeypatch):
        monkeypatch.setattr(_session, "LARGEST_COPY", 1 << 20)
        np.save(tmp_path / "stack.npy", (numbered((30, 70, 41, 50), dtype="i4") % 1001).astype(">f4"))
        view = np.load(tmp_path / "stack.npy", mmap_mode="r")[:, ::-1, 1:, ::2]
        with rowpipe.connect(start_daemon(engine_chunk="256KiB").address) as pipe:
            pipe.keep("two", 2)
            for axis in range(4):
                tracemalloc.start()
                result = pipe.run("mul @two | sum", view, axis)
                peak = tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
                same(result, 2 * view.sum(axis, "f4"))
                assert peak < view.nbytes / 4
            assert pipe.status().region_bytes == 0

    @pytest.mark.parametrize(
        ("array", "options", "kind", "text"),
        [
            (np.ma.array([1.0, 2.0], mask=[0, 1]), {}, TypeError, "the input is a masked array"),
            ([np.ma.array([1.0, 2.0], mask=[0, 1])], {}, TypeError, "the input .* masked array"),
            ([1.0], {"dark": np.ma.array([1.0])}, TypeError, "the operand 'dark' is a masked array"),
            (["a"], {}, rowpipe.InvalidError, "the input has the type <U1"),
            (np.ones(2, "M8[s]"), {}, rowpipe.InvalidError, "datetime64"),
            (np.ones((1,) * 9), {}, rowpipe.LimitError, "9 dimensions"),
            (1.0, {}, rowpipe.InvalidError, "has no axis"),
            ([1.0], {"axis": 1}, rowpipe.InvalidError, "axis"),
            ([1.0], {"axis": 2**32}, rowpipe.InvalidError, "no axis 4294967296"),
            ([1.0], {"precision": "half"}, rowpipe.InvalidError, "'half'"),
            ([1.0], {"deadline": 0}, rowpipe.ExpiredError, "deadline passed"),
            ([1.0], {"axsi": 0}, rowpipe.InvalidError, "axsi"),
            ([1.0], {"a": 1, "operands": {"a": 2}}, rowpipe.InvalidError, "'a' is given twice"),
            ([1.0], {"out": [0.0]}, TypeError, "out must be a NumPy array"),
            ([1.0], {"out": np.zeros(2)}, rowpipe.InvalidError, r"out is \(2,\) float64, but the result is \(1,\)"),
            ([1.0], {"out": np.zeros(1, "i8")}, rowpipe.InvalidError, "int64, but the result is .* float64"),
            ([1.0], {"out": np.broadcast_to(0.0, 1)}, rowpipe.InvalidError, "read-only"),
        ],
    )
    def test_a_bad_argument_is_named(self, pipe, array, options, kind, text):
        with pytest.raises(kind, match=text):
            pipe.run("abs", array, **options)


class TestOut:
    def test_any_layout_and_in_place(self, pipe, route):
        source = numbered((4, 5, 6))
        for out in (each for each in layouts() if each.flags.writeable):
            given = source[tuple(map(slice, out.shape))] if out.shape[0] < 5 else source.transpose(1, 2, 0)
            assert pipe.run("add 1", given.copy(), 1, out=out) is out
            np.testing.assert_array_equal(out, given + 1)
            assert pipe.run(STENCIL, out, 1, out=out) is out
            np.testing.assert_array_equal(out, stencil_of(given + 1, 1))

    def test_it_may_overlap_the_input_or_an_operand(self, pipe, route):
        for array in np.empty((9, 4), "f4"), pipe.empty((9, 4), "f4"):
            array[...] = before = numbered((9, 4))
            pipe.run("mul 2", array[:-1], out=array[1:])
            same(array[1:], 2 * before[:-1])
            array[...] = before
            pipe.run("add @self", array, out=array, self=array)
            same(array, 2 * before)


class TestRepeats:
    """The second run on the same memory is a prepared call, which must not take one array for another."""

    def test_views_of_one_address_stay_apart(self, pipe):
        square = pipe.empty((4, 4), "f4")
        for turn in range(3):
            square[:] = numbered((4, 4)) + turn
            for view in (square, square.T, square[:2], square.reshape(2, 8), square[:, :2], square.view("i2")):
                for axis in (0, 1):
                    same(pipe.run("max", view, axis), view.max(axis).astype("f4"))
            assert pipe.run("max", square, precision="f64").dtype == np.float64

    def test_each_has_a_result_of_its_own(self, pipe):
        rows, results = pipe.empty(LARGE, "f4"), []
        for turn in range(3):
            rows[:] = turn
            results.append(pipe.run("add 1", rows))
        assert [np.unique(result).tolist() for result in results] == [[1], [2], [3]]

    def test_out_is_checked_again(self, pipe):
        rows = numbered((3, 4)).copy()
        for _ in range(3):
            assert pipe.run("add 1", rows, out=rows) is rows
        same(rows, numbered((3, 4)) + 3)
        rows.flags.writeable = False
        with pytest.raises(rowpipe.InvalidError, match="read-only"):
            pipe.run("add 1", rows, out=rows)

    def test_a_kept_operand_may_change_the_plan(self, pipe):
        rows = np.ones((3, 4), "f4")
        for width in (2, 2, 5):
            pipe.keep("matrix", np.ones((4, width), "f4"))
            for _ in range(2):
                same(pipe.run("matmul @matrix", rows), np.full((3, width), 4, "f4"))


class TestResult:
    def test_it_knows_its_columns(self, pipe):
        result = pipe.run("line", fringes(6, 128).T.reshape(128, 2, 3), axis=0)
        assert result.columns == ("slope", "intercept", "rms")
        same(result.column("intercept"), np.asarray(result)[1])
        assert result.timings.chunks == 1
        assert 0 < result.timings.total < 100
        with pytest.raises(KeyError, match="slope, intercept, rms"):
            result.column("offset")
        spectrum = pipe.run("coords step=0.5 | rfft | slice 1:", np.ones((2, 8)))
        same(spectrum.coordinates, np.fft.rfftfreq(8, 0.5)[1:])

    def test_what_is_made_from_it_does_not(self, pipe):
        result = pipe.run("line", fringes(3, 128))
        for derived in result[:, ::-1], result.T, result.copy(), np.roll(result, 1, 1), result * 2, result @ result:
            assert getattr(derived, "columns", ()) == ()
            assert getattr(derived, "coordinates", None) is None
        assert type(result.sum()) is np.float32
        assert type(result + 1) is np.ndarray

    def test_it_and_its_errors_can_be_pickled(self, pipe):
        result = pipe.run("line", fringes(3, 128))
        copy = pickle.loads(pickle.dumps(result))
        same(copy, result)
        assert copy.columns == result.columns
        with pytest.raises(rowpipe.InvalidError, match=r"fftt.*fft") as raised:
            pipe.run("fftt", [1.0])
        for error in raised.value, *(kind("why") for kind in _library.ERRORS.values()):
            copy = pickle.loads(pickle.dumps(error))
            assert (type(copy), str(copy)) == (type(error), str(error))


class TestMemory:
    def test_results_take_turns_in_one_region_but_never_share_it(self, start_daemon):
        with rowpipe.connect(start_daemon().address) as pipe:
            rows = pipe.empty(LARGE, "f4")
            for _ in range(5):
                pipe.run("abs", rows)
            assert 2 * rows.nbytes <= pipe.status().region_bytes < 2.2 * rows.nbytes
            views = [pipe.run(f"add {number}", rows)[5:, 7] for number in range(70)]
            assert [set(view.tolist()) for view in views] == [{number} for number in range(70)]

    def test_a_region_goes_with_its_last_view(self, start_daemon):
        with rowpipe.connect(start_daemon().address) as pipe:
            view = pipe.empty(1 << 20, "u1")[5:]
            assert pipe.status().region_bytes == 1 << 20
            del view
            give_up = time.monotonic() + TIMEOUT_S
            while pipe.status().region_bytes:
                assert time.monotonic() < give_up

    @pytest.mark.parametrize("closed", [True, False])
    def test_arrays_outlive_their_pipe_but_do_not_keep_it(self, start_daemon, closed):
        daemon = start_daemon()
        gc.collect()
        descriptors = len(os.listdir("/proc/self/fd"))
        pipe = rowpipe.connect(daemon.address)
        view = pipe.empty(LARGE, "f4", "F")[:, 1:]
        view[...] = 3
        result = pipe.submit("mul 2", view).result()
        if closed:
            pipe.close()
            with pytest.raises(rowpipe.InvalidError, match="closed"):
                pipe.run("abs", view)
        del pipe
        gc.collect()
        view += 1
        assert len(os.listdir("/proc/self/fd")) <= descriptors
        with rowpipe.connect(daemon.address) as other:
            same(other.run("add @result", view, result=result), np.full(view.shape, 10, "f4"))

    def test_bad_shapes_are_refused(self, pipe):
        for arguments in [(-1,), ((2**40, 2**40),), (3, object), (3, "f4", "K")]:
            with pytest.raises(ValueError, match=r"negative|too|object|order"):
                pipe.empty(*arguments)


class TestPipe:
    def test_an_operand_may_have_any_name(self, pipe):
        operands = {"axis": 1, "out": 2, "operands": 4}
        chain = "add @axis | add @out | add @operands | add @chain | add @array | add @self"
        assert pipe.run(chain, [0.0], operands=operands, chain=8, array=16, self=32).tolist() == [63]

    def test_kept_operands(self, pipe):
        pipe.keep("gain", np.arange(6.0)[::-2])
        first = pipe.submit("mul @gain", np.ones((2, 3)))
        pipe.keep("gain", 1j)
        assert first.result().tolist() == [[5, 3, 1]] * 2
        assert pipe.run("mul @gain", np.ones((2, 3))).tolist() == [[1j] * 3] * 2
        pipe.forget("gain")
        with pytest.raises(rowpipe.InvalidError, match="gain"):
            pipe.run("mul @gain", np.ones((2, 3)))

    def test_explain_needs_no_data(self, pipe):
        class Lazy:
            shape, dtype = (10**6, 10**5, 8), np.dtype("u1")

        plan = pipe.explain(f"sub @dark | {STENCIL} | total mean", Lazy(), dark=Lazy())
        assert (plan.shape, plan.dtype, plan.total, plan.halo) == ((8,), "f4", "mean", (2, 1))
        assert plan.row_order_matters
        assert plan.roles == {"dark": rowpipe.Role(shared=False, streamed_length=8)}
        assert [step.shape for step in plan.steps] == [Lazy.shape, Lazy.shape, (8,)]

    def test_it_describes_the_daemon(self, pipe, daemon):
        assert pipe.operations()["rfft"].usage.startswith("rfft")
        assert "linfit" in pipe.presets()["line"]
        status = pipe.status()
        assert (status.pid, status.release, status.devices) == (daemon.pid, rowpipe.__version__, (daemon.device,))

    def test_credentials_and_defaults(self, guarded, monkeypatch, runtime_dir):
        daemon = guarded()
        with pytest.raises(rowpipe.DeniedError):
            rowpipe.connect(daemon.tls_address, ca_file=daemon.ca_file, token=TOKEN[::-1])
        with pytest.raises(rowpipe.UnavailableError, match="absent"):
            rowpipe.connect(f"unix:{runtime_dir}/absent")
        with pytest.raises(rowpipe.InvalidError, match="bad address 'nowhere'"):
            rowpipe.connect([daemon.address, "nowhere"])
        monkeypatch.setenv("ROWPIPE_ADDRESS", daemon.tls_address)
        with rowpipe.connect(ca_file=daemon.ca_file, token=TOKEN) as pipe:
            assert pipe.run("sum", [1, 2]) == 3

    def test_a_preset_that_changes_in_a_restart_is_not_misread(self, start_daemon, runtime_dir):
        address = f"unix:{runtime_dir}/socket"
        old = start_daemon("--listen", address, presets_mine="slice 0:3")
        with rowpipe.connect(address) as pipe:
            assert pipe.run("mine", [1, 2, 3]).tolist() == [1, 2, 3]
            old.stop()
            start_daemon("--listen", address, presets_mine="slice 0:2")
            assert pipe.run("mine", [1, 2, 3]).tolist() == [1, 2]


def test_the_manuals_examples_run(daemon, monkeypatch):
    monkeypatch.setenv("ROWPIPE_ADDRESS", daemon.address)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL):
        if "cupy" not in example and "torch" not in example:
            exec(example, names)
    same(names["highest"], names["stack"].max(-1))
    exec(
        textwrap.dedent(re.search(r"    import numpy.*?\n(?=\S)", (ROOT / "README.md").read_text(), re.DOTALL)[0]),
        names,
    )
    assert names["height"].shape == (400, 400)
