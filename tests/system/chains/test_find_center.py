import h5py
import numpy as np
import pytest
import tifffile

from support.cases import check
from support.library import RowpipeError
from support.phantoms import project

SHAPES = [
    (1, (0.04, -0.02, 0), (0.3, 0.24, 3)),
    (2, (-0.1, 0.08, 0.02), (0.06, 0.05, 0.3)),
    (-0.6, (0.15, 0.05, 0), (0.04, 0.09, 0.4)),
]
CONE = {"sod": 250, "sdd": 400}


def scan(angles, center, width=96, height=1, size=96, **geometry):
    shrink = geometry.get("sod", 1) / geometry.get("sdd", 1)
    shapes = [
        (density, np.multiply(at, size * shrink), np.multiply(axes, size * shrink)) for density, at, axes in SHAPES
    ]
    return project(shapes, angles, height, width, center=center, **geometry).astype("f4")


def evenly(arc, count=120):
    return np.arange(count) * arc / count


def find(pipe, views, angles, **options):
    words = " ".join(f"{key}={value}" for key, value in options.items())
    result = pipe.run(f"center angles=@a {words}", views, operands={"a": angles})
    column, *flags = result.data
    return column, {name for name, flag in zip(result.columns[1:], flags, strict=True) if flag}


UNEVEN = np.random.default_rng(0).permutation(evenly(180) + np.random.default_rng(1).uniform(-0.6, 0.6, 120))


@pytest.mark.parametrize("center", [47.5, 40.2, 55.87])
@pytest.mark.parametrize(
    ("angles", "geometry"),
    [
        (evenly(180), {}),
        (evenly(-180) + 30, {}),
        (np.linspace(0, 180, 91), {}),
        ((evenly(180) + 300) % 360, {}),
        (UNEVEN, {}),
        (evenly(360, 121), {}),
        (evenly(720, 200), {}),
        (evenly(360), CONE),
        (evenly(-200), CONE),
    ],
)
def test_scans(pipe, angles, geometry, center):
    column, flags = find(pipe, scan(angles, center, **geometry), angles, **geometry)
    assert (column, flags) == (pytest.approx(center, abs=0.25), set())


@pytest.mark.parametrize("geometry", [{}, CONE])
@pytest.mark.parametrize("center", [8.3, 80.6])
def test_a_displaced_axis(pipe, geometry, center):
    views = scan(evenly(360), center, size=200, **geometry)
    column, flags = find(pipe, views, evenly(360), displaced="yes", **geometry)
    assert (column, flags) == (pytest.approx(center, abs=0.25), set())


def test_a_tilted_cone_whose_source_is_off_the_middle(pipe):
    geometry = {**CONE, "tilt": 4, "middle": 13}
    column, flags = find(pipe, scan(evenly(360, 60), 42.3, height=40, **geometry), evenly(360, 60), **geometry)
    assert (column, flags) == (pytest.approx(42.3, abs=0.25), set())


@pytest.mark.parametrize("arc", [180, 360])
def test_a_wide_noisy_detector_with_dead_pixels(pipe, arc):
    views = scan(evenly(arc, 400), 702.4, width=1300, size=1300).repeat(8, 1)
    views += np.random.default_rng(0).normal(0, views.max() / 100, views.shape).astype("f4")
    views[:, :, 500], views[0, 3, 600] = np.nan, np.inf
    assert find(pipe, views, evenly(arc, 400)) == (pytest.approx(702.4, abs=0.25), set())


def test_it_is_a_coordinate(pipe):
    result = check(pipe, "coords step=2 start=10 | center", scan(evenly(180), 44.4), precision="f64")
    assert result.data[0] == pytest.approx(98.8, abs=0.5)


def test_what_is_probably_a_mistake(pipe):
    angles = evenly(360)
    views = scan(angles, 45.2, **CONE)
    assert find(pipe, views, -angles, **CONE)[1] == {"reversed"}
    assert find(pipe, 4000 * np.exp(-views / 40), angles, **CONE) == (pytest.approx(45.2, abs=0.25), {"counts"})
    assert find(pipe, np.exp(-views / 40), angles, **CONE)[1] == {"counts"}
    assert "doubtful" in find(pipe, scan(angles, 10, size=200), angles)[1]
    assert find(pipe, np.zeros((120, 96)), angles) == (47.5, {"doubtful"})


def test_auto_finds_it_and_says_so(pipe):
    views = scan(evenly(-360), 45.2, **CONE)
    right, wrong = (pipe.run(f"fdk sod=250 sdd=400 arc={arc} center=AUTO", views) for arc in (-360, 360))
    assert right.findings == {"center": pytest.approx(45.2, abs=0.25)}
    assert (right.notes, right.input_reads) == ([], 2)
    assert "opposite direction" in " ".join(wrong.notes)
    given = pipe.run(f"fdk sod=250 sdd=400 arc=-360 center={right.findings['center']:.7g}", views)
    np.testing.assert_array_equal(right.data, given.data)


def test_the_size_of_a_displaced_scan_follows_its_axis(pipe):
    assert pipe.run("fbp displaced=yes", scan(evenly(360), 8.2, size=200)).shape == (1, 175, 175)


def test_views_that_never_face_one_another(pipe):
    with pytest.raises(RowpipeError, match="no two views face one another; give its column as center="):
        pipe.run("fbp arc=120", scan(evenly(120), 47.5))


def test_the_tooth(pipe, data_dir):
    with h5py.File(data_dir / "tooth/tooth.h5") as file:
        views, flats, darks, angles = (
            file["exchange"][name][:] for name in ("data", "data_white", "data_dark", "theta")
        )
    operands = {"flats": flats, "darks": darks, "angles": angles}
    found = pipe.run("absorb @flats dark=@darks | rings | center angles=@angles", views, operands=operands).data
    assert found.tolist() == [pytest.approx(295.85, abs=0.1), 0, 0, 0]
    assert find(pipe, views, angles)[1] == {"counts"}


@pytest.mark.parametrize("arc", [-360, 360])
def test_the_fuse(pipe, data_dir, arc):
    chain = f"absorb 255 dark=21 | center sod=70 sdd=112 pixel=0.044 arc={arc} middle=27.5"
    found = pipe.run(chain, tifffile.imread(data_dir / "conebeam/projections.tif")).data
    assert found.tolist() == [pytest.approx(52.8, abs=0.1), 0, arc > 0, 0]
