"""rowpipe.dask, on Dask's threads and then on a cluster of processes that each have a daemon."""

import contextlib
import os
import signal
import time

import dask
import dask.array as da
import numpy as np
import pytest

import rowpipe
from rowpipe.dask import explain, run
from support.accuracy import Expected
from support.cases import BAND_JOB
from support.cluster import worker
from support.programs import TIMEOUT_S
from support.signals import fringes, noise

CUBE = noise((12, 7, 10))
UNEVEN = (5, 0, 7), (1, 2, 4), (9, 1)


@pytest.fixture(autouse=True)
def _own_daemon(daemon, monkeypatch):
    monkeypatch.setenv("ROWPIPE_ADDRESS", daemon.address)


def check(chain, array, axis=-1, precision=None, **operands):
    """Judges the result, and that each block has the shape and type that the lazy array claims for it."""
    result = run(chain, array, axis, precision=precision, **operands)
    indices = list(np.ndindex(result.numblocks))
    whole, *blocks = dask.compute(result, *result.to_delayed().flat)
    for index, block in zip(indices, blocks, strict=True):
        claimed = tuple(sizes[i] for sizes, i in zip(result.chunks, index, strict=True))
        assert (block.shape, block.dtype) == (claimed, result.dtype)
    known = {name: np.asarray(operand) for name, operand in operands.items()}
    Expected(chain, np.asarray(array), axis, precision, **known).check(np.asarray(whole))
    return result


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize(
    "chain", ["rfft", "linfit", "std", "slice 2:3", "total", "fft | total mean", "max | total mean"]
)
def test_any_axis_of_uneven_blocks(chain, axis):
    check(chain, da.from_array(CUBE, UNEVEN), axis)


@pytest.mark.parametrize("chain", ["fft", "sum", "total", "total mean", "sum | total mean"])
def test_one_row_and_no_rows(chain):
    check(chain, da.from_array(noise((9,)), 4))
    check(chain, da.from_array(noise((0, 9)), 4))
    check(f"sub @a | {chain}", da.from_array(noise((9, 0, 5)), 4), 0, a=da.from_array(noise((0, 5)), 3))


def test_types_and_precision():
    check("dc", da.from_array(noise((9, 8), "u1"), 4))
    check("dc", da.from_array(noise((9, 8), "i4").astype(">i4"), 4).T)
    check("dc | total", da.from_array(CUBE, 5), precision="f64")
    check("dc", CUBE)


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("chain", ["total | rfft", "coords step=2 | peak | total mean | pick position"])
def test_steps_follow_a_total(chain, axis):
    check(chain, da.from_array(CUBE, UNEVEN), axis)


def test_steps_after_a_total_keep_the_operands_and_the_precision():
    operands = {"each": da.from_array(CUBE[::-1], 6), "gain": da.from_array(noise((7,), "f4", 1), 4)}
    for precision in (None, "f64"):
        check("add @each | total mean | mul @gain", da.from_array(CUBE, UNEVEN), 1, precision, **operands)
    check("total | add @gain", da.zeros((0, 7), dtype="f4"), gain=operands["gain"])


def test_a_block_that_is_striped_still_gives_undivided_sums(daemon, monkeypatch):
    monkeypatch.setenv("ROWPIPE_ADDRESS", f"{daemon.address},{daemon.tcp_address}")
    rows = noise((18_000, 128)) + 1
    check("total mean | max", da.from_array(rows, ((17_000, 1000), 128)))


def test_totals_combine_in_double_and_keep_infinities():
    rows = np.array([[2**24], [1], [1], [1], [1], [-(2**24)]], np.float32)
    assert run("total", da.from_array(rows, 1)).compute().tolist() == [4]
    waves = np.array([[complex(np.inf, 1)], [3j]], np.complex64)
    assert run("total mean", da.from_array(waves, 1)).compute().tolist() == [complex(np.inf, 2)]


@pytest.mark.parametrize("shape", [(12, 7, 10), (12, 1, 10), (12, 10), (7,), (7, 1), (1, 7, 1), ()])
def test_operands_follow_their_rows_or_go_whole(shape):
    array, operand = da.from_array(CUBE, UNEVEN), noise(shape, "f4", 1)
    check("mul @b", array, 1, b=operand)
    check("sub @a | mul @b | total", array, 1, b=da.from_array(operand, 4), a=da.from_array(CUBE[::-1], 6))


def test_a_shared_operand_stays_shared_where_a_block_has_its_shape():
    array = da.from_array(noise((13, 4)), ((4, 4, 1, 4), 4))
    check("mul @column", array, column=noise((4, 1), "f4", 1))
    check("matmul @column", array, column=noise((4, 1), "f4", 1))
    check("mul @each | lut @table", array, each=noise((13, 1), "f4", 1), table=da.from_array(noise((9,)), 2))


def test_an_operand_may_have_empty_blocks():
    array = da.from_array(noise((3, 3, 1)), 2)
    with pytest.warns(rowpipe.NoteWarning, match="one value for each row"):
        check("mul @b", array, 0, b=da.from_array(noise((3, 1), "f4", 1), ((2, 1, 0), (0, 0, 1))))
    check("mul @b", array, 0, b=da.from_array(noise((1, 1, 3), "f4", 1), ((1,), (0, 1, 0), (3,))))


def test_an_operand_may_have_any_name():
    result = run("mul @axis | add @input", da.ones((4, 2), chunks=2), operands={"axis": [2, 3]}, input=1)
    assert result.compute().tolist() == [[3, 4]] * 4


def test_it_reads_no_block_until_asked():
    def unreadable(block):
        raise OSError("read")

    array = da.ones((128, 6, 4), dtype=np.uint8, chunks=(1, 3, 4)).map_blocks(
        unreadable, meta=np.empty((0, 0, 0), np.uint8)
    )
    result = run(f"sub @dark | {BAND_JOB}", array, 0, dark=array[0])
    assert (result.dtype, result.chunks) == (np.float32, ((6,), (3, 3), (4,)))
    assert explain(BAND_JOB, array, 0).columns[:2] == ("delay", "error")
    with pytest.raises(OSError, match="read"):
        result.compute()


def test_whole_rows_make_no_huge_blocks():
    frames = da.zeros((4096, 2000, 2000), dtype=np.uint8, chunks=(64, 2000, 2000))
    for chain in ("mean", "fft"):
        result = run(chain, frames, 0)
        rows = np.prod(result.chunksize[-2:])
        task_bytes = rows * 4096 + np.prod(result.chunksize) * result.itemsize
        assert 256e6 / 4 < task_bytes <= 256e6  # the size of the caller's own blocks
    with dask.config.set({"array.chunk-size": "1kB"}):
        assert check("fft", da.from_array(CUBE, (1, 7, 10)), 0).npartitions > 10


def test_equal_calls_share_tasks_and_others_do_not():
    array = da.from_array(CUBE, 5)
    assert run("dc", array).name == run("dc", array).name
    assert len({run(*call).name for call in [("dc", array), ("detrend", array), ("dc", array, 0)]}) == 3


def test_refusals_say_why():
    rows = da.from_array(noise((8, 8)), 4)
    unknown = rows[rows[:, 0] > 0]
    for chain, array, options, message in [
        ("stencil 1,-1", rows, {}, "row order matters"),
        ("map x * row | total", rows, {}, "row order matters"),
        ("rings width=3", rows, {}, "needs a first look at the whole array"),
        ("dc", unknown, {}, "the input has unknown chunk sizes"),
        ("sub @a", rows, {"a": unknown}, "the operand 'a' has unknown chunk sizes"),
        ("matmul @a | sub @a", rows, {"a": rows}, "give it two names"),
        ("sub @a", rows, {"a": 1, "operands": {"a": 2}}, "twice"),
        ("dc", rows, {"axis": 2}, "axis"),
        ("dc | rftt", rows, {}, 'step 2: no operation "rftt"'),
    ]:
        with pytest.raises(rowpipe.InvalidError, match=message):
            run(chain, array, **options)


@pytest.mark.large
def test_a_cluster_uses_each_workers_daemon_and_outlives_a_worker(start_daemon, runtime_dir, tmp_path, monkeypatch):
    import distributed

    monkeypatch.setenv("ROWPIPE_ADDRESS", f"unix:{runtime_dir}/none")  # for the scheduler and the client
    daemons = [start_daemon("--listen", f"unix:{runtime_dir}/rowpipe.sock"), start_daemon(), start_daemon()]
    settings = {
        "default": {"XDG_RUNTIME_DIR": runtime_dir},
        "tcp": {"ROWPIPE_ADDRESS": daemons[1].tcp_address},
        "doomed": {"ROWPIPE_ADDRESS": daemons[2].address},
    }

    def meet_fate(block):
        """Marks a block's job as done here. None goes on until the doomed worker has died with results in hand."""
        name = distributed.get_worker().name
        with (tmp_path / name).open("a") as tally:
            tally.write(".")
        if name == "doomed" and (tmp_path / name).stat().st_size > 5:
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        while name != "doomed" and not (tmp_path / "died").exists():
            time.sleep(0.01)
        return block

    frames, dark = fringes(40 * 30, 128, "u1").T.reshape(128, 40, 30), noise((40, 30))
    stack = da.from_array(frames, (128, 4, 10))
    chain, mean_chain = f"sub @dark | {BAND_JOB}", "rfft | abs | total mean"
    quiet = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with contextlib.ExitStack() as running:
        cluster = running.enter_context(distributed.LocalCluster(n_workers=0, host="127.0.0.1", **quiet))
        workers = {
            name: running.enter_context(worker(cluster.scheduler_address, name, tmp_path, **variables))
            for name, variables in settings.items()
        }
        client = running.enter_context(distributed.Client(cluster))
        client.wait_for_workers(3, TIMEOUT_S)

        fits = run(chain, stack, 0, dark=dark)
        fits = client.compute(fits.map_blocks(meet_fate, meta=fits._meta)).result(TIMEOUT_S)
        workers["doomed"].join(TIMEOUT_S)
        assert workers["doomed"].exitcode == -signal.SIGKILL
        Expected(chain, frames, 0, dark=dark).check(fits)

        for name, daemon in zip(settings, daemons, strict=True):
            with rowpipe.connect(daemon.address) as pipe:
                assert pipe.status().jobs_done >= (tmp_path / name).stat().st_size > 0
        assert sum((tmp_path / name).stat().st_size for name in settings) > stack.npartitions  # some ran again

        Expected(mean_chain, frames, 0).check(run(mean_chain, stack.rechunk((16, 40, 17)), 0).compute())
        views = noise((12, 2, 16))
        Expected("fbp center=7", views).check(run("fbp center=7", da.from_array(views, 4)).compute())
        with pytest.raises(rowpipe.InvalidError, match='no operation "rftt"'):
            run("rftt", stack)
