"""The command line on files: the line job from file to file, and each format beside its Python library."""

import importlib
import importlib.util
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench import hardware
from bench.context import Context
from bench.figure import Figure, amount
from bench.peers import TUNED_NUMPY, fit_matrix, numpy_line_job
from bench.timing import FEWEST_ROUNDS, Median, medians_ms, seconds
from bench.workload import DISTINCT_ROWS, LENGTH, Array
from support.programs import Daemon, run_rowpipe
from support.signals import fringes

TARGET_CORES = 2
FRAME_WIDTH, CHANNELS = 400, 8


def rowpipe(daemon: Daemon, *arguments: object) -> str:
    done = run_rowpipe("run", *arguments, "--connect", daemon.address, runtime_dir=daemon.socket_path.parent)
    if done.returncode:
        raise RuntimeError(done.stderr.strip() or f"rowpipe exited with {done.returncode}")
    return str(done.stdout)


def file_to_file(context: Context, daemon: Daemon) -> Figure:
    """The command's time includes its start. NumPy's script is spared that, and its imports."""
    matrix, ours, theirs = (context.folder / f"{stem}.npy" for stem in ("matrix", "ours", "theirs"))
    np.save(matrix, context.line_job.input())
    fit = fit_matrix()
    time, limit = medians_ms(
        lambda: rowpipe(daemon, context.line_job.expected.chain, matrix, "-o", ours),
        lambda: np.save(theirs, numpy_line_job(np.load(matrix), fit)),
    )
    for result in ours, theirs:
        context.line_job.check(np.load(result))
    matrix.unlink()
    return Figure("From .npy to .npy, the whole command", daemon.device, time, "ms", TUNED_NUMPY, limit, 1 / 3)


# Camera counts, in the shape and type that each format usually holds, and the axis that rows then run along.


def counts(rows: int, dtype: str) -> Array:
    return np.resize(fringes(min(rows, DISTINCT_ROWS), LENGTH, "u2"), (rows, LENGTH)).astype(dtype)


def matrix(rows: int) -> tuple[Array, int]:
    return counts(rows, "f4"), 1


def columns(rows: int) -> tuple[Array, int]:
    return counts(rows, "f4").T, 0


def stack(rows: int) -> tuple[Array, int]:
    return counts(rows, "u2").T.reshape(LENGTH, -1, np.gcd(rows, FRAME_WIDTH)).copy(), 0


def channels(rows: int) -> tuple[Array, int]:
    return counts(rows, "i2").reshape(-1, CHANNELS).T, 1


def table(rows: int) -> tuple[Array, int]:
    return counts(rows, "f8") / 8, 1


def save_hdf5(h5py: Any, path: Path, array: Array, **options: object) -> None:
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=array, **options)


def save_matlab_73(h5py: Any, path: Path, array: Array) -> None:
    """As MATLAB does by default: compressed, with the axes reversed, after a header of its own."""
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("x", data=array.T, compression="gzip").attrs["MATLAB_class"] = np.bytes_("single")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(116) + bytes(8) + b"\x00\x02IM")


def load_hdf5(h5py: Any, path: Path) -> Any:
    with h5py.File(path) as file:
        return file["x"][()]


def load_npz(numpy: Any, path: Path) -> Any:
    with numpy.load(path) as file:
        return file["x"]


@dataclass(frozen=True)
class Format:
    name: str
    extension: str
    module: str  # which `save` and `load` are given
    make: Callable[[int], tuple[Array, int]]
    save: Callable[[Any, Path, Array], object]
    load: Callable[[Any, Path], Any]
    fewer: int = 1  # a format that is slow to write gets this many times fewer rows


def matlab_5(name: str, *, compressed: bool) -> Format:
    return Format(
        name,
        "mat",
        "scipy.io",
        columns,
        lambda io, path, array: io.savemat(path, {"x": array}, do_compression=compressed),
        lambda io, path: io.loadmat(path)["x"],
        4 if compressed else 1,
    )


def hdf5(name: str, compression: str | None) -> Format:
    def save(h5py: Any, path: Path, array: Array) -> None:
        save_hdf5(h5py, path, array, compression=compression)

    return Format(name, "h5", "h5py", matrix, save, load_hdf5, 4 if compression else 1)


def tiff(name: str, compression: str | None) -> Format:
    return Format(
        name,
        "tif",
        "tifffile",
        stack,
        lambda tifffile, path, array: tifffile.imwrite(path, array, photometric="minisblack", compression=compression),
        lambda tifffile, path: tifffile.imread(path),
        4 if compression else 1,
    )


FORMATS = [
    matlab_5("MATLAB v5", compressed=False),
    matlab_5("MATLAB v5, compressed", compressed=True),
    Format("MATLAB v7.3", "mat", "h5py", columns, save_matlab_73, lambda h5py, path: load_hdf5(h5py, path).T, 4),
    hdf5("HDF5", None),
    hdf5("HDF5, compressed", "gzip"),
    tiff("TIFF", None),
    tiff("TIFF, compressed", "zlib"),
    Format(".npz", "npz", "numpy", matrix, lambda _, path, array: np.savez(path, x=array), load_npz),
    Format(".npz, compressed", "npz", "numpy", matrix, lambda _, path, x: np.savez_compressed(path, x=x), load_npz, 4),
    Format(
        "Text",
        "csv",
        "numpy",
        table,
        lambda _, path, array: np.savetxt(path, array, "%.3f", ","),
        lambda _, path: np.loadtxt(path, delimiter=","),
        16,
    ),
    Format(
        "WAV",
        "wav",
        "soundfile",
        channels,
        lambda soundfile, path, array: soundfile.write(path, array.T, 48_000, "PCM_16"),
        lambda soundfile, path: soundfile.read(path, dtype="int16")[0].T,
    ),
    Format(
        "Raw",
        "raw",
        "numpy",
        matrix,
        lambda _, path, array: array.tofile(path),
        lambda _, path: np.fromfile(path, "f4").reshape(-1, LENGTH),
    ),
]


def reading(context: Context, daemon: Daemon, form: Format) -> Figure:
    """Our time is what the command reports for opening and reading the file, while it finds each row's maximum."""
    library = importlib.import_module(form.module)
    array, axis = form.make(max(2, context.rows // form.fewer))
    path, result = context.folder / f"input.{form.extension}", context.folder / "result.npy"
    form.save(library, path, array)
    words = [path, "--axis", axis, "-o", result]
    if form.extension == "raw":
        words += ["--shape", "x".join(map(str, array.shape)), "--dtype", "f32"]

    rowpipe(daemon, "add 0", *words)
    assert np.array_equal(np.load(result), array), "rowpipe misread the file"
    assert np.array_equal(form.load(library, path), array), f"{form.module} misread the file"

    reports: list[str] = []

    def command() -> None:
        reports.append(rowpipe(daemon, "max", *words, "--json"))

    rounds = [(seconds(command), seconds(lambda: form.load(library, path))) for _ in range(FEWEST_ROUNDS)]
    assert np.array_equal(np.load(result), array.max(axis)), "the maxima are wrong"
    whole, limit = (Median.of(1e3 * each for each in times) for times in zip(*rounds, strict=True))
    time = Median.of(json.loads(report)["time_ms"]["read"] for report in reports)

    name = f"Reading {form.name}: {' x '.join(map(str, array.shape))} {array.dtype}, {path.stat().st_size / 1e6:.0f} MB"
    path.unlink()
    note = f"The whole command, with its start, the job and the output, takes {amount(whole, 'ms')}."
    return Figure(name, daemon.device, time, "ms", form.module, limit, 1.0, notes=(note,))


def section(context: Context) -> Iterator[Figure]:
    count = min(TARGET_CORES, len(hardware.cores()))
    with hardware.confined_to(count), Daemon(cpu_threads=count) as daemon:
        with context.attempt("file to file"):
            yield file_to_file(context, daemon)
        for form in FORMATS:
            if importlib.util.find_spec(form.module) is None:
                print(f"\nSkipped {form.name}: {form.module} is not installed")
                continue
            with context.attempt(form.name):
                yield reading(context, daemon, form)
