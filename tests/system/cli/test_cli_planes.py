"""Planes in the command line: any two axes of any file, and results that keep both axes' coordinates."""

import gzip
import io
import itertools
import json

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile

from support.files import COPY, assert_same, npy, numbered
from support.pictures import INK, panels, pixels_of, where

PAIRS = list(itertools.permutations(range(4), 2))
COORDS = "coords step=0.5,4 start=-3,100"


def flag(axes):
    return "--axis=" + ",".join(map(str, axes))


def on_planes(function, array, axes):
    """`function` gets the planes on the last two axes, and gives planes or rows there."""
    result = function(np.moveaxis(array, axes, (-2, -1)))
    return np.moveaxis(result, (-2, -1), axes) if result.ndim == array.ndim else np.moveaxis(result, -1, min(axes))


@pytest.fixture
def result(command):
    def result(*words, **options):
        return np.load(io.BytesIO(command("run", *words, "-o", "-", **{"input": b""} | options).stdout))

    return result


# ---- Axes and orders ----


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axes", PAIRS, ids=str)
def test_any_two_axes_give_planes_rows_or_values(report, tmp_path, axes, order):
    array = numbered((3, 4, 5, 6)).copy(order)
    np.save(tmp_path / "in.npy", array)
    for chain, expected in {
        "slice 1:,::2 | transpose": on_planes(lambda planes: planes[..., 1:, ::2].swapaxes(-1, -2), array, axes),
        "max": on_planes(lambda planes: planes.max(-1), array, axes),
        "max | sum": on_planes(lambda planes: planes.max(-1), array, axes).sum(min(axes)),
        "total": np.moveaxis(array, axes, (-2, -1)).sum((0, 1)),
    }.items():
        found = report(chain, "in.npy", flag(axes), "-o", "out.npy")
        assert_same(np.load(tmp_path / "out.npy"), expected)
        assert found.get("values") == (expected.ravel().tolist() if expected.size <= 32 else None)


@pytest.mark.parametrize("axes", [(0, 2), (3, 1), (2, 1)], ids=str)
def test_every_input_format(result, tmp_path, axes):
    array = numbered((3, 4, 5, 6))
    scipy.io.savemat(tmp_path / "a.mat", {"a": array})
    tifffile.imwrite(tmp_path / "a.tif", array, photometric="minisblack", compression="zlib")
    np.savez_compressed(tmp_path / "a.npz", array)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", data=array.astype(">f4"), chunks=(2, 2, 2, 2))
    expected = on_planes(lambda planes: planes[..., 1:, :2], array, axes)
    for name in "a.mat", "a.tif", "a.npz", "a.h5":
        assert_same(result("slice 1:,:2", name, flag(axes)), expected)
    for piped in npy(array), gzip.compress(npy(np.asfortranarray(array))):
        assert_same(result("slice 1:,:2", "-", flag(axes), input=piped), expected)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((3, 200, 7, 700), (1, 3)),  # long runs, in pieces that begin within an outer index
        ((2, 130, 5, 300, 7), (3, 1)),  # pieces cut the inner axis
        ((9000, 150, 3), (0, 2)),  # short runs, which are transposed on disk
        ((70, 2, 90, 333), (0, 2)),
        ((10, 15, 17_000), (0, 2)),  # lines, and then the inner axis, are too long to reorder at once
        ((2, 2, 3, 200_000), (0, 2)),
    ],
    ids=str,
)
def test_axes_that_lie_apart_in_many_pieces(report, tmp_path, shape, axes, order):
    array = numbered(shape).copy(order)
    np.save(tmp_path / "in.npy", array)
    assert report("transpose", "in.npy", flag(axes), "-o", "out.npy")["chunks"] > 1
    assert_same(np.load(tmp_path / "out.npy"), array.swapaxes(*axes))
    report("max", "in.npy", flag(axes), "-o", "out.npy")
    assert_same(np.load(tmp_path / "out.npy"), on_planes(lambda planes: planes.max(-1), array, axes))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axes", [(1, 2), (3, 1)], ids=str)
def test_a_stencil_counts_planes_in_c_order(result, tmp_path, axes, order):
    def add_next(planes):
        flat = planes.reshape(-1, *planes.shape[-2:])
        return (flat + np.concatenate([flat[1:], 0 * flat[:1]])).reshape(planes.shape)

    array = numbered((3, 4, 5, 6)).copy(order)
    np.save(tmp_path / "in.npy", array)
    assert_same(result("stencil 1,1", "in.npy", flag(axes)), on_planes(add_next, array, axes))


@pytest.mark.parametrize("orders", ["CC", "CF", "FC"])
@pytest.mark.parametrize("axes", [(1, 2), (2, 0)], ids=str)
def test_operands_for_all_planes_or_for_each(result, tmp_path, axes, orders):
    array = numbered((4, 5, 6))
    height, width = (array.shape[axis] for axis in axes)
    operands = {"row": numbered(width), "plane": 3 * numbered((height, width)), "each": array[::-1] ** 2}
    np.save(tmp_path / "in.npy", array.copy(orders[0]))
    for name, operand in operands.items():
        np.save(tmp_path / f"{name}.npy", operand.copy(orders[1]))
    flags = [f"--with={name}={name}.npy" for name in operands]
    expected = on_planes(lambda planes: planes * operands["row"] - operands["plane"], array, axes) + operands["each"]
    assert_same(result("mul @row | sub @plane | add @each", "in.npy", flag(axes), *flags), expected)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axes", [(1, 2), (3, 1)], ids=str)
def test_an_operand_with_a_value_or_a_row_for_each_plane(result, tmp_path, axes, order):
    np.save(tmp_path / "in.npy", array := numbered((3, 4, 5, 6)))
    operands = {"value": array.max(axes, keepdims=True), "row": array.min(axes[0], keepdims=True)}
    for name, operand in operands.items():
        np.save(tmp_path / f"{name}.npy", operand.copy(order))
    found = result("sub @value | mul @row", "in.npy", flag(axes), "--with=value=value.npy", "--with=row=row.npy")
    assert_same(found, (array - operands["value"]) * operands["row"])


@pytest.mark.parametrize("axes", [(2, 3), (2, 1), (3, 1)], ids=str)
def test_live_items_hold_planes(report, tmp_path, axes):
    array = np.random.default_rng(1).normal(size=(3, 4, 5, 6))
    words = "-", "--shape=Nx4x5x6", "--dtype=f64", flag(axes), "-o", "out.npy"
    found = report("peak refine=no", *words, input=array.tobytes())
    expected = on_planes(lambda planes: np.stack([planes.argmax(-1), planes.max(-1)], -1), array, axes)
    assert_same(np.load(tmp_path / "out.npy"), expected)
    assert [column["max"] for column in found["summary"]] == [array.shape[axes[1]] - 1, array.max()]


def test_a_chain_that_needs_planes_takes_the_last_two_axes(result, tmp_path):
    np.save(tmp_path / "in.npy", array := np.asfortranarray(numbered((3, 4, 5))))
    assert_same(result("transpose", "in.npy"), array.swapaxes(1, 2))


@pytest.mark.parametrize("order", "CF")
def test_rows_become_planes(result, tmp_path, order):
    np.save(tmp_path / "in.npy", array := numbered((2, 12, 3)).copy(order))
    assert_same(result("frames 4 hop=4", "in.npy", "--axis", 1), array.reshape(2, 3, 4, 3))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", COPY, "in.npy", "--axis", "1,-1"], "the same axis"),
        (["run", COPY, "in.npy", "--axis", "0,2"], "in.npy: "),
        (["run", COPY, "in.npy", "--axis", "0,1,2"], "two for planes"),
        (["run", COPY, "in.npy", "--axis", f"{2**32},1"], "two for planes"),
        (["run", "fft2", "in.npy", "--axis", "0"], "--axis 0,1"),
        (["gen", "fringes", "--shape", "4x64", "--axis", "0,1", "-o", "a.npy"], "one axis"),
    ],
)
def test_bad_axes_are_refused(command, tmp_path, words, cause):
    np.save(tmp_path / "in.npy", np.ones((3, 4)))
    assert cause in command(*words, status=2).stderr


def test_the_real_radar_frame(report, data_dir):
    chain = "window hann | fft | transpose | dc | window hann | fft | fftshift | power | transpose | total | peak2"
    samples = np.fromfile(data_dir / "radar/chirps.bin", "<i2").astype("f4").view("c8")
    done = report(chain, "-", "--shape=128x8x128", "--dtype=c64", "--axis=0,2", input=samples.tobytes())
    assert [128 * value for value in done["values"][:2]] == pytest.approx([7, 60])


# ---- Outputs ----


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axes", [(1, 2), (2, 0)], ids=str)
def test_every_output_format(command, tmp_path, axes, order):
    np.save(tmp_path / "in.npy", array := numbered((2, 5, 6)).copy(order))
    command("run", COORDS, "in.npy", flag(axes), *(f"-oa.{each}" for each in ["mat", "h5", "tif", "csv", "raw"]))
    assert_same(tifffile.imread(tmp_path / "a.tif"), array)
    assert_same(np.fromfile(tmp_path / "a.raw", "f4"), array.ravel())
    assert_same(np.loadtxt(tmp_path / "a.csv", delimiter=",", skiprows=1), array.reshape(-1, 6))
    assert (tmp_path / "a.csv").read_text().startswith("x=100,x=104," if axes[1] == 2 else "y=-3,y=-2.5,")

    indices = np.indices(array.shape, sparse=True)
    variables = scipy.io.loadmat(tmp_path / "a.mat")
    assert_same(variables["result"], array)
    assert_same(variables["down_coordinates"], -3 + 0.5 * indices[axes[0]])
    assert_same(variables["coordinates"], 100 + 4 * indices[axes[1]])
    with h5py.File(tmp_path / "a.h5") as file:
        assert_same(file["result"][()], array)
        names = "down_axis", "down_start", "down_step", "axis", "start", "step"
        assert [file["result"].attrs[name] for name in names] == [axes[0], -3, 0.5, axes[1], 100, 4]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axes", [(1, 2), (2, 1), (0, 2)], ids=str)
def test_named_columns_for_each_row_of_a_plane(report, tmp_path, axes, order):
    array = np.random.default_rng(1).normal(size=(7, 8, 9)).copy(order)
    np.save(tmp_path / "in.npy", array)
    found = report(f"{COORDS} | peak refine=no", "in.npy", flag(axes), "-o", "a.mat")
    expected = {"position": 100 + 4 * array.argmax(axes[1]), "value": array.max(axes[1])}
    variables = scipy.io.loadmat(tmp_path / "a.mat")
    for column in found["summary"]:
        assert_same(variables[column["name"]], expected[column["name"]])
        assert column["mean"] == pytest.approx(expected.pop(column["name"]).mean())
    assert not expected
    assert_same(variables["coordinates"][0], -3 + 0.5 * np.arange(array.shape[axes[0]]))


def test_the_summary_gives_both_axes(command, report, tmp_path):
    np.save(tmp_path / "in.npy", numbered((9, 2, 3)))
    printed = command("run", COORDS, "in.npy", "--axis", "2,1").stdout
    assert "down         axis 2: start -3, step 0.5\nacross       axis 1: start 100, step 4\n" in printed
    found = report(COORDS, "in.npy", "--axis", "2,1")
    assert (found["axes"], found["down_start"], found["down_step"]) == ([2, 1], -3, 0.5)
    assert [(each["name"], each["max"]) for each in found["summary"]] == [("all", 53)]


# ---- Coordinates ----


@pytest.mark.parametrize("name", ["a.mat", "a.h5"])
def test_both_coordinates_come_back_even_for_a_cube(command, report, tmp_path, name):
    def coordinates(chain, *flags):
        found = report(chain, name, "--coords", *flags)
        assert found["notes"] == []
        return [found.get(key) for key in ("down_start", "down_step", "start", "step")]

    np.save(tmp_path / "in.npy", np.ones((4, 4, 4)))
    command("run", COORDS, "in.npy", "--axis", "1,2", "-o", name)
    assert coordinates(COPY, "--axis", "1,2") == [-3, 0.5, 100, 4]
    assert coordinates(COPY, "--axis", "2,1") == coordinates("transpose") == [100, 4, -3, 0.5]
    assert coordinates(COPY, "--axis", "0,1") == [0, 1, -3, 0.5]
    assert coordinates(COPY, "--axis", 1) == [None, None, -3, 0.5]
    assert coordinates("band -2.6:-1.9,103:") == [-2.5, 0.5, 104, 4]  # which is refused without them

    assert "add --coords" in command("run", "band -2.6:-1.9,103:", name, status=2).stderr
    assert "add --coords" in report("peak2", name)["notes"][0]


# ---- Pictures, explain and load ----


def test_a_picture_marks_both_axes(command, tmp_path):
    def margins(coords):
        command("run", f"coords {coords}", "in.npy", "--axis", "0,1", "-o", "a.png")
        pixels = pixels_of(tmp_path / "a.png")
        return pixels[-800:-100, :130].tobytes(), pixels[-70:, 200:].tobytes()

    np.save(tmp_path / "in.npy", numbered((40, 40)))
    left, bottom = zip(margins("step=2,2"), margins("step=7,2"), margins("step=2,7"), strict=True)
    assert left[0] == left[2] != left[1] and bottom[0] == bottom[1] != bottom[2]


def test_an_axis_has_at_least_two_ticks(command, tmp_path):
    """Only 0.5 of the halves lies between 0.016 and 0.984."""
    np.save(tmp_path / "in.npy", numbered((2, 129, 122)))
    command("run", "coords step=1,0.008 start=0,0.016", "in.npy", "-o", "a.png")
    ink = where(pixels_of(tmp_path / "a.png"), INK)
    bottom = np.flatnonzero(ink[:, 140:480].all(axis=1))[-1]
    assert ink[bottom + 3, 140:500].sum() >= 2


def test_a_few_planes_get_a_map_each(command, tmp_path):
    np.save(tmp_path / "two.npy", numbered((2, 600)))
    np.save(tmp_path / "nine.npy", numbered((9, 600)))
    command("run", "frames 30", "two.npy", "-o", "a.png")
    assert len(panels(pixels_of(tmp_path / "a.png"))) == 2
    assert "reduce each plane" in command("run", "frames 30", "nine.npy", "-o", "a.png", status=2).stderr


def test_explain_describes_planes(command):
    words = "explain", f"{COORDS} | transpose | mean", "--shape", "3x8x16"
    printed = command(*words).stdout
    assert "planes: down axis 1, across axis 2" in printed
    assert "down: start 100, step 4; across: start -3, step 0.5" in printed
    plan = json.loads(command(*words, "--json").stdout)
    assert [each.get("axes") for each in [plan["input"], *plan["steps"]]] == [[1, 2]] * 3 + [None]
    assert [each.get("down_step") for each in plan["steps"]] == [0.5, 4, None]


@pytest.mark.parametrize("axes", [(1, 2), (2, 0)], ids=str)
def test_explain_draws_planes_as_maps(command, tmp_path, axes):
    planes = np.zeros((3, 20, 40))
    planes[1, :10, :10] = 1
    np.save(tmp_path / "in.npy", np.moveaxis(planes, (1, 2), axes))
    done = command("explain", "transpose | mean", "in.npy", flag(axes), "-o", "a.png", "--grey")
    assert "drew plane 1 " in done.stderr
    before, after, _ = panels(pixels_of(tmp_path / "a.png"))
    assert_same(before[5::10, 5::10, 0] > 128, planes[1] > 0)
    assert_same(after[5::10, 5::10, 0] > 128, planes[1].T > 0)


@pytest.mark.parametrize("words", [["fft2 | abs"], ["mean", "--axis=2,0"]], ids=str)
def test_load_runs_planes(command, words):
    outcome = json.loads(command("load", *words, "--shape", "4x8x16", "--jobs", 3, "--json").stdout)
    assert (outcome["jobs"], outcome["errors"], outcome["wrong"]) == (3, 0, 0)
