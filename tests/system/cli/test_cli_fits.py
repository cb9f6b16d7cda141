"""A fit's many columns, and its rows that did not converge, on the command line and by the other ways in."""

import io
import json

import numpy as np
import pytest
import scipy.io

import rowpipe as client
from support import web
from support.accuracy import Expected
from support.curve_models import MODELS, draw_curves
from support.pictures import NAN_GREY, panels, pixels_of, trace, where

ORANGE = 0xE8, 0x59, 0x0C
COLUMNS = [*MODELS["gauss"].names, *(f"{name}_error" for name in MODELS["gauss"].names), "rms", "converged"]
TRUTH = MODELS["gauss"].curves(np.array([[40, 30, 7, 10.0]]))[0]
PEAK = np.random.default_rng(0).normal(TRUTH, 2)
NOTE = "note: 2 of 30 fits did not converge, and gave NaN"


@pytest.fixture
def scan(tmp_path):
    """5 x 6 peaks, of which two are flat."""
    rows = draw_curves("gauss", 30)[0]
    rows[[7, 8]] = 3
    np.save(tmp_path / "scan.npy", rows.reshape(5, 6, -1))


@pytest.mark.usefixtures("scan")
def test_the_summary_lines_up_and_counts_what_did_not_converge(command):
    done = command("run", "fit gauss", "scan.npy")
    table = done.stdout.splitlines()[-11:]
    assert [line.split()[0] for line in table[1:]] == COLUMNS and len(set(map(len, table))) == 1
    assert [line.split()[-1] for line in table[1:]] == ["2"] * 9 + ["0"]
    assert NOTE in done.stderr
    assert json.loads(command("run", "fit gauss", "scan.npy", "--json").stdout)["notes"] == [NOTE]
    assert "note" not in command("run", "fit gauss", "scan.npy[2:]").stderr


@pytest.mark.usefixtures("scan")
def test_each_column_has_its_name_in_every_output(command, tmp_path):
    done = command("run", "fit gauss", "scan.npy", "-o", "a.npy", "-o", "a.csv", "-o", "a.mat", "-o", "a.png")
    assert NOTE in done.stderr
    fits, table = np.load(tmp_path / "a.npy"), np.genfromtxt(tmp_path / "a.csv", "f4", delimiter=",", names=True)
    for column, name in enumerate(COLUMNS):
        np.testing.assert_array_equal(table[name], fits[..., column].ravel())
        np.testing.assert_array_equal(scipy.io.loadmat(tmp_path / "a.mat")[name], fits[..., column])
    grey = [where(panel, NAN_GREY).mean() for panel in panels(pixels_of(tmp_path / "a.png"))]
    assert grey == pytest.approx([2 / 30] * 9 + [0], abs=0.01)


@pytest.mark.usefixtures("scan")
def test_a_picture_of_many_parameters_leaves_out_their_errors(command, tmp_path):
    def series(terms):
        return "fit " + " + ".join(f"c{k}*cos({k}*x/31)" for k in range(terms))

    command("run", series(9), "scan.npy", "-o", "maps.png")
    assert len(panels(pixels_of(tmp_path / "maps.png"))) == 9 + 2
    assert "choose some with pick" in command("run", series(15), "scan.npy", "-o", "maps.png", status=2).stderr


@pytest.mark.parametrize(("option", "tables"), [("", 1), ("CURVE=no limit=99", 1), ("curve=yes", 0)])
def test_explain_draws_the_curve_over_the_row(command, tmp_path, option, tables):
    np.save(tmp_path / "peak.npy", PEAK)
    command("explain", f"fit gauss {option}", "peak.npy", "-o", "steps.png")
    row, both, *rest = panels(pixels_of(tmp_path / "steps.png"))
    assert len(rest) == tables and not where(row, ORANGE).any() and trace(both).any()
    y, x = np.nonzero(where(both, ORANGE))
    expected = np.interp((x - x.min()) / np.ptp(x) * 95, np.arange(96), (TRUTH - 10) / 40)
    assert np.abs((y.max() - y) / np.ptp(y) - expected).max() < 0.06


def test_explain_names_no_kernel_that_a_fit_does_not_use(command):
    assert "kernel" not in command("explain", "fit gauss", "--shape", "5x96").stdout


def test_explain_draws_a_fitted_plane_and_what_it_leaves(command, tmp_path):
    spot = MODELS["spot"].curves(np.array([[100, 3, 2, 1.2, 5]]))[0]
    spot[7, 9] += 10
    np.save(tmp_path / "spot.npy", spot)
    command("explain", "fit2 spot", "spot.npy", "-o", "steps.png", "--limits", "min:max")
    maps = [panel[..., 1] for panel in panels(pixels_of(tmp_path / "steps.png"))[:3]]
    brightest = [np.argwhere(each == each.max()).mean(0) / each.shape * spot.shape for each in maps]
    assert np.floor(brightest).tolist() == [[2, 3], [2, 3], [7, 9]]


def test_python_fits_and_inspects(daemon):
    rows, starts = np.stack([PEAK, PEAK[::-1]]), np.array([[31], [64]])
    chain = "mul 2 | fit gauss center=@at"
    with client.connect(daemon.address) as pipe:
        fits, curves = (pipe.run(chain + option, rows, at=starts) for option in ("", " curve=yes"))
        seen = pipe.inspect(f"{chain} | pick sigma", rows, row=(1,), at=starts)
        after_total = pipe.inspect("total mean | fit gauss curve=yes", np.stack([PEAK, PEAK])).steps[-1]
    Expected(chain, rows, at=starts).check(np.asarray(fits))
    assert list(fits.columns) == COLUMNS and fits.column("center") == pytest.approx([30, 65], abs=0.5)
    assert [step.curve is not None for step in seen.steps] == [False, False, True, False]
    np.testing.assert_array_equal(seen.steps[2].curve, curves[1])
    np.testing.assert_allclose(after_total.curve, curves[0] / 2, rtol=1e-4)


def test_http_takes_a_formula_and_its_operands(start_daemon):
    daemon, x = start_daemon("--listen", "http:127.0.0.1:0"), np.linspace(0, 1, 96) ** 2
    chain = "fit a*exp(-((x - c)/w)^2) + b a=30 c=0.1 w=0.05,0: x=@x"
    answer = web.post(daemon, web.target(chain), web.form(("x", x), ("input", PEAK)), web.FORM)
    assert answer.status == 200, answer.body
    Expected(chain, PEAK, x=x).check(np.load(io.BytesIO(answer.body)))
