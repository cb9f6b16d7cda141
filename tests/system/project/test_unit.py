"""Runs the cmocka programs in tests/unit."""

import subprocess

import pytest

from support.programs import BUILD, ROOT, TIMEOUT_S, environment


@pytest.mark.engine
@pytest.mark.parametrize("name", sorted(source.stem for source in (ROOT / "tests/unit").glob("test_*.c")))
def test_unit(name):
    run = subprocess.run(
        [BUILD / "tests/unit" / name], capture_output=True, text=True, timeout=TIMEOUT_S, env=environment()
    )
    assert run.returncode == 0, run.stdout + run.stderr
