"""What `meson install` leaves works by itself, outside the build folder."""

import re
import shutil
import subprocess

import pytest

from support.programs import BUILD, ROOT, TIMEOUT_S, environment

pytestmark = [
    pytest.mark.large,  # a program built with pkg-config alone cannot load a sanitized library
    pytest.mark.skipif(not (BUILD / "build.ninja").exists(), reason="a bundle cannot be installed"),
]


def output_of(*command, **variables):
    return subprocess.check_output(command, text=True, timeout=TIMEOUT_S, env=environment(**variables))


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
    assert beside_it == {"rowpiped"} | {
        name for name in ("rowpipe-cuda.so", "rowpipe-nvrtc") if (BUILD / name).exists()
    }
    assert {path.name for path in (installed / program).parent.iterdir()} == {"rowpipe", "rowpiped"}
    assert only(installed, "rowpipe.proto").read_text() == (ROOT / "proto/rowpipe.proto").read_text()
    assert only(installed, "openapi.yaml").parent == only(installed, "rowpipe.proto").parent


def test_the_library_has_a_soname_and_exports_what_its_header_declares(installed):
    library, header = only(installed, "librowpipe.so"), only(installed, "rowpipe.h").read_text()
    assert "soname: [librowpipe.so.0]" in output_of("readelf", "--dynamic", library, LC_ALL="C")
    declared = re.findall(r"\b(rowpipe_\w+)\(", re.sub(r"(?s)/\*.*?\*/", "", header))
    assert set(output_of("nm", "--dynamic", "--defined-only", "--just-symbols", library).split()) == set(declared)


def manual(installed, page):
    """As a terminal shows it, on one line."""
    if not (BUILD / "packaging" / page).exists() or not shutil.which("groff"):
        pytest.skip("manual pages need lowdown and groff")
    command = ["groff", "-k", "-man", "-Tutf8", "-P-cbou", "-wmac", only(installed, page)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=TIMEOUT_S)
    assert not done.stderr
    assert not re.search(r"`|\*\*|\|---|\]\(", done.stdout), "Markdown shows through"
    return " ".join(done.stdout.split())


def test_the_manual_has_every_command_and_flag(installed):
    rowpipe, page = only(installed, "bin/rowpipe"), manual(installed, "rowpipe.1")
    commands = re.findall(r"(?m)^  (\w+)  ", output_of(rowpipe, "--help"))
    assert "run" in commands
    for command in commands:
        assert " ".join(output_of(rowpipe, command, "--help").split()) in page
    assert " ".join(output_of(only(installed, "bin/rowpiped"), "--help").split()) in manual(installed, "rowpiped.8")


def test_the_manual_has_every_setting_and_keeps_chains_whole(installed):
    settings = re.findall(r"(?m)^;(.*)", (ROOT / "config/rowpiped.ini").read_text())
    page = manual(installed, "rowpiped.ini.5")
    assert [setting for setting in settings if setting not in page] == []
    assert "window hann|hamming|blackman|tukey [alpha=0.5] Takes: either" in manual(installed, "rowpipe-chains.7")
    assert "rowpipe run '" in manual(installed, "rowpipe-cookbook.7")
    assert "rowpipe run ct scan.h5" in manual(installed, "rowpipe-tomography.7")


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("", "--help --version run info explain ops gen status load"),
        ("ex", "explain"),
        ("gen ", "noise zeros grid fringes projections"),
        ("gen noise --s", "--shape --seed --second-burst --sod --sdd"),
        ("run dc in.npy --ou", "--output --out-dtype"),
        ("explain dc in.npy --lim", "--limits --limit"),
        ("explain dc in.npy --ro", "--row"),
        ("run dc ", ""),
        ("nonsense --", ""),
    ],
)
def test_bash_completes_commands_and_flags(installed, line, offered):
    script = """source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                _rowpipe "$1" "${COMP_WORDS[-1]}"; echo "${COMPREPLY[*]}" """
    words = [only(installed, "bin/rowpipe"), *line.split(" ")]
    assert output_of("bash", "-c", script, "-", only(installed, "completions/rowpipe"), *words) == offered + "\n"


def test_enabling_the_service_opens_no_port():
    """Only the Unix socket can be kept to the group."""
    lines = (ROOT / "config/rowpiped.service.in").read_text().splitlines()
    named = {word for line in lines if not line.startswith("#") for word in re.findall(r"[\w-]+\.socket", line)}
    assert named == {"rowpiped.socket"}
