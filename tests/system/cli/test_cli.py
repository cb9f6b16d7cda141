"""The commands run, explain, ops, gen and status, and the private daemon."""

import contextlib
import gzip
import io
import json
import os
import select
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support import reference
from support.programs import BUILD, TIMEOUT_S, children_of, environment

FIT = "dc | rfft | slice 30:40 | phasefit"
BAND_JOB = f"{FIT} | pick delay"
COLUMNS = ["delay", "error", "phase", "freq", "amplitude", "rms"]


@pytest.fixture
def gen(command):
    return lambda *arguments: np.load(io.BytesIO(command("gen", *arguments, "-o", "-", text=False).stdout))


@pytest.fixture
def rows(tmp_path):
    array = np.random.default_rng(0).normal(size=(5, 128)).astype("f4")
    np.save(tmp_path / "rows.npy", array)
    return array


@pytest.mark.parametrize("name", [None, "run", "info", "explain", "ops", "gen", "status", "load"])
def test_help_has_an_example(command, name):
    text = command(*filter(None, [name, "--help"])).stdout
    assert text.startswith("Usage: rowpipe") and f"Example:\n  rowpipe {name or ''}" in text


def test_version_is_the_daemons(command):
    assert command("--version").stdout == f"rowpipe {json.loads(command('status', '--json').stdout)['release']}\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Usage"),
        ("rnu", 'did you mean "run"'),
        ("run dc", "too few arguments"),
        ("explain dc rows.npy more.npy", 'unexpected "more.npy"'),
        ("info", "too few arguments"),
        ("run dc rows.npy --offset 8", "--offset is for raw input"),
        ("run dc rows.npy --limit 0", "--limit: needs"),
        ("run dc rows.npy -o x.npy -o ./x.npy", "two outputs both name x.npy"),
        ("run dc rows.npy -o /dev/null -o /dev/./null", "two outputs both name /dev/null"),
        ("run dc rows.npy -o x.npy -o nowhere/x.npy", "nowhere/x.npy"),
        ("run dc rows.npy rows.npy -o x.npy", "give a folder"),
        ("run dc rows.npy ./rows.npy -o out/", "would both be written to out/rows.npy"),
        ("run dc rows.npy -o .", "would overwrite rows.npy"),
        ("run dc rows.npy -o out/{}.jpg", "rowpipe writes .npy, "),
        ("run dc rows.npy -o rows.npy/", "folder rows.npy: Not a directory"),
        ("run dc rows.npy --axsi 0", "did you mean --axis"),
        ("run dc rows.npy --axis", "missing argument"),
        ("run dc rows.npy --axis x", "--axis: needs"),
        ("run dc rows.npy --axis 2", "axis 2 is out of range"),
        ("run dc rows.npy --axis 0 --axis 1", "given twice"),
        ("run dc rows.npy --precision u8", "f32 or f64"),
        ("run dc rows.npy --shape 5x128", "both --shape and --dtype"),
        ("run dc rows.npy --shape 5x128 --dtype f32", "not raw data"),
        ("run dc rows.npy --connect nowhere", "bad address"),
        ("run dc rows.npy --connect unix:absent --connect nowhere", 'bad address "nowhere"'),
        ("run dc|rftt rows.npy", "step 2"),
        ("explain rfft|unwrap rows.npy", "step 2"),
        ("ops rftt", 'did you mean "rfft"'),
        ("gen nose --shape 4 -o x", 'no kind "nose"'),
        ("gen noise -o x", "--shape is missing"),
        ("gen noise --shape 4", "-o is missing"),
        ("gen noise --shape 4x -o x", "--shape: needs"),
        ("gen noise --shape 4x-1 -o x", "--shape: needs"),
        ("gen noise --shape 4294967296x4294967296 -o x", "too large"),
        ("gen noise --shape 1x1x1x1x1x1x1x1x1 -o x", "limit of 8"),
        ("gen noise --shape 4 --dtype f33 -o x", 'no type "f33"'),
        ("gen noise --shape 4 -o x --delays y", "for fringes alone"),
        ("gen grid --shape 4 --dtype f32 -o x", "complex"),
        ("gen fringes --shape 4 --dtype c64 -o x", "not c64"),
        ("gen fringes --shape 4 -o x --delays x", "both name"),
        ("gen fringes --shape 4 -o x --delays nowhere/y", "nowhere/y"),
        ("load dc --shape 4 --jobs 1 --seconds 1", "not both"),
        ("load dc --shape 4 --connections 0", "--connections: needs"),
        ("load dc --shape 4 --rate nan", "--rate: needs"),
        ("load dc --shape 4 --transport pigeon", "shm or socket"),
        ("load dc --shape 1000000000000x128", "this machine has"),
        ("load cd --shape 4", "step 1"),
    ],
)
def test_a_bad_command_exits_2_and_writes_nothing(command, rows, tmp_path, words, message):
    done = command(*words.split(), status=2)
    assert message in done.stderr and not done.stdout
    assert os.listdir(tmp_path) == ["rows.npy"]


@pytest.mark.parametrize(("flags", "dtype", "accuracy"), [([], "c8", 1e-5), (["--precision", "f64"], "c16", 1e-12)])
def test_run_gives_the_references_result(command, daemon, rows, tmp_path, flags, dtype, accuracy):
    done = command("run", "dc | rfft", "rows.npy", "-o", "out.npy", "--connect", daemon.tcp_address, *flags)
    result, expected = np.load(tmp_path / "out.npy"), reference.run("dc | rfft", rows)
    assert result.dtype == dtype
    assert np.linalg.norm(result - expected) <= accuracy * np.linalg.norm(expected)
    assert not done.stdout and done.stderr.count("\n") == 1 and "(5, 65) to out.npy" in done.stderr


def test_the_measured_stack_gives_its_heights(command, data_dir, tmp_path):
    folder = data_dir / "interferometer"
    command("run", f"coords step=80 | {BAND_JOB}", folder / "stack.npy.gz", "--axis", "0", "-o", "heights.npy")
    assert np.mean(np.abs(np.load(tmp_path / "heights.npy") - np.load(folder / "envelope_nm.npy")) <= 300) >= 0.99


def assert_summarises(entry, values):
    values = values.astype("f8")
    expected = [np.nanmin(values), np.nanmean(values), np.nanmax(values), np.isnan(values).sum()]
    assert [entry[key] for key in ["min", "mean", "max", "nan"]] == pytest.approx(expected, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_the_summary_of_named_columns(command, start_daemon, tmp_path, axis, order):
    array = np.random.default_rng(2).normal(size=(128, 21, 19)).astype("f4")
    array[5, 3, :4] = np.nan
    np.save(tmp_path / "in.npy", np.array(np.moveaxis(array, 0, axis), order=order))
    small = start_daemon(engine_chunk="64KiB")
    done = command("run", FIT, "in.npy", "--axis", axis, "-o", "out.npy", "--json", "--connect", small.address)
    report, result = json.loads(done.stdout), np.load(tmp_path / "out.npy")
    assert (report["shape"], report["dtype"], report["columns"]) == (list(result.shape), "f32", COLUMNS)
    assert report["chunks"] > 1 and report["device"] in small.device
    assert [entry["name"] for entry in report["summary"]] == COLUMNS
    for entry, values in zip(report["summary"], np.moveaxis(result, axis, 0), strict=True):
        assert entry["nan"] == 4
        assert_summarises(entry, values)


def test_a_pipeline_is_quiet(command):
    made = command("gen", "zeros", "--shape", "4", "-o", "-", text=False)
    assert made.stderr == command("run", "add 1", "-", "-o", "-", input=made.stdout).stderr == b""


def test_json_makes_way_for_data_on_standard_output(command, rows):
    done = command("run", "coords step=0.5 | rfft", "rows.npy", "-o", "-", "--json", text=False)
    report = json.loads(done.stderr)
    assert (report["start"], report["step"]) == (0, 1 / 64)
    assert_summarises(report["summary"][0], np.abs(np.load(io.BytesIO(done.stdout))))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([[1, np.inf]], [1, None, None, 0]),
        ([[np.nan, np.nan]], [None, None, None, 2]),
        ([[1e308, 1e308]], [1e308, 1e308, 1e308, 0]),
        (np.zeros((0, 2)), [None, None, None, 0]),
    ],
)
def test_the_summary_of_extremes_is_strict_json(command, tmp_path, values, expected):
    np.save(tmp_path / "in.npy", np.array(values))
    (entry,) = json.loads(command("run", "slice 0:", "in.npy", "--json").stdout, parse_constant=pytest.fail)["summary"]
    assert [entry[key] for key in ["min", "mean", "max", "nan"]] == expected


def test_the_summary_for_people(command, rows):
    lines = {line.split()[0]: line for line in command("run", "abs", "rows.npy").stdout.splitlines() if line}
    assert "(5, 128)" in lines["shape"] and "f32" in lines["type"] and "start 0, step 1" in lines["coordinates"]
    assert "compute" in lines["daemon"] and "read" in lines["time"] and "device" in lines
    expected = [np.abs(rows).min(), np.median(np.abs(rows)), np.abs(rows).max(), np.abs(rows).mean(), 0]
    assert [float(word) for word in lines["all"].split()[1:]] == pytest.approx(expected, rel=1e-5)


def test_names_reach_neither_the_terminal_nor_json_raw(command, rows):
    name, shown = 'é"\x1b[2J\n\x9b\u202e', r'é"\x1b[2J\x0a\xc2\x9b\xe2\x80\xae'
    assert shown in command("run", "dc", name, status=2).stderr
    assert "\x1b" not in command("run", "dc | \x1b[2J", "rows.npy", status=2).stderr
    done = command("run", "dc", "rows.npy", "-o", name, "--json")
    assert shown in done.stderr and done.stdout.isascii() and json.loads(done.stdout)["output"] == name
    done = command("run", "dc", "rows.npy", "-o", os.fsdecode(b"\xff.npy"), "--json")
    assert json.loads(done.stdout)["output"] == r"\xff.npy"


def test_explain_reads_only_the_header(command, rows, tmp_path):
    (tmp_path / "head").write_bytes(gzip.compress((tmp_path / "rows.npy").read_bytes()[:128]))
    lines = command("explain", FIT, "head").stdout.splitlines()
    assert lines[2].split()[:6] == ["2", "rfft", "c64", "(5,", "65)", "fused"]
    assert ", ".join(COLUMNS) in lines[4]


def test_explain_of_a_shape(command):
    steps = json.loads(command("explain", FIT, "--shape", "100x7", "--dtype", "i32", "--axis", 0, "--json").stdout)[
        "steps"
    ]
    assert [(step["shape"], step["dtype"], step["fused"]) for step in steps] == [
        ([100, 7], "f64", False),
        ([51, 7], "c128", False),
        ([10, 7], "c128", False),
        ([6, 7], "f64", False),
    ]


def test_ops(command):
    names = [operation["name"] for operation in json.loads(command("ops", "--json").stdout)["operations"]]
    assert {"dc", "rfft", "phasefit"} <= set(names)
    lines = command("ops").stdout.splitlines()
    assert [line.split()[0] for line in lines[1 : 1 + len(names)]] == names
    assert max(map(len, lines)) <= 80
    text = command("ops", "PhaseFit").stdout
    assert text.startswith("phasefit [") and " ".join(
        json.loads(command("ops", "phasefit", "--json").stdout)["help"].split()
    ) in " ".join(text.split())


def test_ops_lists_and_describes_presets(command, start_daemon):
    own = ["--connect", start_daemon("--set", "presets.peak=abs | max").address]
    presets = json.loads(command("ops", "--json", *own).stdout)["presets"]
    assert {"name": "spectrum", "chain": "dc | rfft | abs", "hides_operation": False} in presets
    assert json.loads(command("ops", "peak", "--json", *own).stdout) == presets[-1]
    assert presets[-1] == {"name": "peak", "chain": "abs | max", "hides_operation": True}

    operations, listed = command("ops", *own).stdout.split("Presets:\n")
    assert [line.split()[0] for line in operations.splitlines() if "hidden" in line] == ["peak"]
    assert [line.split(None, 1) for line in listed.splitlines()[:-2]] == [[p["name"], p["chain"]] for p in presets]
    hiding, plain = (command("ops", name, *own).stdout for name in ["PEAK", "spectrum"])
    assert hiding.startswith("peak = abs | max\n") and "hides this operation" in hiding
    assert plain.startswith("spectrum = dc | rfft | abs\n") and "hides" not in plain
    assert 'did you mean "spectrum"' in command("ops", "spectum", status=2).stderr


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64", "complex128"])
def test_gen_noise_is_standard_normal(gen, dtype):
    noise = gen("noise", "--shape", "3x50001", "--dtype", dtype)
    assert noise.shape == (3, 50001) and noise.dtype == dtype
    values = noise.view(noise.real.dtype).ravel().astype("f8")
    moments = [values.mean(), values.var(), np.mean(values**4) / 3, np.mean(values[1:] * values[:-1])]
    assert moments == pytest.approx([0, 1, 1, 0], abs=0.03)


def test_gen_rounds_halves_as_numpy_does(gen):
    halves, doubles = (gen("noise", "--shape", "200000", "--dtype", dtype) for dtype in ["f16", "f64"])
    assert halves.tobytes() == doubles.astype("f2").tobytes()


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int32", "uint64"])
def test_gen_noise_of_integers_fills_their_range(gen, dtype):
    noise = gen("noise", "--shape", "150001", "--dtype", dtype)
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    shares = ((noise.view("u1") if dtype == "bool" else noise).astype("f8") - low) / (high - low)
    assert noise.dtype == dtype
    assert [shares.min(), shares.mean(), shares.max()] == pytest.approx([0, 0.5, 1], abs=0.01)


@pytest.mark.parametrize("kind", ["noise", "fringes"])
def test_gen_follows_its_seed(gen, kind):
    first, again, other = (gen(kind, "--shape", "9x128", "--seed", seed) for seed in [1, 1, 2])
    assert np.array_equal(first, again) and np.mean(first == other) < 0.01


def test_gen_zeros_and_grid(gen):
    np.testing.assert_array_equal(gen("zeros", "--shape", "3x4", "--dtype", "i16"), np.zeros((3, 4), "i2"), strict=True)
    assert gen("fringes", "--shape", "0x128").shape == (0, 128)
    grid = gen("grid", "--shape", "301x501")
    assert grid.dtype == "c8"
    np.testing.assert_allclose(grid, np.linspace(-1.5, 1.5, 501) + 1j * np.linspace(-1.5, 1.5, 301)[:, None], atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [
        ("128", 0, "f64"),
        ("2000x128", -1, "f32"),
        ("128x50x47", 0, "u8"),
        ("50x128x47", 1, "i16"),
        ("50x47x128", 2, "f16"),
        ("128x99", 0, "i8"),
        ("99x128", 1, "u64"),
    ],
)
def test_the_band_job_finds_the_delays_of_fringes(command, tmp_path, shape, axis, dtype):
    command(
        "gen", "fringes", "--shape", shape, "--axis", axis, "--dtype", dtype, "-o", "in.npy", "--delays", "known.npy"
    )
    command("run", BAND_JOB, "in.npy", "--axis", axis, "-o", "found.npy")
    fringes, known, found = (np.load(tmp_path / name) for name in ["in.npy", "known.npy", "found.npy"])
    assert known.dtype == "f8" and known.shape == found.shape and fringes.min() > 0
    assert np.abs(found - known).max() < 0.4
    assert np.abs(reference.run(BAND_JOB, fringes, axis) - known).max() < 0.4
    if known.ndim == 2:
        assert np.ptp(known) > 20 and max(np.abs(np.diff(known, axis=each)).max() for each in [0, 1]) < 3


def test_status_runs_a_job(command, start_daemon):
    fresh = start_daemon()
    report = json.loads(command("status", "--json", "--connect", fresh.address).stdout)
    assert (report["pid"], report["jobs_done"], report["operand_bytes"]) == (fresh.pid, 1, 0)
    assert f"pid {fresh.pid}" in command("status", "--connect", fresh.tcp_address).stdout


def test_no_daemon_exits_75_where_none_may_be_started(command, rows, runtime_dir):
    absent = f"unix:{runtime_dir}/absent"
    for done in [
        command("status", env={}, status=75),
        command("run", "dc", "rows.npy", "--connect", absent, status=75),
        command("ops", env={"ROWPIPE_ADDRESS": absent}, status=75),
    ]:
        assert runtime_dir in done.stderr and "private" not in done.stderr


def test_the_daemon_at_the_default_address_is_used(command, daemon, runtime_dir):
    Path(runtime_dir, "rowpipe.sock").symlink_to(daemon.socket_path)
    assert not command("ops", env={}).stderr


@pytest.mark.parametrize(
    "words", ["run dc rows.npy", "explain dc rows.npy", "ops", "load dc --shape 4x4 --connections 2 --jobs 4"]
)
def test_a_private_daemon_serves_one_command(command, rows, runtime_dir, tmp_path, words):
    temporary = tmp_path / ("longer than a socket's name " * 5)
    temporary.mkdir()
    done = command(*words.split(), env={"TMPDIR": str(temporary)})
    assert done.stdout and done.stderr.count("\n") == 1 and "starting a private one" in done.stderr
    assert not os.listdir(temporary) and not os.listdir(runtime_dir)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_private_daemon_dies_with_its_command(runtime_dir, ending):
    with subprocess.Popen(
        [BUILD / "rowpipe", "run", "dc", "-", "--shape", "100000x128", "--dtype", "u8"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment(XDG_RUNTIME_DIR=runtime_dir, TMPDIR=runtime_dir),
    ) as command:
        command.stdin.write(bytes(2_000_000))  # more than a pipe holds, so the job has begun
        command.stdin.flush()
        command.send_signal(ending)
        assert command.wait(TIMEOUT_S) == -ending
        assert b"private" in command.stderr.readline()
        # The daemon shares this pipe, which therefore ends only when it does.
        assert select.select([command.stderr], [], [], TIMEOUT_S)[0] and not command.stderr.read()
    assert not os.listdir(runtime_dir)


@pytest.mark.parametrize(("script", "message"), [(None, "cannot run rowpiped"), ("exit 3", "exited with status 3")])
def test_a_private_daemon_that_cannot_start_is_an_error(command, tmp_path, script, message):
    (tmp_path / "path").mkdir()
    if script:
        (tmp_path / "path/rowpiped").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "path/rowpiped").chmod(0o755)
    alone = shutil.copy(BUILD / "rowpipe", tmp_path)
    variables = {"PATH": str(tmp_path / "path"), "LD_LIBRARY_PATH": str(BUILD / "lib")}  # where a bundle has them
    done = command("ops", executable=alone, env=variables, status=1, timeout=20)
    assert "did not start" in done.stderr and message in done.stderr


@contextlib.contextmanager
def private_job_in_progress(runtime_dir, **options):
    """A command that has had 2,000,000 of its 4,000,000 bytes, which is more than a pipe holds."""
    with subprocess.Popen(
        [BUILD / "rowpipe", "run", "dc", "-", "--shape", "40000x100", "--dtype", "u8"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment(XDG_RUNTIME_DIR=runtime_dir),
        **options,
    ) as command:
        command.stdin.write(bytes(2_000_000))
        command.stdin.flush()
        yield command


def test_a_private_daemon_outlives_a_ctrl_c_that_its_command_ignores(runtime_dir):
    """A script starts its background commands so."""
    with private_job_in_progress(
        runtime_dir, start_new_session=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN)
    ) as command:
        os.killpg(command.pid, signal.SIGINT)
        summary, errors = command.communicate(bytes(2_000_000), TIMEOUT_S)
    assert command.returncode == 0 and b"(40000, 100)" in summary, errors


def test_the_death_of_a_private_daemon_is_named(runtime_dir):
    with private_job_in_progress(runtime_dir) as command:
        os.kill(children_of(command.pid)["rowpiped"], signal.SIGKILL)
        errors = command.communicate(bytes(2_000_000), TIMEOUT_S)[1]
    assert command.returncode == 75 and b"the private daemon was lost: rowpiped died: Killed" in errors
