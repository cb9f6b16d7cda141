"""A folder's frames are in the order that their names mean, or a note says that this is in doubt."""

import numpy as np
import pytest
import tifffile

from support.files import read_with_notes

SURE = [
    "z_-2 z_-1 z_0 z_1 z_2",
    "z_-10 z_-3 z_7",
    "-20 -5 3",
    "z-2 z-1 z0 z5",
    "z-3 z-1 z1 z3",
    "tilt-5 tilt+2",
    "z_0.25um z_0.5um z_0.75um z_1.0um",
    "z_0.25um z_0.5um",
    "z_1 z_1.5 z_2",
    "z_1um z_1.5um z_20um",
    "img_1_2_9 img_1_2_10",
    "z_0.25 z_0.5 z_0.75 z_1",
    "z_0,25_mm z_0,5_mm z_2_mm",
    "z_0p25um z_0p5um",
    "z_-1mm z_-0.5mm z_-0.25mm z_0.5mm",
    "z_-0.50 z_-0.25 z_0.00 z_0.25",
    "t_5e-05s t_0.0001s t_0.002s",
    "frame-1 frame-2 frame-10",
    "frame-1 Frame-02 frame-3",
    "scan.1 scan.2 scan.10",
    "scan_1.1 scan_1.2 scan_1.9 scan_1.10 scan_1.11",
    "run7-1 run7-2 run7-10",
    "v1.2.9 v1.2.10 v1.2.11",
    "2024-01-30 2024-01-31 2024-02-01 2024-02-30",
    "2024.1.9 2024.1.10 2024.2.9",
    "a_2024-01-09_12-30-00 a_2024-01-09_12-30-30 a_2024-01-09_12-31-00",
    "8.1.2024 9.1.2024 10.1.2024",
    "f1_25.5C f2_25.25C f3_25.5C",
    "z_0p25 z_0p5 z_0p75 z_1p0",
    "z_-1p5 z_-1p0 z_-0p5 z_0p0",
    "B_0p25T B_0p5T",
    "run3_5 run3_10 run3_15",
    "24-01-31 24-02-01",
    "30_01_2024 31_01_2024",
    "11-59-30 12-00-00 12-00-30",
    "cam_20240101_120000_000 cam_20240101_120000_500 cam_20240101_120001_000",
    "20240101_060000 20240101_180000 20240102_060000",
    "cam_12h00m00s cam_12h00m30s cam_12h01m00s",
    "12h00 12h30 13h00",
    "only",
]
DOUBTFUL = {
    "z_-1 z_-2 z_-3": "more than one way",
    "frame-1 frame-2 frame3": "more than one way",
    "s_1.2 s_1.15 s_1.31": "more than one way",
    "s_1.2s s_1.10s": "more than one way",
    "01-02-2024 31-01-2024": "more than one way",
    "01_02_2024 31_01_2024": "more than one way",
    "01-02-24 31-01-24": "more than one way",
    "1-2-24 31-1-24": "more than one way",
    "z_0,5 z_0,25": "more than one way",
    "z0p5 z0p25": "more than one way",
    "z_0_5um z_0_25um z_0_75um": "more than one way",
    "z_-1_0um z_-1_5um z_-0_5um z_0_0um": "more than one way",
    "z_.5 z_.25 z_.75": "more than one way",
    "z-0.5um z-1.0um z-1.5um": "more than one way",
    "z-1um z-2um": "more than one way",
    "t1p1 t1p2 t2p1": "vary in two places",
    "120000_001 120000_002 120001_001": "vary in two places",
    "dark flat proj_000 proj_001 proj_002": "more than one pattern, as flat.tif and proj_000.tif do; all 5 files",
    "dark z_-2 z_-1 z_0": "more than one pattern",
    "z1 z2 z2_copy z3": "more than one pattern",
    "s_Ch1_001 s_Ch1_002 s_Ch2_001 s_Ch2_002": "vary in two places",
    "t1_c1 t1_c2 t2_c1": "t2_c1.tif follows t1_c2.tif",
    "c1_z-1 c1_z0 c1_z1 c2_z-1 c2_z0": "vary in two places",
}


def notes_on(run, tmp_path, names):
    """Checks that the frames are in the order of `names`."""
    (tmp_path / "scan").mkdir()
    for index, name in enumerate(names.split()):
        tifffile.imwrite(tmp_path / f"scan/{name}.tif", np.full((2, 3), index, "u2"))
    stack, notes = read_with_notes(run, tmp_path, "scan")
    assert [names.split()[int(index)] for index in stack[:, 0, 0]] == names.split()
    return notes


@pytest.mark.parametrize("names", SURE)
def test_a_sure_order_gets_no_note(run, tmp_path, names):
    assert notes_on(run, tmp_path, names) == []


@pytest.mark.parametrize(("names", "words"), DOUBTFUL.items(), ids=DOUBTFUL)
def test_a_doubtful_order_gets_a_note(run, tmp_path, names, words):
    (note,) = notes_on(run, tmp_path, names)
    assert words in note
