"""`Pipe.inspect` gives one row after every step, and a `Result` describes itself to a notebook."""

import re

import numpy as np
import pytest

import rowpipe
from rowpipe import _library
from rowpipe._arrays import address_of, describe
from rowpipe.inspection import read_inspection

NOISE = np.random.default_rng(0).normal(size=(5, 32, 7))
TONE = np.cos(np.pi / 2 * np.arange(32))


def assert_close(values, expected):
    assert values.shape == np.shape(expected)
    np.testing.assert_allclose(values, expected, rtol=1e-10, atol=1e-10, equal_nan=False)


def test_each_step_has_its_values_on_its_own_coordinates(pipe):
    seen = pipe.inspect("coords step=0.5 | rfft | abs | slice 2: | peak | pick value", NOISE, axis=1, row=(3, -2))
    row = NOISE[3, :, 5]
    spectrum, frequencies = np.fft.rfft(row), np.fft.rfftfreq(32, 0.5)
    top = 2 + np.abs(spectrum[2:]).argmax()
    expected = [
        row,
        row,
        spectrum,
        abs(spectrum),
        abs(spectrum[2:]),
        [frequencies[top], abs(spectrum[top])],
        abs(spectrum[top]),
    ]
    assert seen.row == (3, 5) and [step.text for step in seen.steps[:3]] == ["input", "coords step=0.5", "rfft"]
    for step, values in zip(seen.steps, expected, strict=True):
        assert_close(step.values, values)
    assert_close(seen.steps[1].coordinates, 0.5 * np.arange(32))
    assert_close(seen.steps[4].coordinates, frequencies[2:])
    assert (seen.steps[5].columns, seen.steps[5].coordinates) == (("position", "value"), None)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("row", [(0, 0), (2, 6), (4, 6)])
def test_a_row_keeps_its_number_its_neighbours_and_its_operands(pipe, order, row):
    operands = {"a-b": NOISE[:, 0, :], "a": NOISE[0, :, 0], "each": NOISE[::-1]}
    chain = "sub @a-b | map x + row | stencil 1,2,4 origin=1 | mul @a | add @each | total mean"
    seen = pipe.inspect(chain, np.asarray(NOISE, order=order), axis=1, row=row, operands=operands)

    rows = np.moveaxis(NOISE, 1, 2).reshape(35, 32)
    after = [rows, rows - rows[:, :1]]
    after.append(after[-1] + np.arange(35)[:, None])
    padded = np.pad(after[-1], [(1, 1), (0, 0)])
    after.append(padded[:-2] + 2 * padded[1:-1] + 4 * padded[2:])
    after.append(after[-1] * operands["a"])
    after.append(after[-1] + np.moveaxis(operands["each"], 1, 2).reshape(35, 32))
    for step, values in zip(seen.steps[:-1], after, strict=True):
        assert_close(step.values, values[7 * row[0] + row[1]])
    assert_close(seen.steps[-1].values, after[-1].mean(axis=0))
    assert [step.is_total for step in seen.steps] == [False] * 6 + [True]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("total", ["total", "total mean"])
def test_the_steps_after_a_total_are_those_of_the_whole_job(pipe, dtype, total):
    steps = ["mul @each", "coords step=2", "rfft", total, "abs", "mul @gain", "peak", "pick position"]
    rows, operands = NOISE.astype(dtype), {"each": NOISE[::-1], "gain": np.arange(17)}
    seen = pipe.inspect(" | ".join(steps), rows, axis=1, operands=operands)
    assert [step.is_total for step in seen.steps] == [False] * 4 + [True] * 5
    for count in range(4, 9):
        chain = " | ".join(steps[:count])
        used = {name: each for name, each in operands.items() if name in chain}
        whole = np.asarray(pipe.run(chain, rows, axis=1, operands=used))
        np.testing.assert_array_equal(seen.steps[count].values, whole, strict=True)


def test_presets_are_expanded_and_kept_operands_serve(pipe):
    pipe.keep("gain", NOISE[0, :, 0])
    seen = pipe.inspect("mul @gain | line", NOISE[1, :, 1])
    pipe.forget("gain")
    assert seen.row == () and " | ".join(step.text for step in seen.steps[2:]) == pipe.presets()["line"]
    assert_close(seen.steps[1].values, NOISE[0, :, 0] * NOISE[1, :, 1])


def test_a_long_step_runs_whole(pipe):
    seen = pipe.inspect("map x" + " + 1.000000" * 40, NOISE, row=(0, 0))
    assert_close(seen.steps[1].values, NOISE[0, 0] + 40)


def test_a_preset_that_hides_its_own_step_is_refused_rather_than_run_twice(start_daemon):
    daemon = start_daemon(presets_abs="abs | mul 2")
    with rowpipe.connect(daemon.address) as pipe, pytest.raises(rowpipe.InvalidError, match="one by one"):
        pipe.inspect("abs", NOISE)


def test_the_default_row_has_a_signal_and_not_noise_a_spike_an_offset_or_a_nan(pipe):
    rows = NOISE / 10
    rows[3, :, 4] += TONE
    rows[0, :, 1] += 1e6
    rows[1, 9, 1] += 8
    rows[2, :, 2] = 5 * TONE
    rows[2, 3, 2] = np.nan
    for variant in rows, rows * 1j, np.asfortranarray(rows), rows.astype(">f4"):
        assert pipe.inspect("abs", variant, axis=1).row == (3, 4)


def test_of_a_huge_array_only_some_rows_are_read(pipe):
    huge = np.broadcast_to(TONE, (10**6, 10**6, 32))
    seen = pipe.inspect("stencil 1,1 | map row", huge, row=(-2, 5))
    assert_close(seen.steps[1].values, 2 * TONE)
    assert_close(seen.steps[2].values, np.full(32, 999_998_000_005))
    assert pipe.inspect("abs", huge).row == (0, 0)


@pytest.mark.parametrize("fortran", [False, True])
def test_the_library_reads_an_array_in_memory(pipe, fortran):
    rows = np.array(NOISE / 10, order="F" if fortran else "C")
    rows[3, :, 4] += TONE
    input = describe(rows, "the input", address_of(rows), fortran)
    arguments = b"map x + row", input, 1, None, 0, None, None
    answer = pipe._start().session.connection.call(_library.inspect, *arguments, then=lambda answer: answer)
    seen = read_inspection(answer.contents)
    _library.inspection_free(answer)
    assert seen.row == (3, 4)
    assert_close(seen.steps[1].values, rows[3, :, 4] + 25)


@pytest.mark.parametrize(
    ("chain", "array", "row", "words"),
    [
        ("dc", NOISE, 3, "has 2 indices, not 1"),
        ("dc", NOISE, (), "has 2 indices, not 0"),
        ("dc", NOISE, (5, 0), "no row at 5 on axis 0, whose length is 5"),
        ("dc", NOISE, (0, -33), "no row at -33 on axis 1"),
        ("dc", NOISE, (0, 2**64), "no row at"),
        ("dc", NOISE[:0], None, "no row to look at"),
        ("dc | rftt", NOISE, None, "step 2"),
    ],
)
def test_what_cannot_be_inspected_is_refused(pipe, chain, array, row, words):
    with pytest.raises(rowpipe.InvalidError, match=words):
        pipe.inspect(chain, array, row=row)


def table_of(result):
    rows = (re.findall("<td>(.*?)</td>", row) for row in re.findall("<tr>(.*?)</tr>", result._repr_html_()))
    return {row[0]: [complex(cell) for cell in row[1:]] for row in rows if row}


def test_a_notebook_shows_each_named_column(pipe):
    rows = NOISE.copy()
    rows[0, :, 0] = np.nan
    fit = pipe.run("linfit", rows, axis=1)
    assert "(5, 3, 7) float64" in fit._repr_html_() and tuple(table_of(fit)) == fit.columns
    slope = fit.column("slope")
    assert table_of(fit)["slope"] == pytest.approx([np.nanmin(slope), np.nanmean(slope), np.nanmax(slope), 1])
    assert table_of(pipe.run("peak", [1, 5, 2])) == {"position": [1], "value": [5]}
    assert fit[1:]._repr_html_() is None


def test_a_notebook_shows_coordinates_and_magnitudes(pipe):
    spectra = pipe.run("coords step=0.5 | rfft", np.tile(TONE, (5000, 1)))
    assert "at 0 to 1 in steps of 0.0625 on axis 1" in spectra._repr_html_()
    assert table_of(spectra) == {"|all|": pytest.approx([0, 16 / 17, 16, 0], abs=1e-6)}
    assert np.isnan(table_of(pipe.run("dc", np.zeros((0, 4))))["all"][:3]).all()


def test_steps_after_a_total_stand_for_all_rows(pipe):
    rows = np.arange(12.0).reshape(3, 4)
    seen = pipe.inspect("total mean | mul @a | max", rows, row=(1,), a=[1, 5, 1, 1])
    assert [step.is_total for step in seen.steps] == [False, True, True, True]
    assert [step.values.tolist() for step in seen.steps[1:]] == [[4, 5, 6, 7], [4, 25, 6, 7], 25]
