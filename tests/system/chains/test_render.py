"""render: against the reference, and against what a picture of a known volume must show."""

import functools

import numpy as np
import pytest
import tifffile

from support.accuracy import Expected
from support.cases import check
from support.draft import Draft
from support.library import RowpipeError
from support.marks import either_precision
from support.operations.render import draw_view, ray_positions
from support.phantoms import project
from support.rows import Rows
from support.signals import noise

EVERY_MODE = pytest.mark.parametrize("mode", ["max", "sum", "blend"])


@functools.cache
def drawn_view(seed):
    """White noise, which hides no error in a position."""
    draft = Draft(seed, fixed_lengths=False)
    shape = [draft.one_of(1, 2, 3, 6, 11, 21) for _ in range(3)]
    volume = draft.random.standard_normal(shape).astype(draft.one_of("f4", "f4", "f8"))
    draft.rows = Rows.of(volume, (1, 2))
    chain = f"render {draw_view(draft)}"
    return chain, volume, Expected(chain, volume)


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_drawn_views(pipe, first):
    for seed in range(first, first + 20):
        chain, volume, expected = drawn_view(seed)
        assert not check(pipe, chain, volume, expected=expected, chunk_rows=seed % 4).excuses.ill_conditioned, chain


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ("", (13, 13)),
        ("size=1", (1, 1)),
        ("azimuth=0:360:100 size=17", (4, 17, 17)),
        ("azimuth=90:-90:-90 size=5", (2, 5, 5)),
        ("azimuth=3:6 size=5", (3, 5, 5)),
        ("azimuth=0:1 size=5", (1, 5, 5)),
    ],
)
def test_a_range_of_azimuths_gives_a_stack(pipe, options, shape):
    assert check(pipe, f"render {options}", noise((3, 4, 12))).shape == shape


@pytest.mark.parametrize(
    ("options", "pixel"),
    [
        ("", (3, 9)),
        ("azimuth=90", (3, 7)),
        ("azimuth=180", (3, 3)),
        ("elevation=90", (5, 9)),
        ("elevation=-90", (7, 9)),
    ],
)
def test_which_way_it_looks(pipe, options, pixel):
    volume = np.zeros((7, 7, 7), "f4")
    volume[0, 2, 6] = 1  # x = 3, y = 1 and z = 3, from the middle, which pixel (6, 6) shows
    picture = pipe.run(f"render sum {options}", volume).data
    assert picture.shape == (13, 13)
    assert picture[pixel] == pytest.approx(1, abs=1e-5) == picture.sum()


def test_a_sum_is_the_projection_that_the_volume_came_from(pipe):
    views = project([(1.0, (5, 2, 1), (6, 4, 3)), (0.5, (-4, -5, -2), (4, 4, 3))], np.arange(0, 180, 3), 13, 31)
    picture = pipe.run("fbp center=15 size=29 | render sum azimuth=60", views.astype("f4")).data
    assert picture.shape == (44, 44)
    between_pixels = (picture[1:, 1:] + picture[1:, :-1] + picture[:-1, 1:] + picture[:-1, :-1]) / 4
    assert np.corrcoef(between_pixels[15:28, 6:37].ravel(), views[20].ravel())[0, 1] > 0.98
    assert picture.sum() == pytest.approx(views[20].sum(), rel=0.03)


def test_in_a_blend_the_near_hides_the_far(pipe):
    volume = np.zeros((7, 7, 7), "f4")
    volume[:, 5], volume[:, 1] = 0.5, 1
    front, back = pipe.run("render blend opacity=50 azimuth=0:360:180", volume).data[:, 6, 6]
    assert (front, back) == pytest.approx((0.5, 1), abs=1e-3)


@either_precision
@pytest.mark.parametrize("place", [(0, 0, 0), (2, 75, 130), (4, 149, 259)])
def test_high_is_the_largest_voxel(pipe, dtype, place):
    """The slices have several bands, and the voxels are negative, so that no 0 from the border may pass for it."""
    volume = -10 - np.abs(noise((5, 150, 260), dtype))
    volume[place] = -3
    chain = "render blend low=-20 opacity=0.005 size=9 elevation=70"
    found = check(pipe, chain, volume, chunk_rows=2).data
    np.testing.assert_array_equal(found, pipe.run(f"{chain} high=-3", volume).data)


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_blend_of_nothing(pipe, value):
    picture = pipe.run("render blend", np.full((3, 4, 5), value, "f4")).data
    np.testing.assert_array_equal(picture[[0, 4], [0, 4]], [0, value])


@EVERY_MODE
@either_precision
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_voxel_that_is_not_finite_reaches_only_the_rays_through_it(pipe, mode, dtype, value):
    volume, chain = noise((6, 7, 8), dtype).copy(), f"render {mode} azimuth=31 elevation=17 size=20"
    volume[0, 0, 0] = volume[3, 4, 5] = value
    positions = ray_positions(volume.shape, 20, 31, 17)
    distances = [np.abs(positions.T - voxel).max(-1).min(-1).T for voxel in [(0, 0, 0), (3, 4, 5)]]
    assert np.abs(np.array(distances) - 1).min() > 1e-4  # so no ray only grazes one

    picture = pipe.run(chain, volume).data
    np.testing.assert_allclose(picture, Expected(chain, volume).rows.data, atol=1e-4)
    shows = np.isnan(value) or mode == "sum" or (mode == "max" and value > 0)
    np.testing.assert_array_equal(~np.isfinite(picture), shows & (np.minimum(*distances) < 1))


@pytest.mark.parametrize(
    "chain",
    [
        "fbp center=7 | render blend azimuth=0:180:60 elevation=20",
        "fdk sod=90 sdd=120 center=7 | abs | bin 2,2 | render sum azimuth=30",
        "stencil 1,2,1 | transpose | render azimuth=10 | mul 2 | mean",
        "render sum azimuth=0:90:20 size=9 | stencil 1,-1",
        "render azimuth=0:90:20 size=9 | total mean",
        "render azimuth=0:90:20 size=9 | render sum elevation=40",
    ],
)
def test_among_other_steps(pipe, chain):
    check(pipe, chain, noise((9, 5, 16)), chunk_rows=2)


@pytest.mark.parametrize("axes", [(1, 2), (0, 1), (2, 0)])
def test_any_stack_of_planes(pipe, axes):
    check(pipe, "render blend azimuth=25 elevation=-30", (40 * np.abs(noise((5, 6, 7)))).astype("u1"), axes)


def test_the_bits_do_not_depend_on_the_chunks(pipe):
    volume = noise((20, 9, 10))
    one, other = (pipe.run("render blend azimuth=0:360:50 size=18", volume, chunk_rows=rows).data for rows in (1, 6))
    np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        ("render mean", "one of max|sum|blend"),
        ("render azimuth=left", "FIRST:END:STEP"),
        ("render azimuth=0:", "FIRST:END:STEP"),
        ("render azimuth=0:1:2:3", "FIRST:END:STEP"),
        ("render azimuth=0:360:0", "has no azimuth"),
        ("render azimuth=5:5:0", "has no azimuth"),
        ("render azimuth=360:0:10", "has no azimuth"),
        ("render azimuth=-1e308:1e308:1e-300", "up to 10000 views"),
        ("render elevation=nan", "finite number"),
        ("render size=0", "at least 1"),
        ("render size=16385", "up to 16384 a side"),
        ("render size=16384 azimuth=0:9000", "fewer azimuths or a smaller size="),
        ("render blend low=2 high=2", "differ from low"),
        ("render blend high=1e300", "in single precision"),
        ("render blend high=top", "finite number"),
        ("render blend opacity=-1", "at least 0"),
        ("fft | render", "real"),
        ("total | render", "a stack of planes"),
    ],
)
def test_refusals(pipe, chain, message):
    with pytest.raises(RowpipeError) as refusal:
        pipe.run(chain, noise((3, 4, 12)))
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("shape", "message"), [((40000, 1, 1), "up to 32768 a side"), ((1, 1, 20000), "smaller size=")]
)
def test_a_volume_that_is_too_long(pipe, shape, message):
    with pytest.raises(RowpipeError, match=message):
        pipe.run("render", np.zeros(shape, "f4"))


def test_the_fuses_wire_shows_inside_its_tube(pipe, data_dir):
    views = tifffile.imread(data_dir / "conebeam/projections.tif")
    chain = "absorb 255 dark=21 | fdk sod=70 sdd=112 pixel=0.044 arc=-360 middle=27.5 filter=hann center=52.8"
    picture = pipe.run(f"{chain} slices=128:133 | render azimuth=30 elevation=20", views).data
    positions = ray_positions((5, 104, 104), len(picture), 30, 20)
    row, column = np.unravel_index(picture.argmax(), picture.shape)
    assert np.hypot(positions[1, :, row, column] - 46, positions[2, :, row, column] - 50).min() < 4
