"""filter, convolve and smooth."""

import numpy as np
import pytest
from scipy import signal

from support import reference
from support.accuracy import Expected
from support.cases import Sent, check
from support.library import RowpipeError
from support.signals import noise

AUDIO = "coords step=1/48000"


@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.parametrize("band", [":0.1", "0.3:", "0.1:0.15", "0.01:0.49"])
def test_every_kind_of_filter(pipe, band, dtype):
    rows = noise((11, 300), dtype) + 3
    for order in (1, 2, 5, 16):
        for options in ("", "stop=yes", "causal=yes"):
            check(pipe, f"filter {band} order={order} {options}", rows)


def test_cut_offs_are_in_the_rows_units_whichever_way_they_run(pipe):
    rows = noise((3, 100))
    check(pipe, "coords step=-1/1000 | filter 40:90", rows)
    check(pipe, "filter :0.2", rows[:, :16].T, 0)  # the shortest row that it takes


@pytest.mark.parametrize("step", ["filter 49:51 stop=yes", "filter 49:51 order=2 causal=yes", "filter 2:", "filter :5"])
def test_a_narrow_filter_keeps_its_digits_in_single_precision(pipe, step):
    hum = np.sin(2 * np.pi * 50 / 48000 * np.arange(100_000))
    check(pipe, f"{AUDIO} | {step}", (noise((1, 100_000)) / 10 + hum + 1).astype("f4"))


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1e-30), ("f4", 1e30), ("f8", 1e-270), ("f8", 1e300)])
def test_a_filter_holds_at_the_ends_of_its_range(pipe, dtype, scale):
    """The result is scaled back, since the norm of such a row is beyond a double."""
    for shape in (11, 300), (1, 5000):
        rows = noise(shape, dtype)
        Expected("filter 0.1:0.2", rows).check(pipe.run("filter 0.1:0.2", rows * scale).data / scale)


def test_long_rows_are_filtered_in_pieces_that_join(pipe):
    rows = noise((2, 41_472 + 3), "c16")
    for chain in ("filter 0.001:0.002 order=16", "filter :0.001 order=3 causal=yes", "cumsum"):
        check(pipe, chain, rows)
    check(pipe, "filter 0.01:0.4 order=5 stop=yes", rows[:1])


@pytest.mark.parametrize("length", [200, 40_000])
def test_a_causal_filter_keeps_what_comes_before_a_nan(pipe, length):
    rows = noise((3, length)).copy()
    rows[1, length // 2] = np.nan
    found = check(pipe, "filter :0.1 causal=yes", rows, chunk_rows=1).data
    assert np.isnan(found).sum(1).tolist() == [0, length // 2, 0]


@pytest.mark.parametrize("count", [1, 2, 7, 64, 65, 150, 701])
def test_taps_of_any_number_for_all_rows_and_for_each(pipe, count):
    for dtype, taps in (("f4", "f4"), ("c8", "f4"), ("f8", "c16")):
        rows = noise((11, 300), dtype)
        check(pipe, "convolve @taps", rows, operands={"taps": noise((count,), taps, seed=1)})
        check(pipe, "convolve @taps", rows.T, 0, operands={"taps": Sent(noise((count, 11), taps, seed=1), "region")})
    check(pipe, f"convolve {','.join(str(tap % 7 - 2) for tap in range(count))}", noise((11, 300)))


def test_convolve_is_numpys_and_reverses_its_taps(pipe):
    assert pipe.run("convolve 1,2,3", np.array([0.0, 0, 1, 0, 0, 10])).data.tolist() == [0, 1, 2, 3, 10, 20]
    assert pipe.run("convolve 1,-1", np.array([1.0, 4, 9])).data.tolist() == [1, 3, 5]


def test_a_row_shorter_than_its_taps(pipe):
    for length in (1, 2, 5):
        for count in (6, 100):
            check(pipe, "convolve @taps", noise((3, length)), operands={"taps": noise((count,), seed=1)})


def test_long_convolutions_follow_each_other(pipe):
    taps = {"a": noise((70,), seed=1), "b": noise((200,), seed=2)}
    check(pipe, "convolve @a | convolve @b", noise((37, 100)), operands=taps)


@pytest.mark.parametrize("count", [5, 1001])
def test_a_long_row_is_convolved(pipe, count):
    for dtype in ("f4", "c16"):
        check(pipe, "convolve @taps", noise((1, 70_001), dtype), operands={"taps": noise((count,), seed=1)})


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_windows_of_any_size_and_order(pipe, dtype):
    rows = noise((11, 301), dtype) + 3
    for size, order in ((1, 0), (3, 0), (3, 2), (11, 3), (11, 10), (65, 4), (301, 10)):
        check(pipe, f"smooth {size} order={order}", rows)
    check(pipe, "smooth 5", rows[:, :5])


def test_a_long_window_does_not_drift(pipe):
    np.testing.assert_allclose(pipe.run("smooth 4001", np.full(4500, 0.1, "f4")).data, 0.1, rtol=2e-6)


def test_the_reference_of_smooth_is_scipys():
    rows = noise((3, 50), "f8")
    for size, order in ((1, 0), (5, 0), (11, 3), (49, 2)):
        found = reference.run(f"smooth {size} order={order}", rows)
        np.testing.assert_allclose(found, signal.savgol_filter(rows, size, order), rtol=0, atol=1e-11)


@pytest.mark.parametrize(("step", "spoilt"), [("smooth 5 order=2", 5), ("convolve 1,0,1", 3), ("filter :0.1", 100)])
def test_a_nan_spoils_only_what_reads_it(pipe, step, spoilt):
    rows = noise((3, 100)).copy()
    rows[1, 50] = np.nan
    assert np.isnan(check(pipe, step, rows).data).sum(1).tolist() == [0, spoilt, 0]


@pytest.mark.parametrize(
    ("chain", "cause"),
    [
        ("filter 0.1", "needs LOW:HIGH"),
        ("filter :", "needs LOW:HIGH"),
        ("filter 0.1:x", 'finite number, not "x"'),
        ("filter 0:0.1", "above 0, not 0"),
        ("filter -0.1:", "above 0, not -0.1"),
        ("filter :0.5", "below half the sample rate, 0.5, not 0.5"),
        ("filter 49:51", "coords step=1/48000"),
        ("coords step=1/49 | filter 1:24.5", "below half the sample rate, 24.5"),
        ("filter 0.2:0.1", "LOW below HIGH"),
        ("filter 0.1:0.1", "LOW below HIGH"),
        ("filter :0.1 order=17 causal=yes", "order from 1 to 16"),
        ("filter 0.1:0.2", "more than 27 samples, but they have 27"),
        ("smooth 4", "odd N"),
        ("smooth 29", "longer than the row, which has 27"),
        ("smooth 5 order=5", "order from 0 to 4"),
        ("smooth 27 order=11", "order from 0 to 10"),
        ("smooth 5 order=-1", "order from 0 to 4"),
        ("fft | smooth 5", "needs real rows"),
        ("convolve 1,,2", 'not ""'),
        ("convolve 1,nan", 'not "nan"'),
        ("convolve @matrix", "taps are a vector"),
    ],
)
def test_refusals_name_the_step_and_the_cause(cpu_pipe, chain, cause):
    operands = {"matrix": np.ones((2, 3))} if "@" in chain else {}
    with pytest.raises(RowpipeError, match=rf": step {chain.count('|') + 1} \(") as refusal:
        cpu_pipe.run(chain, noise((5, 27)), operands=operands)
    assert cause in str(refusal.value)
