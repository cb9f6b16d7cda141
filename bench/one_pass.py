"""Chains on 820 MB that are already on the GPU, beside one pass over their bytes and beside CuPy and JAX.

`python -m bench.one_pass WAY [ADDRESS] [NAME]...` times and checks the cases in rowpipe, cupy or jax, and prints JSON:
for each case its time in ms, or why it has none.
"""

import importlib.util
import json
import math
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import rowpipe
from bench import peers
from bench.context import Context, json_from
from bench.figure import Figure
from bench.timing import medians_ms
from bench.workload import BLOCK_SAMPLES, Array
from support.accuracy import Expected
from support.cases import LINE_JOB
from support.signals import fringes, noise

BYTES = 819_200_000
COPY, INTERPRETED = "copy", "rowpipe, before it has compiled"

Peer = Callable[..., Any]  # of the array module, the rows and the operands


@dataclass(frozen=True)
class Case:
    chain: str
    length: int
    peer: Peer
    dtype: str = "f4"
    make: Callable[[int, int, str], Array] = lambda rows, length, dtype: noise((rows, length), dtype)
    operands: dict[str, Array] = field(default_factory=dict)
    constants: tuple[Array, ...] = ()  # what only the peers are given

    @property
    def title(self) -> str:
        return f"{self.chain}, on {np.dtype(self.dtype)} rows of {self.length:,}"

    @property
    def block_rows(self) -> int:
        return max(BLOCK_SAMPLES // self.length, 1)

    def block(self) -> Array:
        return self.make(self.block_rows, self.length, self.dtype)

    @property
    def repeats(self) -> int:
        return BYTES // (self.block_rows * self.length * np.dtype(self.dtype).itemsize)


def line_job(length: int, dtype: str) -> Case:
    design = np.stack([np.arange(1, length // 2) / length, np.ones(length // 2 - 1)], 1)
    fit = np.hstack([np.linalg.pinv(design).T, np.linalg.qr(design)[0]]).astype(dtype)
    return Case(LINE_JOB, length, peers.line_job, dtype, fringes, constants=(fit,))


def passing(frequencies: Array, low: float, high: float) -> Array:
    return ((frequencies >= low) & (frequencies <= high)).astype("f4")


def peak(xp: Any, rows: Any) -> Any:
    return xp.stack([rows.argmax(1).astype("f4"), rows.max(1)], 1)


def centred(rows: Any) -> Any:
    return rows - rows.mean(1)[:, None]


def power(bins: Any) -> Any:
    return bins.real**2 + bins.imag**2


def counts(rows: int, length: int, dtype: str) -> Array:
    return np.random.default_rng(0).integers(1000, 4000, (rows, length)).astype(dtype)


def spectrum(length: int) -> Case:
    def peer(xp: Any, rows: Any, window: Any) -> Any:
        return xp.abs(xp.fft.rfft(rows * window))

    return Case("window hann | rfft | abs", length, peer, constants=(np.hanning(length).astype("f4"),))


CASES = {
    "line": line_job(128, "f4"),
    "line750": line_job(750, "f4"),
    "line-double": line_job(128, "f8"),
    "envelope": Case(
        "dc | fft | keep 0.2:0.3 | ifft | abs | peak",
        128,
        lambda xp, rows, band: peak(xp, xp.abs(xp.fft.ifft(xp.fft.fft(centred(rows)) * band))),
        make=fringes,
        constants=(passing(np.arange(128) / 128, 0.2, 0.3),),
    ),
    "oct": Case(
        "sub @dark | mul @chirp | fft | slice 0:1024 | power | map 10*log10(x)",
        2048,
        lambda xp, rows, dark, chirp: 10 * xp.log10(power(xp.fft.fft((rows - dark) * chirp)[:, :1024])),
        "u2",
        counts,
        {"dark": np.full(2048, 2500, "f4"), "chirp": np.exp(40j * np.linspace(-1, 1, 2048) ** 2).astype("c8")},
    ),
    "welch": Case(
        "window hann | rfft | power | total mean",
        4096,
        lambda xp, rows, window: power(xp.fft.rfft(rows * window)).mean(0),
        constants=(np.hanning(4096).astype("f4"),),
    ),
    "mean": Case("mean", 128, lambda xp, rows: rows.mean(1)),
    "add": Case("add 5", 128, lambda xp, rows: rows + 5),
    "map": Case("map 2*sin(x) + x^2", 128, lambda xp, rows: 2 * xp.sin(rows) + rows**2),
    "spectrum1000": spectrum(1000),
    "spectrum8192": spectrum(8192),
    "spectrum1009": spectrum(1009),
    "filter": Case(
        "rfft | keep 0.1:0.3 | irfft",
        512,
        lambda xp, rows, band: xp.fft.irfft(xp.fft.rfft(rows) * band),
        constants=(passing(np.fft.rfftfreq(512), 0.1, 0.3),),
    ),
    "contrast": Case("dc | abs | max", 300, lambda xp, rows: xp.abs(centred(rows)).max(1)),
    "std": Case("std", 2000, lambda xp, rows: rows.std(1)),
    "total": Case("total mean", 1024, lambda xp, rows: rows.reshape(-1, 128, 1024).mean(1).mean(0)),
    "long": Case("mean", 65_536, lambda xp, rows: rows.mean(1)),
    "long-std": Case("std", 65_536, lambda xp, rows: rows.std(1)),
    "long-peak": Case("peak", 65_536, peak),
    "longest": Case("mean", 25_600_000, lambda xp, rows: rows.mean(1)),
}


def check(case: Case, block: Array, result: Any) -> None:
    """The result may be of any library that DLPack reaches."""
    import cupy

    expected = Expected(case.chain, block, **case.operands)
    first, *others = blocks = cupy.from_dlpack(result).reshape(-1, *expected.shape)
    expected.check(first.get())
    if others and not (blocks == first).all():
        for other in others:
            expected.check(other.get())


def rowpipe_ms(case: Case, address: str) -> float:
    import cupy

    block = case.block()
    rows = cupy.tile(cupy.asarray(block), (case.repeats, 1))
    with rowpipe.connect(address) as pipe:
        for name, operand in case.operands.items():
            pipe.keep(name, operand)
        plan = pipe.explain(case.chain, rows)
        out = cupy.full(plan.shape, np.nan, plan.dtype)
        (time,) = medians_ms(lambda: pipe.run(case.chain, rows, out=out))
    check(case, block, out)
    return time


def cupy_ms(case: Case) -> float:
    import cupy

    block = case.block()
    rows = cupy.tile(cupy.asarray(block), (case.repeats, 1))
    given = [cupy.asarray(each) for each in (*case.operands.values(), *case.constants)]
    (time,) = medians_ms(lambda: (case.peer(cupy, rows, *given), cupy.cuda.Device().synchronize()))
    check(case, block, case.peer(cupy, rows, *given))
    return time


def jax_ms(case: Case) -> float:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")  # its default on a GPU keeps ten bits
    jax.config.update("jax_enable_x64", case.dtype == "f8")
    block = case.block()
    rows = jax.numpy.tile(jax.device_put(block), (case.repeats, 1))
    given = [jax.device_put(each) for each in (*case.operands.values(), *case.constants)]
    compiled = jax.jit(lambda *arrays: case.peer(jax.numpy, *arrays))
    (time,) = medians_ms(lambda: compiled(rows, *given).block_until_ready())
    check(case, block, compiled(rows, *given))
    return time


def copy_ms() -> float:
    import cupy

    source, target = cupy.random.random(BYTES // 4, "f4"), cupy.empty(BYTES // 4, "f4")
    copy = target.data.copy_from_device
    return medians_ms(lambda: (copy(source.data, BYTES), cupy.cuda.Device().synchronize()))[0]


def main(way: str, *words: str) -> None:
    address, names = (words[0], words[1:]) if way == "rowpipe" else ("", words)
    timers: dict[str, Callable[[Case], float]] = {
        "rowpipe": lambda case: rowpipe_ms(case, address),
        "cupy": cupy_ms,
        "jax": jax_ms,
    }
    answers: dict[str, float | str] = {COPY: copy_ms()}
    for name in names or CASES:
        try:
            answers[name] = timers[way](CASES[name])
        except Exception as failure:
            answers[name] = f"{type(failure).__name__}: {failure}"
    print(json.dumps(answers))


def pass_ms(case: Case, copy_ms: float) -> float:
    """To read its input and write its result, at the rate of a copy."""
    block = case.block()
    expected = Expected(case.chain, block, **case.operands)
    written = 0 if "total" in case.chain else math.prod(expected.shape) * expected.dtype.itemsize
    return float(copy_ms * case.repeats * (block.nbytes + written) / (2 * BYTES))


def figure(case: Case, device: str, ours: float, one_pass: float, others: dict[str, float]) -> Figure:
    """A single step may take 1.3 times its quicker peer. A chain may take half, or 1.6 passes if that is longer."""
    quicker = min(others.keys() - {INTERPRETED}, key=others.__getitem__)
    limit, target = quicker, 1.3 if "|" not in case.chain else 0.5
    others = others | {"one pass": one_pass}
    if target * others[quicker] < 1.6 * one_pass and "|" in case.chain:
        limit, target = "one pass", 1.6
    return Figure(case.title, device, ours, "ms", limit, others.pop(limit), target, others)


def section(context: Context) -> Iterator[Figure]:
    if importlib.util.find_spec("cupy") is None:
        print("\nSkipped chains on the GPU's own arrays: CuPy is not installed")
        return
    command = sys.executable, "-m", "bench.one_pass"
    with context.start_daemon("--set", "cuda.compile=first") as daemon:
        ours = json_from(*command, "rowpipe", daemon.address)
    with context.start_daemon("--set", "cuda.compile=never") as daemon:
        interpreted = json_from(*command, "rowpipe", daemon.address)
    modules = {"CuPy": "cupy", "JAX": "jax"}
    theirs = {name: json_from(*command, way) for name, way in modules.items() if importlib.util.find_spec(way)}
    for name, case in CASES.items():
        times = {}
        for way, answers in {"rowpipe": ours, INTERPRETED: interpreted, **theirs}.items():
            with context.attempt(f"{name} in {way}"):
                if isinstance(answers[name], str):
                    raise RuntimeError(answers[name])
                times[way] = answers[name]
        if "rowpipe" in times and times.keys() & theirs:
            yield figure(case, daemon.device, times.pop("rowpipe"), pass_ms(case, ours[COPY]), times)


if __name__ == "__main__":
    main(*sys.argv[1:])
