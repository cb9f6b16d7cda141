"""fbp and fdk: against the reference, against phantoms whose projections are exact, and on real scans."""

import functools

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile

from support.accuracy import Expected
from support.cases import check
from support.draft import Draft
from support.library import RowpipeError
from support.marks import either_precision
from support.operations.tomography import draw_scan
from support.phantoms import project
from support.rows import Rows
from support.signals import noise

CONE = "fdk sod=90 sdd=120"


@functools.cache
def drawn_scan(seed):
    """White noise, which hides no error in a position or a weight."""
    draft = Draft(seed, fixed_lengths=False)
    shape = draft.one_of(5, 9, 20, 67), draft.one_of(1, 2, 5, 19, 36), draft.between(3, 50)
    views = draft.random.standard_normal(shape).astype(draft.one_of("f4", "f4", "f8"))
    draft.rows, name = Rows.of(views, (1, 2)), draft.one_of("fbp", "fdk")
    chain = f"{name} {draw_scan(draft, name == 'fdk')}"
    arrays = {name: each.array for name, each in draft.operands.items()}
    return chain, views, draft.operands, Expected(chain, views, **arrays)


@pytest.mark.parametrize("first", range(0, 60, 20))
def test_drawn_geometries(pipe, first):
    for seed in range(first, first + 20):
        chain, views, operands, expected = drawn_scan(seed)
        result = check(pipe, chain, views, operands=operands, expected=expected, chunk_rows=seed % 4)
        assert not result.excuses.ill_conditioned, chain


@either_precision
@pytest.mark.parametrize(
    "step",
    [
        "fbp",
        "fbp voxel=0.4 size=21",
        "fbp voxel=6",
        "fbp tilt=90 size=20",
        "fbp tilt=180 size=20",
        "fdk sod=25 sdd=25 size=33",
        "fdk sod=19 sdd=19 size=33",
        "fdk sod=26 sdd=26 size=35 mask=no tilt=3",
        "fdk sod=60 sdd=60 middle=-70 size=20",
        "fdk sod=60 sdd=60 size=58 slices=17:18",
        "coords step=9,1 | fdk sod=90 sdd=90 voxel=1 size=18 slices=100:140",
        "coords step=0.1,1 | fdk sod=90 sdd=90 voxel=1 size=18",
    ],
)
def test_coarse_and_fine_voxels_and_wide_cones(pipe, dtype, step):
    check(pipe, f"{step} center=17.3", noise((7, 35, 37), dtype))


@pytest.mark.parametrize("step", ["fbp", CONE])
@pytest.mark.parametrize("views", [64, 65, 200])
def test_sinograms_of_several_batches(pipe, step, views):
    assert check(pipe, f"{step} center=14", noise((views, 30))).shape == (1, 30, 30)


def test_a_slice_is_that_of_scikit_image(pipe):
    iradon = pytest.importorskip("skimage.transform").iradon
    sinogram = noise((40, 33), "f8")
    theirs = iradon(sinogram.T, even(180, 40), output_size=21, circle=False)
    np.testing.assert_allclose(pipe.run("fbp center=16 size=21 pad=zero mask=no", sinogram).data[0], theirs, atol=1e-9)


def test_a_wide_detector(pipe):
    check(pipe, "fbp center=1050.5 size=24 voxel=80", noise((9, 2, 2100)) + 300)


@either_precision
@pytest.mark.parametrize("columns", [2, 3, 5, 9, 17, 80, 100, 600, 1248, 1400])
def test_filters_of_each_radix_and_too_long_for_shared_memory(pipe, dtype, columns):
    views = noise((3, 3, columns), dtype)
    check(pipe, f"fbp center={0.47 * columns} size=20 filter=shepp-logan", views)
    check(pipe, f"fdk sod=1e5 sdd=2e5 center={0.2 * columns} size=20 displaced=yes", views)


@pytest.mark.parametrize(
    ("chain", "shape"),
    [
        ("fdk sod=1e5 sdd=2e5 center=1000 size=20 displaced=yes", (3, 3, 5000)),
        ("fdk sod=9000 sdd=9000 center=3.3 middle=20.3 tilt=0.01 slices=15000:15020", (5, 16000, 8)),
        ("fdk sod=9000 sdd=9000 center=3.3 middle=20.3 slices=15000:15020", (5, 16000, 8)),
        ("fbp center=10000.3 size=20", (3, 2, 10500)),
        ("fbp center=8000.3 size=200 voxel=23.7", (3, 2, 16000)),
        ("fbp center=8000.3 voxel=639.7", (3, 2, 16000)),
        ("fdk sod=30000 sdd=30000 center=8000.3 voxel=639.7", (5, 2, 16000)),
        ("fdk sod=30000 sdd=30000 center=3.3 size=1 voxel=639.7", (5, 16000, 8)),
    ],
)
def test_positions_keep_their_digits_on_a_large_detector(pipe, chain, shape):
    check(pipe, chain, noise(shape))


@pytest.mark.parametrize("step", ["fbp", "fbp tilt=5", "fdk sod=900 sdd=900", "fdk sod=900 sdd=900 mask=no tilt=-3"])
def test_wide_voxels_in_several_blocks_and_batches(pipe, step):
    check(pipe, f"coords step=25,1 | {step} center=240.2 voxel=25", noise((66, 18, 500)))


@pytest.mark.parametrize("step", ["fbp", "fdk sod=9e5 sdd=9e5"])
def test_a_sinograms_voxels_may_be_far_taller_than_its_row(pipe, step):
    check(pipe, f"coords step=5000 | {step} center=101000 voxel=6000", noise((30, 41)))


def test_the_widest_voxels(pipe):
    check(pipe, "fbp center=9.5 voxel=16384 size=33", noise((6, 2, 20)))


def test_a_masked_voxel_may_lie_at_the_source(pipe):
    check(pipe, f"fdk sod={15.5 * 2**0.5} sdd=30 center=20 voxel=1 size=32", noise((8, 9, 41)))


@pytest.mark.parametrize("chain", ["stencil 1,2,1 | fbp center=11", "fdk sod=90 sdd=120 center=11 arc=250"])
def test_a_sinograms_views_are_filtered_alike_in_any_chunks(pipe, chain):
    views = noise((150, 24))
    whole = check(pipe, chain, views).data
    for rows in 1, 37:
        np.testing.assert_array_equal(pipe.run(chain, views, chunk_rows=rows).data, whole)


def test_the_bits_do_not_depend_on_the_chunks(pipe):
    views = noise((150, 20, 24))
    one, other = (pipe.run(f"{CONE} center=11", views, chunk_rows=rows).data for rows in (1, 37))
    np.testing.assert_array_equal(one, other)


# ---- Phantoms ----

BODY = 1.0, (0, 0, 0), (24, 22, 40)
BEADS = (1.0, (11, 6, 1), (6, 6, 6)), (-0.5, (-5, -11, -1), (6, 6, 6))  # no mirror or turn maps them onto themselves
ROWS, COLUMNS = 20, 64


def even(arc, count=180, first=0):
    return first + np.arange(count) * arc / count


UNEVEN = 360 * np.linspace(0, 1, 240, endpoint=False) ** 1.5
FAR = {"sod": 300, "sdd": 450, "pixel": 1.5}
SCANS = {
    "parallel": (even(180), {}),
    "parallel, full": (even(360, 181), {"center": 29.7}),
    "parallel, with both ends": (np.linspace(0, 180, 121), {}),
    "parallel, reversed": (even(-180, first=40), {}),
    "parallel, uneven": (UNEVEN / 2, {}),
    "parallel, tilted": (even(180), {"tilt": 4}),
    "parallel, displaced": (even(360, 240), {"center": 9.6, "displaced": "yes"}),
    "cone": (even(360), FAR),
    "cone, short": (even(200, first=290), FAR),
    "cone, short and reversed": (even(-230), {**FAR, "center": 33.2}),
    "cone, uneven": (np.random.default_rng(0).permutation(UNEVEN), FAR),
    "cone, tilted": (even(360), {**FAR, "tilt": -4, "middle": 8}),
    "cone, displaced": (even(360, 240), {**FAR, "center": 52.3, "displaced": "yes"}),
}


@functools.cache
def scan(name):
    """The step and its views."""
    angles, options = SCANS[name]
    options = {"center": (COLUMNS - 1) / 2, **options}
    geometry = {key: value for key, value in options.items() if key != "displaced"}
    step = " ".join(["fdk" if "sod" in options else "fbp", *(f"{key}={value}" for key, value in options.items())])
    return f"{step} angles=@a size=56", project([BODY, *BEADS], angles, ROWS, COLUMNS, **geometry).astype("f4")


def reconstruct(pipe, name, views=None):
    step, exact = scan(name)
    return pipe.run(step, exact if views is None else views, operands={"a": SCANS[name][0]}).data


@pytest.mark.parametrize("name", SCANS)
def test_a_phantom_has_its_density_place_and_hand(pipe, name):
    volume = reconstruct(pipe, name)
    k, i, j = np.indices(volume.shape)
    places = np.stack([j - 27.5, 27.5 - i, SCANS[name][1].get("middle", 9.5) - k], -1)

    def near(point, radius):
        return np.linalg.norm(places - point, axis=-1) < radius

    assert volume[near((-9, 9, 0), 4)].mean() == pytest.approx(1, rel=0.01)
    for density, at, _ in BEADS:
        assert volume[near(at, 4)].mean() == pytest.approx(1 + density, rel=0.01)
        around = near(at, 7.5)
        np.testing.assert_allclose(np.average(places[around], 0, volume[around] - 1), at, atol=0.1)


@pytest.mark.parametrize("arc", [360, 230])
def test_a_wide_cone_is_right_in_the_plane_of_its_source(pipe, arc):
    views = project([BODY, *BEADS], even(arc, 240), 21, 70, sod=80, sdd=80).astype("f4")
    plane = pipe.run(f"fdk sod=80 sdd=80 center=34.5 arc={arc} size=57 slices=10:11", views).data[0]
    for (x, y), density in {(-9, 9): 1, (11, 6): 2, (-5, -11): 0.5}.items():
        assert plane[26 - y : 31 - y, 26 + x : 31 + x].mean() == pytest.approx(density, rel=0.01)


@pytest.mark.parametrize("name", ["parallel", "cone"])
def test_dead_pixels_spoil_no_slice(pipe, name):
    views = scan(name)[1].copy()
    views[:, 3, 30], views[:, 9, 0], views[::7, 10, 40:42], views[5, 12, -1] = np.nan, np.inf, -np.inf, np.nan
    assert np.abs(reconstruct(pipe, name, views) - reconstruct(pipe, name)).mean((1, 2)).max() < 0.005


def test_a_dead_row_counts_as_clear(pipe):
    views = noise((6, 3, 20)).copy()
    views[2, 1] = np.nan
    assert np.isfinite(check(pipe, "fbp center=9", views).data).all()


def test_the_options_keep_their_meaning_after_bin_and_slice(pipe):
    step, views = scan("cone, short and reversed")
    angles = SCANS["cone, short and reversed"][0]
    chain = f"slice 2:18,4:62 | bin 2,2 | {step.replace('size=56', 'size=28')} middle=9.5"
    coarse = pipe.run(chain, views, operands={"a": angles})
    fine = pipe.run(f"{step} slices=2:18 | bin 2,2", views, operands={"a": angles})
    assert (coarse.start, coarse.step) == pytest.approx((fine.start, fine.step))
    assert np.corrcoef(coarse.data.ravel(), fine.data.reshape(8, 2, 28, 28).mean(1).ravel())[0, 1] > 0.99


# ---- Mistakes ----


@pytest.mark.parametrize(
    ("chain", "complaint"),
    [
        ("fbp angles=@short", "needs an angle for each of its 30 views, but @short has 29$"),
        ("fbp angles=@rows", "but @rows has 4; a view has that many rows"),
        ("fbp angles=@radians", "they run from 0 to 3.037, which looks like radians"),
        ("fbp arc=6.283", "6.283 looks like radians; write arc=360$"),
        ("fbp angles=@gap", "needs finite angles, but that of view 7 is nan"),
        ("fbp arc=0", "needs views from several directions, but all are at 0 degrees"),
        ("fbp arc=5400", "needs views from several directions, but all lie along 0 degrees"),
        ("fbp arc=180 angles=@half", "takes angles or arc, not both"),
        ("fbp angles=0:180", "for even steps, write arc=DEGREES"),
        (f"{CONE} arc=180", "needs an arc of 189.5 degrees, which is 180 and its fan of 9.53, but the views cover 180"),
        (f"{CONE} angles=@half", "needs an arc of 189.5 degrees"),
        ("fbp displaced=yes arc=200", "needs a full turn for displaced=yes"),
        ("fdk sod=400 sdd=150", "if 150 is from the axis to the detector, write sdd=550"),
        ("fdk sod=400", "lacks an argument"),
        ("fdk sod=0.4 sdd=0.55 pixel=0.2", "would reach the source"),
        ("fdk sod=-1 sdd=3", "needs sod to be a length above 0"),
        ("fbp pixel=0", "needs pixel to be a length above 0"),
        ("fbp voxel=1e-4", "makes volumes of up to 32768 a side"),
        ("fbp voxel=1e10 size=3", "takes voxels of up to 16384 pixels"),
        ("fbp center=-3", "whose columns run from 0 to 19, but center is -3; it is a column, not a shift"),
        ("fbp center=0 displaced=yes", "needs the axis to fall within the detector"),
        ("fbp center=left", "needs center to be auto or a finite number"),
        ("fbp middle=1e9", "needs middle to be within 32768 rows"),
        ("fbp slices=4:", "makes no slice: the volume's run from 0 to 3"),
        ("fbp slices=0:4:2", "needs slices to be A:B"),
        ("flip | fbp", "needs rising coordinates, but they fall across the views"),
        ("transpose | flip | transpose | fbp", "they fall down the views"),
        ("fft | fbp", "needs real rows"),
        ("slice :1 | fbp", "needs at least 2 views of 2 columns"),
    ],
)
def test_refusals(pipe, chain, complaint):
    half = even(180, 30)
    offered = {"half": half, "short": half[1:], "rows": half[:4], "radians": np.radians(half)}
    offered["gap"] = np.where(np.arange(30) == 7, np.nan, half)
    operands = {name: each for name, each in offered.items() if f"@{name}" in chain}
    with pytest.raises(RowpipeError, match=complaint):
        pipe.run(chain if "center" in chain else f"{chain} center=9", noise((30, 4, 20)), operands=operands)


# ---- Real scans ----


def test_the_fan_beam_scan_matches_its_published_slice(pipe, data_dir):
    measured = scipy.io.loadmat(data_dir / "fanbeam/htc2022_ta_full.mat", simplify_cells=True)["CtDataFull"]
    published = scipy.io.loadmat(data_dir / "fanbeam/htc2022_ta_full_recon_fbp.mat")["reconFullFbp"]
    chain = "fdk sod=410.66 sdd=553.74 pixel=0.2 size=512 center=279.5 angles=@a"
    operands = {"a": np.linspace(0, 360, len(measured["sinogram"]))}
    result = pipe.run(chain, measured["sinogram"], operands=operands, precision="f32")
    inside = np.hypot(*np.indices((512, 512)) - 255.5) < 250
    ours, theirs = result.data[0][inside] * result.step, published[inside]
    assert result.step == pytest.approx(0.148322, rel=1e-5)
    assert np.corrcoef(ours, theirs)[0, 1] > 0.9999
    assert ours.mean() == pytest.approx(theirs.mean(), rel=0.01)


def test_the_tooths_enamel_and_dentine(pipe, data_dir):
    with h5py.File(data_dir / "tooth/tooth.h5") as file:
        views, flats, darks, angles = (
            file["exchange"][key][()] for key in ("data", "data_white", "data_dark", "theta")
        )
    lost = -np.log((views - darks.mean(0)) / (flats.mean(0) - darks.mean(0)))
    volume = pipe.run("fbp angles=@a center=295.85 filter=hann", lost, operands={"a": angles}).data
    assert np.median(volume[volume > 0.0062]) == pytest.approx(0.00768, rel=0.01)
    assert np.median(volume[(volume > 0.003) & (volume < 0.0062)]) == pytest.approx(0.00464, rel=0.01)


def test_the_fuses_wire(pipe, data_dir):
    views = tifffile.imread(data_dir / "conebeam/projections.tif")
    chain = "map -log((x - 21) / 234) | fdk sod=70 sdd=112 pixel=0.044 arc=-360 middle=27.5 filter=hann center=52.8"
    (plane,) = pipe.run(f"{chain} slices=130:131", views).data
    assert np.unravel_index(plane.argmax(), plane.shape) == (46, 50)
