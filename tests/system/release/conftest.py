import pytest

from . import today


@pytest.fixture(scope="package")
def addresses():
    """The unix, tcp and http addresses of a CPU daemon with the default settings."""
    with today.plain_daemon() as daemon:
        yield daemon.addresses
