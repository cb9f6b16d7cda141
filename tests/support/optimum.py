"""The best fit of a curve to some samples, by SciPy."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares
from scipy.special import xlogy

TIGHT = {"xtol": 1e-14, "ftol": 1e-14, "gtol": 1e-14, "x_scale": "jac", "max_nfev": 2000}
MOST_CONDITION = 1e8


class Undetermined(Exception):
    """The samples do not settle the parameters."""


@dataclass(frozen=True)
class Optimum:
    parameters: np.ndarray
    errors: np.ndarray
    rms: float
    slopes: np.ndarray  # of the curve, a row for each parameter
    sensitivity: np.ndarray  # the most that each parameter moves, for an error of norm 1 in the samples


def slopes_of(function, p, size):
    """By central differences. A parameter near 0 gets a step that still shows in values of this size."""
    steps = 1e-6 * np.where(p != 0, np.abs(p), 1)
    for _ in range(10):
        above, below = np.split(function(p + np.vstack([np.diag(steps), -np.diag(steps)])), 2)
        slopes, lost = (above - below) / (2 * steps[:, None]), np.abs(above - below).max(1) < 1e-9 * size
        if not lost.any():
            break
        steps = np.where(lost, np.maximum(100 * steps, 1e-20), steps)
    return slopes


def find_optimum(curve, samples, weights, poisson, starts, low, high):
    """`curve` takes parameters along its argument's last axis. Equal bounds fix one."""
    low, high, used = np.array(low), np.array(high), weights > 0
    free, data, weights = low < high, samples[used], weights[used]
    if poisson and (data < 0).any():
        raise Undetermined

    def with_fixed(some):
        p = np.tile(low, (*some.shape[:-1], 1))
        p[..., free] = some
        return p

    def fitted(some):
        return curve(with_fixed(some))[..., used]

    def residual(some):
        model = fitted(some)
        if not poisson:
            return np.sqrt(weights) * (model - data)
        model = np.maximum(model, 1e-300)
        return np.sign(model - data) * np.sqrt(2 * weights * np.maximum(model - data + xlogy(data, data / model), 0))

    def jacobian(some):
        """Near a sample that the curve passes through, a count's residual is too rough to take differences of."""
        model, scale = fitted(some), np.sqrt(weights)
        if poisson:
            model, away = np.maximum(model, 1e-300), residual(some)
            scale = np.where(np.abs(away) > 1e-4, weights * (1 - data / model) / away, np.sqrt(weights / model))
        return (scale * slopes_of(fitted, some, np.abs(model).max())).T

    try:
        starts = [each for each in np.clip(starts, low, high)[:, free] if np.isfinite(residual(each)).all()]
        if poisson:  # from a curve that goes below 0, the way is long and seldom leads anywhere
            starts = [each for each in starts if (fitted(each) > 0).all()] or starts
        bounds = low[free], high[free]
        tries = [least_squares(residual, each, jacobian, bounds, **TIGHT) for each in starts]
        best = min(tries, key=lambda each: each.cost)
        if np.isfinite(bounds).any():  # the default method stops short of a bound, and this one steps onto it
            best = least_squares(residual, best.x, jacobian, bounds, "dogbox", **TIGHT)
        model, slopes = fitted(best.x), np.zeros((len(low), len(samples)))
        slopes[free] = slopes_of(lambda some: curve(with_fixed(some)), best.x, np.abs(model).max())
        scale = np.sqrt(weights / model if poisson else weights)
        scaled = (slopes[free][:, used] * scale).T
        if not np.linalg.cond(scaled / np.linalg.norm(scaled, axis=0)) < MOST_CONDITION:
            raise Undetermined
    except (ValueError, np.linalg.LinAlgError) as failure:
        raise Undetermined from failure

    spread = np.zeros(len(low))
    spread[free] = np.linalg.norm(np.linalg.inv(np.linalg.qr(scaled, mode="r")), axis=1)
    variance = 1 if poisson else 2 * best.cost / (len(data) - free.sum())
    rms = np.sqrt(weights @ (model - data) ** 2 / weights.sum())
    return Optimum(with_fixed(best.x), np.sqrt(variance) * spread, rms, slopes, spread * scale.max())
