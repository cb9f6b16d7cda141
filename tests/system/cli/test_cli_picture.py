"""`-o FILE.png` draws what the result holds. The tests find each frame in the picture, and read the pixels inside."""

import numpy as np
import pytest
from scipy.interpolate import CubicSpline

from support.files import COPY
from support.pictures import INK, NAN_GREY, bars, frames, lightness, panels, pixels_of, places, trace, where

RAMP = np.linspace(0, 1, 200 * 200).reshape(200, 200)


@pytest.fixture
def run(rowpipe, daemon, tmp_path):
    def run(array, chain=COPY, *flags):
        np.save(tmp_path / "in.npy", array)
        return rowpipe("run", chain, "in.npy", "-o", "out.png", *flags, "--connect", daemon.address, cwd=tmp_path)

    return run


@pytest.fixture
def look(tmp_path):
    def look(done):
        assert done.returncode == 0, done.stderr
        return pixels_of(tmp_path / "out.png")

    return look


@pytest.fixture
def draw(run, look):
    return lambda *arguments: look(run(*arguments))


def test_a_tiny_map_has_crisp_cells_that_lie_as_the_array_prints(draw):
    values = np.array([[0, 1, 2], [5, 4, 3]])
    (panel,) = panels(draw(values.reshape(1, 2, 1, 3)))
    side = panel.shape[0] // 2
    cells = panel[::side, ::side]
    np.testing.assert_array_equal(panel, cells.repeat(side, 0).repeat(side, 1))
    np.testing.assert_array_equal(lightness(cells).ravel().argsort(), values.ravel().argsort())


def test_the_scale_rises_evenly_in_lightness_and_holds_no_grey(draw):
    (bar,) = bars(draw(RAMP))
    light = lightness(bar)
    assert light[-1] - light[0] > 70 and (np.diff(light[::10]) > 0).all()
    assert np.abs(light - np.linspace(light[0], light[-1], len(light))).max() < 3
    assert np.ptp(bar, axis=1).min() > 40


@pytest.mark.parametrize("values", [RAMP * 1e-300, (2 * RAMP - 1) * 1.7e308, 1e9 + RAMP * 1e-4])
def test_values_of_any_size_span_the_scale(draw, values):
    found = places(draw(values))
    assert np.abs(found - np.linspace(0, 1, len(found))).max() < 0.02


def test_outliers_take_the_end_colours_and_point_the_bar(draw):
    values = RAMP.copy()
    values[100, 0], values[101, 0], values[102, 0] = 1e30, np.inf, -np.inf
    picture = draw(values)
    (panel,), (bar,) = panels(picture), bars(picture)
    found = places(picture)
    assert np.abs(found - np.linspace(0, 1, len(found))).max() < 0.03
    np.testing.assert_array_equal(panel[[400, 404, 408], 0], bar[[-1, -1, 0]])
    assert len(bar) < len(panel) - 30


def test_nan_is_grey_and_has_a_legend(draw):
    values = RAMP.copy()
    values[10:20, 150:] = np.nan
    picture = draw(values)
    np.testing.assert_array_equal(where(panels(picture)[0], NAN_GREY)[::4, ::4], np.isnan(values))
    assert where(frames(picture)[-1], NAN_GREY).all()


def test_flat_maps(draw):
    nothing = draw(np.full((5, 5), np.nan))
    assert where(panels(nothing)[0], NAN_GREY).all() and not bars(nothing)
    assert np.abs(places(draw(np.full((5, 5), 7.0))) - 0.5).max() < 0.01
    speck = np.zeros((200, 200))
    speck[0, 100] = 1e-3
    assert places(draw(speck))[[0, -1]] == pytest.approx([1, 0], abs=0.01)


def test_a_tall_map_is_averaged_and_is_the_same_in_fortran_order(draw):
    rows = np.arange(24_000)
    values = (rows + 9000 * (-1) ** rows)[:, None].repeat(9, 1).astype("f4")
    picture = draw(values)
    found = places(picture)
    assert len(found) < 1000 and np.abs(found - np.linspace(0, 1, len(found))).max() < 0.02
    np.testing.assert_array_equal(draw(np.asfortranarray(values)), picture)


@pytest.mark.parametrize("axis", [0, 2])
def test_each_named_column_has_a_panel(draw, axis):
    slope, intercept = np.meshgrid(np.arange(20.0), np.arange(20.0))
    rows = slope[..., None] * np.arange(8) + intercept[..., None]
    picture = draw(np.moveaxis(rows, 2, axis), "linfit | pick intercept,slope", "--axis", axis)
    first, second = map(lightness, panels(picture))
    assert first[-1, 0] - first[0, -1] > 70 and second[0, -1] - second[-1, 0] > 70


def test_a_complex_map_shows_magnitude_and_a_phase_whose_ends_meet(draw):
    values = np.linspace(1, 2, 50)[:, None] * np.exp(1j * np.linspace(-3.14, 3.14, 50))
    magnitude, phase = panels(draw(values.astype("c8")))
    assert np.ptp(magnitude, axis=1).max() <= 3 and np.ptp(lightness(magnitude)) > 70
    assert np.ptp(phase, axis=0).max() <= 6 and np.ptp(lightness(phase)) > 30
    assert np.abs(phase[0, 0] - phase[0, -1]).max() <= 3


def test_a_row_is_a_line_with_gaps_for_nan(draw):
    values = np.linspace(0, 1, 500) ** 2
    values[100:150] = np.nan
    (panel,) = panels(draw(values[None]))
    y, x = np.nonzero(trace(panel))
    across, up = (x - x.min()) / np.ptp(x), (y.max() - y) / np.ptp(y)
    assert np.abs(up - across**2).max() < 0.015
    assert not ((across > 0.205) & (across < 0.295)).any() and len(set(x)) > 0.88 * np.ptp(x)


def test_a_long_line_keeps_a_spike_of_one_sample(draw):
    values = np.zeros(200_000, "f4")
    values[50_001], values[150_001] = 1, -1
    y, x = np.nonzero(trace(panels(draw(values))[0]))
    across = (x - x.min()) / np.ptp(x)
    assert np.ptp(y) > 450 and across[[y.argmin(), y.argmax()]] == pytest.approx([0.25, 0.75], abs=0.005)


def test_a_lines_ticks_fall_on_round_coordinates(draw):
    values = np.zeros(201)
    values[63] = 1  # at 100 ns
    (panel,) = panels(draw(values, "coords start=37e-9 step=1e-9"))
    grid = np.flatnonzero(panel[2, :, 0] < 255)
    spike = np.flatnonzero(trace(panel)[100:400].any(axis=0)).mean()
    assert np.abs(grid - spike).min() <= 1.5


def test_lines_and_numbers_have_a_panel_for_each_column_or_row(draw):
    rows = np.random.default_rng(0).random((30, 64))
    assert [trace(panel).any() for panel in panels(draw(rows, "linfit"))] == [True] * 3
    assert [trace(panel).any() for panel in panels(draw(rows[:2]))] == [True] * 2
    position, value = panels(draw(rows[0], "peak"))
    assert where(position, INK).any() and (position != value).any()


@pytest.mark.parametrize("dtype", ["bool", "i16", "u64", "f16"])
def test_generated_samples_are_drawn_in_their_own_type(rowpipe, look, tmp_path, dtype):
    flags = ["gen", "noise", "--shape", "6x6", "--dtype", dtype, "-o"]
    assert rowpipe(*flags, "out.npy", cwd=tmp_path).returncode == 0
    (panel,) = panels(look(rowpipe(*flags, "out.png", cwd=tmp_path)))
    side = len(panel) // 6
    values = np.load(tmp_path / "out.npy").astype("f8")
    assert np.corrcoef(lightness(panel[::side, ::side]).ravel(), values.ravel())[0, 1] > 0.99


def test_a_long_chain_is_wrapped_and_cut_to_fit(draw):
    short, long = draw(RAMP), draw(RAMP, " |\n\t".join(["mul 1." + "0" * 40] * 20))
    np.testing.assert_array_equal(panels(long)[0], panels(short)[0])
    assert 0 < len(long) - len(short) < 100 and (long[:, [0, -1]] == 255).all()


@pytest.mark.parametrize(
    ("shape", "chain", "words"),
    [((3, 4, 5), "dc", "with slice"), ((2, 3, 4, 5), "peak", "total mean"), ((0, 5), "dc", "nothing to draw")],
)
def test_what_cannot_be_drawn_is_refused_and_the_old_picture_stays(run, tmp_path, shape, chain, words):
    (tmp_path / "out.png").write_text("old")
    done = run(np.zeros(shape), chain)
    assert done.returncode == 2 and "out.png" in done.stderr and words in done.stderr
    assert (tmp_path / "out.png").read_text() == "old"


@pytest.mark.parametrize(
    ("limits", "low", "high"), [("0.25:0.5", 0.25, 0.5), ("-1:", -1, 1), (":2", 0, 2), ("5:", 5, 5.5)]
)
def test_limits_set_the_ends_of_a_maps_scale(draw, limits, low, high):
    found = places(draw(RAMP, COPY, "--limits", limits))
    expected = np.clip((np.linspace(0, 1, len(found)) - low) / (high - low), 0, 1)
    assert np.abs(found - expected).max() < 0.03


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], [1, 1]),
        (["--log"], [0.5, 1]),
        (["--limits", "min:max"], [0.001, 1]),
        (["--log", "--limits", "1e2:1e7"], [0.2, 0.8]),
    ],
)
def test_a_radars_few_targets_stand_apart_if_asked(draw, flags, expected):
    power = 1 + RAMP / 10
    power[50, 100], power[150, 100] = 1e3, 1e6
    assert places(draw(power, COPY, *flags))[[201, 601]] == pytest.approx(expected, abs=0.015)


def test_what_has_no_logarithm_takes_the_lowest_colour(draw):
    picture = draw(RAMP - 0.5, COPY, "--log")
    assert (panels(picture)[0][:390] == bars(picture)[0][0]).all()


def test_grey_runs_from_black_to_white_and_leaves_nan_the_only_colour(draw):
    values = np.array([[0.25, 0, 0.6], [1, np.nan, 0.8]])
    (panel,) = panels(draw(values, COPY, "--grey"))
    cells = panel[:: len(panel) // 2, :: len(panel) // 2]
    np.testing.assert_array_equal(np.ptp(cells, axis=-1) > 0, np.isnan(values))
    assert np.nanmax(np.abs(cells[..., 0] - 255 * values)) <= 0.51


def test_a_phase_keeps_its_own_scale(draw):
    values = np.linspace(1, 100, 50)[:, None] * np.exp(1j * np.linspace(-3, 3, 50))
    plain, scaled = panels(draw(values)), panels(draw(values, COPY, "--log", "--limits", "2:3"))
    assert (plain[0] != scaled[0]).any() and (plain[1] == scaled[1]).all()


@pytest.mark.parametrize(("decades", "first_tick"), [(5, 10), (1.5, 2), (0.3, 1.2)])
def test_a_decay_is_straight_on_a_logarithmic_line_whose_ticks_are_round(draw, decades, first_tick):
    (panel,) = panels(draw(np.logspace(0, decades, 400), COPY, "--log"))
    y, x = np.nonzero(trace(panel))
    assert np.abs((y.max() - y) / np.ptp(y) - (x - x.min()) / np.ptp(x)).max() < 0.015
    grid = np.flatnonzero(panel[:, 2, 0] < 255)
    height = y.max() - np.ptp(y) * np.log10(first_tick) / decades
    assert np.abs(grid - height).min() <= 2


def test_a_line_is_cut_off_at_its_limits(draw):
    values = np.linspace(0, 1, 500)
    values[-1] = 1e300
    picture = draw(values, COPY, "--limits", "0.25:0.5")
    (panel,) = panels(picture)
    x = np.flatnonzero(trace(panel).any(axis=0))
    assert (x[[0, -1]] - 14) / (panel.shape[1] - 28) == pytest.approx([0.25, 0.5], abs=0.005)
    assert trace(picture).sum() == trace(panel).sum()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--limits 5", "needs LOW:HIGH"),
        ("--limits nan:1", "needs LOW:HIGH"),
        ("--limits max:min", "needs LOW:HIGH"),
        ("--limits 2:2", "less than HIGH"),
        ("--limits -3:0 --log", "above 0"),
        ("--gray", "did you mean --grey?"),
        ("--limit 0:1", "did you mean --limits?"),
    ],
)
def test_a_bad_scale_is_refused(run, flags, words):
    done = run(RAMP, COPY, *flags.split())
    assert done.returncode == 2 and words in done.stderr


def test_a_scale_needs_a_picture(command):
    assert "--log is for a picture" in command("gen", "zeros", "--shape", "4", "-o", "a.npy", "--log", status=2).stderr


def test_the_real_oct_scan_is_a_picture_of_its_depths(command, data_dir, tmp_path):
    folder = data_dir / "oct"
    scan, pixels, glass = (np.load(folder / f"{name}.npy") for name in ("bscan050", "positions", "dispersion"))
    command("run", "total mean", folder / "bscan050.npy", "-o", "background.npy")
    command("run", "phasor", folder / "dispersion.npy", "-o", "glass.npy")
    chain = "sub @background | resample @k | mulconj @glass | window hann | fft | slice :512 | abs"
    operands = [
        "--with",
        "background=background.npy",
        "--with",
        f"k={folder}/positions.npy",
        "--with",
        "glass=glass.npy",
    ]
    command("run", chain, folder / "bscan050.npy", *operands, "-o", "scan.png", "--log", "--grey")

    even = CubicSpline(np.arange(1024), scan - scan.mean(axis=0), axis=1)(np.clip(pixels, 0, 1023))
    depths = np.abs(np.fft.fft(even * np.exp(-1j * glass) * np.hanning(1024)))[:, :512]
    (panel,) = panels(pixels_of(tmp_path / "scan.png"))
    drawn = panel[:: len(panel) // len(scan), :: panel.shape[1] // 512, 0]
    assert np.corrcoef(drawn[:, :256].ravel(), np.log(depths[:, :256]).ravel())[0, 1] > 0.98
    assert np.mean(np.abs(drawn.argmax(axis=1) - depths.argmax(axis=1)) <= 1) > 0.9
