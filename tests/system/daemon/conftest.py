import pytest

from support.wire import greet


@pytest.fixture
def client(daemon):
    """A greeted connection to the shared daemon, on which the test speaks the wire by hand."""
    with greet(daemon.address) as greeted:
        yield greeted
