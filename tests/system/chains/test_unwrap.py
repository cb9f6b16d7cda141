import numpy as np
import pytest

from support.cases import check
from support.signals import noise, spectra, wrapped


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("length", [1, 2, 31, 32, 33, 257, 5000])
def test_random_phases(pipe, dtype, length):
    check(pipe, "unwrap", wrapped(10 * noise((35, length), "f8"), dtype))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_steps_of_many_turns(pipe, dtype):
    check(pipe, "unwrap", 40 * noise((35, 20), dtype))


@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_after_phase(pipe, dtype):
    check(pipe, "phase | unwrap", spectra(35, 300, dtype))


@pytest.mark.parametrize("length", [65536, 1_000_000])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_steep_ramp_does_not_drift(pipe, length, dtype):
    ramp = 2.5 * np.arange(length)
    unwrapped = check(pipe, "unwrap", wrapped(ramp, dtype)).data
    assert np.abs(unwrapped - ramp).max() < np.pi / 2


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
def test_unsigned_integers_may_step_down(pipe, dtype):
    np.testing.assert_allclose(check(pipe, "unwrap", np.array([5, 1], dtype)).data, [5, 1 + 2 * np.pi], rtol=1e-5)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_bad_sample_spoils_the_rest_of_its_row(pipe, bad, dtype):
    rows = 2 * noise((19, 300), dtype)
    rows[[2, 5, 11], [0, 40, 299]] = bad
    assert np.isfinite(check(pipe, "unwrap", rows).data[5, :40]).all()
