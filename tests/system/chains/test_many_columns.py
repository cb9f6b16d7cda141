"""A result with as many named columns as there may be, on every device and by every way in."""

import json

import h5py
import numpy as np
import pytest
import scipy.io

import rowpipe
from support.accuracy import Expected
from support.cases import check
from support.files import npy
from support.signals import fringes
from support.web import HTTP, post, target

ROWS = fringes(67, 128)
COLUMNS = "delay", "error", "phase", "freq", "amplitude", "rms"


def picked(count):
    names = [COLUMNS[each * each % 7 % 6] for each in range(count)]
    return names, f"dc | rfft | slice 30:40 | phasefit | pick {','.join(names)}"


NAMES, CHAIN = picked(128)


@pytest.mark.parametrize("count", [16, 17, 128])
def test_on_every_device(pipe, count):
    _, chain = picked(count)
    check(pipe, chain, ROWS)
    check(pipe, chain, ROWS.T, 0)


def test_over_http(start_daemon):
    answer = post(start_daemon(*HTTP), target(CHAIN), npy(ROWS))
    Expected(CHAIN, ROWS).check(answer.array())
    assert answer.headers["Rowpipe-Columns"].split(", ") == NAMES


def test_from_the_command_line(command, tmp_path):
    np.save(tmp_path / "in.npy", ROWS)
    done = command("run", CHAIN, "in.npy", "-o", "out.csv", "-o", "out.h5", "-o", "out.mat", "--json")
    assert json.loads(done.stdout)["columns"] == NAMES
    assert (tmp_path / "out.csv").read_text().splitlines()[0].split(",") == NAMES
    with h5py.File(tmp_path / "out.h5") as file:
        assert list(file["result"].attrs["columns"]) == NAMES
    assert [name for name, *_ in scipy.io.whosmat(tmp_path / "out.mat")] == [*NAMES, "chain"]
    assert ", ".join(NAMES) in command("explain", CHAIN, "in.npy").stdout


def test_from_python(daemon):
    with rowpipe.connect(daemon.address) as connection:
        result = connection.run(CHAIN, ROWS)
        Expected(CHAIN, ROWS).check(np.asarray(result))
        assert list(result.columns) == NAMES
