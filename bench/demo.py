"""Makes noisy, drifting fringes with a second burst, and finds their known heights through a private daemon."""

import argparse
import shlex
import sys
import tempfile
from pathlib import Path

import numpy as np

from bench.timing import medians_ms, seconds
from support.library import Connection
from support.programs import Daemon, run_rowpipe

STEP_NM = 80
CHAIN = f"coords step={STEP_NM} | burst | pick position"
FLAWS = "--drift", "0.5", "--second-burst", "0.5"
ROWS, LENGTH = 160_000, 128
MOST_RMS_ERROR_NM = 1.6  # the next crest is 300 nm away


def rowpipe(folder: Path, address: str, *arguments: str) -> None:
    print(f"$ rowpipe {shlex.join(arguments)}", flush=True)
    done = run_rowpipe(*arguments, runtime_dir=folder, cwd=folder, env={"ROWPIPE_ADDRESS": address})
    if done.returncode:
        sys.exit(done.stderr.strip() or f"rowpipe exited with {done.returncode}")
    sys.stdout.writelines(line for line in done.stderr.splitlines(keepends=True) if line.startswith("note:"))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.demo", description=__doc__)
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda[:N]")
    parser.add_argument("--rows", type=int, default=ROWS)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory(prefix="rowpipe-demo-") as name, Daemon("--device", arguments.device) as daemon:
        folder, shape = Path(name), f"{arguments.rows}x{LENGTH}"
        outputs = "--delays", "delays.npy", "-o", "fringes.npy"
        rowpipe(folder, daemon.address, "gen", "fringes", "--shape", shape, *FLAWS, *outputs)
        file_s = seconds(lambda: rowpipe(folder, daemon.address, "run", CHAIN, "fringes.npy", "-o", "found.npy"))
        fringes, delays, from_file = (np.load(folder / f"{stem}.npy") for stem in ("fringes", "delays", "found"))
        with Connection(daemon.address) as pipe:
            rows, found = pipe.empty(fringes.shape, fringes.dtype), pipe.empty(from_file.shape, from_file.dtype)
            rows[:] = fringes
            (shared_ms,) = medians_ms(pipe.prepared(CHAIN, rows, out=found))
            errors = np.abs(np.array([from_file, found]) - STEP_NM * delays)

    rms = np.sqrt(np.mean(errors**2, axis=1)).max()
    print(f"\ndevice  {daemon.device}")
    print(f"error   {rms:.2f} nm rms against the known heights, {errors.max():.2f} at worst")
    if not rms <= MOST_RMS_ERROR_NM:
        sys.exit(f"the heights are wrong: the error should be at most {MOST_RMS_ERROR_NM} nm rms")
    print(f"time    {shared_ms:.2f} ms in shared memory ({fringes.nbytes / shared_ms / 1e6:.1f} GB/s)")
    print(f"        {1e3 * file_s:.0f} ms for the whole command, from file to file")
    return 0


if __name__ == "__main__":
    sys.exit(main())
