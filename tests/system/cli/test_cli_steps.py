"""`explain -o FILE.png` draws one row after every step."""

import gzip
import json

import numpy as np
import pytest
import scipy.io

import rowpipe as client
from support.files import npy
from support.pictures import INK, panels, pixels_of, trace, where

RAMP = np.linspace(0, 1, 200)


@pytest.fixture
def draw(command, tmp_path):
    """The panels, and the row that they show."""

    def draw(chain, name, *flags):
        done = command("explain", chain, name, "-o", "steps.png", "--json", *flags)
        row = json.loads(done.stdout)["row"]
        assert ",".join(map(str, row)) in done.stderr
        return panels(pixels_of(tmp_path / "steps.png")), tuple(row)

    return draw


def assert_shows(panel, values):
    y, x = np.nonzero(trace(panel))
    expected = np.interp((x - x.min()) / np.ptp(x), RAMP, (values - values.min()) / np.ptp(values))
    assert np.abs((y.max() - y) / np.ptp(y) - expected).max() < 0.04


def test_a_complex_row_has_two_panels_and_results_have_a_table(draw, tmp_path):
    np.save(tmp_path / "in.npy", RAMP)
    drawn, _ = draw("map x*x | add 0.5j | abs | linfit | pick slope", "in.npy")
    bent = RAMP**2 + 0.5j
    for panel, values in zip(drawn, [RAMP, RAMP**2, abs(bent), np.angle(bent), abs(bent)], strict=False):
        assert_shows(panel, values)
    fit, slope = drawn[5:]
    assert where(slope, INK).any() and len(fit) > 2 * len(slope) and not trace(fit).any()


@pytest.mark.parametrize("name", ["c.npy", "fortran.npy", "packed.npy.gz", "a.mat"])
def test_a_row_has_its_true_values_from_any_file(draw, tmp_path, name):
    powers = 1 + np.arange(12).reshape(3, 4) / 4
    stack = RAMP[:, None, None] ** powers
    np.save(tmp_path / "c.npy", stack)
    np.save(tmp_path / "fortran.npy", np.asfortranarray(stack))
    (tmp_path / "packed.npy.gz").write_bytes(gzip.compress(npy(stack)))
    scipy.io.savemat(tmp_path / "a.mat", {"stack": stack})
    chain = "mul @same | map x^(1/(1 + row)) | stencil 1,-0.5 | total"
    drawn, row = draw(chain, name, "--axis", 0, "--with", f"same={name}", "--row", "1,-1")

    rows = stack.reshape(200, 12).T
    roots = (rows**2) ** (1 / (1 + np.arange(12)[:, None]))
    differences = roots - 0.5 * np.pad(roots[1:], [(0, 1), (0, 0)])
    assert row == (1, 3)
    assert_shows(drawn[0], rows[7])
    assert_shows(drawn[1], rows[7] ** 2)
    assert_shows(drawn[2], roots[7])
    assert_shows(drawn[3], differences[7])
    assert_shows(drawn[4], differences.sum(axis=0))


@pytest.mark.parametrize("order", "CF")
def test_python_picks_the_same_row_even_among_equals(draw, daemon, tmp_path, order):
    stack = np.zeros((200, 3, 4), order=order)
    stack[:, 2, 0] = stack[:, 1, 2] = RAMP
    np.save(tmp_path / "in.npy", stack)
    with client.connect(daemon.address) as pipe:
        assert draw("dc", "in.npy", "--axis", 0)[1] == pipe.inspect("dc", stack, axis=0).row == (1, 2)


def test_a_file_far_larger_than_memory_is_only_sampled(draw, tmp_path):
    rows = np.lib.format.open_memmap(tmp_path / "sparse.npy", "w+", "f4", (2**28, 200))
    rows[:8] = RAMP**2
    rows.flush()
    drawn, row = draw("stencil 1,1 | map 1 - x", "sparse.npy")
    assert row == (0,)
    assert_shows(drawn[2], -(RAMP**2))


def test_one_row_across_many_frames_is_read_where_it_lies(command, daemon, tmp_path):
    frames = np.lib.format.open_memmap(tmp_path / "sparse.npy", "w+", "u1", (8192, 1000, 1000))
    frames.flush()
    no_spool = {"ROWPIPE_ADDRESS": daemon.address, "TMPDIR": "/nowhere"}
    done = command("explain", "dc", "sparse.npy", "--axis", 0, "--row", "5,5", "-o", "steps.png", env=no_spool)
    assert "drew row 5,5" in done.stderr


def test_a_logarithm_is_only_for_steps_with_no_negative_values(draw, tmp_path):
    np.save(tmp_path / "in.npy", RAMP - 0.5)
    drawn, _ = draw("map exp(10*x)", "in.npy", "--log")
    assert_shows(drawn[0], RAMP)
    assert_shows(drawn[1], RAMP)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("in.npy -o steps.png --row 3", "no row at 3 on axis 0"),
        ("in.npy -o steps.png --row 0,0", "has 1 index, not 2"),
        ("in.npy -o steps.png --row 1.5", "--row: needs an index"),
        ("in.npy --row 1", "add -o FILE.png"),
        ("in.npy -o steps.npy", "one picture"),
        ("--shape 3x4 -o steps.png", "needs an INPUT"),
    ],
)
def test_a_refusal_leaves_the_old_picture(command, tmp_path, arguments, words):
    np.save(tmp_path / "in.npy", np.zeros((3, 4)))
    (tmp_path / "steps.png").write_text("old")
    assert words in command("explain", "dc", *arguments.split(), status=2).stderr
    assert (tmp_path / "steps.png").read_text() == "old"
