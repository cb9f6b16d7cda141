"""Text tables are read as their authors meant, or refused with the place and a fix. CSV reads back exactly."""

import csv
import gzip
import io
import shlex
from decimal import Decimal, localcontext

import numpy as np
import pytest

from support.files import COPY

NAN, INF = np.nan, np.inf
TABLE = [[0.5, -2, 1250], [1.5, 0.25, 4]]


@pytest.fixture
def read(run, tmp_path):
    def read(content, *flags):
        (tmp_path / "input").write_bytes(content.encode() if isinstance(content, str) else content)
        done = run(COPY, "input", "-o", "out.npy", *flags)
        assert done.returncode == 0, done.stderr
        return np.load(tmp_path / "out.npy")

    return read


def assert_same(result, expected):
    expected = np.asarray(expected)
    expected = expected.astype("c16" if expected.dtype.kind == "c" else "f8")
    np.testing.assert_array_equal(result, expected, strict=True)
    if expected.dtype.kind == "c":
        np.testing.assert_array_equal(result.real, expected.real)
        np.testing.assert_array_equal(result.imag, expected.imag)


READABLE = {
    "commas": ("0.5,-2,1250\n1.5,.25,+4.", TABLE),
    "Excel": ('\ufeffScan 3,,\r\n,,\r\n"Time, s","a ""b""",c\r\n0.5,-2,"1,250.0"\r\n1.5,0.25,4\r\n,,\r\n', TABLE),
    "German Excel": ("Zeit;U;I\ns;µV;1/cm\n0,5;-2;1.250,0;\n;;;\n1,5;2,5E-01;4;\n", TABLE),
    "a title in Latin-1": ("Höhe in µm\n0,5;-2;1250\n1,5;0,25;4\n".encode("latin-1"), TABLE),
    "a name with a full-width digit": ("\uff11\u56de\u76ee\n1\n2\n", [1, 2]),
    "sep=": ("sep=,\n1,5\n2,5\n", [[1, 5], [2, 5]]),
    "tabs and bare CR": ("a\tb\tc\r0,5\t-2\t1 250,0\r1,5\t0,25\t4\r\x1a", TABLE),
    "spaces and decimal commas": ("  0,5  -2 1250 \n  1,5 0,25\t4\n", TABLE),
    "a space that is not for thousands": ("400 123,5\n401 124,5\n", [[400, 123.5], [401, 124.5]]),
    "a named count with no unit": ("n,U\n,V\n0,0.5\n1,2.5\n", [[0, 0.5], [1, 2.5]]),
    "comma and space": ("0.5, \u22122, 1250\n1.5,\t0.25 , 4\n", TABLE),
    "comments": ("# 1 2 3\n% b\n0.5 -2 1.25D+03 # first\n// c\n\n1.5 0.25 4\n! 7\n", TABLE),
    "an instrument": ("Model,X-200\nPoints,2\nBEGIN\nt,2theta,V\n0.5,-2,1250\n1.5,0.25,4\nEND\n", TABLE),
    "a setting just above": ("Rate: 1000\n1 2\n3 4\n", [[1, 2], [3, 4]]),
    "quoted decimal commas": ('"0,5","-2","1250"\n"1,5","0,25",4\n', TABLE),
    "away from the corner": (",a,b,c,\n,0.5,-2,1250,\n,1.5,0.25,4,\n", TABLE),
    "some trailing separators": ("0.5,-2,1250,\n1.5,0.25,4\n", TABLE),
    "pandas' index": (",a,b,c\n0,0.5,-2,1250\n1,1.5,0.25,4\n", TABLE),
    "R's write.csv": ('"","a","b","c"\n"1",0.5,-2,1250\n"2",1.5,0.25,4\n', TABLE),
    "R's write.table": ('"a" "b" "c"\n"1" 0.5 -2 1250\n"2" 1.5 0.25 4\n', TABLE),
    "a first column with no name": (",a\n0,7\n0.5,8\n", [[0, 7], [0.5, 8]]),
    "not finite": (
        "#N/A,nan,-Inf,NA\n-1.#IND00,1.#INF,Infinity,#DIV/0!\n",
        [[NAN, NAN, -INF, NAN], [NAN, INF, INF, NAN]],
    ),
    "empty cells": ("1,,\n,2,3\n", [[1, NAN, NAN], [NAN, 2, 3]]),
    "an empty column with a name": ("a,b\n1,\n2,\n", [[1, NAN], [2, NAN]]),
    "one column": ('x1\n1.5\n""\n3\n', [1.5, NAN, 3]),
    "one column, double-spaced": ("1\r\r\n2\r\r\n3\r\r\n", [1, 2, 3]),
    "Excel's Unicode Text": ("測定\r\n0,5\t-2\t1250\r\n1,5\t0,25\t4\r\n".encode("utf-16"), TABLE),
    "big-endian UTF-16": ("\ufeff0.5,\u22122,1250\n1.5,0.25,4".encode("utf-16-be"), TABLE),
    "one row": ("1,2,3\n", [1, 2, 3]),
    "a header settles the comma": ("x,y\n1,5\n2,5\n", [[1, 5], [2, 5]]),
    "a later row settles the comma": ("1,5\n2,-5\n", [[1, 5], [2, -5]]),
    "a later row settles the mark": ("1,234\t2\n0,125\t3\n", [[1.234, 2], [0.125, 3]]),
    "semicolons settle the mark": ("1,234;2\n", [1.234, 2]),
    "counting from 0": ("0,1,2\n3,4,5\n", [[0, 1, 2], [3, 4, 5]]),
    "complex": ("3,1+2i\n (1e0-2.5e0j),2j\n", [[3, 1 + 2j], [1 - 2.5j, 2j]]),
}


@pytest.mark.parametrize(("content", "expected"), READABLE.values(), ids=READABLE)
def test_a_table_as_it_was_saved(read, content, expected):
    assert_same(read(content), expected)


# The text, a part of the message, and what each fix that the message names then gives.
REFUSED = {
    "a short row": ("1,2,3\n4,5,6\n\n7,8\n", "line 4 ends at column 2, but line 1 at column 3", {}),
    "a short row among trailing separators": ("1,2,3,\n4,5,\n", "line 2 ends at column 2", {}),
    "text in a cell": ("a,b\r\n1,2\r\n3,4\x1b\r\n".rjust(5000, "\n"), 'column 2: "4\\x1b" is not a number', {}),
    "a typo in the first row": ("a,b,c\n1,2.O,3\n4,5,6\n", 'line 2, column 2: "2.O" is not', {}),
    "a word in the first row": (
        "abc,2.5\n4,5.5\n",
        'line 1, column 1: "abc" is not a number; if that line is no row',
        {"--skip-lines 1": [4, 5.5]},
    ),
    "a lost separator in the first row": ("1.5,2.53.5\n4,5,6\n", 'line 1, column 2: "2.53.5"', {}),
    "a typo in one column": ("O.5\n1.5\n", 'line 1, column 1: "O.5"', {}),
    "a typo in the last row": ("1.5\nl\n", 'line 2, column 1: "l"', {}),
    "a count above": ("2\n1 2 3\n4 5 6\n", "ragged", {"--skip-lines 1": [[1, 2, 3], [4, 5, 6]]}),
    "numbers above the header": ("2;100\nx;y\n1;2\n", 'line 2, column 1: "x"', {"--skip-lines 2": [1, 2]}),
    "a column of dates": (
        "day,v\n2024-01-05,1.5\n",
        'line 2, column 1: "2024-01-05"',
        {"--separator , --columns 2-2": [1.5]},
    ),
    "labels and times": (
        "Log 3\nprobe;time;U;I\nA 1;12:00,5;0,5;2\nB 2;12:01,0;;4\n",
        'line 3, column 1: "A 1"',
        {"--separator ';' --columns 3-4": [[0.5, 2], [NAN, 4]]},
    ),
    "a column of notes": (
        "t\tU\tnote\n1\t2\tok\n3\t\tlost, 5\n",
        'line 2, column 3: "ok"',
        {"--separator tab --columns 1-2": [[1, 2], [3, NAN]]},
    ),
    "a word before the first value": (
        "U\nabout 1.5\n2\n3\n",
        'line 2, column 1: "about 1.5"',
        {"--skip-lines 2": [2, 3]},
    ),
    "full-width digits": ("\uff11\uff0e\uff15\n2\n3\n", "line 1, column 1", {"--skip-lines 1": [2, 3]}),
    "Arabic digits under a header": ("U\n-\u0661\u0669\n2\n3\n", "line 2, column 1", {"--skip-lines 2": [2, 3]}),
    "an empty cell in one column": (
        "U\r\n1\r\n\r\n3\r\n4\r\n\r\n",
        "line 3 is empty",
        {"--empty-rows nan": [1, NAN, 3, 4], "--empty-rows skip": [1, 3, 4]},
    ),
    "one number or two": (
        "Height, mm\n1,234\n5,678\n",
        'line 2: "1,234" is ambiguous',
        {
            "--separator ,": [[1, 234], [5, 678]],
            "--decimal ,": [1.234, 5.678],
            "--separator tab --decimal .": [1234, 5678],
        },
    ),
    "one column, first whole": ("2\n1,5\n", 'line 2: "1,5" is ambiguous', {"--decimal ,": [2, 1.5]}),
    "decimals or thousands": (
        "7\t1,234\n",
        '"1,234" is ambiguous',
        {"--decimal .": [7, 1234], "--decimal ,": [7, 1.234]},
    ),
    "points among semicolons": ("7;1.234\n", '"1.234" is ambiguous', {"--decimal .": [7, 1.234]}),
    "thousands or a second mark": ("0,5;1.234\n", '"1.234" is ambiguous', {"--decimal ,": [0.5, 1234]}),
    "spaces or thousands": ("100 200;\n", '"100 200" is ambiguous', {"--decimal ,": [100200]}),
    "commas for both": ("x,y\n1,5,2,25\n", "line 2 has twice the cells", {"--skip-lines 1": [1, 5, 2, 25]}),
    "notes beside the first row": ("1,2,bad,point\n3,4.5\n", 'line 1, column 3: "bad"', {}),
    "both marks": ("0,5;1.5\n", '"1.5" is not a number in a table with decimal commas', {}),
    "pandas' column numbers": (
        "0,1\n0.5,2.0\n",
        "line 1",
        {"--skip-lines 1": [0.5, 2], "--skip-lines 0": [[0, 1], [0.5, 2]]},
    ),
    "prose": ("Dear all,\nno data today\n", "no row of numbers", {}),
    "zeros after a crash": ("1,2,3\n" * 1000 + "\0" * 9, "line 1001 has a zero byte", {}),
    "half a character": ("1\t2\n".encode("utf-16")[:-1], "as UTF-16 from byte 8", {}),
}


@pytest.mark.parametrize(("content", "message", "fixes"), REFUSED.values(), ids=REFUSED)
def test_a_doubtful_table_is_refused(run, read, tmp_path, content, message, fixes):
    done = run(COPY, "-", "-o", "out.npy", input=content.encode() if isinstance(content, str) else content)
    said = done.stderr if isinstance(done.stderr, str) else done.stderr.decode()
    assert done.returncode == 2 and message in said
    assert not (tmp_path / "out.npy").exists()
    for flags, expected in fixes.items():
        assert flags in said
        assert_same(read(content, *shlex.split(flags)), expected)


def test_a_row_of_empty_cells_is_not_left_out_in_silence(run, read):
    assert_same(read("a,b\n1,2\n,\n# note\n3,4\n,\n", "--empty-rows", "nan"), [[1, 2], [NAN, NAN], [3, 4]])
    assert "from line 3 on; --empty-rows nan keeps them" in run(COPY, "input").stderr
    assert "empty cells" not in run(COPY, "input", "--empty-rows", "skip").stderr
    assert_same(read(",a,b\n0,1,2\n,,\n1,3,4\n", "--empty-rows", "nan"), [[1, 2], [NAN, NAN], [3, 4]])


def test_columns_are_counted_as_in_the_file(run, read):
    assert_same(read("a  1 2 \nb 3  x y\n", "--separator", "space", "--columns", "2"), [1, 3])
    for flags, message in [
        ("--columns 2-", 'line 2, column 3: "x"'),
        ("--columns 3-2", "counted from 1"),
        ("--columns 2- --separator space", 'line 2, column 3: "x"'),
        ("--columns 2-4 --separator space", "line 1 has no column 4"),
    ]:
        done = run(COPY, "input", *flags.split())
        assert done.returncode == 2 and message in done.stderr


def test_a_line_that_ends_in_a_space_before_its_chosen_column_is_refused(run):
    done = run(COPY, "-", "--separator", "space", "--columns", "2", input=b"a 1\nb \nc 3")
    assert done.returncode == 2 and b"line 2 has no column 2" in done.stderr


def any_doubles(count):
    values = np.random.default_rng(1).integers(0, 2**64, count, "u8").view("f8")
    return values[np.isfinite(values)]


def test_numbers_are_correctly_rounded(read):
    values = np.concatenate([any_doubles(3000), np.random.default_rng(2).normal(size=3000), [5e-324, 2.0**53]])
    texts = [form % value for value in values for form in ["%.18e", "%.17g", "%.6g", "%.25g"]]
    with localcontext(prec=800):
        for value in values[::10]:
            middle = (Decimal(value) + Decimal(np.nextafter(value, 0))) / 2
            texts += [f"{middle:e}", f"{middle.next_plus():e}", f"{middle:.18e}", f"{middle:.19e}"]
    texts += ["-0", "1e400", "1e-400", "0e999", "9007199254740993", "2.4703282292062328e-324", "0." + "0" * 30 + "1"]
    expected = np.array([float(text) for text in texts])
    assert read("\n".join(texts)).tobytes() == expected.tobytes()
    assert read("\n".join(texts).replace(".", ","), "--decimal", ",").tobytes() == expected.tobytes()


def test_a_gzipped_table_down_a_pipe(run):
    rows, text = np.random.default_rng(3).normal(size=(300, 40)), io.BytesIO()
    np.savetxt(text, rows, header="made up")
    done = run("slice 5:", "-", "-o", "-", "--axis", "0", input=gzip.compress(text.getvalue(), 1))
    assert_same(np.load(io.BytesIO(done.stdout)), rows[5:])


@pytest.mark.parametrize("content", [b"1.00000000000000\n" * 100, b"1\n" * 200], ids=["text", "numbers"])
def test_a_table_is_held_to_the_limit(run, read, tmp_path, content):
    assert read(content, "--limit", "1700").sum() == content.count(b"\n")
    for done in run(COPY, "input", "--limit", "1KiB"), run(COPY, "-", "--limit", "1KiB", input=content):
        assert done.returncode == 2 and "--limit raises" in str(done.stderr)


def test_the_flags_leave_an_operand_alone(read, run, tmp_path):
    (tmp_path / "input").write_text("9 9 9\n1 2 3\n")
    (tmp_path / "gain").write_text("2\n3\n4\n")
    assert run("mul @g", "input", "--with", "g=gain", "--skip-lines", "1", "-o", "out.npy").returncode == 0
    assert_same(np.load(tmp_path / "out.npy"), [2, 6, 12])


@pytest.fixture
def write(run, read, tmp_path):
    """Gives a result, and its CSV's header and values, on which three readers must agree."""

    def write(array, chain=COPY, *flags):
        np.save(tmp_path / "in.npy", array)
        done = run(chain, "in.npy", "-o", "result.csv", "-o", "result.npy", *flags)
        assert done.returncode == 0, done.stderr
        result, text = np.load(tmp_path / "result.npy"), (tmp_path / "result.csv").read_text()
        kind = complex if result.dtype.kind == "c" else float
        header, *lines = csv.reader(io.StringIO(text))
        values = np.array([[kind(cell) for cell in line] for line in lines])
        assert_same(np.loadtxt(io.StringIO(text), kind, delimiter=",", skiprows=1, ndmin=2), values)
        assert_same(read(text), np.atleast_1d(values.squeeze()))
        return result, header, values

    return write


def test_csv_keeps_every_bit(write, tmp_path):
    tens = 10.0 ** np.arange(-323, 309)
    short = [0.1, -0.0, 1e-4, 1.5e-7, 123456.789, 1e15, 1e22, INF, -INF, NAN]
    values = np.concatenate([short, any_doubles(20_000), tens, np.nextafter(tens, 0), 2.0 ** np.arange(-1074, 1024)])
    _, header, written = write(values)
    assert header == ["value"] and written.tobytes() == values.tobytes()
    start = (tmp_path / "result.csv").read_text().split()[1:11]
    assert start == ["0.1", "-0", "0.0001", "1.5e-7", "123456.789", "1e+15", "1e+22", "Inf", "-Inf", "NaN"]


@pytest.mark.parametrize("dtype", ["f4", "c8", "c16"])
def test_csv_is_headed_by_coordinates(write, dtype):
    rows = np.random.default_rng(4).normal(size=(4, 6)).view("c16")
    rows[0, :2] = complex(NAN, -INF), complex(INF, NAN)
    result, header, values = write((rows.real if dtype == "f4" else rows).astype(dtype), "coords start=1 step=0.1")
    assert header == ["x=1", "x=1.1", "x=1.2"]
    assert_same(values, result)


@pytest.mark.parametrize("order", "CF")
def test_csv_flattens_in_c_order(write, order):
    cube = np.random.default_rng(5).normal(size=(3, 8, 2)).copy(order)
    _, header, values = write(cube, COPY, "--axis", "1")
    assert header == ["value_0", "value_1"]
    assert_same(values, cube.reshape(24, 2))
    fits, header, values = write(cube, "linfit", "--axis", "1")
    assert "slope" in header
    assert_same(values, np.moveaxis(fits, 1, -1).reshape(6, -1))


def test_csv_of_one_number(write):
    _, header, values = write(np.array([1.0, 3, 5]), "linfit | pick slope")
    assert len(header) == 1 and values.tolist() == [[2]]


@pytest.mark.parametrize("dtype", ["i8", "i64", "u64", "f16"])
def test_csv_of_generated_samples(rowpipe, tmp_path, dtype):
    for name in "out.csv", "out.npy":
        assert rowpipe("gen", "noise", "--shape", "50x3", "--dtype", dtype, "-o", tmp_path / name).returncode == 0
    expected = np.load(tmp_path / "out.npy")
    written = np.loadtxt(tmp_path / "out.csv", expected.dtype, delimiter=",", skiprows=1)
    np.testing.assert_array_equal(written, expected, strict=True)
