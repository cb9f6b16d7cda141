"""A result that overwrites its input."""

import numpy as np
import pytest

from support.expecting import failing
from support.fake_daemon import ROWS
from support.library import Code, Connection, RowpipeError
from support.row_jobs import LAYOUTS, STENCIL, numbered, stencil_of

SPENT = "; the job ran in place, so its data is spent"


@pytest.fixture(params=["own", "shared", "misaligned"])
def place(request, cpu_pipe):
    """Copies an array into one kind of memory."""

    def misaligned(array):
        memory = cpu_pipe.empty(array.nbytes + 1, "u1")
        copy = np.ndarray(array.shape, array.dtype, memory, 1, order="C" if array.flags.c_contiguous else "F")
        copy[...] = array
        return copy

    return {"own": np.copy, "shared": lambda array: cpu_pipe.shared_copy(array), "misaligned": misaligned}[
        request.param
    ]


def failure_of(job):
    with pytest.raises(RowpipeError) as raised:
        job.wait()
    return raised.value.code, raised.value.message


@pytest.mark.parametrize("chunk_rows", [0, 1, 4])
@pytest.mark.parametrize(("shape", "axis", "order"), LAYOUTS)
def test_a_stencil_reads_its_neighbours_as_they_were(cpu_pipe, place, shape, axis, order, chunk_rows):
    original = numbered(shape, order)
    array = place(original)
    cpu_pipe.run(f"add @b | {STENCIL}", array, axis, out=array, operands={"b": original}, chunk_rows=chunk_rows)
    assert np.array_equal(array, stencil_of(2 * original, axis))


def test_also_where_results_come_back_while_frames_still_leave(cpu_pipe, place):
    original = numbered((20_000, 128)) % 1001
    array = place(original)
    cpu_pipe.run(STENCIL, array, out=array, chunk_rows=100)
    assert np.array_equal(array, stencil_of(original, 1))


def test_contiguous_rows_may_change_their_type(cpu_pipe):
    # In the buffer, the place suits the input's samples and not the result's.
    for memory in np.zeros(25, "f4"), cpu_pipe.empty(25, "f4"):
        array = memory[1:].reshape(6, 4)
        array[...] = ROWS
        cpu_pipe.run(f"slice :2 | {STENCIL} | add 1j", array, out=array, chunk_rows=1)
        assert np.array_equal(array.view("c8"), stencil_of(ROWS[:, :2], 1) + 1j)


@pytest.mark.parametrize(("chain", "axis"), [("slice :2", 1), ("total", 1), ("sum", 0), ("slice :3 | add 1j", 0)])
def test_a_result_that_does_not_lie_row_on_row_is_refused(cpu_pipe, place, chain, axis):
    array = place(ROWS)
    code, message = failure_of(cpu_pipe.submit(chain, array, axis, out=array))
    assert code == Code.INVALID and "exactly on that row" in message and "spent" not in message
    assert np.array_equal(array, ROWS)


def test_nor_may_it_overlap_an_operand(cpu_pipe, place):
    array = place(ROWS)
    for source, operand in (array, array), (array, array[5]), (ROWS, array[0]):
        with failing(Code.INVALID, 'operand "b": the result\'s memory overlaps it'):
            cpu_pipe.run("add @b", source, out=array, operands={"b": operand})
    assert np.array_equal(array, ROWS)


@pytest.mark.parametrize("ending", ["status", "loss", "cancel"])
def test_in_frames_it_is_retried_until_a_result_has_come(fake_daemon, ending):
    pipe, client = fake_daemon.connect()
    array = ROWS.copy()
    job = pipe.submit("copy", array, out=array)

    def script():
        for answers in False, True:
            request = client.take("job")
            client.accept(request, chunk_rows=3)
            client.echo() if answers else client.take("data")
            client.take("data")
            if not answers:
                client.end(request, "BUSY")
        return request

    played = fake_daemon.start(script)
    while not played.done():
        job.poll(5)
    if ending == "cancel":
        job.cancel()
    if ending == "loss":
        client.socket.close()
    else:
        client.end(played.result(), "UNAVAILABLE", "stopping")
    code, message = failure_of(job)
    assert code == (Code.CANCELLED if ending == "cancel" else Code.UNAVAILABLE)
    assert message.endswith(SPENT) and message.count("spent") == 1


@pytest.mark.parametrize("ending", ["status", "loss", "cancel", "long message"])
def test_in_a_buffer_it_is_retried_while_the_daemon_says_that_it_has_not_begun(fake_daemon, ending):
    pipe, client = fake_daemon.connect()
    array, _ = fake_daemon.share(pipe, ROWS.shape)
    job = pipe.submit("copy", array, out=array)
    client.end(client.take("job"), "BUSY")
    while client.is_quiet():
        job.poll(5)
    request = client.take("job")
    assert request.job.input_place == request.job.result_place and request.job.input_place.size

    if ending == "cancel":
        job.cancel()
    if ending == "loss":
        client.socket.close()
    else:
        client.end(
            request, "UNAVAILABLE", "x" * (500 if ending == "long message" else 1) + SPENT, retry=False, spent=True
        )
    _, message = failure_of(job)
    assert message.endswith(SPENT) and message.count("spent") == 1


def test_a_daemon_that_had_gone_before_the_job_has_spent_nothing(start_daemon, runtime_dir):
    address = f"unix:{runtime_dir}/gone.sock"
    first = start_daemon("--listen", address)
    with Connection(address) as pipe:
        array = pipe.shared_copy(ROWS)
        first.kill()
        start_daemon("--listen", address)
        pipe.run("add 5", array, out=array)
        assert np.array_equal(array, ROWS + 5)


def test_the_real_daemons_word_is_understood(cpu_pipe):
    array = cpu_pipe.empty((4000, 64), "c8")
    job = cpu_pipe.submit("escape c=0 limit=20000 | add 1j", array, out=array, chunk_rows=1)
    while not array[0, 0]:
        assert not job.poll(1)
    job.cancel()
    assert failure_of(job) == (Code.CANCELLED, "the job was cancelled" + SPENT)
