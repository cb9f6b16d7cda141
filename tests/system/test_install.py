"""What `meson install` leaves works by itself, outside the build folder."""

import re
import subprocess

import pytest

from support.programs import BUILD, PATIENCE_S, ROOT, environment

pytestmark = [
    pytest.mark.large,  # a program built with pkg-config alone cannot load a sanitized library
    pytest.mark.skipif(not (BUILD / "build.ninja").exists(), reason="a bundle cannot be installed"),
]


def output_of(*command, **variables):
    return subprocess.check_output(command, text=True, timeout=PATIENCE_S, env=environment(**variables))


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    root = tmp_path_factory.mktemp("installed")
    output_of("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", root)
    return root


def only(root, pattern):
    (path,) = root.rglob(pattern)
    return path


def test_the_command_finds_the_daemon_and_runs_the_main_job(installed, runtime_dir, tmp_path):
    rowpipe, fringes = only(installed, "bin/rowpipe"), tmp_path / "fringes.npy"
    output_of(rowpipe, "gen", "fringes", "--shape", "1000x128", "-o", fringes)
    assert "slope" in output_of(rowpipe, "run", "line", fringes, XDG_RUNTIME_DIR=runtime_dir, PATH="")


def test_the_example_builds_with_pkg_config_alone(installed, daemon, tmp_path):
    where = {"PKG_CONFIG_LIBDIR": str(only(installed, "rowpipe.pc").parent), "PKG_CONFIG_SYSROOT_DIR": str(installed)}
    flags = output_of("pkg-config", "--cflags", "--libs", "rowpipe", **where).split()
    output_of("cc", ROOT / "examples/band.c", *flags, "-lm", "-o", tmp_path / "band")
    libraries = str(only(installed, "librowpipe.so.0").parent)
    printed = output_of(tmp_path / "band", daemon.address, LD_LIBRARY_PATH=libraries)
    assert float(re.search(r"error of (\S+) samples", printed)[1]) < 1e-3


def test_the_unit_names_the_installed_daemon_and_nothing_of_the_tests_comes_along(installed):
    program = re.search(r"(?m)^ExecStart=/(\S+)", only(installed, "rowpiped.service").read_text())[1]
    beside_it = {path.name for path in (installed / program).resolve().parent.iterdir()}
    assert beside_it == {"rowpiped"} | {path.name for path in BUILD.glob("rowpipe-cuda.so")}
    assert {path.name for path in (installed / program).parent.iterdir()} == {"rowpipe", "rowpiped"}
    assert only(installed, "rowpipe.proto").read_text() == (ROOT / "proto/rowpipe.proto").read_text()


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("", "--help --version run explain ops gen status load"),
        ("ex", "explain"),
        ("gen ", "noise zeros grid fringes"),
        ("gen noise --s", "--shape --seed"),
        ("run dc in.npy --o", "--output"),
        ("run dc ", ""),
        ("nonsense --", ""),
    ],
)
def test_bash_completes_commands_and_flags(installed, line, offered):
    script = """source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                _rowpipe "$1" "${COMP_WORDS[-1]}"; echo "${COMPREPLY[*]}" """
    words = [only(installed, "bin/rowpipe"), *line.split(" ")]
    assert output_of("bash", "-c", script, "-", only(installed, "completions/rowpipe"), *words) == offered + "\n"
