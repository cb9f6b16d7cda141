"""Checks, then times, jobs beside their limits and their peers. Exits 1 if a result is wrong or a part fails."""

import argparse
import dataclasses
import json
import sys
import time
from pathlib import Path

from bench import hardware
from bench.context import Context
from bench.sections import FOR_A_GPU, FOR_TWO_CORES, GPU_ONLY, SECTIONS
from bench.workload import FULL_ROWS
from support.backends import why_no_gpu


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument("--no-gpu", action="store_true", help="measure as if the machine had none")
    parser.add_argument("--no-peers", action="store_true", help="leave out the libraries that no target needs")
    parser.add_argument("--rows", type=int, default=FULL_ROWS, help="with --no-gpu, a size other than the targets'")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no section {', '.join(sorted(unknown))}; there are {', '.join(SECTIONS)}")
    if arguments.rows < 1 or (arguments.rows != FULL_ROWS and not arguments.no_gpu):
        parser.error("--rows must be at least 1, and needs --no-gpu: the GPU's limits are measured at one size")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    no_gpu = "--no-gpu was given" if arguments.no_gpu else why_no_gpu()
    unasked = [name for name in SECTIONS if name == "sizes" or name in (FOR_A_GPU if no_gpu else FOR_TWO_CORES)]
    wanted = arguments.sections or [name for name in SECTIONS if name not in unasked]
    skipped = [name for name in wanted if no_gpu and name in GPU_ONLY]
    print(
        f"{arguments.rows:,} x 128 float32, through the line job unless another is named. Medians, from call to result."
    )
    print(f"Host: {hardware.processor()}")
    if skipped:
        print(f"Skipped {', '.join(skipped)}: {no_gpu}")
    if not arguments.sections:
        print(f"Run only when named: {', '.join(unasked)}")

    figures, durations = [], {}
    with Context("cpu" if no_gpu else "cuda", arguments.rows, with_peers=not arguments.no_peers) as context:
        for name in (name for name in wanted if name not in skipped):
            began = time.monotonic()
            with context.attempt(name):
                for figure in SECTIONS[name](context):
                    print(f"\n{figure}", flush=True)
                    derived = {"spread": figure.spread, "ratio": figure.ratio, "met": figure.met}
                    figures.append({"section": name, **dataclasses.asdict(figure), **derived})
            durations[name] = time.monotonic() - began

    print(f"\nSeconds taken: {', '.join(f'{name} {seconds:.1f}' for name, seconds in durations.items())}")
    verdicts = [figure["met"] for figure in figures]
    print(f"Targets: {verdicts.count(True)} met, {verdicts.count(False)} missed. Failures: {len(context.failures)}.")
    if arguments.json:
        report = {
            "host": hardware.processor(),
            "rows": arguments.rows,
            "figures": figures,
            "failures": context.failures,
        }
        arguments.json.write_text(json.dumps(report, indent=2) + "\n")
    return 1 if context.failures else 0


if __name__ == "__main__":
    sys.exit(main())
