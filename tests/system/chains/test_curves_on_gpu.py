"""The ways in which the GPU shares out a fit, and that its compiled kernels keep the interpreter's bits."""

import contextlib
import subprocess

import numpy as np
import pytest

from support.curve_models import MODELS, draw_curves
from support.library import Connection
from support.marks import needs_cuda_module, needs_gpu
from support.programs import BUILD, TIMEOUT_S, Daemon, environment


def harmonics(count):
    """A formula with so many parameters, which any row determines."""
    return " + ".join(f"p{k}*cos({3 * k}*x)" for k in range(count))


@needs_cuda_module
@pytest.mark.parametrize(
    ("chain", "item"), [("fit2 spot noise=poisson", "7x7"), (f"fit {harmonics(9)} weights=@each curve=yes", "10000")]
)
def test_a_fit_compiles(chain, item):
    command = BUILD / "compile-chain", chain, "f32", item, "rows", "64"
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S, env=environment())
    assert done.returncode == 0, done.stderr
    assert "own launches, compiled" in done.stdout


@pytest.fixture(scope="module")
def pipes():
    """To the CPU, to the interpreter and to compiled kernels."""
    devices = ("cpu", "never"), ("cuda", "never"), ("cuda", "first")
    with contextlib.ExitStack() as stack:
        daemons = [stack.enter_context(Daemon("--device", name, cuda_compile=when)) for name, when in devices]
        yield [stack.enter_context(Connection(daemon.address)) for daemon in daemons]


def compare(pipes, chain, rows, axes=-1, **operands):
    """Gives the result. The first row is made one that cannot be fitted, which its neighbours must not feel."""
    rows = np.concatenate([np.full_like(rows[:1], np.nan), rows])
    cpu, interpreted, compiled = (pipe.run(chain, rows, axes, operands=operands).data for pipe in pipes)
    np.testing.assert_array_equal(compiled, interpreted)
    np.testing.assert_allclose(interpreted, cpu, rtol=1e-4, atol=1e-4)
    assert np.isnan(interpreted[0].flat[0])
    assert np.isfinite(interpreted[1:]).all()
    return interpreted[1:]


def peaks(count, length, dtype):
    x, random = np.linspace(0, 1, length), np.random.default_rng(length)
    centers = random.uniform(0.45, 0.55, (count, 1))
    return (50 * np.exp(-(((x - centers) / 0.2) ** 2) / 2) + random.normal(10, 0.1, (count, length))).astype(dtype), x


@needs_gpu
@pytest.mark.parametrize("name", MODELS)
def test_each_model(pipes, name):
    rows, _ = draw_curves(name, 37)
    compare(pipes, f"{MODELS[name].operation} {name}", rows, (1, 2) if rows.ndim == 3 else -1)


@needs_gpu
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("settings", ["", "noise=poisson weights=@w sigma=:0.19 curve=yes", "limit=100000"])
@pytest.mark.parametrize("length", [5, 300, 2000, 70_001], ids=["thread", "part of a warp", "warps", "blocks"])
def test_each_size_of_team(pipes, length, settings, dtype):
    rows, x = peaks(2, length, dtype)
    compare(pipes, f"fit gauss x=@x {settings}", rows, x=x, **({"w": 1 + x} if "@w" in settings else {}))


@needs_gpu
@pytest.mark.parametrize("curve", ["no", "yes"])
@pytest.mark.parametrize(("count", "length"), [(1, 5), (8, 100), (9, 100), (32, 100), (10, 9000)])
def test_each_count_of_parameters(pipes, count, length, curve):
    rows, x = peaks(2, length, "f8")
    compare(pipes, f"fit {harmonics(count)} x=@x curve={curve}", rows, x=x)


@needs_gpu
def test_a_row_that_pauses_ends_as_it_would_have(pipes):
    """From so far, each step takes about 1 off the exponent, which is more steps than one launch takes."""
    rows, x = np.random.default_rng(0).normal(2, 0.1, (1, 8000)), np.linspace(0, 1, 8000)
    fits = compare(pipes, f"fit {harmonics(9).replace('p0*', 'exp(p0)*')} x=@x p0=100", rows, x=x)
    np.testing.assert_allclose(fits[:, 0], np.log(2), atol=0.01)
