"""`--coords` takes a row's coordinates from its file."""

import gzip
import json
import shutil

import h5py
import numpy as np
import pytest
import scipy.io
from scipy.io import wavfile

from support.files import COPY
from support.programs import ROOT

RELEASED = ROOT / "tests/system/release/v0_1_0/recorded"


@pytest.fixture
def save(command, tmp_path):
    def save(name, coords, shape=(3, 50), axis=-1):
        np.save(tmp_path / "in.npy", np.ones(shape))
        command("run", f"coords {coords}", "in.npy", "--axis", axis, "-o", name)

    return save


def record_tone(path, rate):
    wavfile.write(path, rate, np.sin(2 * np.pi * 1000 * np.arange(rate // 10) / rate).astype("f4"))


def test_each_recording_has_its_own_rate(command, tmp_path):
    record_tone(tmp_path / "a.wav", 44100)
    record_tone(tmp_path / "b.wav", 8000)
    done = command("run", "rfft | abs | peak | pick position", "a.wav", "b.wav", "--coords", "--json")
    reports = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(each["values"], each["notes"]) for each in reports] == [([pytest.approx(1000)], [])] * 2


@pytest.mark.parametrize("name", ["a.mat", "a.h5"])
@pytest.mark.parametrize(("start", "step"), [(0, 1 / 3), (-2.5, -1e-9), (1e6, 0.1)])
def test_our_own_files_give_their_coordinates_back(save, report, name, start, step):
    save(name, f"start={start!r} step={step!r}", (50, 3), axis=0)
    found = report(COPY, name, "--axis", 0, "--coords")
    assert found["notes"] == [] and found["start"] == start
    assert found["start"] + 49 * found["step"] == pytest.approx(start + 49 * step, rel=1e-15, abs=0)
    assert report(COPY, name, "--axis", 0)["step"] == 1


@pytest.mark.parametrize("name", ["spectra.mat", "spectra.h5"])
def test_so_do_those_of_the_first_release(report, tmp_path, name):
    with h5py.File(RELEASED / "spectra.h5") as file:
        stored = dict(file["result"].attrs)
    shutil.copy(RELEASED / name, tmp_path)
    found = report(COPY, name, "--axis", stored["axis"], "--coords")
    assert stored["step"] != 1 and [found["start"], found["step"]] == pytest.approx([stored["start"], stored["step"]])


def test_so_does_the_version_of_matlab_that_a_large_result_gets(report, tmp_path):
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        for name, values in {"result": np.ones((50, 3)), "coordinates": 1 + np.arange(50.0)[:, None] / 4}.items():
            file.create_dataset(name, data=values).attrs["MATLAB_class"] = np.bytes_("double")
    with open(tmp_path / "a.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file, Created by: rowpipe".ljust(124) + b"\0\2IM")
    found = report(COPY, "a.mat", "--coords")
    assert (found["start"], found["step"]) == (1, 0.25)


def test_a_gzipped_file_on_standard_input_has_them_too(save, command, tmp_path):
    save("a.mat", "step=0.25")
    done = command("run", COPY, "-", "--coords", "--json", input=gzip.compress((tmp_path / "a.mat").read_bytes()))
    assert json.loads(done.stdout)["step"] == 0.25


def test_where_there_are_none_to_take_a_note_says_so(save, report, tmp_path):
    save("a.h5", "step=2")
    scipy.io.savemat(tmp_path / "other.mat", {"result": np.ones((3, 50)), "coordinates": 2.0 * np.arange(50)})
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file.create_dataset("result", data=np.ones((3, 50))).attrs.update(axis=1, start=0, step=2)
    for name in "in.npy", "other.mat#result", "other.h5":
        found = report(COPY, name, "--coords")
        assert found["step"] == 1 and "has no coordinates" in found["notes"][0]
    found = report(COPY, "a.h5", "--coords", "--axis", 0)
    assert found["step"] == 1 and "did you mean --axis 1?" in found["notes"][0]


def test_a_square_matlab_array_cannot_say_which_axis(save, report):
    save("a.mat", "step=2", (4, 4))
    found = report(COPY, "a.mat", "--coords")
    assert found["step"] == 2 and "does not say which" in found["notes"][0]


@pytest.mark.parametrize(
    ("chain", "noted"),
    [
        ("peak", True),
        ("height", True),
        ("rfft | slice 1: | phasefit", True),
        ("band 10:20 | peak", True),
        ("coords step=5 | dc | peak", False),
        ("rfft | abs", False),
    ],
)
def test_without_the_flag_only_a_position_that_would_move_gets_a_note(report, tmp_path, chain, noted):
    record_tone(tmp_path / "a.wav", 8000)
    assert ["add --coords" in note for note in report(chain, "a.wav")["notes"]] == [True] * noted


def test_the_step_that_it_adds_is_shown(command, tmp_path):
    record_tone(tmp_path / "a.wav", 8000)
    assert " 1  coords step=1/8000 " in command("explain", "dc", "a.wav", "--coords").stdout
    refusal = command("run", "rfft | unwrap", "a.wav", "--coords", status=2).stderr
    assert "step 3 (unwrap)" in refusal and 'step 1 is "coords step=1/8000", from --coords' in refusal


@pytest.mark.parametrize(
    ("chain", "flags", "ending"),
    [
        ("filter :900", [], "(it would run on the coordinates in a.wav; add --coords)"),
        ("filter :900", ["--coords", "--axis", 0], "did you mean --axis 1?)"),
        ("filter :4000", [], '"coords step=1/48000"'),
    ],
)
def test_a_refusal_says_if_the_coordinates_would_have_helped(command, tmp_path, chain, flags, ending):
    wavfile.write(tmp_path / "a.wav", 8000, np.ones((100, 2), "f4"))
    assert command("run", chain, "a.wav", *flags, status=2).stderr.endswith(f"{ending}\n")


def test_an_input_that_has_none_does_not_stop_the_others(command, tmp_path):
    np.save(tmp_path / "a.npy", np.ones(100))
    record_tone(tmp_path / "b.wav", 8000)
    done = command("run", "filter :3000 | std", "a.npy", "b.wav", "--coords", status=2)
    assert "a.npy has no coordinates" in done.stderr and "0.707" in done.stdout
