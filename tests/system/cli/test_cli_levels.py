"""--out-dtype writes a result as integers, with --limits at the ends of their range."""

import numpy as np
import pytest
import tifffile

from support.files import COPY, samples


def write(files, values, *flags):
    np.save(files.folder / "in.npy", values)
    done = files.run(COPY, "in.npy", "-o", "out.npy", "-o", "out.tif", *flags)
    assert done.returncode == 0, done.stderr
    levels = np.load(files.folder / "out.npy")
    np.testing.assert_array_equal(tifffile.imread(files.folder / "out.tif"), levels, strict=True)
    return levels, done.stderr.decode()


@pytest.mark.parametrize(("name", "code", "order"), [("u8", "u1", "C"), ("u16", "u2", "F")])
@pytest.mark.parametrize("limits", ["-1:2", "min:max", "0:"])
def test_limits_become_the_ends_of_the_range(files, name, code, order, limits):
    values = np.asarray(samples((3, 90, 101), "f8"), order=order)
    low, high = {"-1:2": (-1, 2), "min:max": (values.min(), values.max()), "0:": (0, values.max())}[limits]
    levels, said = write(files, values, "--out-dtype", name, f"--limits={limits}")
    top = np.iinfo(code).max
    expected = np.round(np.clip((values - low) / (high - low), 0, 1) * top).astype(code)
    np.testing.assert_array_equal(levels, expected, strict=True)
    assert f"level 0 is {low:.9g} and level {top} is {high:.9g}" in said


@pytest.mark.parametrize(
    ("values", "flags", "expected", "remark"),
    [
        ([0, 7, 254.6, 300], ["0:255"], [0, 7, 255, 255], "values clipped: 1"),
        ([np.nan, -np.inf, 1, 6, np.inf], ["min:max"], [0, 0, 0, 255, 255], "NaN written as 0: 1"),
        ([-1e308, 1e308, -6e307], ["min:max"], [0, 255, 51], "1e+308"),
        ([3, 3], ["min:max"], [0, 0], "level 0 is 3"),
        ([0, 1, 10, 1000], ["min:max", "--log"], [0, 0, 85, 255], "logarithmic"),
    ],
)
def test_unusual_values(files, values, flags, expected, remark):
    levels, said = write(files, np.array([values], "f8"), "--out-dtype", "u8", "--limits", *flags)
    assert levels.tolist() == [expected] and remark in said


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("abs -o out.tif --out-dtype u16", "0:65535 keeps the values"),
        ("abs -o out.tif --out-dtype i16 --limits 0:1", "u8 or u16"),
        ("abs -o out.h5 --out-dtype u8 --limits 0:1", "for TIFF and .npy"),
        ("fft -o out.npy --out-dtype u8 --limits 0:1", "complex"),
    ],
)
def test_refuses(files, tmp_path, arguments, cause):
    np.save(tmp_path / "in.npy", samples((4, 4)))
    chain, *flags = arguments.split()
    done = files.run(chain, "in.npy", *flags)
    assert done.returncode == 2 and cause in done.stderr.decode() and not list(tmp_path.glob("out.*"))
