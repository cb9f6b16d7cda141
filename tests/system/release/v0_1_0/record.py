"""Filled `recorded`, once. It stays to show how, and as a pattern for the next release. In a built checkout of 3df9961:

ROWPIPE_LIBRARY=build/librowpipe.so PYTHONPATH=client/python:tests:tests/system python -m release.v0_1_0.record
"""

import inspect
import json
import pickle
import shutil
import tempfile
import urllib.request
from pathlib import Path

import numpy as np

import rowpipe
import rowpipe.dask

from .. import today
from . import RECORDED
from .calls import CHAINS, COMMANDS, GENERATED, OUTPUTS, ROWS, Shell, parameters_of, write_inputs


def save_json(name, entries):
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    (RECORDED / name).write_text(f"{{\n{lines}\n}}\n")


def python_names():
    """Every public name, with its parameters if it is a function or a record, or its bases if it is an error."""
    of_dask = (rowpipe.dask.run, rowpipe.dask.explain)
    names = {f"rowpipe.dask:{function.__name__}": {"parameters": parameters_of(function)} for function in of_dask}
    for name in rowpipe.__all__:
        thing = getattr(rowpipe, name)
        if inspect.isclass(thing) and issubclass(thing, Exception):
            facts = {"bases": [base.__name__ for base in thing.__mro__]}
        else:  # users make neither of these two themselves
            facts = {} if name in ("Pipe", "Result") else {"parameters": parameters_of(thing)}
        names[f"rowpipe:{name}"] = names[f"{thing.__module__}:{name}"] = facts
        for member, value in vars(thing).items():
            if not member.startswith("_"):
                names[f"rowpipe:{name}.{member}"] = (
                    {"parameters": parameters_of(value)} if inspect.isfunction(value) else {}
                )
    return names


def record(shell, http):
    np.save(shell.folder / "rows.npy", ROWS)
    shutil.copy(next(path for path in shell.write("spectra") if path.suffix == ".tif"), RECORDED)  # it is an input too
    write_inputs(shell.folder)
    for name in OUTPUTS:
        for path in shell.write(name):
            shutil.copy(path, RECORDED)
    arrays = {chain: shell.chain(chain) for chain in CHAINS}
    for arguments in GENERATED:
        arrays |= shell.generate(arguments)
    np.savez_compressed(RECORDED / "results.npz", **arrays)
    save_json("commands.json", {arguments: shell.command(arguments) for arguments in COMMANDS})
    save_json("python.json", python_names())
    with rowpipe.connect(shell.address) as pipe:
        (RECORDED / "peaks.pickle").write_bytes(pickle.dumps(pipe.run("peak", ROWS), protocol=5))
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{http}/metrics") as answer:
        (RECORDED / "metrics.txt").write_bytes(answer.read())


if __name__ == "__main__":
    with today.plain_daemon() as daemon, tempfile.TemporaryDirectory() as folder:
        record(Shell(Path(folder), daemon.addresses["unix"]), daemon.addresses["http"].removeprefix("http:"))
