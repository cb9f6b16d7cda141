"""The family of chains that a GPU runs in one kernel: every length with every ending."""

import numpy as np
import pytest

from support.cases import Sent, check, is_fused
from support.signals import divisors, fringe_band, fringes, pulse_spectrum

LENGTHS = [32, 64, 128, 256, 512, 1024]
ENDINGS = [
    "",
    "| abs",
    "| {band} | power",
    "| slice 1::3 | phase",
    "| slice 1:-1 | phase | unwrap | linfit",
    "| phase | unwrap | linfit x=index intercept=no",
    "| {band} | phase | unwrap | linfit | pick rms,slope",
    "| {band} | phasefit",
    "| phasefit weights=magnitude range=centered",
    "| {band} | slice ::2 | phasefit weights=none | pick delay",
    "| slice 2: | phasefit around=3",
]
OPENINGS = [
    "rfft",
    "detrend | rfft",
    "window hamming | rfft",
    "coords step=80 | dc | window tukey alpha=0.2 | rfft",
    "slice 3:-2 | dc | rfft n={n}",
    "slice 1::2 | detrend | window hann | rfft n={n}",
    "slice 9:10 | rfft n={n}",
]


def check_fused(pipe, chain, rows, n, axis=-1, operands=None, **options):
    chain = chain.format(band=fringe_band(n), n=n)
    assert is_fused(pipe, chain, rows, axis, operands=operands or {})
    check(pipe, chain, rows, axis, operands=operands, **options)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("n", LENGTHS)
def test_endings(pipe, n, ending):
    check_fused(pipe, f"dc | rfft {ending}", fringes(131, n), n)


@pytest.mark.parametrize("opening", OPENINGS)
@pytest.mark.parametrize("n", LENGTHS)
def test_openings(pipe, n, opening):
    check_fused(pipe, opening, fringes(35, n), n)
    check_fused(pipe, opening + " | {band} | phasefit", fringes(35, n), n)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
@pytest.mark.parametrize("n", LENGTHS)
def test_frames(pipe, n, dtype):
    stack = np.moveaxis(fringes(3 * 45, n, dtype).reshape(3, 45, n), 2, 1).copy()
    for ending in ("", "| {band} | phasefit"):
        check_fused(pipe, f"dc | rfft {ending}", stack, n, axis=1, route="shared", offset=1)


@pytest.mark.parametrize("n", LENGTHS)
def test_rows_longer_than_the_part_in_use(pipe, n):
    check_fused(pipe, "slice 5:{n} | dc | rfft n={n} | abs", fringes(35, 3001), n)


@pytest.mark.parametrize("operation", ["mul", "mulconj", "div"])
@pytest.mark.parametrize("n", LENGTHS)
def test_a_reference_spectrum(pipe, n, operation):
    whole = pulse_spectrum(n)
    band = whole[slice(*map(int, fringe_band(n).split()[1].split(":")))]
    for rest, spectrum in (
        ("{step}", whole),
        ("{step} | abs", whole),
        ("{step} | {band} | phasefit range=centered", whole),
        ("{band} | {step} | phasefit weights=none | pick delay", band),
        ("{band} | {step} | phase | unwrap | linfit", band),
        ("slice 1::2 | {step} | slice 2: | power", whole[1::2].copy()),
    ):
        chain = "dc | rfft | " + rest.replace("{step}", f"{operation} @ref")
        check_fused(pipe, chain, fringes(67, n), n, operands={"ref": spectrum})


@pytest.mark.parametrize("via", ["socket", "region", "kept"])
def test_each_job_has_its_own_spectrum(pipe, via):
    for dtype, power in (("c8", 1), ("c8", 2), ("c16", 3)):
        operands = {"ref": Sent(pulse_spectrum(128, dtype) ** power, via)}
        check(pipe, "dc | rfft | mulconj @ref | slice 30:40 | phasefit", fringes(67, 128, "u1").T, 0, operands=operands)


@pytest.mark.parametrize("operation", ["mul", "mulconj", "div"])
def test_other_operands_beside_the_family(pipe, operation):
    """Whether or not these fuse, they must be right."""
    chain = f"dc | rfft | {operation} {{}} | slice 30:40 | phasefit"
    check(pipe, chain.format("2-1j"), fringes(67, 128))
    for shape, dtype in (((65,), "f4"), ((1,), "c8"), ((67, 65), "c8"), ((67, 1), "f4")):
        check(pipe, chain.format("@b"), fringes(67, 128), operands={"b": divisors(shape, dtype)})
    operands = {"x": np.arange(10.0) ** 2, "w": np.arange(1, 11)}
    for options in ("x=@x", "weights=@w"):
        name = options[-1]
        chain = f"dc | rfft | slice 30:40 | phase | unwrap | linfit {options}"
        check(pipe, chain, fringes(67, 128), operands={name: operands[name]})


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_dividing_by_a_faint_or_a_huge_spectrum(pipe, scale):
    operands = {"ref": (pulse_spectrum(128, "c16") * scale).astype("c8")}
    check_fused(pipe, "dc | rfft | div @ref", fringes(35, 128), 128, operands=operands)
