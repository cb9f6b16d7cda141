"""The judge of every other test must itself refuse wrong results, and excuse only what the manual does."""

import numpy as np
import pytest

from support import reference
from support.accuracy import Excuses, Expected
from support.cases import BAND_JOB, LINE_JOB, POISON
from support.signals import fringes, noise, spectra

TAU = 2 * np.pi


def judged(chain, array, **operands):
    """The expectation, and a right result to tamper with."""
    expected = Expected(chain, array, **operands)
    result = reference.run(chain, array, **operands).astype(expected.dtype)
    expected.check(result)
    return expected, result


def refuses(expected, result, complaint="err by too much"):
    with pytest.raises(AssertionError, match=complaint):
        expected.check(result)


@pytest.mark.parametrize(("dtype", "share"), [("f4", 1e-5), ("f8", 1e-12)])
@pytest.mark.parametrize("chain", ["dc", "rfft", "window hann | rfft | abs", "rfft | power", "rfft | irfft"])
def test_a_row_is_held_to_its_own_norm(chain, dtype, share):
    expected, result = judged(chain, noise((3, 128), dtype) * np.array([[1e6], [1], [1e-6]], dtype))
    step = 0.7 * share * np.linalg.norm(result[2])
    result[2, 7] += step
    expected.check(result)
    result[2, 7] += step
    refuses(expected, result)


def test_a_slice_keeps_the_norm_of_the_whole_row():
    rows = noise((1, 128)) + 1000
    expected, result = judged("rfft | slice 30:40", rows)
    expected.check(result + np.float32(0.3))
    refuses(expected, result + np.float32(3))


def test_an_offset_excuses_nothing_where_dc_comes_first():
    rows = (noise((3, 750), "u2") % 3 + 60000).astype("f4")
    refuses(Expected("dc", rows), rows - rows.mean(1, keepdims=True))


def test_a_leading_dc_may_round_what_is_left_of_the_row():
    """The window keeps only the middle sample, which is 1/3 between two that are far larger."""
    expected, result = judged("dc | window hann", np.array([[59900, 60001, 60101]], "f4"))
    expected.check(result + np.float32([0, 4e-6, 0]))
    refuses(expected, result + np.float32([0, 1e-3, 0]))


def test_an_ill_conditioned_chain_may_err_as_the_reference_moves():
    rows = noise((3, 128))
    expected, result = judged("add 1000 | dc", rows)
    expected.check(result + np.float32(1e-4))
    refuses(expected, result + np.float32(1e-2))


def test_a_sum_is_held_to_its_terms():
    rows, weights = noise((3, 100)), noise((100,), seed=1)
    expected, result = judged("dot @w", rows, w=weights)
    terms = np.abs(rows * weights).sum(1)
    expected.check(result + 0.9e-5 * terms)
    refuses(expected, result + 2e-5 * terms)


@pytest.mark.parametrize("wrong", [np.nan, np.inf, 0, np.frombuffer(bytes([POISON] * 4), "f4")[0]])
@pytest.mark.parametrize("chain", ["dc", "rfft", "rfft | phase", "unwrap", LINE_JOB, BAND_JOB])
def test_no_value_goes_unjudged(chain, wrong):
    expected, result = judged(chain, fringes(3, 128))
    for column in range(1 if "rfft | phase" in chain else 0, min(result.shape[1], 6)):
        tampered = result.copy()
        tampered[1, column] = wrong
        refuses(expected, tampered, "Row 1")


@pytest.mark.parametrize("wrong", [0, np.inf])
def test_a_nan_must_come_out_as_nan(wrong):
    expected, result = judged("linfit", np.array([[1, np.nan, 3], [1, 2, 4]], "f4"))
    result[0, 1] = wrong
    refuses(expected, result, "where they should not be")


def test_shape_and_type():
    expected, result = judged("dc", noise((4, 8)))
    refuses(expected, result.astype("f8"), "got float64")
    refuses(expected, result.reshape(8, 4), r"\(8, 4\)")


def test_bin_0_must_be_exactly_0():
    expected, result = judged("dc | rfft", noise((3, 128)))
    result[1, 0] = 1e-30
    refuses(expected, result, "exactly 0")


def test_the_phase_of_an_exact_input():
    expected, result = judged("phase", np.array([1 + 1j, -1 + 1e-9j], "c8"))
    expected.check(result * np.array([1, -1], "f4") + np.array([8e-7, 0], "f4"))
    refuses(expected, result + np.array([2e-6, 0], "f4"))
    refuses(expected, result + np.array([TAU, 0], "f4"), "out of range")


@pytest.mark.parametrize(("dtype", "samples"), [("f4", 1e-3), ("f8", 1e-9)])
@pytest.mark.parametrize(
    ("ending", "unit"), [("phasefit | pick delay", 80), ("phase | unwrap | linfit | pick slope", 80 * TAU)]
)
def test_a_delay_is_held_to_a_share_of_a_sample(ending, unit, dtype, samples):
    expected, result = judged(f"coords step=80 | dc | rfft | slice 30:40 | {ending}", fringes(9, 128, dtype))
    expected.check(result + 0.9 * samples * unit)
    refuses(expected, result + 1.1 * samples * unit)


def test_a_delay_is_compared_modulo_the_record_but_must_lie_inside_it():
    expected, _ = judged("phasefit | pick delay", np.ones((1, 10), "c8"))
    expected.check(np.array([1 - 1e-7], "f4"))
    refuses(expected, np.array([1], "f4"), "out of range")


def test_a_turn_is_excused_only_at_a_tie_and_only_rarely():
    rows = np.tile(np.array([0, 1, 1 + np.pi, 4], "f4"), (10, 1))
    expected, result = judged("unwrap", rows)
    other_way = np.float32(TAU if result[0, 2] < 0 else -TAU)
    not_a_tie = result.copy()
    not_a_tie[0, 1:] += other_way
    refuses(expected, not_a_tie)
    result[0, 2:] += other_way
    expected.check(result)
    result[1, 2:] += other_way
    refuses(expected, result, "slip by a turn")


def test_a_wrong_fit_is_not_taken_for_a_tie():
    expected, result = judged("phasefit", spectra(4000, 10))
    result[1234] = result[1235]
    refuses(expected, result, "Row 1234")


@pytest.mark.parametrize(
    "chain",
    [
        "add 5", "mul 1j | imag", "div 3 | conj", "fft | keep 0.1:0.3 | ifft", "map sin(x) + col", "stencil 1,1", "std",
        "dc | stencil 1,2,1 origin=1 | add 1", "max", "fft | abs | sum", "dc | mul 2 | abs | total mean",
    ],
)  # fmt: skip
def test_later_steps_do_not_widen_the_allowance(chain):
    expected, result = judged(chain, noise((5, 128)))
    row = result.reshape(expected.rows.data.shape)[-1]
    step = 0.7e-5 * np.linalg.norm(row)
    row[-1] += step
    assert expected.check(result) == Excuses()
    row[-1] += step
    refuses(expected, result)


@pytest.mark.parametrize("chain", ["matmul @m", "total"])
def test_each_column_is_held_to_its_own_terms(chain):
    rows, matrix = noise((50, 3)) * np.array([1e6, 1, 1e6], "f4"), np.eye(3, dtype="f4")
    expected, result = judged(chain, rows, **({"m": matrix} if "@" in chain else {}))
    result[..., 1] += 1e-3
    refuses(expected, result)


def test_excuses_are_counted():
    expected, result = judged("add 1000 | dc", noise((3, 128)))
    result[1] += np.float32(1e-4)
    assert expected.check(result) == Excuses(ill_conditioned=1)


def test_a_row_number_may_move_by_its_last_place():
    expected, result = judged("map x + row - 1000", np.full((1001, 1), 0.01, "f4"))
    result[-1] += 1e-4
    assert expected.check(result) == Excuses(ill_conditioned=1)


def test_a_peak_may_move_only_to_an_equal_sample_and_only_rarely():
    expected, result = judged("peak", np.tile(np.array([1, 5, 2, 5], "f4"), (3, 1)))
    result[0, 0] = 3
    assert expected.check(result) == Excuses(tied=1)
    result[1, 0] = 3
    refuses(expected, result)
    refuses(Expected("peak", np.array([1, 5, 4.999], "f4")), np.array([2, 5], "f4"))


def test_a_peak_in_a_million_samples_is_not_next_door():
    refuses(Expected("peak", np.arange(1e6, dtype="f4")), np.array([999_998, 999_999], "f4"))


@pytest.mark.parametrize(("value", "allowed"), [(3, 10), (0, 600)])
def test_escape_is_held_to_its_rates(value, allowed):
    """Half of the samples leave at once, and half never."""
    row = np.repeat(np.array([3, 0], "f4"), 10_000)
    expected, result = judged("escape c=0", row)
    places = np.flatnonzero(row == value)
    result[places[:allowed]] = 100
    expected.check(result)
    result[places[allowed]] = 100
    refuses(expected, result, "must agree")


def test_escape_in_double_must_agree():
    expected, result = judged("escape c=0", np.zeros(10_000))
    result[5] -= 1
    refuses(expected, result)


def test_a_stencil_passes_on_no_excuse_to_distant_rows():
    rows = noise((9, 4)).copy()
    rows[2, 1] = np.nan
    expected, result = judged("stencil 1,1", rows)
    result[3, 1] = np.nan
    refuses(expected, result, "where they should not be")
