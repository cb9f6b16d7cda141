"""burst, the preset `height`, and the flawed fringes that `gen` makes for them."""

import numpy as np
import pytest

from support.cases import BAND_JOB, check
from support.library import Connection, RowpipeError
from support.rows import TAU
from support.signals import fringe_delays, fringes, noise


def clean_bursts(delays, length=128, phase=0.0):
    time = np.arange(length) - np.asarray(delays)[:, None]
    return 3 * np.exp(-0.5 * (time / 6) ** 2) * np.cos(TAU * 0.27 * time + phase)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("length", [4, 5, 61, 128, 127 * 2, 750])
def test_burst(pipe, dtype, length):
    check(pipe, "coords step=80 start=-1000 | burst", fringes(35, length, dtype))


@pytest.mark.parametrize("options", ["band=0.4:0.7", "band=:0.65 gap=2", "band=0.3: width=4", "width=1e30 gap=-7"])
def test_options(pipe, options):
    check(pipe, f"coords step=0.5 | burst {options}", fringes(70, 128, "u1").T.copy(), 0)


@pytest.mark.parametrize(("length", "dtype"), [(6000, "f4"), (10_007, "f8"), (65_536, "f4")])
def test_long_rows(pipe, length, dtype):
    check(pipe, "burst", fringes(2, length, dtype))


def test_other_steps_on_either_side(pipe):
    chain = "stencil 1,0.1 | slice 3: | fft | ifft | real | burst | pick rms,delay | stencil 1,1 origin=1"
    check(pipe, chain, fringes(50, 131), chunk_rows=7)


def test_the_columns_of_a_clean_burst(pipe):
    delays = np.linspace(40.1, 90.2, 9)
    found = pipe.run("coords step=80 | burst", 100 + clean_bursts(delays, phase=1)).data
    position, delay, phase, freq, amplitude, rms = found.T
    np.testing.assert_allclose(position, 80 * (delays - 1 / (TAU * 0.27)), rtol=0, atol=0.5)
    np.testing.assert_allclose(delay, 80 * delays, rtol=0, atol=8)
    np.testing.assert_allclose(phase, 1, rtol=0, atol=0.15)
    np.testing.assert_allclose(freq, 0.27 / 80, rtol=0.01)
    np.testing.assert_allclose(amplitude, 3, rtol=0.15)  # the band leaves out the spectrum's tails
    assert (rms < 0.01).all()


def test_gap_keeps_rows_on_one_crest(pipe):
    delays = fringe_delays(200, 128)
    rows = clean_bursts(delays, phase=np.pi) + 0.05 * noise((200, 128))
    split, together = (pipe.run(f"burst gap={gap} | pick position", rows).data - delays for gap in (0, 3))
    assert np.ptp(split) > 3 and np.ptp(together) < 0.2


@pytest.mark.parametrize("scale", [1e-28, 1e28])
def test_any_scale(pipe, scale):
    check(pipe, "burst", fringes(9, 128) * np.float32(scale))


def test_a_large_offset_costs_nothing(pipe):
    check(pipe, "burst", 1e12 + fringes(9, 128, "f8"), precision="f32")
    check(pipe, "burst", (60_000 + clean_bursts(fringe_delays(9, 128))).astype("u2"))


@pytest.mark.parametrize("length", [128, 127])
def test_a_row_with_no_signal_gives_nan_and_changes_no_other(pipe, length):
    rows = fringes(20, length).copy()
    before = pipe.run("burst", rows).data
    rows[1], rows[4], rows[9, 5], rows[19, 70] = 0, 0.1, np.nan, np.inf
    rows[12] = np.cos(3.0 * np.arange(length))  # its band is elsewhere, and wider than its neighbours'
    after = pipe.run("burst", rows).data
    dead = [1, 4, 9, 19]
    assert np.isnan(after[dead]).all()
    np.testing.assert_array_equal(*(np.delete(each, [*dead, 12], 0) for each in (before, after)))


@pytest.mark.parametrize(
    ("chain", "cause"),
    [
        ("slice :3 | burst", "step 2 .* needs rows of at least 4 samples, but they have 3"),
        ("fft | burst", "needs real rows, but fft gives complex ones"),
        ("burst band=0.3", "has a band that needs LOW:HIGH"),
        ("burst band=30:40", "has a band that keeps no column: the coordinates run from 0 to 0.5"),
        ("burst band=0.25:0.255", "at least two bins above 0; the bins are 0.0078125 apart"),
        ("burst band=:0.01", "at least two bins above 0"),
        ("coords step=80 | burst width=20", "needs width to be at least the samples' step of 80"),
        ("burst width=wide", 'not "wide"'),
        ("burst gap=nan", "needs gap to be a finite number"),
    ],
)
def test_refusals(pipe, chain, cause):
    with pytest.raises(RowpipeError, match=cause):
        pipe.run(chain, fringes(2, 128))


def test_height_holds_up_under_drift_and_a_second_burst(command, tmp_path):
    flaws = "--drift", 0.5, "--second-burst", 0.6
    command("gen", "fringes", "--shape", "128x30x30", "--axis", 0, *flaws, "-o", "in.npy", "--delays", "known.npy")
    errors_nm = {}
    for chain in ("height", f"{BAND_JOB} | pick delay"):
        command("run", f"coords step=80 | {chain}", "in.npy", "--axis", 0, "-o", "found.npy")
        errors_nm[chain] = np.abs(np.load(tmp_path / "found.npy") - 80 * np.load(tmp_path / "known.npy"))
    by_burst, by_band = errors_nm.values()
    assert by_burst.max() < 4 and np.median(by_band) > 10 * np.median(by_burst)


def test_gen_adds_the_flaws_that_it_is_asked_for(command, tmp_path):
    def made(*flags):
        command("gen", "fringes", "--shape", "200x128", *flags, "-o", "in.npy", "--delays", "known.npy")
        return np.load(tmp_path / "in.npy"), np.load(tmp_path / "known.npy")

    (rows, delays), height = made("--drift", 1, "--second-burst", 0.5), 0.35 / 2.5
    bursts = (clean_bursts(delays) + 0.5 * clean_bursts(delays + 32)) / 3
    np.testing.assert_allclose(rows, 0.5 + height * (bursts + np.arange(128) / 64 - 1), rtol=0, atol=0.02)
    assert np.array_equal(made("--drift", 0, "--second-burst", 0)[0], made()[0])
    assert "from 0 to 1" in command("gen", "fringes", "--shape", 8, "--drift", 2, "-o", "in.npy", status=2).stderr
    assert "fringes alone" in command("gen", "noise", "--shape", 8, "--drift", 1, "-o", "in.npy", status=2).stderr


def test_a_users_presets_win_and_lose_no_room(start_daemon):
    others = {f"presets_p{number}": "dc" for number in range(126)}
    with Connection(start_daemon(**others).address) as pipe:
        assert pipe.presets().keys() >= {"height", "p125"}
    with Connection(start_daemon(presets_burst="max", presets_height="burst | mul 2").address) as pipe:
        assert pipe.run("height", np.arange(8.0)).data == 14
