"""What the build makes of the CUDA Toolkits and cards that machines have, each played by a script."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from support.programs import BUILD, ROOT, TIMEOUT_S, environment

pytestmark = [
    pytest.mark.large,
    pytest.mark.skipif(not (BUILD / "build.ninja").exists(), reason="a bundle cannot be built"),
]

KNOWN = {"11.5": "35 70 75 80 86", "11.8": "35 70 75 80 86 89 90", "13.0": "75 80 86 89 90 100 110 103 120 121"}

# As Debian's does, it names neither its TOP nor its headers.
NVCC = """#!/bin/sh
for wanted in $(echo "$*" | grep -o 'compute_[0-9]*' | cut -d _ -f 2); do
    echo {known} | grep -qw $wanted || {{ echo "nvcc fatal: Unsupported gpu architecture $wanted" >&2; exit 1; }}
done
case $1 in
--version) echo "Cuda compilation tools, release {release}, V{release}.89" ;;
--list-gpu-code) printf 'sm_%s\\n' {known} ;;
--dryrun) echo '#$ LIBRARIES=  -L{folder}/stubs -L{folder}' >&2 ;;
*) test -z "{complaint}" || {{ echo "{complaint}" >&2; exit 1; }} ;;
esac
"""


@pytest.fixture
def toolkit(tmp_path, monkeypatch):
    def install(release="11.8", cards=(), complaint=""):
        scripts = {
            "nvcc": NVCC.format(release=release, known=KNOWN[release], complaint=complaint, folder=tmp_path),
            "nvidia-smi": "#!/bin/sh\n" + "".join(f"echo {card}\n" for card in cards),
        }
        for name, text in scripts.items():
            (tmp_path / name).write_text(text)
            (tmp_path / name).chmod(0o755)
        (tmp_path / "libcudart_static.a").write_text("!<arch>\n")
        shutil.copy(BUILD / "stand-in-driver.so", tmp_path / "libcufft.so")
        monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    return install


def run(*command):
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(command, **output, timeout=TIMEOUT_S, env=environment())


def survey(wishes):
    return run(sys.executable, ROOT / "kernels/cuda/toolkit.py", "nvcc", wishes)


def configure(folder, *options):
    return run("meson", "setup", folder / "build", ROOT, "-Dinstruction_sets=baseline", *options)


def targets(folder):
    return {target["name"] for target in json.loads((folder / "build/meson-info/intro-targets.json").read_text())}


@pytest.mark.parametrize(
    ("release", "cards", "wishes", "chosen"),
    [
        ("13.0", [], "native", "75 90"),
        ("13.0", ["No devices were found"], "native", "75 90"),
        ("13.0", ["12.0", "8.6", "8.6"], "native", "86 120"),
        ("11.8", ["12.0"], "native", "90"),
        ("13.0", ["6.1", "8.0"], "native", "80"),
        ("13.0", ["6.1"], "native", "75 90"),
        ("13.0", ["8.6"], "common", "75 80 86 89 90 100 120"),
        ("11.8", [], "common", "75 80 86 89 90"),
        ("13.0", ["8.6"], "75,80,90,120", "75 80 90 120"),
        ("13.0", ["8.6"], "native,90", "86 90"),
    ],
)
def test_the_architectures_follow_the_cards_and_what_the_toolkit_knows(toolkit, release, cards, wishes, chosen):
    toolkit(release, cards)
    assert re.findall(r"architecture\t(.*)", survey(wishes).stdout) == chosen.split()


@pytest.mark.parametrize(
    ("wishes", "complaint", "reason"),
    [
        ("native", "error: unsupported GNU version!", "unsupported GNU version"),
        ("native", "fatal error: cufft.h: No such file or directory", "cufft.h"),
        ("120,75", "", "Unsupported gpu architecture 120"),
    ],
)
def test_a_toolkit_that_cannot_build_the_device_is_refused_in_its_own_words(toolkit, wishes, complaint, reason):
    toolkit(complaint=complaint)
    done = survey(wishes)
    assert done.returncode == 1
    assert reason in done.stdout


def test_a_distributions_toolkit_builds_for_the_card(toolkit, tmp_path):
    toolkit(cards=["8.6"])
    done = configure(tmp_path)
    assert done.returncode == 0, done.stdout
    assert "rowpipe-cuda" in targets(tmp_path)
    rules = (tmp_path / "build/build.ninja").read_text()
    assert set(re.findall(r"sm_\d+", rules)) == {"sm_86"}
    assert f"{tmp_path}/libcufft.so" in rules
    assert f"{tmp_path}/stubs" not in rules


def test_an_old_toolkit_gives_a_build_for_the_cpu_unless_cuda_was_asked_for(toolkit, tmp_path):
    toolkit("11.5")
    reason = "CUDA 11.5, and the GPU needs 11.8 or later"
    done = configure(tmp_path)
    assert done.returncode == 0, done.stdout
    assert reason in done.stdout
    assert targets(tmp_path) & {"rowpiped", "rowpipe-cuda"} == {"rowpiped"}

    done = configure(tmp_path, "--reconfigure", "-Dcuda=enabled")
    assert done.returncode != 0
    assert re.search(f"ERROR.*{reason}", done.stdout)
