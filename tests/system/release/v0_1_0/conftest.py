import pytest

from .calls import Shell, write_inputs


@pytest.fixture(scope="package")
def shell(addresses, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_inputs(folder)
    return Shell(folder, addresses["unix"])
