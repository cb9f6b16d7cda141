"""Fits on two cores, from call to result in shared memory, beside a loop over SciPy's curve_fit."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from bench import hardware
from bench.context import Context
from bench.cpu import few_cores
from bench.figure import Figure
from bench.timing import medians_ms
from support.library import Connection
from support.programs import Daemon

SAMPLES = 128
LOOPED_ROWS = 200  # SciPy's time for these is scaled up to all
MODELS = (  # the name, the chain, and the target
    ("fit gauss", "fit gauss", 1 / 50),
    ("The same as a formula", "fit a*exp(-((x - c)/s)^2/2) + b a=100 c=64 s=8 b=10", None),
)

Values = NDArray[np.float64]


def gauss(x: Values, amplitude: Values, center: Values, sigma: Values, offset: Values) -> Values:
    return amplitude * np.exp(-(((x - center) / sigma) ** 2) / 2) + offset


def section(context: Context) -> Iterator[Figure]:
    from scipy.optimize import curve_fit

    cores, random, x = few_cores(), np.random.default_rng(0), np.arange(float(SAMPLES))
    truth = random.uniform([50, 56, 5, 5], [150, 72, 11, 15], (context.rows, 4))
    with hardware.confined_to(cores), Daemon(cpu_threads=cores) as daemon, Connection(daemon.address) as pipe:
        rows, fits = pipe.empty((context.rows, SAMPLES), np.float32), pipe.empty((context.rows, 10), np.float32)
        rows[...] = random.normal(gauss(x, *truth.T[..., None]), 3)
        looped = rows[:LOOPED_ROWS].astype(float)

        def loop() -> Values:
            """It starts from the truth, so it has no guess to make and little way to go."""
            return np.array([curve_fit(gauss, x, row, start)[0] for row, start in zip(looped, truth, strict=False)])

        for name, chain, target in MODELS:
            pipe.run(chain, rows, out=fits)
            assert fits[:, -1].all() and (np.abs(fits[:, :4] - truth) < 7 * fits[:, 4:8]).all()
            assert (np.abs(fits[:LOOPED_ROWS, :4] - loop()) < fits[:LOOPED_ROWS, 4:8] / 20).all()
            ours, theirs = medians_ms(lambda chain=chain: pipe.run(chain, rows, out=fits), loop)  # type: ignore[misc]
            limit = theirs * context.rows / len(looped)
            title = f"{name}, on {context.rows:,} x {SAMPLES} float32"
            yield Figure(title, daemon.device, ours, "ms", "a loop over SciPy's curve_fit", limit, target)
