"""The parts of complex samples."""

from dataclasses import replace

import numpy as np

from support.allowance import each_value, judge_by_element, judge_by_norm, phase_errors, with_wraps_tied
from support.operation import Infinities, Operation
from support.rows import TAU, angle


def of_each_sample(name, function, judge):
    return Operation(name, lambda r: r.holding(function(r.data)), judge, by_element=True, infinities=Infinities.KEPT)


def judge_phase(allowance, step):
    each = phase_errors(each_value(allowance, step.before), step.before.data, allowance.precision.radians)
    end = allowance.precision.past_pi
    undefined = allowance.undefined | (allowance.blurred & ~np.isfinite(step.before.data))
    return allowance.then(each=each, period=TAU, low=-end, high=end, are_phases=True, undefined=undefined)


def judge_magnitude(allowance, step):
    """abs and power, which keep zeros, and keep named columns apart."""
    sizes, error = np.abs(step.before.data), allowance.each
    allowance = with_wraps_tied(allowance, step.before)
    if np.any(error):
        each = error if step.name == "abs" else error * (2 * sizes + error)
        whole = judge_by_norm(replace(allowance, each=0.0), step).whole if np.any(allowance.whole) else 0.0
        return allowance.then(each=np.maximum(each, allowance.precision.relative * step.after.data), whole=whole)
    return replace(judge_by_norm(allowance, step), exact_zeros=allowance.exact_zeros)


def judge_part(allowance, step):
    """real and imag. Whether a NaN has reached both parts of a complex value depends on the order of the arithmetic."""
    spoiled = ~np.isfinite(step.before.data) & np.iscomplexobj(step.before.data)
    allowance = judge_by_element(allowance, step)
    return replace(allowance, undefined=allowance.undefined | spoiled)


OPERATIONS = [
    of_each_sample("phase", angle, judge_phase),
    of_each_sample("abs", np.abs, judge_magnitude),
    of_each_sample("power", lambda z: np.abs(z) ** 2, judge_magnitude),
    of_each_sample("real", np.real, judge_part),
    of_each_sample("imag", np.imag, judge_part),
    of_each_sample("conj", np.conj, judge_by_element),
]
