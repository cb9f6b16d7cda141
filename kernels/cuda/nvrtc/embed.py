#!/usr/bin/env python3
"""Writes kernels' sources as C strings, for NVRTC: embed.py ROOT OUTPUT DEPFILE HEADER..."""

import json
import re
import sys
from pathlib import Path


def gather(root: Path, name: str, found: dict[str, str]) -> None:
    """Adds a file and all that it includes. Standard headers are left to freestanding.cuh."""
    if name not in found:
        found[name] = re.sub(r"^#include <.*", "", (root / name).read_text(), flags=re.MULTILINE)
        for included in re.findall(r'^#include "(.*)"', found[name], re.MULTILINE):
            gather(root, included, found)


def main(root: str, output: str, depfile: str, *headers: str) -> None:
    found: dict[str, str] = {}
    for header in headers:
        gather(Path(root), header, found)
    Path(output).write_text(
        '#include "kernels/cuda/nvrtc/embedded.h"\n'
        f"const int rp_cuda_source_count = {len(found)};\n"
        f"const char *const rp_cuda_source_names[] = {{{', '.join(map(json.dumps, found))}}};\n"
        f"const char *const rp_cuda_sources[] = {{{', '.join(map(json.dumps, found.values()))}}};\n"
    )
    paths = (str(Path(root, name)).replace(" ", "\\ ") for name in found)
    Path(depfile).write_text(f"{output}: {' '.join(paths)}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
