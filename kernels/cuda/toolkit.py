#!/usr/bin/env python3
"""Tells meson how to build with a CUDA Toolkit, or fails with the reason why it cannot.

usage: toolkit.py NVCC ARCHITECTURE,... [FLAG]...

Each line that it prints is `architecture`, `include` or `library`, a tab, and a value.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

OLDEST_RELEASE = (11, 8)
COMMON = (75, 80, 86, 89, 90, 100, 120)  # Turing, A100, RTX 30, RTX 40, Hopper, Blackwell, RTX 50
WITHOUT_A_CARD = (75, 90)  # the first one's PTX serves every later card

# It has the headers that the device includes, since it is in those that a host compiler and nvcc fall out.
TRIAL = """
#include <cublas_v2.h>
#include <cuda_fp16.h>
#include <cuda_pipeline_primitives.h>
#include <cufft.h>
#include <type_traits>
__global__ void kernel() {}
int main() { kernel<<<1, 1>>>(); return cufftDestroy(0); }
"""


def ask(nvcc: str, *arguments: str) -> str:
    done = subprocess.run([nvcc, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    if done.returncode:
        sys.exit(f"{nvcc} fails on a small trial:\n" + "\n".join(done.stdout.splitlines()[:10]))
    return done.stdout


def check_release(nvcc: str) -> None:
    found = re.search(r"release (\d+)\.(\d+)", ask(nvcc, "--version"))
    if found and (int(found[1]), int(found[2])) < OLDEST_RELEASE:
        sys.exit(
            "{} is from CUDA {}.{}, and the GPU needs {}.{} or later".format(nvcc, *found.groups(), *OLDEST_RELEASE)
        )


def cards() -> list[int]:
    try:
        query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
        listed = subprocess.run(query, capture_output=True, errors="replace").stdout
    except OSError:
        return []
    return [int(major + minor) for major, minor in re.findall(r"(?m)^(\d+)\.(\d)$", listed)]


def architectures(nvcc: str, wishes: list[str]) -> list[str]:
    known = [int(number) for number in re.findall(r"(?m)^sm_(\d+)$", ask(nvcc, "--list-gpu-code"))]

    def nearest_known(wanted: Iterable[int]) -> list[str]:
        """A card that is newer than the Toolkit runs the PTX of an older one."""
        return [str(max(each for each in known if each <= card)) for card in sorted(wanted)]

    chosen = []
    for wish in wishes:
        if wish == "native":
            chosen += nearest_known([card for card in cards() if card >= min(COMMON)] or WITHOUT_A_CARD)
        elif wish == "common":
            chosen += nearest_known(COMMON)
        else:
            chosen.append(wish)
    return list(dict.fromkeys(chosen))


def folders(steps: str, setting: str, flag: str) -> list[str]:
    """From a setting of nvcc's. A distribution's Toolkit may name none, since it lies where the compiler looks."""
    words = shlex.split(" ".join(re.findall(rf"(?m)^#\$ {setting}=(.*)", steps)[-1:]))
    paths = [os.path.normpath(word.removeprefix(flag)) for word in words if word.startswith(flag)]
    return [path for path in paths if Path(path).name != "stubs"]


def main(nvcc: str, wishes: str, *flags: str) -> None:
    check_release(nvcc)
    chosen = architectures(nvcc, wishes.split(",") if wishes else ["native"])
    targets = [f"-gencode=arch=compute_{each},code=sm_{each}" for each in chosen]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "trial.cu")
        source.write_text(TRIAL)
        steps = ask(nvcc, "--dryrun", *targets, str(source))
        ask(nvcc, *flags, targets[-1], str(source), "-lcufft", "-o", str(source.with_suffix("")))
    for name, values in (
        ("architecture", chosen),
        ("include", folders(steps, "INCLUDES", "-I")),
        ("library", folders(steps, "LIBRARIES", "-L")),
    ):
        for value in values:
            print(name, value, sep="\t")


if __name__ == "__main__":
    main(*sys.argv[1:])
