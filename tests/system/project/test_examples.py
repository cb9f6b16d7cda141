"""Each example, built and run as its reader would. test_library.py and test_install.py run the one in C."""

import importlib
import io
import os
import shutil
import socket
import subprocess

import numpy as np
import pytest
import scipy.io

from support.accuracy import Expected
from support.cases import BAND_JOB, LINE_JOB
from support.certificates import TOKEN
from support.programs import BUILD, ROOT, TIMEOUT_S, environment, short_folder
from support.signals import fringes, noise

EXAMPLES = ROOT / "examples"


def need(program):
    """With ROWPIPE_ALL_EXAMPLES, ./dev has installed it, and its absence is a failure."""
    if not shutil.which(program):
        give_up = pytest.fail if os.environ.get("ROWPIPE_ALL_EXAMPLES") else pytest.skip
        give_up(f"an example needs {program}, which ROWPIPE_ALL_EXAMPLES=1 ./dev test installs")
    return program


def execute(*command, check=True, **variables):
    env = environment(**variables)
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=env, timeout=TIMEOUT_S)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


# ---- Python, on the wire ----


@pytest.fixture(scope="module")
def wire_client(tmp_path_factory):
    generated = tmp_path_factory.mktemp("generated")
    execute(need("protoc"), f"--proto_path={ROOT / 'proto'}", f"--python_out={generated}", "rowpipe.proto")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(generated)
        patch.syspath_prepend(EXAMPLES)
        return importlib.import_module("wire_client")


def connect(daemon):
    host, port = daemon.tcp_address.split(":")[1:]
    return socket.create_connection((host, port), TIMEOUT_S)


def test_the_wire_client_has_at_most_fifty_lines():
    assert len((EXAMPLES / "wire_client.py").read_text().splitlines()) <= 50


def test_the_wire_client_runs_the_line_job_on_a_unix_socket(wire_client, daemon):
    rows, connection = fringes(500, 128), socket.socket(socket.AF_UNIX)
    connection.connect(str(daemon.socket_path))
    Expected(LINE_JOB, rows).check(wire_client.run(connection, LINE_JOB, rows))


def test_the_wire_client_cuts_chunks_across_any_axis(wire_client, start_daemon):
    daemon = start_daemon(engine_chunk="4KiB")
    cube = noise((23, 19, 29))
    for chain in ("rfft", "std", "stencil 1,2,3,4 origin=1 | slice 2:", "map x + row", "total mean", "max | total"):
        for axis in (0, 1, 2, -1, -3):
            Expected(chain, cube, axis).check(wire_client.run(connect(daemon), chain, cube, axis))


@pytest.mark.parametrize("chain", ["fft", "total"])
def test_the_wire_client_takes_any_array(wire_client, daemon, chain):
    typed = [noise((3, 8), code) for code in wire_client.TYPES[1:]]
    grid = noise((6, 5, 8))
    for array in (*typed, grid.astype(">f4"), grid.T, grid[::2, :, ::-1], grid[0, 0], grid[:0], grid[:, :0]):
        axis = 1 if array.shape[0] == 0 else 0
        Expected(chain, array, axis).check(wire_client.run(connect(daemon), chain, array, axis))


def test_the_wire_client_reports_the_daemons_errors(wire_client, guarded):
    daemon, rows = guarded(), noise((2, 8))
    with pytest.raises(RuntimeError, match='CODE_INVALID: step 2: no operation "rftt"'):
        wire_client.run(connect(daemon), "dc | rftt", rows, token=TOKEN)
    with pytest.raises(RuntimeError, match=r"CODE_INVALID: .*axis"):
        wire_client.run(connect(daemon), "dc", rows, 2, token=TOKEN)
    with pytest.raises(RuntimeError, match=r"CODE_DENIED: .*token"):
        wire_client.run(connect(daemon), "dc", rows)


def test_the_wire_client_notices_a_hang_up(wire_client):
    ours, theirs = socket.socketpair()
    with theirs, pytest.raises(ConnectionError, match="hung up"):
        theirs.shutdown(socket.SHUT_WR)
        wire_client.run(ours, "dc", noise((2, 8)))


# ---- C#, under Mono ----


@pytest.fixture(scope="module")
def csharp(tmp_path_factory, daemon):
    folder = tmp_path_factory.mktemp("csharp")
    program, file = folder / "Rowpipe.exe", folder / "rows.f32"
    execute(need("mcs"), "-warnaserror", f"-out:{program}", EXAMPLES / "Rowpipe.cs")

    def run(chain, rows, address=daemon.address):
        rows.tofile(file)
        command = need("mono"), program, chain, file, rows.shape[1], address
        return execute(*command, check=False, LD_LIBRARY_PATH=str(BUILD), LC_ALL="de_DE.UTF-8")  # decimal commas

    return run


@pytest.mark.large
@pytest.mark.parametrize(
    ("chain", "header"),
    [(BAND_JOB, "delay,error,phase,freq,amplitude,rms\n"), ("std", ""), ("rfft | abs | total mean", "")],
)
def test_csharp_prints_the_result(csharp, chain, header):
    rows = fringes(500, 128)
    done, expected = csharp(chain, rows), Expected(chain, rows)
    assert (done.returncode, done.stderr) == (0, "") and done.stdout.startswith(header)
    expected.check(np.loadtxt(io.StringIO(done.stdout.removeprefix(header)), np.float32, delimiter=","))


@pytest.mark.large
def test_csharp_throws_the_librarys_errors(csharp, runtime_dir):
    rows = noise((2, 8))
    for done, message in [
        (csharp("dc | rftt", rows), 'step 2: no operation "rftt"; did you mean "rfft"?'),
        (csharp("rfft", rows), "the result is complex"),
        (csharp("dc", rows, f"unix:{runtime_dir}/none"), f"{runtime_dir}/none"),
    ]:
        assert (done.returncode, done.stdout) == (1, "") and message in done.stderr


# ---- MATLAB, under Octave ----

ARRAYS = {
    "rows": fringes(128, 128),  # square, so that only a result's orientation tells which dimension it came from
    "frames": fringes(60, 128, "u1").reshape(6, 10, 128),
    "dark": noise((6, 10)),
    "gain": noise((1, 128)),
    "waves": noise((16, 5, 3), "c16"),
    "counts": noise((7, 4), "i2"),
    "mask": noise((7, 4), "?"),
    "none": noise((0, 4)),
}

# A name, and then the chain, the array, the dimension, the operands, and the size that MATLAB should show.
CALLS = {
    "across": ("mean", "rows", 2, [], (128, 1)),
    "down": ("mean", "rows", 1, [], (1, 128)),
    "total_across": ("total", "rows", 2, [], (1, 128)),
    "total_down": ("total", "rows", 1, [], (128, 1)),
    "height": (f"sub @dark | {BAND_JOB} | pick delay", "frames", 3, ["dark"], (6, 10)),
    "scaled": ("sub @dark | mul @gain", "frames", 3, ["gain", "dark"], (6, 10, 128)),
    "complex": ("fft", "waves", 1, [], (16, 5, 3)),
    "middle": ("sum", "waves", 2, [], (16, 1, 3)),
    "integer": ("dc", "counts", 1, [], (7, 4)),
    "logical": ("sum", "mask", 2, [], (7, 1)),
    "empty": ("rfft | abs", "none", 2, [], (0, 3)),
    "planes": ("sub @dark | slice 1:,2:", "frames", [1, 2], ["dark"], (5, 8, 128)),
    "planes_apart": ("fft2", "waves", [3, 1], [], (16, 5, 3)),
    "means_of_planes": ("mean | mean", "frames", [1, 2], [], (1, 1, 128)),
    "rows_of_planes": ("mean", "frames", [3, 2], [], (6, 128)),
    "total_of_planes": ("total", "frames", [2, 1], [], (10, 6)),
    "windows": ("frames 4 hop=2", "waves", 1, [], (7, 4, 5, 3)),
}

HOSTILE = """x';touch "$TMPDIR/escaped";'$(touch "$TMPDIR/escaped")%s\\n"""

# A name, and then the arguments, the error's identifier, and part of its message.
MISTAKES = {
    "typo": ("'dc | rftt', rows, 2", "rowpipe:invalid", 'step 2: no operation "rftt"; did you mean "rfft"?'),
    "quoted": ("hostile, rows, 2", "rowpipe:invalid", "no operation \"x';touch"),
    "quoted_flag": ("'dc', rows, 2, 'precision', hostile", "rowpipe:invalid", HOSTILE),
    "dash": ("'--help', rows, 2", "rowpipe:invalid", 'no operation "--help"'),
    "text": ("'sub @a', rows, 2, '@a', 'text'", "rowpipe:invalid", "@a must be a full numeric"),
    "unpaired": ("'dc', rows, 2, 'precision'", "rowpipe:invalid", "pairs"),
    "dimension": ("'dc', rows, 0", "Octave:expected-greater-equal", "DIM"),
    "no_daemon": ("'dc', rows, 2, 'connect', nowhere", "rowpipe:unavailable", "/nowhere"),
}

SCRIPT = f"""
fit = rowpipe('{BAND_JOB}', rows, 2);
repeated = rowpipe('linfit | pick rms,slope,rms', counts, 2);
[spectra, frequencies] = rowpipe('coords step=0.5 | rfft', counts, 2, 'precision', 'f64');
[~, across, down] = rowpipe('coords step=2,3', counts, [2 1]);
"""


@pytest.fixture(scope="module")
def octave(daemon, tmp_path_factory):
    """Octave's variables after all the calls, which share one start of it, and what they left in TMPDIR."""
    folder = tmp_path_factory.mktemp("octave")
    scratch = folder / "it's a $folder"
    scratch.mkdir()
    lines = [f"addpath('{EXAMPLES}'); cd('{folder}'); load('before.mat'); mask = logical(mask);", SCRIPT]
    for name, (chain, array, dim, operands, _) in CALLS.items():
        pairs = "".join(f", '@{operand}', {operand}" for operand in operands)
        lines.append(f"call_{name} = rowpipe('{chain}', {array}, {dim}{pairs});")
    for name, (arguments, *_) in MISTAKES.items():
        lines.append(f"try, rowpipe({arguments}); catch e, mistake_{name} = [e.identifier ' ' e.message]; end")
    lines.append("clear e; save('-v6', 'after.mat');")

    with short_folder() as runtime_dir:
        scipy.io.savemat(folder / "before.mat", ARRAYS | {"hostile": HOSTILE, "nowhere": f"unix:{runtime_dir}/nowhere"})
        variables = {"PATH": f"{BUILD}:{os.environ['PATH']}", "ROWPIPE_ADDRESS": daemon.address, "TMPDIR": str(scratch)}
        execute(need("octave-cli"), "--norc", "--no-history", "--eval", "\n".join(lines), **variables)
    return scipy.io.loadmat(folder / "after.mat") | {"left": list(scratch.iterdir())}


@pytest.mark.large
@pytest.mark.parametrize("name", CALLS)
def test_matlab_gives_the_result_in_matlabs_shape(octave, name):
    chain, array, dim, operands, size = CALLS[name]
    axis = tuple(each - 1 for each in dim) if isinstance(dim, list) else dim - 1
    expected = Expected(chain, ARRAYS[array], axis, **{operand: ARRAYS[operand] for operand in operands})
    assert octave[f"call_{name}"].shape == size
    expected.check(octave[f"call_{name}"].reshape(expected.shape))


@pytest.mark.large
def test_matlab_has_column_names_coordinates_and_flags(octave):
    fit = octave["fit"][0, 0]
    assert fit.dtype.names == ("delay", "error", "phase", "freq", "amplitude", "rms")
    Expected(BAND_JOB, ARRAYS["rows"]).check(np.hstack(list(fit)))
    Expected("linfit | pick rms,slope", ARRAYS["counts"]).check(np.hstack(list(octave["repeated"][0, 0])))
    Expected("rfft", ARRAYS["counts"], precision="f64").check(octave["spectra"])
    assert octave["frequencies"].tolist() == [[0, 0.5, 1]]
    assert (octave["down"].tolist(), octave["across"].tolist()) == ([[0, 2, 4, 6]], [[0, 3, 6, 9, 12, 15, 18]])


@pytest.mark.large
@pytest.mark.parametrize("name", MISTAKES)
def test_matlab_raises_errors(octave, name):
    _, identifier, message = MISTAKES[name]
    (raised,) = octave[f"mistake_{name}"]
    assert raised.startswith(f"{identifier} ") and message in raised


@pytest.mark.large
def test_matlab_leaves_no_file_and_lets_no_text_reach_the_shell(octave):
    assert octave["left"] == []
