import numpy as np
import pytest

from support.cases import check
from support.signals import noise

WINDOWS = ["hann", "hamming", "blackman", "tukey", "tukey alpha=0", "tukey alpha=0.13", "TUKEY Alpha=1"]


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
def test_windows(pipe, window, dtype):
    for length in (1, 3, 4, 37, 128):
        check(pipe, f"window {window}", noise((19, length), dtype))


@pytest.mark.parametrize(
    ("window", "weights"), [("hann", np.hanning), ("hamming", np.hamming), ("blackman", np.blackman)]
)
@pytest.mark.parametrize("length", [2, 9])
def test_windows_are_numpys(pipe, window, weights, length):
    np.testing.assert_allclose(pipe.run(f"window {window}", np.ones(length)).data, weights(length), rtol=0, atol=1e-15)


def test_each_window_of_a_chain_has_its_own_shape(pipe):
    check(pipe, "window hann | slice 5:40 | window tukey alpha=0.3 | window hamming", noise((19, 64)))


def test_a_million_samples(pipe):
    check(pipe, "window blackman", noise((1, 1_000_000)))
