"""Text that holds more than one plain table: padding, a footer, several tables, and columns to leave out."""

import json

import numpy as np
import pytest

from support.files import assert_same, read_with_notes

FIRST, SECOND = np.array([[400, 1.5], [401, 2.5]]), np.array([[402, 3.5], [403, 4.5]])
BOTH = np.concatenate([FIRST, SECOND])


def names(rowpipe, path):
    return [entry["name"] for entry in json.loads(rowpipe("info", path, "--json").stdout)["arrays"]]


def test_zeros_may_pad_a_header(files):
    files.assert_reads("-", FIRST, input=b"Device: A1\0\0\0\0\r\nWave\0\0;Counts\r\n400;1.5\r\n401;2.5\r\n")


@pytest.mark.parametrize(
    ("text", "line"), [(b"x,y\n1,2\n3,\0\0\0\n5,6\n", 3), (b"x,y\n\0\0\0\n3,4\n5,6\n", 2), (b"x,y\n1,\0\n5,6\n", 2)]
)
def test_zeros_in_place_of_numbers_are_damage(files, tmp_path, text, line):
    (tmp_path / "in").write_bytes(text)
    files.assert_refuses("in", f"line {line} has a zero byte")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_text_after_a_table_is_left_out_with_a_note(run, tmp_path, newline):
    text = "TITLE\tdemo\nXYDATA\n400\t1.5\n401\t2.5\n\n[Comments]\nSample name\tdemo\nAccumulation\t4\n"
    (tmp_path / "in").write_text(text, newline=newline)
    table, notes = read_with_notes(run, tmp_path, "in")
    assert_same(table, FIRST)
    assert notes == ["note: in: the table ends at line 4, and the text from line 6 on is left out"]


@pytest.mark.parametrize("text", ["1,2\n3,4\n5,6x\n", "1,2,3\n4,5,6\n7,8\n", "1\n2\nl\n", "1,2\n3,4\nO.5,6\n7,8\n"])
def test_a_damaged_row_ends_no_table(rowpipe, tmp_path, text):
    (tmp_path / "in").write_text(text)
    assert rowpipe("info", tmp_path / "in").returncode == 2


def test_segments_are_tables_of_their_own(rowpipe, files, tmp_path):
    header = "\t\nChannels\t1\t\nSamples\t2\t\n***End_of_Header***\t\t\nX_Value\tVolts\n"
    text = f"LabVIEW Measurement\t\n{header}400\t1.5\n401\t2.5\n{header}402\t3.5\n403\t4.5\n"
    (tmp_path / "in").write_text(text)
    assert names(rowpipe, tmp_path / "in") == ["table1", "table2", "joined"]
    files.assert_reads("in#table1", FIRST)
    files.assert_reads("/dev/stdin#table2", SECOND, input=text.encode())
    files.assert_reads("in#joined", BOTH)
    files.assert_reads("in#table2[:, 1]", SECOND[:, 1])
    files.assert_refuses("in", "2 tables, from #table1")
    files.assert_refuses("in#table3", "table2: f64 (2, 2)")


@pytest.mark.parametrize("gap", ["##END=\n##TITLE= dark\n", "\n\n"])
def test_blocks_are_still_joined_with_no_name(rowpipe, run, files, tmp_path, gap):
    (tmp_path / "in").write_text(f"400, 1.5\n401, 2.5\n{gap}402, 3.5\n403, 4.5\n")
    table, notes = read_with_notes(run, tmp_path, "in")
    assert_same(table, BOTH)
    assert ["#table1" in note for note in notes] == ([True] if "#" in gap else [])
    assert names(rowpipe, tmp_path / "in") == [None, "table1", "table2"]
    files.assert_reads("in#table2", SECOND)


def test_a_stray_empty_row_does_not_renumber_the_tables(files, tmp_path):
    (tmp_path / "in").write_text("x,y\n400,1.5\n401,2.5\n\n402,3.5\n403,4.5\nx,y\n402,3.5\n403,4.5\nx,y\n1,2\n")
    files.assert_reads("in#table1", BOTH)
    files.assert_reads("in#table2", SECOND)


@pytest.mark.parametrize(("row", "cause"), [("3,4x", "line 3, column 2"), ("3,4,5", "ragged: line 3")])
def test_a_name_does_not_hide_a_damaged_row(files, tmp_path, row, cause):
    (tmp_path / "in").write_text(f"x,y\n1,2\n{row}\n\nx,y\n5,6\n")
    files.assert_refuses("in#table1", cause)


def test_each_table_has_its_own_header_and_width(rowpipe, files, tmp_path):
    (tmp_path / "in").write_text(",x,y\n0,400,1.5\n1,401,2.5\n\na,b,c,d\n1.5,2,3,4\n5,6,7,8\n")
    assert names(rowpipe, tmp_path / "in") == ["table1", "table2"]
    files.assert_reads("in#table1", FIRST)
    files.assert_reads("in#table2", np.array([[1.5, 2, 3, 4], [5, 6, 7, 8]]))


@pytest.mark.parametrize(("mark", "separator"), [(",", ","), ("  ", "space")])
@pytest.mark.parametrize(("columns", "kept"), [("1,3", [0, 2]), ("3-4,6-", [2, 3, 5, 6]), ("1, 3, 4,7", [0, 2, 3, 6])])
def test_a_list_of_columns(files, mark, separator, columns, kept):
    table = np.arange(21).reshape(3, 7) * 7 % 11 + 0.5
    rows = [list("abcdefg"), *(["text" if at in {1, 4} else str(x) for at, x in enumerate(row)] for row in table)]
    text = "".join(mark.join(row) + "\n" for row in rows)
    files.assert_reads("-", table[:, kept], "--separator", separator, "--columns", columns, input=text.encode())
    files.assert_reads("-", table[:, kept], "--columns", columns, input=text.encode())


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (b"Jan 5 2024,1.5\nJan 6 2024,2.5\n", "2"),
        (b"2024-01-05 12:00\t1.5\t2.5\n2024-01-06 12:00\t3.5\t4.5\n", "3"),
        (b"Gain 5\nDelay 6\nBias 7\na,1.5\nb,2.5\n", "2"),
        (b"1,5;2,5\n3,5;4,5\n", "1"),
    ],
)
def test_columns_that_two_separators_would_fit(files, text, columns):
    done = files.run("abs", "-", "--columns", columns, input=text)
    assert done.returncode == 2 and b"needs --separator" in done.stderr


@pytest.mark.parametrize(
    ("columns", "cause"),
    [("3,1", "rising order"), ("1-,3", "rising order"), ("1,,3", "range"), ("1,5", "no column 5"), ("1,4", "column 4")],
)
def test_a_bad_list_of_columns(files, columns, cause):
    done = files.run("abs", "-", "--separator", ",", "--columns", columns, input=b"1,a,2,3\n4,b,5,x\n")
    assert done.returncode == 2 and cause in done.stderr.decode()


@pytest.mark.parametrize(("flag", "left"), [("--lines", "lines"), ("--skip-lines", "lines"), ("--columns", "columns")])
def test_flags_that_choose_part_of_a_table_get_a_note_for_other_formats(run, tmp_path, flag, left):
    np.save(tmp_path / "in.npy", BOTH)
    done = run("abs", "in.npy", flag, "2", "-o", "out.npy")
    assert f"note: in.npy is not text, so no {left} are left out" in done.stderr
    assert_same(np.load(tmp_path / "out.npy"), BOTH)


def test_text_below_may_be_narrower_than_the_chosen_columns(run, files, tmp_path):
    (tmp_path / "in").write_text("400,9,1.5\n401,9,2.5\n\nEnd of the scan\n")
    done = run("abs", "in", "--columns", "2-3", "-o", "out.npy")
    assert "the text from line 4 on is left out" in done.stderr
    assert_same(np.load(tmp_path / "out.npy"), np.array([[9, 1.5], [9, 2.5]]))
    for cut_off in [b"a,9,1.5\nb,9,2.5\nc\n", b"400,9,1.5\n401,9,2.5\n402\n"]:
        done = files.run("abs", "-", "--columns", "2-3", input=cut_off)
        assert done.returncode == 2 and b"line 3 has no column 3" in done.stderr


LONG = np.random.default_rng(1).integers(1, 4000, (40_000, 3)) / 8


def long_table(tmp_path, changes, newline="\n"):
    """It is read in about a dozen blocks. The changes replace lines, which count from 1."""
    lines = [changes.get(number, ";".join(map(str, row))) for number, row in enumerate(LONG.tolist(), 1)]
    (tmp_path / "in").write_text("\n".join(lines), newline=newline)


@pytest.mark.engine
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_long_table(files, tmp_path, newline):
    long_table(tmp_path, {}, newline)
    files.assert_reads("in", LONG)
    files.assert_reads("in", LONG[4:30_000, 1:], "--lines", "5-30000", "--separator", ";", "--columns", "2-")


@pytest.mark.parametrize(
    ("line", "row"), [("1;;2", [1, np.nan, 2]), ("1;2;3;", [1, 2, 3]), ("1;2+3i;4", [1, 2 + 3j, 4]), ("", None)]
)
def test_an_odd_line_deep_in_a_long_table(files, tmp_path, line, row):
    long_table(tmp_path, {15_001: line, 30_001: line})
    parts = LONG[:15_000], LONG[15_001:30_000], LONG[30_001:]
    between = np.reshape(row or [], (-1, 3))
    files.assert_reads("in", np.concatenate([parts[0], between, parts[1], between, parts[2]]))


@pytest.mark.parametrize(
    ("line", "cause"), [("1;2x;3", "line 20000, column 2"), ("1;2", "ragged: line 20000"), ("1;2,500;3", "line 20000")]
)
def test_the_first_fault_of_a_long_table_is_named(files, tmp_path, line, cause):
    long_table(tmp_path, {20_000: line, 35_000: line})
    files.assert_refuses("in", cause)
