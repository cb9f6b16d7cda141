"""What counts as the same result."""

import numpy as np


def assert_close(actual, expected):
    """Within the accuracy that the release's manual gives for the less precise of the two."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    single = {actual.dtype.name, expected.dtype.name} & {"float32", "complex64"}
    np.testing.assert_allclose(actual, expected, rtol=0, atol=(1e-5 if single else 1e-12) * np.linalg.norm(expected))


def assert_same(actual, expected):
    assert actual.dtype == expected.dtype
    if expected.dtype.kind in "fc":
        assert_close(actual, expected)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)
