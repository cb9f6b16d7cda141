"""A row's result depends on that row alone: not on bad or huge neighbours, nor on what else is running."""

import numpy as np
import pytest

from support.cases import BAND_JOB, LINE_JOB, check
from support.library import Connection
from support.signals import fringes, noise, spectra

CHAINS = ["dc", "detrend", "window hamming", "linfit", "rfft", "dc | rfft", "rfft | abs", LINE_JOB, BAND_JOB]
BAD_ROWS = [0, 5, 16, 31, 34]


def spoiled(rows, bad):
    """Bad samples lie first, last, and between, in rows at the edges of tiles. One row is bad throughout."""
    rows = rows.copy()
    rows[BAD_ROWS, [0, -1, 1, rows.shape[1] // 2, -1]] = bad
    rows[BAD_ROWS[2]] = bad
    return rows


def assert_bad_rows_stay_alone(pipe, chain, rows, bad, **operands):
    clean = pipe.run(chain, rows, operands=operands).data
    result = check(pipe, chain, spoiled(rows, bad), operands=operands).data
    np.testing.assert_array_equal(np.delete(result, BAD_ROWS, 0), np.delete(clean, BAD_ROWS, 0))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(
    ("length", "dtype"), [(127, "f4"), (128, "f4"), (750, "f4"), (1024, "f4"), (127, "f8"), (128, "f8")]
)
def test_bad_rows_stay_alone(pipe, length, dtype, bad):
    for chain in CHAINS:
        assert_bad_rows_stay_alone(pipe, chain, fringes(35, length, dtype), bad)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("length", [127, 128])
def test_bad_rows_stay_alone_in_the_other_operations(pipe, length, dtype, bad):
    rows, vector = noise((35, length), dtype), noise((length,), dtype, seed=1)
    for chain in (
        "fft",
        "ifft",
        f"rfft | irfft n={length}",
        "sum",
        "mean",
        "std",
        "min",
        "peak",
        "median",
        "medfilt 5",
        "welch 32",
        "detrend order=3",
        "map 1/x",
        "escape c=0",
    ):
        assert_bad_rows_stay_alone(pipe, chain, rows, bad)
    for chain in ("mul @b", "dot @b", "lut @b", "linfit x=@b"):
        assert_bad_rows_stay_alone(pipe, chain, rows, bad, b=vector)
    assert_bad_rows_stay_alone(pipe, "matmul @b", rows, bad, b=noise((length, 5), dtype))


@pytest.mark.parametrize("chain", ["add @b", "dot @b", "linfit weights=@b", "mul @b | rfft"])
def test_a_bad_row_of_an_operand_stays_alone(pipe, chain):
    weights = spoiled(np.abs(noise((35, 128), seed=1)), np.nan)
    assert np.isfinite(np.delete(check(pipe, chain, noise((35, 128)), operands={"b": weights}).data, BAD_ROWS, 0)).all()


@pytest.mark.parametrize("bad", [np.nan, complex(1, np.nan), np.inf])
@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_bad_complex_rows_stay_alone(pipe, dtype, bad):
    for chain in ("phasefit", "phasefit weights=none", "phasefit around=2", "dc | abs"):
        assert_bad_rows_stay_alone(pipe, chain, spectra(35, 41, dtype), bad)


@pytest.mark.parametrize(
    ("length", "dtype"), [(7, "f4"), (127, "f4"), (128, "f4"), (750, "f4"), (10007, "f4"), (127, "f8")]
)
def test_faint_rows_between_huge_and_bad_ones(pipe, length, dtype):
    """A transform that packs two real rows into one complex row would leak the one into the other."""
    scales = np.resize([1e12, 1e-12, 1, np.nan, 1e-12, 1e12, 1e-12], (35, 1))
    rows = (noise((35, length), dtype) * scales).astype(dtype)
    check(pipe, "rfft", rows)
    check(pipe, "dc | rfft | abs", rows.T, axis=0)
    if length in (127, 750):
        check(pipe, f"irfft n={length}", rows)


@pytest.mark.parametrize("n", [127, 128])
def test_padding_holds_nothing_of_an_earlier_job(pipe, n):
    for _ in range(8):
        pipe.run("rfft", np.full((35, n), np.nan, "f4"))
    check(pipe, f"rfft n={n}", noise((35, 100)))


@pytest.mark.engine
@pytest.mark.parametrize(
    ("chain", "length", "dtype"),
    [(LINE_JOB, 128, "f4"), (BAND_JOB, 750, "f4"), ("detrend | rfft", 127, "f8"), ("stencil 1,2 | std", 5000, "f4")],
)
def test_the_same_bits_beside_other_load(backend, pipe, chain, length, dtype):
    rows = noise((301, length), dtype)
    alone = check(pipe, chain, rows, chunk_rows=64).data.tobytes()
    with Connection(backend.address) as other:
        count = min(1000, 600_000 // length)
        load = other.empty((count, length), dtype)
        load[:] = noise(load.shape, dtype, seed=1)
        spectra_out = other.empty((4, count, length // 2 + 1), np.result_type(dtype, "c8"))
        for _ in range(3):
            beside = [other.submit("rfft", load, out=out, chunk_rows=count // 10) for out in spectra_out]
            jobs = [pipe.submit(chain, rows, chunk_rows=64) for _ in range(3)]
            assert all(job.wait().data.tobytes() == alone for job in jobs)
            for job in beside:
                job.wait()
