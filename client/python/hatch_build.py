"""Builds librowpipe from the rest of the tree, and puts it in the wheel."""

import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

TREE = Path(__file__).resolve().parents[2]


class LibraryHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        with tempfile.TemporaryDirectory() as build:
            subprocess.run(["meson", "setup", build, TREE, "-Dwheel=true"], check=True)
            subprocess.run(["ninja", "-C", build], check=True)
            shutil.copy(Path(build, "librowpipe.so"), Path(self.root, "rowpipe"))  # where an editable install looks too
        build_data["artifacts"].append("rowpipe/librowpipe.so")
        build_data["extra_metadata"][str(TREE / "LICENSE")] = "LICENSE"
        # It uses no C interface of Python's, so one wheel serves every release.
        build_data["tag"] = f"py3-none-{sysconfig.get_platform().replace('-', '_')}"
        build_data["pure_python"] = False
