"""Runs docs/cookbook.md as a reader would, and checks each recipe against an answer that rowpipe had no part in."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from scipy import fft
from scipy.io import loadmat
from scipy.optimize import curve_fit
from scipy.signal import get_window

from support.cookbook import GALLERY_FOLDER, INTRODUCTION, PAGE, RECIPES, SECTIONS, blocks, gallery, run_recipe
from support.pictures import panels, pixels_of
from support.programs import BUILD, environment

CHECKS = {}


def words(text):
    return [float(word) if re.fullmatch(r"-?\d[-+.e\d]*", word) else word for word in text.split()]


@dataclass
class Outcome:
    """What a recipe printed, and `outcome["a"]`, the a.npy that it left."""

    folder: Path
    printed: list

    def __getitem__(self, name):
        array = np.load(self.folder / f"{name}.npy")
        return array.astype(np.result_type(array, float))


def checks(title):
    return lambda check: CHECKS.setdefault(title, check)


def assert_near(result, expected, within):
    assert np.shape(result) == np.shape(expected)
    np.testing.assert_allclose(result, expected, rtol=0, atol=within, equal_nan=False)


def test_every_command_on_the_page_is_in_a_recipe_with_a_check():
    assert SECTIONS[::2] == list(CHECKS)
    assert all(blocks(recipe, "sh") for recipe in RECIPES.values())
    assert "```" not in INTRODUCTION
    assert set(re.findall(r"^```(.*)\n(?s:.*?)^```$", PAGE, re.MULTILINE)) == {"sh", "text"}


def test_each_picture_of_the_gallery_is_small_and_links_to_the_recipe_that_draws_it():
    assert {path.name for path in GALLERY_FOLDER.iterdir()} == set(gallery())
    for name, title in gallery().items():
        assert f"-o {name}" in blocks(RECIPES[title], "sh")
        assert (GALLERY_FOLDER / name).stat().st_size < 20_000


@pytest.mark.parametrize("title", RECIPES)
def test_recipe(title, device_daemon, tmp_path):
    printed = words(run_recipe(title, device_daemon, tmp_path))
    CHECKS[title](Outcome(tmp_path, printed))
    promised = words(blocks(RECIPES[title], "text"))
    assert printed == [word if isinstance(word, str) else pytest.approx(word, rel=1e-3) for word in promised]


@checks("Add 5 in place")
def _(outcome):
    again = [BUILD / "rowpipe", "gen", "noise", "--shape", "1000x128", "-o", outcome.folder / "before.npy"]
    subprocess.run(again, check=True, env=environment())
    assert_near(outcome["data"], outcome["before"] + 5, 1e-6)
    assert_near(outcome.printed, [outcome["before"].mean() + 5], 1e-5)


@checks("Double a vector")
def _(outcome):
    assert outcome.printed == [2, 4, 6, 8]


@checks("Add two vectors")
def _(outcome):
    assert outcome.printed == [101, 202, 303, 404]


@checks("A dot product")
def _(outcome):
    assert outcome.printed == [np.dot([1, 2, 3, 4], [1, 10, 100, 1000])]


@checks("The sum of neighbouring rows")
def _(outcome):
    assert outcome.printed == list(np.outer([11, 110, 1100, 1000], [1, 2, 3]).flat)


@checks("Every row times one matrix")
def _(outcome):
    assert_near(outcome["transformed"], fft.dct(outcome["rows"], type=4, norm="ortho"), 1e-5)
    assert_near(outcome["back"], outcome["rows"], 1e-5)


@checks("A calibration table")
def _(outcome):
    entries, counts, celsius = np.arange(8, 249, 8), outcome["counts"], outcome["celsius"]
    table = 1 / (1 / 298.15 + np.log(entries / (256 - entries)) / 3950) - 273.15
    assert_near(celsius, np.interp(counts, entries, table), 1e-4)
    assert_near([celsius[counts == count][0] for count in [8, 128, 248]], [129.3, 25, -36.4], 0.05)


@checks("A dark frame taken off a stack")
def _(outcome):
    assert_near(outcome["clean"], outcome["raw"] - outcome["dark"], 1e-4)
    assert_near(outcome["clean"].mean(0), np.full((48, 64), 500), 3)
    assert_near(outcome.printed, [outcome[name].mean(0).std(1).mean() for name in ["raw", "clean"]], 1e-3)


@checks("From a TIFF stack to MATLAB")
def _(outcome):
    stack, peaks = tifffile.imread(outcome.folder / "stack.tif"), loadmat(outcome.folder / "peaks.mat")
    swing = np.abs(stack - stack.mean(0))
    assert_near(peaks["value"], swing.max(0), 1e-3)
    assert_near(np.take_along_axis(swing, peaks["position"].astype(int)[None], 0)[0], swing.max(0), 1e-3)
    assert_near(outcome.printed[-1], peaks["position"].mean(), 1e-3)


@checks("A logger's table")
def _(outcome):
    assert_near(outcome.printed[1:], np.polyfit([0, 0.5, 1], [[20.5, 19], [22, 19.5], [23.5, 20]], 1)[0], 1e-9)


@checks("A folder of files")
def _(outcome):
    for tone in 50, 120:
        assert np.loadtxt(outcome.folder / f"spectra/tone{tone}.csv", skiprows=1).argmax() == tone


@checks("A ripple")
def _(outcome):
    radius = np.hypot(*np.ogrid[-200:201, -200:201])
    assert_near(outcome["ripple"], np.cos(2 * np.pi * radius / 20) * np.exp(-radius / 100), 1e-6)


@checks("A Julia set")
def _(outcome):
    line, julia = np.linspace(-1.5, 1.5, 400), outcome["julia"]
    z, counts = line + 1j * line[:, None], np.zeros((400, 400))
    for _ in range(200):
        inside = np.abs(z) <= 2
        counts += inside
        z[inside] = z[inside] ** 2 + (-0.8 + 0.156j)
    assert np.mean(julia[counts <= 20] == counts[counts <= 20]) >= 0.999 and np.mean(julia == counts) >= 0.97
    assert (julia[0, 0], julia.max()) == (0, 200)


@checks("A band-pass filter")
def _(outcome):
    hertz, noisy, tone = np.arange(501), outcome["noisy"], outcome["tone"]
    assert_near(tone, np.fft.irfft(np.fft.rfft(noisy) * (np.abs(hertz - 120) <= 10)), 1e-5)
    assert np.std(tone - np.sin(2 * np.pi * 0.12 * np.arange(1000) + np.arange(64)[:, None])) < 0.11
    assert_near(outcome.printed, [noisy.std(1).mean(), tone.std(1).mean()], 1e-5)


@checks("Mains hum taken out of a recording")
def _(outcome):
    tone = np.sin(2 * np.pi * 440 / 48000 * np.arange(192_000)) / 10
    assert_near(outcome["clean"][48_000:144_000], tone[48_000:144_000], 2e-4)
    assert_near(outcome.printed, [outcome["recording"].std(), tone.std()], 1e-5)


@checks("An envelope's peak")
def _(outcome):
    position = outcome["positions"]
    assert_near(position, outcome["truth"], 1.5)
    assert_near(outcome.printed, [np.abs(position - outcome["truth"]).mean()], 1e-5)


@checks("A spectrum with its spikes removed")
def _(outcome):
    raw, clean, shift = outcome["raw"], outcome["clean"], np.arange(1000, 2000)
    line = 100 * np.exp(-(((shift - 1600) / 15) ** 2))
    assert (raw > 5000).sum() > 10
    line_less_its_fit = line - np.polynomial.Polynomial.fit(shift, line, 2)(shift)
    assert_near(clean[:, 2:-2], np.tile(line_less_its_fit[2:-2], (20, 1)), 8)
    assert_near(outcome.printed[-2:], [1600, line_less_its_fit.max()], 1.5)


@checks("The ramp filter of CT projections")
def _(outcome):
    fan_angle, lag = np.arctan((np.arange(256) - 127.5) / 500), np.arange(-255, 256)
    chord = 2 * np.sqrt(np.maximum(80**2 - (500 * np.sin(fan_angle)) ** 2, 0))
    ram_lak = np.sinc(lag) / 2 - np.sinc(lag / 2) ** 2 / 4
    view = np.convolve(0.02 * chord * np.cos(fan_angle), ram_lak, "valid")
    assert_near(outcome["filtered"], np.tile(view, (360, 1)), 1e-5)
    assert_near(outcome.printed, [0.02], 2e-5)


@checks("A spectrogram")
def _(outcome):
    windows = np.lib.stride_tricks.sliding_window_view(outcome["sweep"], 256)[::128]
    spectrogram = outcome["spectrogram"][::-1]
    assert_near(spectrogram, np.abs(np.fft.rfft(windows * np.hanning(256))).T ** 2, 0.05)
    seconds = (128 + 128 * np.arange(len(windows))) / 8000
    assert_near(spectrogram.argmax(0) * 8000 / 256, 500 + 300 * seconds, 8000 / 256)
    assert_near(outcome.printed[2:], [300, 500], 0.5)


@checks("A live stream")
def _(outcome):
    track = [[10 + 5 * frame, 40 - 3 * frame, 1000] for frame in range(4)]
    assert_near(outcome["track"], track, 0)
    assert outcome.printed == ["y", "x", "value", *np.ravel(track)]


@checks("A height map, with weak pixels masked")
def _(outcome):
    height, truth = outcome["height"], 80 * outcome["truth"]
    assert np.isnan(height[:, :10]).all()
    assert_near(height[:, 10:], truth[:, 10:], 4)
    assert_near(outcome.printed, [np.abs(height - truth)[:, 10:].mean()], 1e-3)


@checks("Finding the band, then a height map")
def _(outcome):
    stack, truth = outcome["stack"], 80 * outcome["truth"]
    spectrum = np.abs(np.fft.rfft(stack - stack.mean(0), axis=0)).mean((1, 2))
    assert_near(outcome["spectrum"], spectrum, 1e-2)
    assert outcome.printed[:3] == ["position", "value", round(0.27 * 128)]
    assert_near(outcome["height"], truth, 40)
    assert_near(outcome.printed[-1], np.abs(outcome["height"] - truth).mean(), 1e-3)


@checks("An OCT scan")
def _(outcome):
    scan, line = outcome["scan"], np.arange(0, 200, 2)
    surface, below = 100 + line // 2, 160 + line // 2
    assert_near(scan[line].argmax(1), surface, 0)
    assert_near(scan[line, surface], np.full(100, 20 * np.log10(500 * 1024 / 4)), 0.3)  # the cubic droops
    assert_near(scan[line, below] - scan[line, surface], np.full(100, 20 * np.log10(1 / 5)), 0.5)
    assert (scan[line, surface + 3] < scan[line, surface] - 40).all()
    assert_near(outcome.printed[2], 149.75, 0.01)
    (drawn,) = panels(pixels_of(outcome.folder / "scan.png"))
    assert_near(drawn[:: len(drawn) // 100, :: drawn.shape[1] // 512, 0].argmax(1), surface, 0)


@checks("A thickness from two echoes")
def _(outcome):
    assert_near(outcome.printed, [10, 10.25, 10.5, 10.75, 11], 0.01)


@checks("A hologram")
def _(outcome):
    y, x = np.indices((200, 256))
    assert_near(outcome["phase"], 9 * np.exp(-((x - 120) ** 2 + (y - 100) ** 2) / 1500), 0.06)
    assert_near(outcome.printed[3:], [100, 120, 9], 0.03)


@checks("A range-Doppler map")
def _(outcome):
    ranges = fft.rfft(outcome["chirps"] * get_window("hann", 256, fftbins=False))
    moving = (ranges - ranges.mean(0)) * get_window("hann", 64, fftbins=False)[:, None, None]
    expected = (np.abs(fft.fftshift(fft.fft(moving, axis=0), 0)) ** 2).sum(1)
    with h5py.File(outcome.folder / "map.h5") as file:
        assert_near(file["result"][()], expected, 1e-4 * expected.max())
    assert outcome.printed == ["y", "x", 3, 12]


@checks("The shift between two frames")
def _(outcome):
    down, across = map(int, outcome.printed[2:])
    assert_near(np.roll(outcome["before"], (down, across), (0, 1))[20:-20, 20:-20], outcome["after"][20:-20, 20:-20], 0)


@checks("A lifetime map")
def _(outcome):
    truth, error = outcome["truth"], outcome["lifetime"] - outcome["truth"]
    assert_near([truth.min(), truth.max()], [1.5, 3.5], 0.01)
    assert np.abs(error / truth).max() < 0.15 and abs(error.mean()) < 0.005
    assert_near(outcome.printed, [np.abs(error).mean()], 1e-5)


@checks("Raman peaks, by a formula")
def _(outcome):
    def model(x, *p):
        return sum(a / (1 + ((x - c) / w) ** 2) for a, c, w in np.reshape(p[:9], (3, 3))) + p[9] + p[10] * x

    truth = 90, 1350, 45, 150, 1582, 24, 40, 1640, 18, 0, 1 / 20
    best, covariance = curve_fit(model, np.arange(1100, 1900, 2), outcome["raman"], truth)
    errors = np.sqrt(np.diag(covariance))
    assert_near(outcome.printed[6:10], [best[4], errors[4], best[7], errors[7]], errors[4] / 20)
    assert_near(outcome.printed[6::2], [1582, 1640, 5], 3 * errors[7])


@checks("Spots, to a small part of a pixel")
def _(outcome):
    spots = np.genfromtxt(outcome.folder / "spots.csv", delimiter=",", names=True)
    assert_near(spots["center_x"], outcome["truth"].ravel(), 0.25)
    assert_near(outcome.printed, [spots["center_y"].std()] * 2, 0.05 * spots["center_y"].std())


@checks("A CT scan")
def _(outcome):
    assert_near(outcome.printed, [1 / (0.4 * 100)], 1e-3)
    assert len(panels(pixels_of(outcome.folder / "volume.png"))) == 3


@checks("A cone beam, rendered")
def _(outcome):
    ball = 1 / (30 * np.sin(np.arctan(0.4 * 80 * 0.2 / 60)))
    assert_near(outcome.printed, [ball], 0.01 * ball)
    with h5py.File(outcome.folder / "volume.h5") as file:
        assert_near(file["result"].attrs["element_size_um"], [100] * 3, 1e-9)
    assert_near(tifffile.imread(outcome.folder / "turning.tif").max((1, 2)), [2 * ball] * 4, 0.3 * ball)  # the beads
    assert len(panels(pixels_of(outcome.folder / "turning.png"))) == 4
