"""From a scan's file to a volume's files, in one command."""

import io
import json
import re
import subprocess

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile

from support.files import Files, npy
from support.library import Connection
from support.phantoms import generated, project
from support.pictures import bars, panels, pixels_of
from support.programs import BUILD, TIMEOUT_S, environment
from support.screen import Screen

CT = "absorb @flats dark=@darks | rings | fbp angles=@angles"
VIEWS = project(generated(48), np.arange(60) * 3, 20, 48, center=24.5).astype("f4")
FBP = "fbp center=24.5"


@pytest.fixture
def files(rowpipe, daemon, tmp_path):
    np.save(tmp_path / "views.npy", VIEWS)
    return Files(rowpipe, daemon, tmp_path)


@pytest.fixture
def scan(files):
    """The arrays of scan.h5."""
    files.rowpipe("gen", "projections", "--shape", "90x12x64", "--center", 34.25, "-o", "scan.h5", cwd=files.folder)
    names = {"projections": "data", "flats": "data_white", "darks": "data_dark", "angles": "theta"}
    with h5py.File(files.folder / "scan.h5") as file:
        return {name: file["exchange"][path][()] for name, path in names.items()}


def succeed(files, *words, **options):
    done = files.run(*words, **options)
    assert done.returncode == 0, done.stderr
    return done


def volume_of(files, *words, **options):
    return np.load(io.BytesIO(succeed(files, *words, "-o", "-", **options).stdout))


def assert_close(volume, expected):
    assert volume.shape == expected.shape
    np.testing.assert_allclose(volume, expected, rtol=0, atol=2e-4 * expected.max())


def test_one_command(rowpipe, start_daemon, device, scan, tmp_path):
    files = Files(rowpipe, start_daemon("--device", device), tmp_path)
    done = succeed(files, "ct", "scan.h5", "-o", "volume.tif", "-o", "volume.png", "--json")
    (said,) = re.findall(rb"rowpipe: the axis is at column (.*)", done.stderr)
    assert float(said) == pytest.approx(34.25, abs=0.25)
    report = json.loads(done.stdout)
    assert report["findings"] == {"center": pytest.approx(float(said), abs=0.01)} and report["slice_step"] == 1
    volume = tifffile.imread(tmp_path / "volume.tif") * 0.4 * 64
    assert report["shape"] == list(volume.shape) == [12, 64, 64]
    assert volume[5:7, 33:36, 34:37].mean() == pytest.approx(1, abs=0.1)  # the ball
    assert volume[5:7, 30:34, 25:28].mean() == pytest.approx(0, abs=0.1)  # the void
    assert len(panels(pixels_of(tmp_path / "volume.png"))) == 3


@pytest.mark.parametrize("index", ["::2, 3:5", "::-1", ":, 2", "..., 60:3:-1"])
def test_an_index_applies_to_the_flats_darks_and_angles(files, scan, index):
    terms = eval(f"np.index_exp[{index}]")
    views, pixels = (slice(None), terms) if terms[0] is ... else (terms[0], (slice(None), *terms[1:]))
    parts = {"flats": scan["flats"][pixels], "darks": scan["darks"][pixels], "angles": scan["angles"][views]}
    np.savez(files.folder / "part.npz", projections=scan["projections"][terms], **parts)
    expected = volume_of(files, "ct", "part.npz#projections")
    assert np.array_equal(volume_of(files, "ct", f"scan.h5#projections[{index}]"), expected)


def test_an_index_follows_the_views_to_another_axis(files, scan):
    arrays = {name: np.moveaxis(array, 0, -1) for name, array in scan.items()}
    np.savez(files.folder / "last.npz", **arrays | {"darks": scan["darks"].mean(0)})
    volume = volume_of(files, "ct", "last.npz#projections[3:5, :, ::2]", "--axis", "0,1", "--precision", "f32")
    assert_close(volume, volume_of(files, "ct", "scan.h5[::2, 3:5]"))


def test_refusals_say_what_to_type(files, scan):
    assert b"add --with 'flats=scan.h5#flats[INDEX]'" in files.run("ct", "scan.h5[:, 0, None]").stderr
    assert CT.encode() in files.run("ct center=3", "scan.h5").stderr
    tifffile.imwrite(files.folder / "views.tif", scan["projections"])
    assert files.run("ct", "views.tif").stderr.endswith(b"--with flats=FILE\n")
    for words, cause in [("abs -o a.tif", "is for a volume"), ("fbp -o a.npy", "TIFF and HDF5")]:
        chain, *flags = words.split()
        assert cause.encode() in files.run(chain, "views.npy", *flags, "--unit", "mm").stderr


def test_stacks_may_pass_the_limit_on_operands(rowpipe, start_daemon, files, scan):
    np.savez(files.folder / "long.npz", **scan | {"flats": np.tile(scan["flats"], (200, 1, 1))})
    strict = Files(rowpipe, start_daemon(limits_operands="1MiB"), files.folder)
    assert_close(volume_of(strict, "ct", "long.npz#projections"), volume_of(files, "ct", "scan.h5"))


def test_a_users_own_ct_wins(start_daemon):
    with Connection(start_daemon(presets_ct="max").address) as pipe:
        assert pipe.run("ct", np.arange(8.0)).data == 7


@pytest.mark.parametrize("chain", [FBP, "rings | fbp", "rings", f"{FBP} | max", f"{FBP} | total", f"{FBP} | render"])
def test_any_input_gives_the_librarys_result(files, cpu_pipe, chain):
    expected = cpu_pipe.run(chain, VIEWS).data
    assert_close(volume_of(files, chain, "-", input=npy(VIEWS)), expected)
    scipy.io.savemat(files.folder / "views.mat", {"views": np.moveaxis(VIEWS, 0, 2)})
    volume = volume_of(files, chain, "views.mat", "--axis", "0,1")
    assert_close(np.moveaxis(volume, 2, 0) if chain == "rings" else volume, expected)


def test_slabs_from_a_pipe_to_every_kind_of_output(rowpipe, start_daemon, files, cpu_pipe):
    small, chain = Files(rowpipe, start_daemon(limits_volumes="4MiB"), files.folder), "fbp size=240"
    plan = rowpipe("explain", chain, "views.npy", "--json", "--connect", small.daemon.address, cwd=files.folder)
    plan = json.loads(plan.stdout)
    assert plan["input_reads"] > 2 and (plan["slice_step"], plan["shape_is_guess"]) == (1, False)
    piped = volume_of(small, chain, "-", "-o", "a.tif", "-o", "a.h5", "-o", "a.mat", "-o", "a.png", input=npy(VIEWS))
    assert_close(piped, cpu_pipe.run(chain, VIEWS).data)
    with h5py.File(files.folder / "a.h5") as file:
        assert np.array_equal(file["result"], piped)
    assert np.array_equal(tifffile.imread(files.folder / "a.tif"), piped)
    assert np.array_equal(scipy.io.loadmat(files.folder / "a.mat")["result"], piped)
    (summary,) = json.loads(succeed(small, chain, "views.npy", "--json").stdout)["summary"]
    assert [summary["max"], summary["mean"]] == pytest.approx([piped.max(), piped.mean(dtype=float)])


def test_outputs_wait_for_the_width_of_a_displaced_scan(files, cpu_pipe):
    views = project(generated(64), np.arange(120) * 3, 4, 48, center=10).astype("f4")
    np.save(files.folder / "views.npy", views)
    volume = volume_of(files, "fbp displaced=yes", "views.npy", "-o", "a.tif", "-o", "a.png")
    assert volume.shape[1] in (75, 76)
    assert_close(volume, cpu_pipe.run("fbp displaced=yes", views).data)
    assert np.array_equal(tifffile.imread(files.folder / "a.tif"), volume)


@pytest.mark.parametrize(
    ("chain", "flags", "unit", "sides"),
    [
        (FBP, [], "unit", [1, 1, 1]),
        (f"bin 4,1 | {FBP} pixel=0.05", ["--unit", "mm"], "mm", [0.2, 0.05, 0.05]),
        (f"{FBP} pixel=0.65 voxel=1.3 | bin 1,2", ["--unit", "µm", "--precision", "f64"], "um", [1.3, 1.3, 2.6]),
        (f"{FBP} pixel=3", ["--out-dtype", "u16", "--limits", "min:max"], "unit", [3, 3, 3]),
    ],
)
def test_files_carry_the_voxels_size(files, chain, flags, unit, sides):
    succeed(files, chain, "views.npy", "-o", "a.tif", "-o", "a.h5", "-o", "a.npy", *flags)
    volume = np.load(files.folder / "a.npy")
    with tifffile.TiffFile(files.folder / "a.tif") as file:
        across, down = file.pages[0].resolution
        assert file.is_imagej and file.series[0].axes == "ZYX" and file.imagej_metadata["unit"] == unit
        assert [file.imagej_metadata["spacing"], 1 / down, 1 / across] == pytest.approx(sides)
        assert file.series[0].dataoffset  # ImageJ takes the slices to lie end to end
        np.testing.assert_allclose(file.asarray(), volume, rtol=1e-6)
    np.testing.assert_allclose(volume_of(files, "slice 0:", "a.tif"), volume, rtol=1e-6)
    with h5py.File(files.folder / "a.h5") as file:
        told = dict(file["result"].attrs)
    assert told["voxel_size"] == pytest.approx(sides) and told.get("voxel_unit", "unit") == unit
    assert told["element_size_um"] == pytest.approx(np.multiply(sides, 1000 if unit == "mm" else 1))


def test_a_rendered_view_is_drawn_up_to_its_maximum(files):
    volume = np.random.default_rng(0).random((20, 20, 20), "f4")
    volume[9, 9, 9] = 50
    np.save(files.folder / "volume.npy", volume)
    succeed(files, "render", "volume.npy", "-o", "a.png")
    succeed(files, "render", "volume.npy", "-o", "b.png", "--limits", ":max")
    assert np.array_equal(pixels_of(files.folder / "a.png"), pixels_of(files.folder / "b.png"))


def test_the_picture_shows_three_cuts_on_one_scale(files):
    volume = volume_of(files, f"bin 2,1 | {FBP}", "views.npy", "-o", "a.png", "--limits", "min:max")
    picture = pixels_of(files.folder / "a.png")
    cuts, (bar,) = [volume[5], volume[:, 24], volume[:, :, 24]], bars(picture)
    low, high = min(cut.min() for cut in cuts), max(cut.max() for cut in cuts)
    assert [panel.shape[:2] for panel in panels(picture)] == [(528, 528), (220, 528), (220, 528)]
    for cut, panel in zip(cuts, panels(picture), strict=True):
        colours = panel[:: len(panel) // len(cut), ::11, None]
        places = np.abs(colours - bar).sum(-1).argmin(-1) / (len(bar) - 1)
        np.testing.assert_allclose(places, (cut - low) / (high - low), atol=0.01)


def test_one_bar_covers_the_looks_and_the_reconstruction(files):
    screen, line = Screen(), [BUILD / "rowpipe", "run", "rings | fbp size=400", "views.npy", "-o", "-"]
    streams = {"stdout": subprocess.PIPE, "stderr": screen.terminal}
    with subprocess.Popen(
        line, cwd=files.folder, env=environment(ROWPIPE_ADDRESS=files.daemon.address), **streams
    ) as run:
        try:
            screen.wait_for(rb"running \[#+ *\] [5-9]\d%, \d+:\d\d left")  # where it waits for its output to be read
        finally:
            run.communicate(timeout=TIMEOUT_S)
    percents = [int(each) for each in re.findall(rb"running .{26} +(\d+)%", screen.close())]
    assert run.returncode == 0 and percents == sorted(percents)


def test_notes_on_the_data_are_printed(files, scan):
    assert b"note: the views look like counts" in succeed(files, "fbp", "scan.h5").stderr


def test_explain(files, scan):
    def explain(*words):
        done = files.rowpipe("explain", *words, "--connect", files.daemon.address, cwd=files.folder)
        assert done.returncode == 0, done.stderr
        return done.stdout

    plan = json.loads(explain("ct", "scan.h5[::2, :4]", "--json"))
    assert plan["gathers"] and plan["input_reads"] == 3
    assert [each["shape"] for each in plan["operands"]] == [[4, 4, 64], [4, 4, 64], [45]]
    text = explain("fdk sod=200 sdd=400 displaced=yes", "--shape", "90x8x64")
    assert "A voxel is 0.5 x 0.5 x 0.5" in text and "read 2 times" in text and "width depends on the axis" in text
    explain("ct", "scan.h5", "-o", "steps.png")
    assert len(panels(pixels_of(files.folder / "steps.png"))) == 4


def test_the_tooth(files, data_dir):
    done = succeed(files, "ct", data_dir / "tooth/tooth.h5", "-o", "volume.tif", "--json")
    assert json.loads(done.stdout)["findings"]["center"] == pytest.approx(295.85, abs=0.25)
    volume = tifffile.imread(files.folder / "volume.tif")
    dentine, enamel = volume[(volume > 0.003) & (volume < 0.006)], volume[volume > 0.006]
    assert [np.median(dentine), np.median(enamel)] == pytest.approx([0.00464, 0.00768], rel=0.02)
