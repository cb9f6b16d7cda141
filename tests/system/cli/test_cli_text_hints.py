"""No line of a text table is lost or taken for a row in silence, and the flags that a refusal gives lose no numbers."""

import json
import re
import shlex
from collections import defaultdict

import numpy as np
import pytest

from support.files import COPY

NAN = np.nan
CHOICE = re.compile(r"(?:--separator \S+ --columns \S+ )?--(?:skip-)?lines [\d-]+")


@pytest.fixture
def attempt(run, tmp_path):
    """Gives the array and the notes, or else None and the refusal."""

    def attempt(text, flags=""):
        (tmp_path / "input").write_text(text)
        done = run(COPY, "input", "-o", "out.npy", "--json", *shlex.split(flags))
        assert done.returncode in {0, 2}, done.stderr
        if done.returncode:
            return None, done.stderr
        return np.load(tmp_path / "out.npy"), " ".join(json.loads(done.stdout).get("notes", []))

    return attempt


SEGMENT = "\t\nChannels\t1\t\nSamples\t2\t\n***End_of_Header***\t\t\nX_Value\tVolts\tComment\n"
LABVIEW = "LabVIEW Measurement\t\nSeparator\tTab\n***End_of_Header***\t\n" + SEGMENT
SPECTRA = [[10, 12, 11], [20, 22, 21]]

# The text, and every choice of flags that its refusal gives, with what that reads.
CHOICES = {
    "coordinates after an empty corner": (
        "\t500.5\t501.5\t502.5\n0\t10\t12\t11\n",
        {"--skip-lines 1": [0, 10, 12, 11], "--skip-lines 0": [[NAN, 500.5, 501.5, 502.5], [0, 10, 12, 11]]},
    ),
    "falling coordinates under a title": (
        "Scan\n,9,8,7\n0,10,12,11\n",
        {"--skip-lines 2": [0, 10, 12, 11], "--skip-lines 1": [[NAN, 9, 8, 7], [0, 10, 12, 11]]},
    ),
    "coordinates above labelled rows": (
        "sample,500,501,502\na,10,12,11\nb,20,22,21\n",
        {
            "--separator , --columns 2-4 --skip-lines 1": SPECTRA,
            "--separator , --columns 2-4 --skip-lines 0": [[500, 501, 502], *SPECTRA],
        },
    ),
    "coordinates after a name": ("t,500,501\n0,10,12\n1,20,22\n", {"--skip-lines 1": [[0, 10, 12], [1, 20, 22]]}),
    "settings beside the rows": (
        "Record Length,6,,0.0,1.0,\nInterval,1e-3,,0.1,2.0,\n,,,0.2,3.0,\nSource,CH1,,0.3,4.0,\n,,,0.4,5.0,\n",
        {"--separator , --columns 4-5 --skip-lines 0": [[0, 1], [0.1, 2], [0.2, 3], [0.3, 4], [0.4, 5]]},
    ),
    "settings with colons beside the rows": (
        "Source:,CH1,0.0,1.0\nUnit:,V,0.1,2.0\n,,0.2,3.0\n",
        {"--separator , --columns 3-4 --skip-lines 0": [[0, 1], [0.1, 2], [0.2, 3]]},
    ),
    "a note beside the first row": (
        LABVIEW + "0.0\t1.5\trun one\n0.1\t2.5\n0.2\t3.5\n",
        {"--separator tab --columns 1-2 --skip-lines 8": [[0, 1.5], [0.1, 2.5], [0.2, 3.5]]},
    ),
    "two segments": (
        LABVIEW + "0.0\t1.5\n0.1\t2.5\n" + SEGMENT + "0.2\t3.5\n0.3\t4.5\n",
        {"--lines 9-10": [[0, 1.5], [0.1, 2.5]], "--skip-lines 15": [[0.2, 3.5], [0.3, 4.5]]},
    ),
    "text between the columns": (
        "1.5,ok,2,3\n2.5,bad,4,5\n",
        {
            "--separator , --columns 1-1 --skip-lines 0": [1.5, 2.5],
            "--separator , --columns 3-4 --skip-lines 0": [[2, 3], [4, 5]],
        },
    ),
    "touching numbers": (" 1.000E+00-2.500E-01\n 2.000E+00 3.500E-02\n 3.000E+00 1.500E-01\n", {}),
    "touching numbers with no sign": ("100.000200.000\n  1.000  2.000\n", {}),
    "touching whole numbers": ("   1-250\n   2  35\n", {}),
    "a number too wide for its field": ("  1.000*******\n  2.000  3.000\n", {}),
    "a typo in the first row": ("1,2.O\n3,4.5\n5,6.5\n", {}),
    "a typo in the first cell": ("O.5,2,3\n4.5,5,6\n7.5,8,9\n", {}),
    "a typo after a row with a note": ("1.5,1,moved\n2.5x,2,moved\n3.5,3\n4.5,4\n", {}),
    "a typo before the last labelled row": ("a,1.5\nb,2.5\nc,3.5x\nd,4.5\n", {}),
    "a typo among labelled rows": ("a,1,2\nb,x,4\nc,5,6\nd,7,8\n", {}),
}


@pytest.mark.parametrize(("text", "choices"), CHOICES.values(), ids=CHOICES)
def test_a_refusal_gives_the_flags_for_every_reading(attempt, text, choices):
    array, refusal = attempt(text)
    assert array is None and CHOICE.findall(refusal) == list(choices)
    for flags, expected in choices.items():
        np.testing.assert_array_equal(attempt(text, flags)[0], np.array(expected, float), strict=True)


@pytest.mark.parametrize("corner", ["", "nm"])
def test_choosing_columns_does_not_hide_a_line_of_coordinates(attempt, corner):
    text, flags = corner + ",500.5,501.5,502.5\n0,10,12,11\n1,20,22,21\n", "--separator , --columns 2-"
    array, refusal = attempt(text, flags)
    assert array is None and "--skip-lines 1 to leave it out" in refusal
    array, notes = attempt(text, flags + " --skip-lines 1")
    assert array.tolist() == SPECTRA and not notes


# The text and flags, the rows that are read, and a part of the note, if there is one.
NOTES = {
    "a name before rising numbers": ("sample,500,501,502\na,10,12,11\n", "--separator , --columns 2-4", 2, "line 1 is"),
    "an empty corner before any numbers": (",7,3,5\n0,10,12,11\n", "", 2, "line 1 is read as a row"),
    "a corner of 0": ("0\t500.5\t501.5\t502.5\n1\t10\t12\t11\n2\t20\t22\t21", "", 3, "--skip-lines 1 leaves"),
    "a corner of NaN under a title": (
        "Scan\nNaN,640,561,488\n1,10,12,11\n2,20,21,22\n",
        "",
        3,
        "--skip-lines 2 leaves",
    ),
    "a corner of 0 that is not chosen": (
        "0,5,6,7\n1,2,1,2\n",
        "--separator , --columns 2-",
        2,
        "--skip-lines 1 leaves",
    ),
    "even coordinates among the values": ("0 5 6 7\n" + "1 2 9 4\n" * 5, "", 6, "--skip-lines 1 leaves"),
    "even steps by chance": ("0 5 6 7\n1 2 9 4\n2 8 1 3\n", "", 3, None),
    "many uneven coordinates": ("0 1 2 4 5 7 8 9 12\n1 5 3 8 1 9 2 2 4\n", "", 2, "--skip-lines 1 leaves"),
    "a corner of 0 that is kept": ("0 500 501 502\n1 10 12 11\n", "--skip-lines 0", 2, None),
    "a corner of 0 under a header": ("t a b c\n0 500 501 502\n1 10 12 11\n", "", 2, None),
    "a first row in order by chance": ("0 1.2 1.5 2.9\n1 2.1 1.1 1.7\n2 1.4 2.8 2.2\n", "", 3, None),
    "rows that are all in order": ("0 1 2 3\n4 5 6 7\n8 9 10 11\n", "", 3, None),
    "coordinates after skipped lines": (
        "7\n,500,501,502\n0,10,12,11\n",
        "--skip-lines 1",
        2,
        "line 2 is read as a row",
    ),
    "blocks between comments": ("##TITLE= a\n4, 50\n5, 60\n##END=\n##TITLE= b\n6, 1\n##END=\n", "", 3, "after line 3"),
    "blocks between empty lines": ("4 50\n5 60\n\n\n4 1\n5 2\n", "", 4, "after line 2"),
    "one of those blocks": ("##TITLE= a\n4, 50\n5, 60\n##END=\n##TITLE= b\n6, 1\n##END=\n", "--lines 1-4", 2, None),
    "a stray empty line": ("4 50\n5 60\n\n6 1\n", "", 3, None),
    "double spacing": ("4 50\n\n4 60\n\n4 1\n", "", 3, None),
    "dates before rising numbers": ("2024-01-05,1,2,3\n2024-01-06,4,5,6\n", "--separator , --columns 2-", 2, None),
    "a date as a title": ("12.03.2024\n10.5 20.25\n11.5 20.25\n", "", 2, None),
    "an underlined header": (" x  y\n -- --\n 10 20\n 11 21\n", "", 2, None),
    "a date with dashes": ("2024-03-12\n10 200 300\n11 200 300\n", "", 2, None),
}


@pytest.mark.parametrize(("text", "flags", "rows", "note"), NOTES.values(), ids=NOTES)
def test_a_doubtful_reading_has_a_note_and_an_ordinary_one_has_none(attempt, text, flags, rows, note):
    array, notes = attempt(text, flags)
    assert array.ndim == 2 and len(array) == rows
    assert note in notes if note else not notes


def test_lines_are_counted_as_in_the_file(attempt):
    text = "sep=;\n# note\n1;2\n\n3;4\n5;6\n"
    for lines, expected in {"3": [1, 2], "1-5": [[1, 2], [3, 4]], "4-": [[3, 4], [5, 6]]}.items():
        assert attempt(text, f"--lines {lines}")[0].tolist() == expected
    for flags, message in [
        ("--lines 0-2", "counted from 1"),
        ("--lines 5-3", "counted from 1"),
        ("--lines 3-7", "has no line 7, but ends at line 6"),
        ("--lines 1-2", "no row of numbers"),
        ("--lines 3-5 --skip-lines 1", "either --lines or --skip-lines"),
    ]:
        array, refusal = attempt(text, flags)
        assert array is None and message in refusal


def test_a_mistyped_row_beside_settings_is_no_header(attempt):
    array, refusal = attempt("w\nLength,6,815.25\nSource:,CH1,277.25x\n,,754.25\n", "")
    assert array is None and "line 3" in refusal and "mend the file" in refusal


def test_a_setting_with_a_unit_is_a_header_with_a_note(attempt):
    array, notes = attempt("Gain,2\nRange,10V\n,1.5\n,2.5\n")
    np.testing.assert_array_equal(array, [[NAN, 1.5], [NAN, 2.5]])
    assert "the lines up to 2 are left out as a header" in notes


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("Points,2\n2024-01-05,Volts\n,1.5\n,2.5\n", [1.5, 2.5]),
        ("Gain,2,4\nWell,1A,1B\n,1.5,3\n,2.5,4\n", [[1.5, 3], [2.5, 4]]),
    ],
)
def test_a_header_under_settings_is_no_mistyped_row(attempt, text, rows):
    array, refusal = attempt(text)
    assert array is not None, refusal
    assert np.array_equal(array[:, 1:].squeeze(), rows)


def test_a_noted_column_is_a_table_beside_a_longer_one(attempt):
    _, refusal = attempt("w\n1.5\n2.5\n3.5\n4.5\nScan\nw\n5.5,moved\n6.5,moved\n7.5,moved\n")
    assert CHOICE.findall(refusal) == ["--lines 2-5", "--separator , --columns 1-1 --skip-lines 7"]


def draw_table(rng):
    """A table with text above, below, beside or amid it, and its numbers, of which no two are the same."""

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    separator, width = pick(",", ";", "\t", " "), rng.integers(1, 5)
    side = pick("none", "labels", "dates", "notes", "settings" if separator != " " else "none")
    numbers = iter(rng.permutation(1000) + 0.25)
    lines, values = [], []
    for _ in range(pick(1, 1, 2)):
        lines += pick([], [["Scan"]], [["Points", "7"], ["Gain", "2"], ["BEGIN"]], [["3"], ["DATA"]])
        lines += pick([], [list("wxyz"[:width])])
        for row in range(rng.integers(3, 7)):
            cells = [str(next(numbers)) for _ in range(width)]
            values += map(float, cells)
            left = {
                "labels": ["abcdefg"[row]],
                "dates": [f"2024-01-0{row + 1}"],
                "settings": [["Length", "6"], ["Source:", "CH1"], ["", ""]][min(row, 2)],
            }.get(side, [])
            lines.append(left + cells + (["moved"] if side == "notes" and rng.random() < 0.4 else []))
        lines += pick([], [[""], ["[Comments]"], ["Accumulation", "4"]], [["END"], ["Operator", "A"]])
    if rng.random() < 0.2:
        cells = pick(*(line for line in lines if any("." in cell for cell in line)))
        column = max(at for at, cell in enumerate(cells) if "." in cell)
        values.remove(float(cells[column]))
        cells[column] += "x"
    return "".join(separator.join(line) + "\n" for line in lines), values


def test_a_hint_never_loses_numbers(run, tmp_path):
    def read(names, flags=""):
        """In one command, since each takes long to start under a sanitizer. Gives each one's array, or its refusal."""
        done = run(COPY, *names, "-o", "out/", "--json", *shlex.split(flags))
        reports = [json.loads(line) for line in done.stdout.splitlines()]
        assert done.returncode == 0 or len(names) > 1, (tables[names[0]], done.stderr)
        assert done.returncode in {0, 2} and [report["input"] for report in reports] == names, done.stderr
        return {report["input"]: report.get("error") or np.load(tmp_path / report["output"]) for report in reports}

    rngs = [np.random.default_rng(seed) for seed in range(4)]
    tables = {f"table{seed}-{number}": draw_table(rng) for seed, rng in enumerate(rngs) for number in range(25)}
    for name, (text, _) in tables.items():
        (tmp_path / name).write_text(text)

    found, hinted = defaultdict(set), defaultdict(list)
    for name, outcome in read(list(tables)).items():
        if not isinstance(outcome, str):
            found[name].update(outcome.flat)
        elif choices := CHOICE.findall(outcome):
            for flags in choices:
                hinted[flags].append(name)
        else:
            assert "mend the file" in outcome, tables[name]
    for flags, names in hinted.items():
        for name, outcome in read(names, flags).items():
            assert not isinstance(outcome, str), (tables[name], flags, outcome)
            found[name].update(outcome.flat)

    for name, numbers in found.items():
        assert numbers >= set(tables[name][1]), tables[name]
    assert len({name for names in hinted.values() for name in names}) >= 40
