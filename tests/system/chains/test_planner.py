"""What the planner says about a chain before any data moves."""

import inspect
import re

import numpy as np
import pytest

from support import reference
from support.library import Code, Connection, RowpipeError
from support.operation import Takes
from support.operations import OPERATIONS
from support.programs import ROOT


def refusal(connection, chain, shape=(4, 128), dtype="f4", axis=-1):
    with pytest.raises(RowpipeError) as raised:
        connection.explain(chain, np.zeros(shape, dtype), axis)
    return raised.value


ERRORS = {
    "dc | rfft | unwrap": 'step 3 (unwrap) needs real rows, but rfft gives complex ones; put "phase" between them',
    "rfft | slice 1: | linfit": "step 3 (linfit) needs real rows, but rfft gives complex ones",
    "dc | phasefit": "step 2 (phasefit) needs complex rows, but the input gives real ones",
    "rfft | abs | phasefit": "step 3 (phasefit) needs complex rows, but abs gives real ones",
    "dc | rftt": 'step 2: no operation "rftt"; did you mean "rfft"?',
    "unwarp": 'did you mean "unwrap"?',
    "transmogrify": 'step 1: no operation "transmogrify"; "rowpipe ops" lists them',
    "dc | rfft | band 5:9": "step 3 (band 5:9) keeps no column: the coordinates run from 0 to 0.5",
    "band 9:5": "keeps no column",
    "band 5": "needs LOW:HIGH",
    "band nan:": "needs LOW:HIGH",
    "band 1,5:9": "needs LOW:HIGH",
    "slice 200:": "step 1 (slice 200:) keeps no column: the columns run from 0 to 127",
    "slice 5:5": "keeps no column",
    "slice 5": "needs A:B or A:B:C",
    "slice 0.1:0.3": '"band" takes coordinates',
    "slice 1:2:3:4": "needs A:B or A:B:C",
    "slice ::0": "needs a stride of at least 1",
    "slice ::-1": "needs a stride of at least 1",
    "slice": "step 1 (slice) lacks an argument; write it as: slice A:B[:C]",
    "": "step 1 is empty",
    "dc |": "step 2 is empty",
    "dc || rfft": "step 2 is empty",
    "dc rfft": 'has no use for "rfft"; put "|" between steps',
    "rfft 256": 'has no use for "256"; write it as: rfft [n=N]',
    "rfft m=3": 'step 1 (rfft m=3) has no option "m"; write it as: rfft [n=N]',
    "rfft n=4 N=8": 'gives the option "n" twice',
    "rfft n=0": 'needs n to be a whole number of at least 1, not "0"',
    "rfft n=-4": "at least 1",
    "rfft n=": "at least 1",
    "rfft n=2.5": "whole number",
    "window kaiser": 'one of hann|hamming|blackman|tukey, not "kaiser"',
    "window tukey alpha=1.5": "needs alpha to lie from 0 to 1",
    "window tukey alpha=-0.1": "needs alpha to lie from 0 to 1",
    "coords step=0": "needs a step other than 0",
    "coords step=1/0": 'needs step to be a finite number, not "1/0"',
    "coords step=1/2/3": "needs step to be a finite number",
    "coords start=/2": "needs start to be a finite number",
    "coords step=-1 | band 1:": "keeps no column: the coordinates run from 0 to -127",
    "bin 129": "step 1 (bin 129) has bins longer than the row, which has 128 columns",
    "medfilt 4": "step 1 (medfilt 4) needs an odd N",
    "medfilt 129": "step 1 (medfilt 129) has a window longer than the row, which has 128 columns",
    "fft | medfilt 3": "step 2 (medfilt 3) needs real rows",
    "fft | median": "step 2 (median) needs real rows",
    "welch 129": "step 1 (welch 129) has a window longer than the row, which has 128 columns",
    "welch 64 hop=0": "needs hop to be a whole number of at least 1",
    "welch 64 window=tukey alpha=2": "needs alpha to lie from 0 to 1",
    "detrend order=9": 'step 1 (detrend order=9) needs order to be a whole number from 0 to 8, not "9"',
    "detrend order=-1": "from 0 to 8",
    "bin 0": "a whole number of at least 1",
    "resample 3": "needs an operand, written as @NAME",
    "fft | hilbert": "step 2 (hilbert) needs real rows",
    "phasor | phasor": "step 2 (phasor) needs real rows, but phasor gives complex ones",
    "peak refine=1": "needs refine to be one of no|yes",
    "coords start=inf": 'needs start to be a finite number, not "inf"',
    "coords step=1e307": "step 1 (coords step=1e307) gives coordinates beyond the range of a double",
    "coords step=1e-320 | rfft": "step 2 (rfft) gives coordinates beyond",
    "slice :1 | linfit": "step 2 (linfit) needs at least two columns",
    "rfft | slice 3:4 | phasefit": "needs at least two columns",
    "rfft | phasefit around=0": "needs around to be a whole number of at least 1",
    "rfft | phasefit weights=heavy": "needs weights to be one of power|magnitude|none",
    "linfit intercept=maybe": "needs intercept to be one of yes|no",
    "linfit | pick delay": 'step 2 (pick delay) finds no column "delay" among slope, intercept, rms',
    "linfit | pick slope,": 'finds no column ""',
    "linfit | pick rms | pick slope": 'finds no column "slope" among rms',
    "dc | pick slope": "step 2 (pick slope) needs named columns",
    "linfit | dc": "step 2 (dc) needs rows of samples, but linfit gives named columns",
    "linfit | abs | pick rms | slice :1": "but linfit gives named columns",
    "rfft | slice 1: | irfft": 'step 3 (irfft) needs columns that start at 0, but they start at 0.0078125; use "keep"',
    "rfft | band 0.1:0.2 | irfft n=128": 'use "keep" in place of "band"',
    "slice :1 | irfft": "say how many with n=",
    "ifft n=0": "at least 1",
    "rfft | keep 5:9": "step 2 (keep 5:9) keeps no column",
    "fft | rfft": 'needs real rows, but fft gives complex ones; use "fft" in its place',
    "add 1j | max": 'step 2 (max) needs real rows, but add gives complex ones; put "abs" or "real" between them',
    "rfft | map x": "needs real rows",
    "sum | dc": "step 2 (dc) needs rows of samples, but sum gives one value a row",
    "peak | sum": "but peak gives named columns",
    "sum | pick value": "needs named columns",
    "rfft | total | peak": "step 3 (peak) needs real rows, but rfft gives complex ones",
    "mean | total | dc": "step 3 (dc) needs rows of samples, but mean gives one value a row",
    "total median": "one of sum|mean",
    "add": "lacks an argument; write it as: add NUMBER|@NAME",
    "add five": 'not "five"; an array is written as @NAME',
    "add 1+2": "needs a number",
    "add 1j+2": "needs a number",
    "add (1+2j": "needs a number",
    "add 1 2": 'has no use for "2"',
    "mul @gain": "step 1 (mul @gain) has no operand @gain; send one with the job, as in --with gain=FILE",
    "matmul 2": "needs an operand, written as @NAME",
    "linfit x=time": "needs x to be coord, index or @NAME",
    "linfit weights=2": "needs weights to be @NAME",
    "escape": "write it as: escape c=NUMBER [limit=200]",
    "escape c=@z": "needs a number",
    "escape c=0 limit=0": "at least 1",
    "stencil 1,,1": "needs finite numbers between its commas",
    "stencil 1, 1": 'has no use for "1"',
    "stencil 1,1 origin=2": "needs origin to be one of its taps, from 0 to 1",
    "stencil 1,1 origin=-1": "needs origin to be one of its taps",
    "stencil 1 edge=wrap": "one of zero|nearest",
    "map": "lacks an argument; write it as: map EXPRESSION",
    "map x +": "step 1 (map x +) needs a value at its end",
    "map 2x": 'needs an operator before "x"',
    "map x % 2": 'needs an operator before "% 2"',
    "map (x": 'needs ")" at its end',
    "map x)": 'needs an operator before ")"',
    "map sine(x)": 'does not know "sine"; did you mean "sin"?',
    "map system(1)": 'does not know "system"',
    "map sin x": 'needs "(" after sin',
    "map sin(x, 1)": "must give sin one argument",
    "map atan2(x)": "must give atan2 two arguments",
    "map max(x, 1, 2)": "must give max two arguments",
    "map where(x, 1)": "must give where three arguments",
    "map where(x = 1, 2, 3)": 'has a lone "="; compare with ==, <= or >=',
    "map x =< 1": 'has a lone "="',
    "map x <": "needs a value at its end",
    "map x <> 1": 'needs a value before "> 1"',
    "map x + @": 'needs a value before "@"',
    "map x - @dark": "has no operand @dark; send one with the job",
    "map @" + "a" * 64: "cannot name an operand",
    "map amplitude": 'does not know "amplitude"; "rowpipe ops map" lists its names',
    "burst | map amplitud": 'step 2 (map amplitud) does not know "amplitud"; did you mean "amplitude"?',
    "peak | map height": 'does not know "height"; its columns are position, value',
    "peak | map value | map value": 'step 3 (map value) does not know "value"',
    "peak | map x / value": "names the column value, so it gives one value a row, but x differs from column to column",
    "peak | map value + col": "but col differs",
    "line 5": "step 1 (line) is a preset, which takes no arguments",
    "lime": 'did you mean "line"?',
    "fft | line": "step 2 (rfft, in the preset line) needs real rows",
    "spectrum | phasefit": "step 2 (phasefit) needs complex rows, but abs gives real ones",
    "ftt": 'step 1: no operation "ftt"; did you mean "fft"?',
    "dc | é\x1b[2J": r'no operation "\xc3\xa9\x1b[2J"',
}


@pytest.mark.parametrize("chain", ERRORS)
def test_a_bad_chain_is_refused_by_step_and_cause(cpu_pipe, chain):
    error = refusal(cpu_pipe, chain)
    assert error.code == Code.INVALID
    assert ERRORS[chain] in error.message


def test_complex_input_is_named_as_the_cause(cpu_pipe):
    assert (
        "step 2 (rfft) needs real rows, but the input gives complex"
        in refusal(cpu_pipe, "dc | rfft", dtype="c8").message
    )


@pytest.mark.parametrize(
    ("shape", "axis", "cause"),
    [
        ((4, 0), -1, "a row has no samples"),
        ((4, 8), 2, "axis 2 is out of range for the shape (4, 8)"),
        ((4, 8), -3, "axis -3 is out of range"),
        ((), -1, "has no axis"),
    ],
)
def test_a_bad_shape_or_axis_is_refused(cpu_pipe, shape, axis, cause):
    error = refusal(cpu_pipe, "dc", shape, axis=axis)
    assert error.code == Code.INVALID
    assert cause in error.message


@pytest.mark.parametrize(
    ("chain", "limit"),
    [
        (" | ".join(["dc"] * 65), "limits.steps is 64"),
        ("dc" + " " * 16383, "limits.chain is 16384"),
        ("rfft n=2000000000", "engine.overflow allows"),
        (f"rfft n={2**64 - 1}", "engine.overflow allows"),
        (f"rfft n={2**61}", "engine.overflow allows"),
        ("rfft n=2000000000 | slice :2", "engine.overflow allows"),
        (" | ".join(["line"] * 11), "has 66 steps; limits.steps is 64"),
        ("stencil " + ",".join("1" * 65), "limits.taps is 64"),
        (f"escape c=0 limit={2**25 + 1}", "limits.escape is 4294967296"),
        (f"escape c=0 limit={2**64 - 1}", "limits.escape is 4294967296"),
        (f"escape c=0 limit={2**25} | escape c=0", "limits.escape is 4294967296"),
        ("rfft n=30000000 | stencil " + ",".join("1" * 64), "with its halo"),
        ("map " + "+".join("x" * 200), "more than 256 values and operations"),
        ("map " + "<".join("x" * 100), "more than 256 values and operations"),
        ("map " + "+".join(f"@a{n}" for n in range(17)), "more than 16 operands"),
        ("map " + "(" * 5000, "nested more than 64 deep"),
        ("map " + "-" * 5000, "nested more than 64 deep"),
        ("map " + "^".join("x" * 20), "more than 16 values waiting"),
        ("linfit | pick " + ",".join(["rms"] * 129), "more than 128 columns"),
    ],
    ids=lambda value: value[:30],
)
def test_a_chain_past_a_limit_is_refused_by_name(cpu_pipe, chain, limit):
    error = refusal(cpu_pipe, chain)
    assert error.code == Code.LIMIT
    assert limit in error.message


def test_a_chain_at_its_limits_is_taken(cpu_pipe):
    assert len(cpu_pipe.explain(" | ".join(["dc"] * 64).ljust(16384), np.zeros((2, 8))).steps) == 64


def zeros(*shape, dtype="f4"):
    return np.zeros(shape, dtype)


@pytest.mark.parametrize(
    ("chain", "operands", "cause"),
    [
        ("dc", {"a": zeros(8)}, 'the operand "a" is unused: no step names @a'),
        ("add @Gain", {"gain": zeros(8)}, "has no operand @Gain; did you mean @gain?"),
        (
            "rfft | mul @a",
            {"a": zeros(8)},
            "step 2 (mul @a) cannot use @a of shape (8); these fit: (5) as one row for all, "
            "(5, 3, 4) as one row for each, (3, 4) as one value for each",
        ),
        ("add @a", {"a": zeros(7, 3, 4)}, "cannot use @a of shape (7, 3, 4); these fit: (8)"),
        ("add @a", {"a": zeros(4, 3)}, "cannot use @a of shape (4, 3)"),
        ("add @a", {"a": zeros(2, 4)}, "cannot use @a of shape (2, 4)"),
        ("add @a", {"a": zeros(0)}, "cannot use @a of shape (0)"),
        ("sum | add @a", {"a": zeros(8)}, "these fit: (1) as one row for all, (3, 4) as one value for each"),
        ("matmul @m", {"m": zeros(7, 8)}, "cannot use @m of shape (7, 8); these fit: (8, k)"),
        ("matmul @m", {"m": zeros(8)}, "these fit: (8, k)"),
        ("matmul @m", {"m": zeros(8, 0)}, "these fit: (8, k)"),
        ("lut @t", {"t": zeros(1)}, "a table is a vector of at least two real values"),
        ("lut @t", {"t": zeros(2, 2)}, "a table is a vector"),
        ("lut @t", {"t": zeros(4, dtype="c8")}, "of shape (4) and type c64"),
        ("lut @t low=3", {"t": zeros(4)}, "needs low, 3, to be below high, 3"),
        ("lut @t high=tall", {"t": zeros(4)}, "needs high to be a finite number"),
        ("lut @t low=-1e308 high=1e308", {"t": zeros(4)}, "beyond the range of a double"),
        ("resample @at", {"at": zeros(5, dtype="c8")}, "of shape (5) and type c64; positions are real"),
        ("resample @at", {"at": zeros(5, 4, 3)}, "either a vector or shaped like the input but for its axis 0"),
        ("resample @at", {"at": zeros(0)}, "cannot use @at of shape (0)"),
        ("linfit weights=@w", {"w": zeros(8, dtype="c8")}, "needs real weights, but @w is complex"),
    ],
)
def test_a_bad_operand_is_refused_with_the_shapes_that_fit(cpu_pipe, chain, operands, cause):
    with pytest.raises(RowpipeError) as raised:
        cpu_pipe.explain(chain, zeros(8, 3, 4), 0, operands=operands)
    assert raised.value.code == Code.INVALID
    assert cause in raised.value.message


def test_presets_stand_for_steps_and_hide_operations(start_daemon):
    daemon = start_daemon(presets_before="rfft|abs", presets_rfft="window  hann | rfft", presets_line="RFFT | power")
    with Connection(daemon.address) as connection:

        def steps(chain):
            return [step.text for step in connection.explain(chain, zeros(2, 8)).steps]

        assert steps("dc | Line | total") == ["dc", "window hann", "rfft", "power", "total"]
        assert steps("rfft") == ["window hann", "rfft"]
        assert steps("before") == ["rfft", "abs"]
        assert connection.presets() == {
            "line": "window hann | rfft | power",
            "spectrum": "dc | rfft | abs",
            "height": "burst | pick position",
            "ct": "absorb @flats dark=@darks | rings | fbp angles=@angles",
            "before": "rfft | abs",
            "rfft": "window hann | rfft",
        }


def reference_rows(chain, length):
    return reference.trace(chain, np.random.default_rng(0).normal(size=(2, length)), -1, {})[1][-1].after


@pytest.mark.parametrize(
    "chain",
    [
        "coords step=80 start=-3",
        "coords step=0.1 | slice 3:-7:4 | slice 2:",
        "slice -1000:99999999999999999999999",
        "slice 5::1000",
        "coords step=0.1 | band 0.3:0.7",
        "coords step=0.1 start=-2 | band :-0.1",
        "coords step=40e-9 start=5 | rfft n=1000 | band 3e6:7e6",
        "rfft | band -inf:inf",
        "coords step=-1/48000 start=3/4 | band 0.749:0.7495 | rfft | band -9000:",
        "coords step=0.1 | bin 4 | flip | band :7.35",
        "rfft n=1",
        "coords step=2 start=7 | fft n=101 | fftshift | band -0.1:0.1",
        "coords step=2 | rfft | keep 0.1: | irfft",
        "coords step=2 | slice 3: | ifft n=50 | real | add 2j | conj",
        "peak | mul 2 | stencil 1,1",
        "coords start=4 | escape c=-0.8+0.156j | std",
        "\tDC|\n RFFT  N=64 |PhaseFit Range=CENTERED | pick RMS,Delay ",
        "coords step=3 | linfit | abs | pick rms",
    ],
)
def test_coordinates_and_names_follow_the_reference(cpu_pipe, chain):
    expected = reference_rows(chain, 127)
    result = cpu_pipe.explain(chain, np.zeros((3, 127, 5)), 1)
    assert result.shape == ((3, 5) if expected.scalar else (3, expected.width, 5))
    assert result.dtype == expected.data.dtype
    assert (result.start, result.step, tuple(result.columns)) == (expected.start, expected.step, expected.names)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"])
def test_precision_follows_the_type_unless_it_is_asked_for(cpu_pipe, dtype):
    rows = np.zeros((2, 8), dtype)
    assert cpu_pipe.explain("abs", rows).dtype == ("f8" if dtype in ("i4", "u4", "i8", "u8", "f8", "c16") else "f4")
    assert cpu_pipe.explain("abs", rows, precision="f32").dtype == "f4"
    assert cpu_pipe.explain("abs", rows, precision="f64").dtype == "f8"


@pytest.mark.parametrize(
    ("chain", "length", "dtype", "fused"),
    [
        ("dc | rfft | slice 1:-1 | phase | unwrap | linfit", 128, "f4", True),
        (
            "coords step=80 | slice 4:100 | detrend | window hann | rfft n=128 | band 0:1 | phasefit | pick delay",
            750,
            "u1",
            True,
        ),
        ("rfft", 1024, "f4", True),
        ("rfft", 2048, "f4", False),
        ("rfft", 750, "f4", False),
        ("rfft", 128, "f8", False),
        ("dc | linfit", 128, "f4", False),
    ],
)
def test_explain_says_which_steps_fuse(cpu_pipe, chain, length, dtype, fused):
    steps = cpu_pipe.explain(chain, np.zeros((2, length), dtype)).steps
    assert [(step.text, step.fused) for step in steps] == [(text, fused) for text in chain.split(" | ")]


TAKES = {
    "real or complex rows": (Takes.EITHER, False),
    "any rows or named columns": (Takes.EITHER, True),
    "real rows": (Takes.REAL, False),
    "real rows or named columns": (Takes.REAL, True),
    "complex rows": (Takes.COMPLEX, False),
    "named columns": (Takes.NAMED, False),
    "real planes": (Takes.REAL, False),
    "real or complex planes": (Takes.EITHER, False),
}


def test_the_catalogue_and_the_tests_entries_agree(cpu_pipe):
    catalogue = cpu_pipe.catalogue()
    assert sorted(operation.name for operation in catalogue) == sorted(OPERATIONS)
    for operation in catalogue:
        entry, words = OPERATIONS[operation.name], operation.usage.split()[1:]
        assert TAKES[operation.takes] == (entry.takes, entry.by_element), operation.name
        assert entry.needs_planes == operation.takes.endswith("planes"), operation.name
        options = [word.lstrip("[").split("=")[0] for word in words if "=" in word]
        signature = inspect.getfullargspec(OPERATIONS[entry.both_ways or entry.name].reference)
        any_name = ["NAME"] * bool(signature.varkw)  # as a fit's parameters have
        assert any_name + signature.args[1 + len(words) - len(options) :] + signature.kwonlyargs == options, entry.name


def test_the_manual_has_every_operation(cpu_pipe):
    manual = (ROOT / "docs/chains.md").read_text()
    for operation in cpu_pipe.catalogue():
        assert re.search(rf"^\|[^|]*`{operation.name}\b", manual, re.MULTILINE), operation.name
