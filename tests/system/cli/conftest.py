import json

import pytest


@pytest.fixture
def report(command):
    """What `rowpipe run --json` prints."""
    return lambda *arguments, **options: json.loads(command("run", *arguments, "--json", **options).stdout)


@pytest.fixture
def listing(command):
    """By `rowpipe info`: each array's shape, or why it cannot be read, by its name."""

    def listing(path):
        arrays = json.loads(command("info", path, "--json").stdout)["arrays"]
        return {each["name"]: each.get("unreadable") or tuple(each["shape"]) for each in arrays}

    return listing
