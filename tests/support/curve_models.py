"""The built-in models of fit and fit2: their formulas, the reference's starts, and curves drawn from them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from support.formula import evaluate
from support.rows import TAU, angle


def bumps(x, _, data, per_width):
    """A peak and a dip, each at two widths."""
    smooth = np.convolve(np.pad(data, 2, "edge"), np.ones(5) / 5, "valid")
    for sign in 1, -1:
        base, top = sign * np.percentile(sign * smooth, 15), np.argmax(sign * smooth)
        width = np.mean(sign * (smooth - base) > abs(smooth[top] - base) / 2) * np.ptp(x)
        yield from ((smooth[top] - base, x[top], factor * width * per_width, base) for factor in (0.4, 1))


def decays(x, _, data):
    for tau in np.ptp(x) * np.array([0.05, 0.3, 1.5]):
        amplitude, offset = np.linalg.lstsq(np.stack([np.exp(-x / tau), np.ones(len(x))], 1), data, rcond=None)[0]
        yield amplitude, tau, offset


def tones(x, _, data):
    freqs = np.arange(1, 4 * len(x) - 3) / (8 * np.ptp(x))
    z = np.exp(-1j * TAU * np.outer(freqs, x)) @ (data - data.mean())
    best = np.abs(z).argmax()
    yield 2 * abs(z[best]) / len(x), freqs[best], np.angle(z[best]), data.mean()


def spots(x, y, data):
    base = np.percentile(data, 20)
    w = np.maximum(data - (base + data.max()) / 2, 0) + 1e-300
    yield from ((data.max() - base, w @ x / w.sum(), w @ y / w.sum(), np.ptp(x) * share, base) for share in (0.1, 0.25))


@dataclass(frozen=True)
class Model:
    formula: str
    guess: Callable  # (x, y, samples) gives starts to try
    ranges: dict  # from which each parameter is drawn, in the result's order, for this shape and a noise of 1
    shape: tuple = (96,)
    positive: tuple = ()

    @property
    def names(self):
        return tuple(self.ranges)

    @property
    def operation(self):
        return "fit2" if len(self.shape) == 2 else "fit"

    def curves(self, parameters):
        """At whole coordinates from 0, with an item for each row of parameters."""
        y, x = np.indices((1, *self.shape)[-2:], float).reshape(2, -1)
        known = {"x": x, "y": y} | {name: parameters[:, [j]] for j, name in enumerate(self.names)}
        return evaluate(self.formula, (), known)[0].reshape(-1, *self.shape)


SIGNAL, OFFSET = (5, 100), (-200, 200)
MODELS = {
    "gauss": Model(
        "amplitude * exp(-((x - center) / sigma)^2 / 2) + offset",
        partial(bumps, per_width=0.425),
        {"amplitude": SIGNAL, "center": (15, 80), "sigma": (2, 14), "offset": OFFSET},
        positive=("sigma",),
    ),
    "lorentz": Model(
        "amplitude / (1 + (2 * (x - center) / width)^2) + offset",
        partial(bumps, per_width=1),
        {"amplitude": SIGNAL, "center": (15, 80), "width": (5, 28), "offset": OFFSET},
        positive=("width",),
    ),
    "decay": Model(
        "amplitude * exp(-x / tau) + offset", decays, {"amplitude": SIGNAL, "tau": (5, 40), "offset": OFFSET}
    ),
    "sine": Model(
        "amplitude * cos(2*pi * freq * x + phase) + offset",
        tones,
        {"amplitude": SIGNAL, "freq": (0.015, 0.47), "phase": (-np.pi, np.pi), "offset": OFFSET},
        positive=("amplitude", "freq"),
    ),
    "spot": Model(
        "amplitude * exp(-((x - center_x)^2 + (y - center_y)^2) / (2 * sigma^2)) + offset",
        spots,
        {"amplitude": SIGNAL, "center_x": (3, 7), "center_y": (2.5, 5.5), "sigma": (1, 2), "offset": OFFSET},
        shape=(9, 11),
        positive=("sigma",),
    ),
}


def tidy(model, p):
    """Of the sets of parameters that draw one curve, the one that is reported."""
    if model == "sine":
        p["phase"] = angle(np.sign(p["amplitude"]) * np.exp(1j * np.sign(p["freq"]) * p["phase"]))
    positive = MODELS[model].positive if model in MODELS else ()
    return [abs(value) if name in positive else value for name, value in p.items()]


def draw_curves(name, count, seed=0):
    """Noisy curves that single precision holds exactly, and their true parameters. Half the rows point down."""
    model, random = MODELS[name], np.random.default_rng(seed)
    truth = np.column_stack([random.uniform(*each, count) for each in model.ranges.values()])
    truth[:, 0] = np.exp(random.uniform(*np.log(SIGNAL), count))  # so that weak signals are common
    if name not in ("sine", "spot"):
        truth[1::2, 0] *= -1
    return (model.curves(truth) + random.standard_normal((count, *model.shape))).astype("f4"), truth
