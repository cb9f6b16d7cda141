"""`--with` on run, explain and load; chains across rows; and results so small that they are printed."""

import gzip
import io
import json
import os

import numpy as np
import pytest

from support import reference
from support.files import assert_same, npy

SHAPE = (7, 30, 41)


def whole_numbers(shape, dtype="f4", order="C", seed=0):
    """Sums and products of a few of them are exact, so results can be compared for equality."""
    return np.asarray(np.random.default_rng(seed).integers(0, 100, shape), dtype, order)


@pytest.fixture
def small(start_daemon):
    """Its chunks cut SHAPE into several pieces, along any axis."""
    return start_daemon(engine_chunk="64KiB")


@pytest.fixture
def save(tmp_path):
    """Saves each array under its name, and gives the flags that make them operands."""

    def save(**arrays):
        for name, array in arrays.items():
            np.save(tmp_path / name, array)
        return [word for name in arrays for word in ["--with", f"{name}={name}.npy"]]

    return save


@pytest.fixture
def check(command, save, small, tmp_path):
    """Compares a job with the reference. `piped` names what comes by pipe, and then the result goes by one."""

    def check(chain, rows, axis=-1, piped=None, **operands):
        save(rows=rows)
        words = ["run", chain, "rows.npy", "--axis", str(axis), *save(**operands)]
        if piped:
            words = [word.replace(f"{piped}.npy", "-") for word in words]
            done = command(*words, "-o", "-", input=(tmp_path / f"{piped}.npy").read_bytes(), on=small)
        else:
            command(*words, "-o", "out.npy", on=small)
        result = np.load(io.BytesIO(done.stdout) if piped else tmp_path / "out.npy")
        assert_same(result, reference.run(chain, rows, axis, **operands))
        return result

    return check


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("operand_order", "CF")
def test_every_role_in_either_order(check, order, operand_order, axis):
    shape = (23, 60, 41)
    rows = whole_numbers(shape, "f4", order)
    operands = {
        "each": whole_numbers(shape, ">i2", operand_order, 1),
        "dark": whole_numbers(np.delete(shape, axis), "u1", operand_order, 2),
        "row": whole_numbers(shape[axis], "f8", operand_order, 3),
        "matrix": whole_numbers((shape[axis], 3), "f2", operand_order, 4) // 10,
    }
    for piped in [None, "rows", "each", "dark", "matrix"]:
        check("mul @each | sub @dark | add @row | matmul @matrix", rows, axis, piped, **operands)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((1100, 1300), "f4"),
        ((2100, 3, 2050), "u1"),
        ((3, 700, 2, 5), "c16"),
        ((20, 30, 1, 7, 40), "c16"),
        ((2, 3, 2, 3, 2, 3, 2, 3), "i2"),
        ((5, 1), "f8"),
        ((3, 0, 4), "f4"),
    ],
)
def test_an_operand_of_any_shape_changes_order(check, shape, dtype):
    """The first four are several tiles, with some cut short."""
    check("add @b", np.zeros(shape, "u1"), b=whole_numbers(shape, dtype, "F"))


def test_long_rows_across_frames_beside_an_operand_in_the_other_order(check):
    shape = (3, 1500, 23)
    for piped in [None, "b"]:
        check("add @b | stencil 1,2", whole_numbers(shape), 1, piped, b=whole_numbers(shape, "f8", "F", 1))


def test_an_operand_that_is_both_shared_and_streamed(check):
    check("add @m | matmul @m", whole_numbers((200, 200), order="F") // 10, m=whole_numbers((200, 200), seed=1))


def test_operands_that_are_gzipped_raw_or_a_single_number(command, save, tmp_path):
    rows, other = whole_numbers(SHAPE, order="F"), whole_numbers(SHAPE, "u2", seed=1)
    save(rows=rows, number=np.array(2j))
    (tmp_path / "a=b.gz").write_bytes(gzip.compress(npy(other)))
    (tmp_path / "raw").write_bytes(other.tobytes())
    flags = ["--with", "a=a=b.gz", "--with", "b:u16:7x30x41=raw", "--with=c=number.npy"]
    command("run", "add @a | mul @b | mul @c", "rows.npy", *flags, "-o", "out.npy")
    assert_same(np.load(tmp_path / "out.npy"), (rows + other) * other * 2j)


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("chain", ["add @b | stencil 1,2,3,4 origin=1 | stencil 1,-1", "map x + 100*row | add @b"])
def test_row_order_is_c_order_whatever_the_files(check, chain, order, axis):
    shape = (32, 32, 64)  # so that a chunk is whole frames, which a halo then straddles
    for piped in [None, "rows", "b"]:
        check(chain, whole_numbers(shape, order=order), axis, piped, b=whole_numbers(shape, order="F", seed=1))


def test_fortran_order_is_kept_where_it_numbers_the_rows_rightly(check):
    assert np.isfortran(check("stencil 1,2", whole_numbers((900, 1, 41), order="F")))
    assert np.isfortran(check("add 1", whole_numbers(SHAPE, order="F")))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("chain", ["total", "sum | total", "peak | total", "stencil 1,2 | total"])
def test_totals_are_written(check, chain, order):
    for shape, axis, piped in [((23, 30, 41), 1, None), ((23, 30, 41), 0, "rows"), ((0, 5), 1, None)]:
        check(chain, whole_numbers(shape, "f8", order), axis, piped)


def test_a_total_is_summarised(command, save):
    rows = whole_numbers((50, 40))
    save(rows=rows)
    lines = {
        line.split()[0]: line.split()[1:] for line in command("run", "total", "rows.npy").stdout.split("\n") if line
    }
    sums = rows.sum(0)
    assert lines["shape"] == ["(40)"]
    assert [float(word) for word in lines["all"]] == pytest.approx(
        [sums.min(), np.median(sums), sums.max(), sums.mean(), 0], rel=1e-5
    )
    report = json.loads(command("run", "sum | total", "rows.npy", "--json").stdout)
    assert (report["shape"], report["values"], report["summary"][0]["mean"]) == ([], [rows.sum()], rows.sum())


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("chain", "axis", "printed"),
    [
        ("sum | total", 1, "36\n"),
        ("div 3 | slice :1 | sum", 0, "0.3333333  0.6666667  1\n"),
        ("slice 0:", 0, " 1  2   3\n10  0  20\n"),
        ("mul 1-0.5j | sum", 1, "6-3j  30-15j\n"),
        ("map (x - 2) / 0 | slice :2", 1, "-inf   nan\n inf  -inf\n"),
        ("peak", 0, "position  value\n       1     10\n       0      2\n       1     20\n"),
        ("peak | total mean", 1, "position  value\n       2   11.5\n"),
        ("peak | pick value", 1, "3  20\n"),
    ],
)
def test_few_values_are_printed(command, save, chain, axis, printed, order):
    save(rows=np.array([[1, 2, 3], [10, 0, 20]], "f4", order=order))
    assert command("run", chain, "rows.npy", "--axis", axis).stdout == printed


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axis", range(3))
def test_few_values_come_in_c_order_up_to_32(command, save, order, axis):
    rows = whole_numbers((2, 4, 4), "f8", order)
    save(rows=rows, more=np.zeros(33))
    assert_same(np.loadtxt(io.StringIO(command("run", "add 0", "rows.npy", "--axis", axis).stdout)), rows.reshape(8, 4))
    report = json.loads(command("run", "mul 1j", "rows.npy", "--axis", axis, "--json").stdout)
    assert report["values"] == [[0, value] for value in rows.flat]
    assert "values" not in json.loads(command("run", "add 0", "more.npy", "--json").stdout)


@pytest.mark.parametrize("output", ["rows.npy", "b.npy"])
def test_the_output_replaces_the_input_or_an_operand_only_on_success(command, save, small, tmp_path, output):
    rows, b = whole_numbers((999, 64)), whole_numbers((999, 64), seed=1)
    save(rows=rows, b=b)
    words = ["run", "add @b | add @c | stencil 1,1", "rows.npy", "--with", "b=b.npy", "--with", "c=-", "-o", output]
    done = command(*words, input=npy(b)[:-1], on=small, status=2)
    assert b"standard input is cut off" in done.stderr
    assert [(tmp_path / name).read_bytes() for name in ["rows.npy", "b.npy"]] == [npy(rows), npy(b)]
    command(*words, input=npy(b), on=small)
    assert_same(np.load(tmp_path / output), reference.run("stencil 1,1", rows + 2 * b))
    assert sorted(os.listdir(tmp_path)) == ["b.npy", "rows.npy"]


BAD_OPERANDS = {
    "missing": ([], "has no operand @b; send one with the job, as in --with b=FILE"),
    "unused": (["b=rows.npy", "c=rows.npy"], '"c" is unused'),
    "repeated": (["b=rows.npy", "b=odd.npy"], '"b" is given twice'),
    "misshapen": (["b=odd.npy"], "@b of shape (5, 3); these fit: (6) as one row for all, (4, 6)"),
    "too many": ([f"b{number}=rows.npy" for number in range(17)], "limit of 16"),
    "no name": (["rows.npy"], 'needs NAME=FILE, not "rows.npy"'),
    "no file": (["b="], "needs NAME=FILE"),
    "bad name": (["@b=rows.npy"], "cannot name an operand"),
    "absent file": (["b=absent.npy"], "absent.npy: No such file"),
    "cut file": (["b=cut.npy"], "cut.npy is cut off"),
    "raw unsaid": (["b=raw"], "raw is in no format that rowpipe knows; for raw data, give the :TYPE:SHAPE"),
    "raw of another size": (["b:f32:6=raw"], "raw holds 6 bytes"),
    "raw with no shape": (["b:f32=raw"], "needs NAME:TYPE:SHAPE=FILE"),
    "raw of no type": (["b:f33:6=raw"], 'no type "f33"'),
    "two from standard input": (["b=-", "c=-"], "only one of"),
}


@pytest.mark.parametrize(("operands", "cause"), BAD_OPERANDS.values(), ids=BAD_OPERANDS)
def test_a_bad_operand_exits_2_with_the_cause(command, save, tmp_path, operands, cause):
    save(rows=np.zeros((4, 6)), odd=np.zeros((5, 3)))
    (tmp_path / "cut.npy").write_bytes(npy(np.zeros(6))[:-1])
    (tmp_path / "raw").write_bytes(bytes(6))
    for name, *words in [["run", "rows.npy", "-o", "out.npy"], ["explain", "rows.npy"], ["load", "--shape", "4x6"]]:
        done = command(name, "add @b", *words, *(f"--with={operand}" for operand in operands), status=2)
        assert cause in done.stderr and not done.stdout
    assert not (tmp_path / "out.npy").exists()


def test_the_input_and_an_operand_cannot_both_be_standard_input(command):
    assert "only one of" in command("run", "add @b", "-", "--with", "b=-", status=2).stderr


@pytest.mark.parametrize("operand", [np.zeros(6), np.zeros((4, 6)), np.zeros((4, 6), order="F")])
def test_damage_at_an_operands_end_names_its_file(command, save, tmp_path, operand):
    save(rows=np.zeros((4, 6)))
    (tmp_path / "b.gz").write_bytes(gzip.compress(npy(operand))[:-1])
    for name, *words in [["run", "rows.npy"], ["load", "--shape", "4x6"]]:
        assert "b.gz is cut off" in command(name, "add @b", *words, "--with", "b=b.gz", status=2).stderr


def test_a_shared_operand_past_the_limit_is_refused_before_it_is_read(command, save):
    save(rows=np.zeros(4))
    done = command("run", "lut @table", "rows.npy", "--with", "table:f32:1000000000000=-", status=2)
    assert "limit" in done.stderr


def test_explain_shows_roles_and_the_halo(command, save):
    flags = save(a=np.zeros((5, 4, 6)), dark=np.zeros((5, 4), "u2"), gain=np.zeros(6))
    words = ["explain", "add @a | sub @dark | mul @gain | stencil 1,1,1,1 origin=1", "--shape", "5x4x6", *flags]
    lines = [" ".join(line.split()) for line in command(*words).stdout.splitlines()]
    assert lines[1:4] == [
        "@a f64 (5, 4, 6) streamed, one row for each row",
        "@dark u16 (5, 4) streamed, one value for each row",
        "@gain f64 (6) shared by all rows",
    ]
    assert lines[-1].endswith("halo of rows: 1 before it and 2 after.")
    plan = json.loads(command(*words, "--json").stdout)
    roles = [(operand["name"], operand["shared"], operand["streamed_length"]) for operand in plan["operands"]]
    assert roles == [("a", False, 6), ("dark", False, 1), ("gain", True, 0)]
    assert (plan["halo"], plan["row_order_matters"]) == ({"before": 1, "after": 2}, True)
    assert plan["total"] is None
    assert json.loads(command("explain", "total mean", "--shape", "5x6", "--json").stdout)["total"] == "mean"
    assert "halo" not in command("explain", "dc", "--shape", "5x6").stdout


@pytest.mark.parametrize("transport", ["shm", "socket"])
@pytest.mark.parametrize("ending", ["stencil 1,1", "total"])
def test_load_takes_operands(command, save, transport, ending):
    flags = save(a=whole_numbers(SHAPE, order="F"), m=whole_numbers((41, 3)))
    flags += ["--shape", "7x30x41", "--connections", 2, "--jobs", 6, "--transport", transport, "--json"]
    report = json.loads(command("load", f"add @a | matmul @m | {ending}", *flags).stdout)
    assert (report["jobs"], report["errors"], report["wrong"]) == (6, 0, 0)
