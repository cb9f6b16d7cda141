"""A C program, built on the release's header and linked to today's librowpipe."""

import re
from pathlib import Path

import pytest

from .. import today
from . import SHIPPED

SOURCE = Path(__file__).with_name("program.c")


def build(program, header_folder):
    # By the name that the release's programs ask the loader for.
    library = today.LIBRARY.with_name("librowpipe.so.0")
    return today.run_with_library(
        "cc", "-std=c11", "-I", header_folder, SOURCE, library, f"-Wl,-rpath,{library.parent}", "-o", program
    )


def test_the_program_calls_every_function():
    header = re.sub(r"(?s)/\*.*?\*/", "", (SHIPPED / "rowpipe.h").read_text())
    functions = set(re.findall(r"\b(rowpipe_\w+)\(", header))
    assert len(functions) == 26
    assert functions <= set(re.findall(r"\b(rowpipe_\w+)\(", SOURCE.read_text()))


@pytest.mark.parametrize("header_folder", [SHIPPED, today.HEADER_FOLDER], ids=["as built then", "built again"])
def test_the_program_runs(tmp_path, header_folder):
    if not (header_folder / "rowpipe.h").exists():
        pytest.skip("a bundle has no header")
    built = build(tmp_path / "program", header_folder)
    assert built.returncode == 0, built.stderr.decode()
    with today.plain_daemon() as daemon:
        done = today.run_with_library(tmp_path / "program", daemon.addresses["unix"])
    assert (done.returncode, done.stdout) == (0, b"done\n"), done.stderr.decode()
