import pytest

import rowpipe


@pytest.fixture
def pipe(daemon):
    """In this folder it is the package's own connection, to the shared daemon."""
    with rowpipe.connect(daemon.address) as connected:
        yield connected
