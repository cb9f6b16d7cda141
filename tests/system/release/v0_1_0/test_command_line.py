"""Scripts that call `rowpipe`."""

import json
import re

import numpy as np
import pytest

from .. import today
from . import RECORDED
from .calls import CHAINS, COMMANDS, GENERATED, ROWS
from .compare import assert_close, assert_same

PRINTED = json.loads((RECORDED / "commands.json").read_text())
RESULTS = dict(np.load(RECORDED / "results.npz"))

# Of these keys only the type is kept: they are times, counts, prose, or the machine's.
VARYING = re.compile(
    r".*_(ms|s|bytes)|seconds|pid|address|release|devices?|chunks|chunk_rows|fused|connections|jobs_.*"
    r"|error|unreadable|usage|takes|help"
)


def assert_holds(now, then, where, varying=False):
    """JSON may gain keys, and nothing else."""
    assert type(now) is type(then), where
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in now, f"{where} has lost {key}"
            prose = key == "summary" and isinstance(value, str)
            assert_holds(now[key], value, f"{where}.{key}", varying or prose or bool(VARYING.fullmatch(key)))
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{where}[{index}]", varying)
    elif not varying:
        assert now == (pytest.approx(then, rel=1e-5, abs=1e-6) if isinstance(then, float) else then), where


@pytest.mark.parametrize("arguments", COMMANDS)
def test_a_command_keeps_its_exit_status_and_its_json(shell, arguments):
    assert_holds(shell.command(arguments), PRINTED[arguments], "the command")


@pytest.mark.parametrize("chain", CHAINS)
def test_a_chain_keeps_its_result(shell, chain):
    assert_same(shell.chain(chain), RESULTS[chain])


@pytest.mark.parametrize("arguments", GENERATED)
def test_a_seed_keeps_its_data(shell, arguments):
    for name, array in shell.generate(arguments).items():
        assert_same(array, RESULTS[name])


def test_the_catalogue_has_every_operation_and_preset(shell):
    catalogue = json.loads(shell.output("ops --json"))
    used = {step.split()[0].lower() for chain in CHAINS for step in chain.split("|")}
    assert used - {"line", "spectrum"} <= {operation["name"] for operation in catalogue["operations"]}
    presets = {preset["name"]: preset["chain"] for preset in catalogue["presets"]}
    assert presets["line"] == "dc | rfft | slice 1:-1 | phase | unwrap | linfit"
    assert presets["spectrum"] == "dc | rfft | abs"


def test_a_small_result_is_alone_on_standard_output(shell):
    assert_close(np.array(shell.output("run mean rows.npy").split(), np.float32), ROWS.mean(axis=1))
    header, *lines = shell.output("run peak rows.npy").splitlines()
    assert header.split() == [b"position", b"value"]
    assert_close(np.loadtxt(lines, np.float32), np.stack([ROWS.argmax(axis=1), ROWS.max(axis=1)], axis=1))


def test_data_passes_through_pipes(shell):
    assert_same(shell.array("sum -", stdin=(shell.folder / "rows.npy").read_bytes()), ROWS.sum(axis=1))
    assert_close(np.loadtxt(shell.output("run sum rows.npy -o -.csv").splitlines(), skiprows=1), ROWS.sum(axis=1))


def test_connect_may_be_repeated_or_a_list(shell, addresses):
    for flags in ("--connect unix:nobody --connect {tcp}", "--connect {unix},{tcp}"):
        assert_same(shell.array(f"sum rows.npy {flags.format(**addresses)}"), ROWS.sum(axis=1))


def test_with_no_daemon_it_starts_its_own(shell):
    done = today.run("rowpipe run sum rows.npy --json", shell.folder, CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 0, done.stderr
    assert_close(json.loads(done.stdout)["values"], ROWS.sum(axis=1))
