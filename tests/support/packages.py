"""A test fails if a package that it imports is missing, unless the run has declared that package absent.

On a host that cannot install them all, `ROWPIPE_WITHOUT=dask,soundfile` skips the tests that import those two.
"""

import contextlib

import pytest


class AbsentPackages:
    """A plugin for pytest."""

    def __init__(self, names):
        self._names = names

    @contextlib.contextmanager
    def _skipping(self):
        try:
            yield
        except (ImportError, pytest.Collector.CollectError) as error:
            cause = error if isinstance(error, ModuleNotFoundError) else error.__cause__
            if isinstance(cause, ModuleNotFoundError) and cause.name in self._names:
                pytest.skip(f"ROWPIPE_WITHOUT names {cause.name}", allow_module_level=True)
            raise

    def pytest_collectstart(self, collector):
        collector.collect = self._skipping()(collector.collect)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        with self._skipping():
            return (yield)

    pytest_runtest_setup = pytest_runtest_call
