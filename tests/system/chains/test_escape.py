import numpy as np
import pytest

from support.cases import check
from support.signals import PRECISE_DTYPES, noise


def plane(dtype):
    return (np.linspace(-1.5, 1.5, 131) + 1j * np.linspace(-1, 1, 101)[:, None]).astype(dtype)


@pytest.mark.parametrize("options", ["c=-0.8+0.156j", "c=0.285+0.01j limit=20", "C=-1 LIMIT=1"])
@pytest.mark.parametrize("dtype", ["c8", "c16"])
def test_julia_sets(pipe, dtype, options):
    check(pipe, f"escape {options}", plane(dtype))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_real_rows_may_leave_the_real_line(pipe, dtype):
    check(pipe, "escape c=0.4j limit=50", noise((35, 128), dtype))
    check(pipe, "escape c=0.26", noise((35, 128), dtype))


@pytest.mark.parametrize("dtype", PRECISE_DTYPES)
def test_the_circle_is_inside_and_bad_samples_outside(pipe, dtype):
    row = np.array([0, 2, -2, 2.001, 1e30, np.inf, np.nan], dtype)
    np.testing.assert_array_equal(pipe.run("escape c=0 limit=1000", row).data, [1000, 1, 1, 0, 0, 0, 0])
    np.testing.assert_array_equal(pipe.run("escape c=-2", row).data, [200, 200, 200, 0, 0, 0, 0])


def test_a_point_that_has_left_stays_out(pipe):
    """From 3, c = -9 leads to 0, while a neighbour is still being counted."""
    np.testing.assert_array_equal(pipe.run("escape c=-9", np.array([[3, 1], [1, 3]], "f4")).data, [[0, 1], [1, 0]])
