"""Transforms and filters. A GPU plans each new length slowly, so all tests keep to these and the fused ones."""

import numpy as np
import pytest

from support.cases import check
from support.signals import PRECISE_DTYPES, fringes, noise

PRECISIONS = ["f4", "f8"]


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("length", [1, 2, 7, 127, 128, 750, 10007])
def test_lengths(pipe, length, dtype):
    check(pipe, "coords step=40e-9 start=3 | rfft", noise((19, length), dtype))


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_a_million_samples(pipe, dtype):
    check(pipe, "rfft", noise((1, 1_000_000), dtype))


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_a_few_long_rows(pipe, backend_choice, dtype):
    """On the CPU one row is a grid, whose sides need not be whole tiles, and a few take narrower vectors."""
    if backend_choice.device != "cpu":
        pytest.skip("these lengths are awkward for the CPU's transform alone")
    for length in (2**14, 2 * 3**8, 3**9, 7 * 11 * 13 * 17, 2 * 3 * 61**2, 2 * 10007, 10007):
        check(pipe, "rfft", noise((1, length), dtype))
        check(pipe, f"rfft | irfft n={length} | fft | ifft", noise((1, length), dtype))
    for rows in (2, 4, 5):
        check(pipe, "rfft", noise((rows, 2**14), dtype))


@pytest.mark.parametrize("length", [750, 1001, 61, 3**9])
def test_a_constant_row_has_bin_0_alone(pipe, backend_choice, length):
    if backend_choice.device != "cpu":
        pytest.skip("the GPU's transforms leave rounding errors there")
    assert not pipe.run("rfft", np.full((1, length), 0.7, "f4")).data[:, 1:].any()


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_every_radix(pipe, backend_choice, dtype):
    """The transforms are ours, so they meet every factor alone, squared, and beside the others."""
    ours = [*range(3, 68), 81, 113, 121, 125, 169, 210, 243, 254, 289, 343, 625]
    ours += [1001, 1809, 2018, 2048, 2310, 4096, 5000, 65536]
    for length in ours:
        if backend_choice.device == "cuda" and (2 * 3 * 5 * 7 * 11 * 13) ** 16 % length and length != 61:
            continue  # cuFFT would have it, and is slow to plan
        check(pipe, "rfft", noise((17 if length < 3000 else 3, length), dtype))


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize(
    ("length", "n"), [(1, 128), (100, 128), (7, 127), (127, 750), (129, 128), (750, 127), (9, 1), (9, 2)]
)
@pytest.mark.parametrize("before", ["", "dc | "])
def test_padding_and_cutting(pipe, before, length, n, dtype):
    check(pipe, f"{before}rfft n={n}", noise((19, length), dtype) + 3)


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("chain", ["dc | rfft", "detrend | rfft", "dc | coords step=2 | rfft", "dc | rfft n=750"])
@pytest.mark.parametrize("length", [127, 128])
def test_bin_0_is_exactly_0_after_centering(pipe, chain, length, dtype):
    rows = noise((100, length), dtype) + 3
    assert not check(pipe, chain, rows).data[:, 0].any()
    assert not check(pipe, f"{chain} | phase", rows).data[:, 0].any()


@pytest.mark.parametrize("between", ["slice 2:", "window hann", "abs"])
def test_bin_0_is_computed_when_a_step_comes_between(pipe, between):
    assert check(pipe, f"dc | {between} | rfft n=128", noise((19, 128))).data[:, 0].all()


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("length", [127, 128, 750])
def test_real_bins_have_a_phase_of_0_or_pi(pipe, length, dtype):
    phases = check(pipe, "rfft | phase", noise((100, length), dtype)).data
    real_bins = phases[:, [0] if length % 2 else [0, -1]]
    np.testing.assert_allclose(np.unique(real_bins.round(4)), [0, np.pi], atol=1e-4)


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_two_transforms_in_a_chain(pipe, dtype):
    check(pipe, "coords step=0.5 | dc | rfft | power | rfft n=127 | band 4:20 | abs", noise((19, 128), dtype))


def test_slices_one_after_another_between_transforms(pipe):
    """On the CPU each leaves its tile further along the buffer, which the next transform then fills."""
    check(pipe, "rfft | slice 30: | ifft n=128 | slice 60: | fft n=128 | slice 64: | fft n=128", noise((35, 128)))


@pytest.mark.parametrize("length", [127, 128])
def test_a_plan_gives_the_same_on_later_uses(pipe, length):
    for rows in (40, 3, 40, 1, 39):
        check(pipe, "rfft", noise((rows, length)), chunk_rows=16)


@pytest.mark.parametrize("dtype", PRECISE_DTYPES)
@pytest.mark.parametrize("length", [1, 2, 127, 128, 750])
def test_the_other_transforms(pipe, length, dtype):
    for chain in ("fft", "ifft", f"slice :{length // 2 + 1} | irfft n={length}"):
        check(pipe, f"coords step=40e-9 | {chain}", noise((19, length), dtype))


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_every_radix_of_the_others(pipe, backend_choice, dtype):
    ours = [*range(3, 36), 49, 121, 169, 210, 243, 254, 625, 1001, 2018, 4096, 10007]
    for length in ours if backend_choice.device == "cpu" else [750]:
        for chain in ("fft", "ifft", f"irfft n={length}"):
            check(pipe, chain, noise((9, length), dtype))


@pytest.mark.parametrize("dtype", PRECISE_DTYPES)
@pytest.mark.parametrize("operation", ["fft", "ifft", "irfft"])
def test_the_others_pad_and_cut(pipe, operation, dtype):
    for length, n in ((1, 128), (40, 128), (64, 128), (64, 127), (65, 127), (129, 128), (750, 127), (9, 1), (9, 2)):
        check(pipe, f"{operation} n={n}", noise((19, length), dtype) + 3)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize("n", [127, 128, 750])
def test_irfft_ignores_the_imaginary_parts_of_real_bins(pipe, n, dtype):
    bins = noise((19, n // 2 + 1), dtype).copy()
    bins[:, [0] if n % 2 else [0, -1]] += 1e6j
    for _ in range(2):  # a plan's second use, on an input that its first may have overwritten
        got = check(pipe, "irfft" if n % 2 == 0 else f"irfft n={n}", bins, route="shared")
        assert not got.excuses.ill_conditioned


@pytest.mark.parametrize("dtype", PRECISE_DTYPES)
def test_bin_0_of_fft_is_exactly_0_after_centering(pipe, dtype):
    for length in (127, 128):
        assert not check(pipe, "dc | fft", noise((35, length), dtype) + 3).data[:, 0].any()


@pytest.mark.parametrize("dtype", PRECISE_DTYPES)
def test_fftshift(pipe, dtype):
    for length in (1, 2, 7, 128, 1025):
        check(pipe, "coords step=0.5 start=1 | fftshift", noise((19, length), dtype))
        check(pipe, "coords step=0.5 start=1 | ifftshift", noise((19, length), dtype))
    check(pipe, "fft | fftshift | band -0.1:0.2 | fftshift", noise((19, 127), dtype))


@pytest.mark.parametrize("dtype", PRECISE_DTYPES)
def test_keep(pipe, dtype):
    rows = noise((19, 37), dtype).copy()
    rows[3, 0], rows[4, -1] = np.nan, np.inf  # which become 0, as no product would make them
    for chain in (
        "keep 3:9",
        "keep 2.5:",
        "keep :0",
        "keep :",
        "coords step=0.1 start=-1 | slice 1::2 | keep -0.3:0.7",
    ):
        check(pipe, chain, rows)


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("length", [127, 128, 750])
def test_filters(pipe, length, dtype):
    rows = fringes(35, length, dtype)
    check(pipe, f"rfft | keep 0.2:0.35 | irfft n={length}", rows, in_place=True, route="shared")
    check(pipe, "coords step=80 | dc | fft | keep 0.0029:0.0039 | ifft | abs | peak", rows)


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_a_million_samples_of_the_others(pipe, dtype):
    row = noise((1, 1_000_000), dtype)
    for chain in ("fft", "ifft | fftshift", "irfft n=1000000"):
        check(pipe, chain, row)
