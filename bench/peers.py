"""The line job as a careful user of each library would write it.

`python -m bench.peers MODULE cpu|cuda MATRIX.raw FOLDER` times each way of using the library, leaves its result in
FOLDER/WAY.raw, and prints the times as JSON. A library that cannot use the device has no ways.
"""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.fft

from bench import hardware
from bench.peer_process import await_start
from bench.timing import medians_ms

Ways = dict[str, Callable[[], Any]]

TUNED_NUMPY = "tuned NumPy"
RESIDENT = ", resident"  # ends the name of a way whose input and result stay on the GPU
LENGTH = 128
TAU = 2 * float(np.pi)


def fit_matrix(length: int = LENGTH) -> Any:
    """Phases times this are the slope, the intercept, and the line's two parts in an orthonormal basis."""
    design = np.stack([np.arange(1, length // 2) / length, np.ones(length // 2 - 1)], 1)
    return np.hstack([np.linalg.pinv(design).T, np.linalg.qr(design)[0]]).astype(np.float32)


def numpy_line_job(rows: Any, fit: Any) -> Any:
    bins = scipy.fft.rfft(rows - rows.mean(1, keepdims=True), workers=len(hardware.cores()), overwrite_x=True)[:, 1:-1]
    phases = np.arctan2(bins.imag, bins.real)
    turns = phases[:, 1:] - phases[:, :-1]
    turns *= 1 / TAU
    np.cumsum(np.rint(turns, out=turns), 1, out=turns)
    turns *= TAU
    phases[:, 1:] -= turns
    line = phases @ fit
    residual = np.einsum("ij,ij->i", phases, phases) - line[:, 2] ** 2 - line[:, 3] ** 2
    line[:, 2] = np.sqrt(np.maximum(residual, 0) / len(fit))
    return line[:, :3]


def numpy_ways(matrix: Any, device: str) -> Ways:
    fit = fit_matrix()
    return {TUNED_NUMPY: lambda: numpy_line_job(matrix, fit)}


def line_job(xp: Any, rows: Any, fit: Any) -> Any:
    """The same in the words that CuPy, PyTorch and JAX have in common."""
    phases = xp.angle(xp.fft.rfft(rows - rows.mean(1)[:, None])[:, 1:-1])
    turns = xp.cumsum(xp.round((phases[:, 1:] - phases[:, :-1]) * (1 / TAU)), 1)
    phases = xp.concatenate([phases[:, :1], phases[:, 1:] - TAU * turns], 1)
    line = phases @ fit
    residual = (phases * phases).sum(1) - line[:, 2] ** 2 - line[:, 3] ** 2
    return xp.stack([line[:, 0], line[:, 1], xp.sqrt(xp.abs(residual) / len(fit))], 1)


def cupy_ways(matrix: Any, device: str) -> Ways:
    import cupy

    fit, on_gpu = cupy.asarray(fit_matrix()), cupy.asarray(matrix)

    def resident() -> Any:
        result = line_job(cupy, on_gpu, fit)
        cupy.cuda.Device().synchronize()
        return result

    return {"CuPy": lambda: line_job(cupy, cupy.asarray(matrix), fit).get(), f"CuPy{RESIDENT}": resident}


def torch_ways(matrix: Any, device: str) -> Ways:
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        return {}
    fit, ordinary = torch.from_numpy(fit_matrix()).to(device), torch.from_numpy(matrix)
    ways: Ways = {"PyTorch": lambda: line_job(torch, ordinary.to(device), fit).cpu()}
    if device == "cuda":
        pinned, on_gpu = ordinary.pin_memory(), ordinary.to(device)
        pinned_result = torch.empty((len(matrix), 3), pin_memory=True)

        def resident() -> Any:
            result = line_job(torch, on_gpu, fit)
            torch.cuda.synchronize()
            return result

        ways["PyTorch, pinned"] = lambda: pinned_result.copy_(
            line_job(torch, pinned.to(device, non_blocking=True), fit)
        )
        ways[f"PyTorch{RESIDENT}"] = resident
    return ways


def jax_ways(matrix: Any, device: str) -> Ways:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    if device == "cpu":
        os.environ["JAX_PLATFORMS"] = "cpu"
    import jax

    if device == "cuda" and jax.default_backend() == "cpu":
        return {}
    jax.config.update("jax_default_matmul_precision", "highest")  # its default on a GPU keeps ten bits
    fit, on_device = jax.numpy.asarray(fit_matrix()), jax.device_put(matrix)
    compiled = jax.jit(lambda rows: line_job(jax.numpy, rows, fit))
    ways: Ways = {"JAX": lambda: np.asarray(compiled(matrix))}
    if device == "cuda":
        ways[f"JAX{RESIDENT}"] = lambda: compiled(on_device).block_until_ready()
    return ways


WAYS = {"numpy": numpy_ways, "cupy": cupy_ways, "torch": torch_ways, "jax": jax_ways}


def on_host(result: Any) -> Any:
    for method in ("get", "cpu"):  # CuPy's and PyTorch's
        if hasattr(result, method):
            result = getattr(result, method)()
    return np.asarray(result)


def main(module: str, device: str, matrix_file: str, folder: str) -> None:
    matrix = np.fromfile(matrix_file, np.float32).reshape(-1, LENGTH)
    ways = WAYS[module](matrix, device)
    for call in ways.values():
        call()  # which compiles its kernels
    await_start()
    times = {way: medians_ms(call)[0] for way, call in ways.items()}
    for way, call in ways.items():
        on_host(call()).tofile(Path(folder, f"{way}.raw"))
    print(json.dumps(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
