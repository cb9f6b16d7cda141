"""A missing package cannot leave the suite green unless the run says that it is missing."""

import subprocess
import sys

import pytest

from support.programs import ROOT, environment

FILES = {
    "conftest.py": "from support.packages import AbsentPackages\n"
    "def pytest_configure(config): config.pluginmanager.register(AbsentPackages(['declared']))",
    "test_module.py": "import {package}.part",
    "test_function.py": "def test_needs_it(): import {package}\ndef test_does_not(): pass",
}


@pytest.mark.large
@pytest.mark.parametrize(
    ("package", "summary"), [("declared", "1 passed, 2 skipped"), ("undeclared", "1 failed, 1 passed, 1 error")]
)
def test_only_a_package_that_is_declared_absent_skips(tmp_path, package, summary):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text.format(package=package))
    variables = environment(PYTHONPATH=str(ROOT / "tests"), PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    command = [sys.executable, "-m", "pytest", "--continue-on-collection-errors"]
    assert summary in subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True).stdout
