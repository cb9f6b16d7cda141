"""`-o FILE.png` draws what the result holds. The tests find each frame in the picture, and read the pixels inside."""

import numpy as np
import pytest
from PIL import Image

from support.files import COPY

INK, NAN_GREY, LINE_BLUE = (0x22, 0x22, 0x22), (0xBD, 0xBD, 0xBD), (0x1D, 0x5F, 0xA8)
RAMP = np.linspace(0, 1, 200 * 200).reshape(200, 200)


def where(pixels, colour):
    return (pixels == colour).all(axis=-1)


def frames(picture):
    """What each outlined rectangle holds, in reading order."""
    ink = where(picture, INK)
    corners = ink[:-12, :-12] & ~ink[1:-11, 1:-11]
    for step in range(1, 12):
        corners &= ink[step : step - 12, :-12] & ink[:-12, step : step - 12]
    found = []
    for y, x in np.argwhere(corners) + 1:
        height, width = ink[y:, x].argmax(), ink[y, x:].argmax()
        if min(height, width) >= 20 and ink[y + height, x : x + width].all():
            found.append(picture[y : y + height, x : x + width])
    return found


def panels(picture):
    return [frame for frame in frames(picture) if frame.shape[1] > 100]


def bars(picture):
    return [frame[::-1, 0] for frame in frames(picture) if frame.shape[1] < 100 < frame.shape[0]]


def places(picture):
    """Where on its colour bar, from 0 to 1, the middle column of a lone map lies."""
    (panel,), (bar,) = panels(picture), bars(picture)
    column = panel[:, panel.shape[1] // 2]
    return np.abs(column[:, None] - bar).sum(axis=-1).argmin(axis=1) / (len(bar) - 1)


def lightness(pixels):
    """CIE L*, which owes nothing to the colour space that the scale was made in."""
    encoded = pixels / 255
    light = np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)
    return 116 * np.cbrt(light @ [0.2126, 0.7152, 0.0722]) - 16


def trace(panel):
    """The pixels of a line, which are bluer than the paper and the grid."""
    return panel[..., 2] - panel[..., 0] > (LINE_BLUE[2] - LINE_BLUE[0]) / 2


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
        with Image.open(tmp_path / "out.png") as image:
            return np.asarray(image.convert("RGB")).astype("i2")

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
