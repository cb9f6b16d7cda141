"""What a plan allocates counts against cpu.memory or cuda.memory, alone and beside other plans."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.cases import check
from support.exchanges import job, wait_until
from support.library import Code, Connection, RowpipeError
from support.signals import noise
from support.wire import code_of, greet

MIB = 2**20
ROW = noise((1, 16))

# The tables of one transform of about 200,000 points fit, with its scratch, and those of all these do not.
TIGHT = {"cpu_memory": "48MiB", "cuda_memory": "96MiB"}
PRIMES = [200003, 200009, 200017, 200023, 200029, 200033, 200041, 200063]


def transforms(lengths):
    return " | ".join(f"fft n={length}" for length in lengths) + " | slice :2"


def refusal_of(pipe, chain):
    with pytest.raises(RowpipeError) as refusal:
        pipe.run(chain, ROW)
    return refusal.value


def test_tables_past_the_limit_are_refused_before_they_are_made(start_daemon, device):
    daemon = start_daemon("--device", device, cpu_memory="2GiB", cuda_memory="2GiB")
    with Connection(daemon.address) as pipe:
        before = daemon.memory_bytes("VmHWM")
        refusal = refusal_of(pipe, transforms(range(4_000_037, 4_000_069, 2)))
        assert refusal.code == Code.LIMIT and f"{device}.memory is 2 GiB" in str(refusal)
        assert daemon.memory_bytes("VmHWM") < before + 32 * MIB
        check(pipe, "fft", ROW)


@pytest.mark.parametrize(
    "chain",
    [transforms(PRIMES), "fft n=1048576" + " | window hann" * 16 + " | slice :2", "fft n=4194304 | slice :2"],
    ids=["transforms", "windows", "scratch"],
)
def test_each_kind_of_memory_counts(start_daemon, device, chain):
    with Connection(start_daemon("--device", device, **TIGHT).address) as pipe:
        refusal = refusal_of(pipe, chain)
        assert refusal.code == Code.LIMIT and f"{device}.memory is" in str(refusal)


def test_steps_of_one_length_share_their_tables(start_daemon, device):
    there_and_back = f"fft n={PRIMES[0]} | ifft" + " | fft | ifft" * 7
    with Connection(start_daemon("--device", device, **TIGHT).address) as pipe:
        np.testing.assert_allclose(pipe.run(f"{there_and_back} | slice :16", ROW).data, ROW, atol=1e-4)


def test_idle_plans_make_way(start_daemon, device):
    with Connection(start_daemon("--device", device, **TIGHT).address) as pipe:
        for length in PRIMES:
            check(pipe, transforms([length]), ROW.astype("c8"))
        assert pipe.retries() == 0


@pytest.mark.engine
def test_plans_in_use_add_up_and_give_their_room_back(start_daemon, device):
    """Each job is left waiting for its row, so it keeps its program."""
    daemon = start_daemon("--device", device, **TIGHT)
    with greet(daemon.address) as client:
        for id, length in enumerate(PRIMES, 2):
            client.send(id, job=job((1, 16), chain=transforms([length])))
        while (reply := client.receive()[0]).WhichOneof("kind") == "acceptance":
            pass
        assert code_of(reply.status) == "BUSY" and f"{device}.memory is" in reply.status.message
    wait_until(daemon, lambda report: report.jobs_running == 0)
    with Connection(daemon.address) as pipe:
        check(pipe, transforms([200087]), ROW)


@pytest.mark.large  # a sanitizer has memory of its own
def test_many_clients_at_once_stay_within_the_limit(start_daemon):
    daemon = start_daemon(cpu_threads=1, **TIGHT)
    before = daemon.memory_bytes("VmHWM")

    def outcome(length):
        with Connection(daemon.address) as pipe:
            try:
                pipe.run(transforms([length]), ROW)
            except RowpipeError as refusal:
                return refusal.code
        return None

    with ThreadPoolExecutor(16) as threads:
        assert set(threads.map(outcome, range(400_001, 400_033, 2))) - {Code.BUSY} == {None}
    assert daemon.memory_bytes("VmHWM") < before + (48 + 32) * MIB


@pytest.mark.large  # a sanitizer keeps freed memory
def test_long_rows_take_turns_at_the_scratch(start_daemon):
    """A thread needs 48 MiB for one of these rows, so there is room for one at a time."""
    daemon = start_daemon(cpu_threads=8, cpu_memory="64MiB")
    with Connection(daemon.address) as pipe:
        rows = pipe.empty((8, 6 * MIB), "u1")
        rows[:] = np.arange(8)[:, None]
        before = daemon.memory_bytes("VmHWM")
        assert pipe.run("fftshift | max", rows).data.tolist() == list(range(8))
        assert daemon.memory_bytes("VmHWM") < before + rows.nbytes + 64 * MIB


@pytest.mark.large
def test_a_long_row_of_prime_length_fits_the_default(start_daemon, device):
    """The row takes 64 MiB, and its length is a prime."""
    length = 16_777_199
    with Connection(start_daemon("--device", device).address) as pipe:
        back = pipe.run(f"rfft n={length} | irfft n={length} | slice :16", ROW).data
        np.testing.assert_allclose(back, ROW, atol=1e-4)
