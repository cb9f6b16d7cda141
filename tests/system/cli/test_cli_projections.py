"""`rowpipe gen projections` makes the phantom that docs/tomography.md describes."""

import h5py
import numpy as np
import pytest

from support.phantoms import generated, project


def generate(rowpipe, folder, *words):
    done = rowpipe("gen", "projections", *words, cwd=folder)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("shape", "arc", "geometry"),
    [
        ((12, 45, 50), 180, {}),
        ((12, 30, 50), 360, {"sod": 60, "sdd": 90, "center": 22.25}),
        ((9, 2500), -200, {"center": 1300, "arc": -200}),
    ],
)
def test_line_integrals_are_exact(rowpipe, tmp_path, shape, arc, geometry):
    flags = [f"--{name}={value}" for name, value in geometry.items()]
    generate(rowpipe, tmp_path, "--shape", "x".join(map(str, shape)), "--dtype", "f64", *flags, "-o", "views.npy")
    beam = {name: geometry.get(name) for name in ["sod", "sdd"]}
    angles, height = np.arange(shape[0]) * arc / shape[0], shape[1] if len(shape) == 3 else 1
    expected = project(generated(shape[-1], **beam), angles, height, shape[-1], center=geometry.get("center"), **beam)
    np.testing.assert_allclose(np.load(tmp_path / "views.npy"), expected.reshape(shape), rtol=0, atol=1e-6)


def test_hdf5_gets_a_whole_scan_of_counts(rowpipe, tmp_path):
    generate(rowpipe, tmp_path, "--shape", "40x8x64", "-o", "scan.h5", "-o", "exact.npy")
    with h5py.File(tmp_path / "scan.h5") as file:
        counts, flats, darks, theta = (
            file["exchange"][name][()] for name in ["data", "data_white", "data_dark", "theta"]
        )
    assert counts.dtype == flats.dtype == darks.dtype == "u2" and flats.shape == darks.shape == (4, 8, 64)
    assert np.array_equal(theta, np.arange(40) * 4.5)
    error = -np.log((counts - darks.mean(0)) / (flats.mean(0) - darks.mean(0))) - np.load(tmp_path / "exact.npy")
    assert abs(error.mean()) < 0.002 and 0.005 < error.std() < 0.012
    assert 5 < (error.mean(0) > 0.014).sum() < 30  # the pixels that have drifted


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("projections --shape 8 -o a.npy", "VIEWSxROWSxCOLUMNS"),
        ("projections --shape 8x0x8 -o a.h5", "at least one"),
        ("projections --shape 8x8 --sod 50 -o a.npy", "both --sod and --sdd"),
        ("projections --shape 8x8 --sod 50 --sdd 20 -o a.npy", "cannot be less"),
        ("projections --shape 8x8 --center 8 -o a.npy", "from 0 to 7"),
        ("projections --shape 8x8 --arc 0 -o a.npy", "other than 0"),
        ("projections --shape 8x8 --dtype u16 -o a.npy", "write a .h5 file"),
        ("projections --shape 8x8 --dtype f32 -o a.h5", "leave out --dtype"),
        ("noise --shape 8x8 --center 3 -o a.npy", "for projections alone"),
    ],
)
def test_refusals(rowpipe, tmp_path, words, cause):
    done = rowpipe("gen", *words.split(), cwd=tmp_path)
    assert done.returncode == 2 and cause in done.stderr
    assert not list(tmp_path.glob("a.*"))
