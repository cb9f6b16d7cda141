"""First looks and slabs: the jobs that the library runs by itself."""

import numpy as np
import pytest

from support.library import Connection, RowpipeError, describe
from support.phantoms import project
from support.web import FORM, form, post, target

SHAPES = [(0.02, (2, -1, 0), (18, 14, 30)), (0.05, (-6, 4, 3), (4, 3, 9))]
ANGLES = np.arange(60) * 3.0
VIEWS = project(SHAPES, ANGLES, 40, 64, center=30.3).astype("f4")
FLATS = np.random.default_rng(0).integers(3990, 4010, (5, 40, 64)).astype("u2")
COUNTS = (4000 * np.exp(-VIEWS)).astype("u2")
CT, SCAN = "absorb @flats | rings | fbp angles=@angles", {"flats": FLATS, "angles": ANGLES}
FBP = "fbp center=30.3 size=200"  # whose volume takes 6 MiB
SMALL = {"limits_volumes": "4MiB"}


def streamed(pipe, chain, views, **options):
    """The result, with the data that was written and the first row of each read."""
    starts, pieces, begun = [], [], []

    def read(first, rows, piece):
        starts.append(first)
        piece[:] = views[first : first + rows].ravel()

    def write(first, rows, piece):
        assert first * begun[0].row_length == sum(map(len, pieces))
        assert rows <= begun[0].chunk_rows
        pieces.append(piece.copy())

    result = pipe.stream(chain, views.shape, views.dtype, read, write, (1, 2), begin=begun.append, **options)
    assert [each.shape for each in begun] == [result.shape]
    result.data = np.concatenate(pieces).reshape(result.shape)
    return result, starts


@pytest.mark.engine
def test_every_kind_of_look_in_one_job(cpu_pipe):
    plan, result = cpu_pipe.explain(CT, COUNTS, operands=SCAN), cpu_pipe.run(CT, COUNTS, operands=SCAN)
    assert (plan.input_reads, plan.findings, plan.shape) == (3, {}, result.shape)
    assert (result.input_reads, result.roles) == (3, plan.roles)
    assert result.findings == {"center": pytest.approx(30.3, abs=0.25)}

    absorbance = cpu_pipe.run("absorb @flat", COUNTS, operands={"flat": FLATS.mean(0)}).data
    by_hand = cpu_pipe.run(f"fbp center={result.findings['center']}", cpu_pipe.run("rings", absorbance).data)
    np.testing.assert_allclose(result.data, by_hand.data, atol=1e-6)


@pytest.mark.engine
@pytest.mark.parametrize("promise", ["repeatable", "rereadable"])
def test_a_stream_is_read_again(cpu_pipe, promise):
    def read_operand(name, first, rows, piece):
        asked.append(name)
        piece[:] = SCAN[name].ravel()

    asked, operands = [], {name: describe(each.shape, each.dtype) for name, each in SCAN.items()}
    result, starts = streamed(cpu_pipe, CT, COUNTS, operands=operands, read_operand=read_operand, **{promise: True})
    assert (starts.count(0), sorted(asked)) == (3, ["angles", "flats"])
    np.testing.assert_allclose(result.data, cpu_pipe.run(CT, COUNTS, operands=SCAN).data, atol=1e-6)


def test_a_pipe_may_have_a_stack_but_no_second_reading(cpu_pipe):
    flats = {"flats": FLATS}
    assert streamed(cpu_pipe, "absorb @flats", COUNTS, operands=flats)[1].count(0) == 1
    with pytest.raises(
        RowpipeError,
        match=r'give it center=NUMBER, from: rowpipe run "absorb @flats \| center arc=180" FILE --axis 1,2',
    ):
        streamed(cpu_pipe, "absorb @flats | fbp size=9 arc=180", COUNTS, operands=flats)


def test_http_is_told_the_command(start_daemon):
    daemon = start_daemon("--listen", "http:127.0.0.1:0")
    post(daemon, target("abs | rings width=5"), form(("input", VIEWS)), FORM).expect(
        400, "invalid", 'stripes=@NAME, from: rowpipe run "abs | total mean | medfilt 5 residual=yes" FILE --axis 1,2'
    )
    post(daemon, target("absorb @flats"), form(("flats", FLATS), ("input", COUNTS)), FORM).expect(
        400, "invalid", 'rowpipe run "total mean" FILE --axis 1,2'
    )


def test_a_stack_may_pass_the_limit_on_operands(start_daemon):
    flats = FLATS.repeat(100, 0)
    with Connection(start_daemon(limits_operands=flats.nbytes // 2).address) as pipe:
        got = pipe.run("absorb @flats", COUNTS, operands={"flats": flats}).data
    np.testing.assert_allclose(got, -np.log(COUNTS / FLATS.mean(0)), atol=1e-5)


@pytest.mark.engine
def test_jobs_with_looks_run_side_by_side_and_may_be_cancelled(cpu_pipe):
    jobs = [cpu_pipe.submit(CT, COUNTS, operands=SCAN) for _ in range(3)]
    slow = cpu_pipe.submit("rings | fbp size=3000 slices=0:4", VIEWS)
    slow.poll(10)
    slow.cancel()
    first, *others = (job.wait() for job in jobs)
    with pytest.raises(RowpipeError, match="CANCELLED"):
        slow.wait()
    for other in others:
        np.testing.assert_array_equal(other.data, first.data)
    cpu_pipe.submit(CT, COUNTS, operands=SCAN).poll(1)  # and the connection closes under it


@pytest.mark.engine
def test_one_deadline_covers_all(cpu_pipe):
    with pytest.raises(RowpipeError, match="EXPIRED"):
        cpu_pipe.run("rings | fbp size=3000 slices=0:4", VIEWS, deadline_ms=30)


# ---- Slabs ----


@pytest.fixture(scope="module")
def volume(daemon):
    with Connection(daemon.address) as pipe:
        return pipe.run(FBP, VIEWS).data


@pytest.mark.engine
def test_slabs(start_daemon, device, volume):
    with Connection(start_daemon("--device", device, **SMALL).address) as pipe:
        out = pipe.empty(volume.shape, "f4")
        results = pipe.run(FBP, VIEWS), pipe.run(FBP, VIEWS, out=out), streamed(pipe, FBP, VIEWS, repeatable=True)[0]
        for result in results:
            assert result.input_reads > 1
            assert result.device.startswith(device)
            np.testing.assert_allclose(result.data, volume, atol=1e-5)
        later = pipe.run(f"{FBP} slices=3:-2 | max", VIEWS).data
        np.testing.assert_allclose(later, volume[3:-2].max(2), atol=1e-5)


@pytest.mark.engine
def test_looks_are_taken_once_for_all_slabs(start_daemon, cpu_pipe):
    chain = f"{CT} size=200"
    with Connection(start_daemon(**SMALL).address) as pipe:
        slabs = pipe.explain(FBP, VIEWS).input_reads
        result, starts = streamed(pipe, chain, COUNTS, operands=SCAN, rereadable=True)
    assert starts.count(0) == result.input_reads == 2 + slabs
    np.testing.assert_allclose(result.data, cpu_pipe.run(chain, COUNTS, operands=SCAN).data, atol=1e-6)


@pytest.mark.large
def test_a_device_with_little_memory(start_daemon, device, cpu_pipe):
    chain = "fbp center=30.3 size=700"  # 75 MiB
    with Connection(start_daemon("--device", device, **{f"{device}_memory": "64MiB"}).address) as pipe:
        result = pipe.run(chain, VIEWS[::10].copy())
    assert result.input_reads > 1
    np.testing.assert_allclose(result.data, cpu_pipe.run(chain, VIEWS[::10].copy()).data, atol=1e-5)


@pytest.mark.engine
@pytest.mark.parametrize("way", ["memory", "stream"])
@pytest.mark.parametrize("second", ["well", "too small", "dead"])
def test_several_daemons(start_daemon, volume, way, second):
    daemons = start_daemon(**SMALL), start_daemon(limits_volumes="64KiB" if second == "too small" else "4MiB")
    with Connection([daemons[0].address, daemons[1].tcp_address]) as pipe:
        if second == "dead":
            daemons[1].stop()
        result = pipe.run(FBP, VIEWS) if way == "memory" else streamed(pipe, FBP, VIEWS, rereadable=True)[0]
    np.testing.assert_allclose(result.data, volume, atol=1e-6)
    for daemon in daemons if second == "well" else ():
        with Connection(daemon.address) as pipe:
            assert pipe.report().jobs_done


def test_what_cannot_be_made_in_slabs(start_daemon):
    with Connection(start_daemon(**SMALL).address) as pipe:
        with pytest.raises(RowpipeError, match="slices=0:"):
            streamed(pipe, FBP, VIEWS)
        with pytest.raises(RowpipeError, match="voxel="):
            pipe.run(f"{FBP} | total", VIEWS)


@pytest.mark.engine
def test_a_callback_that_fails_ends_all_slabs(start_daemon):
    def read(first, rows, piece):
        piece[:] = 0

    def write(first, rows, piece):
        if first:
            raise RowpipeError(8, "the disk is full")

    with (
        Connection([start_daemon(**SMALL).address for _ in range(2)]) as pipe,
        pytest.raises(RowpipeError, match="the disk is full"),
    ):
        pipe.stream(FBP, VIEWS.shape, "f4", read, write, (1, 2), rereadable=True)
