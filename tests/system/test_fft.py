"""rfft. A GPU plans each new length slowly, so all tests keep to a few: these, and the fused powers of two."""

import numpy as np
import pytest

from support.cases import check
from support.signals import noise

PRECISIONS = ["f4", "f8"]


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("length", [1, 2, 7, 127, 128, 750, 10007])
def test_lengths(pipe, length, dtype):
    check(pipe, "coords step=40e-9 start=3 | rfft", noise((19, length), dtype))


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_a_million_samples(pipe, dtype):
    check(pipe, "rfft", noise((1, 1_000_000), dtype))


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_every_radix(pipe, backend_choice, dtype):
    """The CPU's transform is ours, so it meets every factor alone, squared, and beside the others."""
    ours = [*range(3, 67), 81, 121, 125, 169, 210, 243, 254, 289, 343, 625, 1001, 2018, 2048, 2310, 4096, 5000, 65536]
    for length in ours if backend_choice.device == "cpu" else [7, 750]:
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


@pytest.mark.parametrize("length", [127, 128])
def test_a_plan_gives_the_same_on_later_uses(pipe, length):
    for rows in (40, 3, 40, 1, 39):
        check(pipe, "rfft", noise((rows, length)), chunk_rows=16)
