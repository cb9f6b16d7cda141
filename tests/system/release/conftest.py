import importlib

import pytest

from . import today


@pytest.fixture(autouse=True)
def _packages_are_required(monkeypatch):
    """These tests cannot be edited, and would skip for want of a package. See support/packages.py."""
    monkeypatch.setattr(pytest, "importorskip", importlib.import_module)


@pytest.fixture(scope="package")
def addresses():
    """The unix, tcp and http addresses of a CPU daemon with the default settings."""
    with today.plain_daemon() as daemon:
        yield daemon.addresses
