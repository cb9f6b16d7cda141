"""phase, abs and power."""

import numpy as np
import pytest

from support.cases import check
from support.signals import noise


@pytest.mark.parametrize("operation", ["phase", "abs", "power"])
@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("length", [1, 37, 1025])
def test_noise(pipe, operation, dtype, length):
    check(pipe, operation, noise((35, length), dtype))


@pytest.mark.parametrize(
    ("dtype", "scale"), [("c8", 1), ("c8", 1e-30), ("c8", 1e30), ("c16", 1), ("c16", 1e-300), ("c16", 1e300)]
)
@pytest.mark.parametrize("operation", ["phase", "abs"])
def test_all_round_the_circle(pipe, operation, dtype, scale):
    check(pipe, operation, (scale * np.exp(1j * np.linspace(-np.pi, np.pi, 64 * 257))).astype(dtype).reshape(64, -1))


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_the_sign_of_a_zero_does_not_move_a_phase(pipe, dtype):
    parts = [(-1, -0.0), (-1, 0), (0, 0), (-0.0, 0), (0, -0.0), (-0.0, -0.0), (1, -0.0), (-0.0, 1), (-0.0, -1)]
    phases = pipe.run("phase", np.array([complex(*pair) for pair in parts], dtype)).data
    expected = np.array([1, 1, 0, 0, 0, 0, 0, 0.5, -0.5]) * np.pi
    np.testing.assert_allclose(phases, expected, rtol=0, atol=1e-6 if dtype == "c8" else 1e-14)
    assert not phases[2:7].any()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_phase_of_real_samples(pipe, dtype):
    phases = pipe.run("phase", np.array([-2, -0.0, 0, 2, -np.inf, np.inf, np.nan], dtype)).data
    np.testing.assert_allclose(phases, [np.pi, 0, 0, 0, np.pi, 0, np.nan], rtol=1e-7)


@pytest.mark.parametrize("operation", ["phase", "abs", "power"])
@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_a_bad_sample_spoils_itself_alone(pipe, operation, dtype):
    rows = noise((19, 8), dtype).copy()
    nan, inf = np.nan, np.inf
    rows[3, 1:7] = [complex(*pair) for pair in [(nan, 1), (1, nan), (nan, 0), (0, nan), (inf, 1), (1, -inf)]]
    check(pipe, operation, rows)
