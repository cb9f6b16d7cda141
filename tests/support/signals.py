"""Seeded inputs. The same arguments give the same array, which is shared and so cannot be written."""

import functools

import numpy as np

DTYPES = tuple(
    np.dtype(code) for code in ("?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16")
)
PRECISE_DTYPES = "f4", "f8", "c8", "c16"  # those that a device computes in


def shared(make):
    @functools.cache
    @functools.wraps(make)
    def cached(*arguments, **options):
        array = make(*arguments, **options)
        array.flags.writeable = False
        return array

    return cached


@shared
def noise(shape, dtype="f4", seed=0):
    """Normal for floats, and uniform over the whole range for integers."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return random.random(shape) < 0.5
    if dtype.kind in "iu":
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    if dtype.kind == "c":
        return (random.standard_normal(shape) + 1j * random.standard_normal(shape)).astype(dtype)
    return random.standard_normal(shape).astype(dtype)


def wrapped(phases, dtype="f4"):
    return np.angle(np.exp(1j * phases)).astype(dtype)


def fringe_delays(rows, length, seed=0):
    return np.random.default_rng(seed).uniform(0.2, 0.8, rows) * length


@shared
def fringes(rows, length, dtype="f4", seed=0):
    """Noisy bursts on an offset, centred on `fringe_delays`. Their spectrum peaks at 35/128 of a cycle a sample."""
    time = np.arange(length) - fringe_delays(rows, length, seed)[:, None]
    burst = np.exp(-0.5 * (time / 3) ** 2) * np.cos(2 * np.pi * 35 / 128 * time)
    jitter = np.random.default_rng(seed + 1).standard_normal((rows, length))
    return (120 + 100 * burst + jitter * min(2, 30 / np.sqrt(length))).astype(dtype)


@shared
def spectra(rows, length, dtype="c8", seed=0):
    """Humps of complex bins whose phase falls along a line of any slope, with a little noise."""
    random, j = np.random.default_rng(seed), np.arange(length)
    turns, offset, peak = random.random((3, rows, 1))
    hump = 0.2 + np.exp(-8 * (j / length - peak) ** 2)
    return (hump * np.exp(2j * np.pi * (offset - turns * j)) + 0.02 * noise((rows, length), "c16", seed)).astype(dtype)


def fringe_band(n):
    """The slice that holds the fringes in a transform of n samples."""
    return f"slice {30 * n // 128}:{-(-40 * n // 128)}"


@shared
def divisors(shape, dtype="f4", seed=0):
    """Noise that keeps away from 0."""
    values = noise(shape, dtype, seed + 100)
    return (values + values / np.abs(values)).astype(dtype)


def pulse_spectrum(n, dtype="c8"):
    """Of a reference pulse that lies a tenth of the way into a record of n samples. No bin is weak."""
    bins = np.arange(n // 2 + 1)
    return ((1.5 + np.cos(bins)) * np.exp(-0.2j * np.pi * bins)).astype(dtype)
