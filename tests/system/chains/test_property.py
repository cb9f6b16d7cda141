"""Drawn jobs against the reference, on every backend of a device.

ROWPIPE_CASES=10000 ./dev test -k "drawn and cpu"       that many cases
ROWPIPE_SECONDS=300 ./dev test -k "drawn and cuda"      as many as fit
ROWPIPE_SEED=1234 ROWPIPE_CASES=1 ./dev test -k drawn   from this case on: here, that one alone
"""

import contextlib
import functools
import itertools
import math
import os
import time
from collections import Counter

import pytest

from support.accuracy import ROWS_FOR_A_TIE
from support.backends import BACKENDS
from support.cases import check
from support.draw import USUAL_CASES, USUAL_PLANE_CASES, draw
from support.library import Connection, RowpipeError
from support.operations import OPERATIONS
from support.signals import noise

MOST_FAILURES = 25
RUNS_FOR_ILL_CONDITIONING = 50
ROWS_FOR_ILL_CONDITIONING = 500
STEPS_FOR_A_REDRAWING = 10

drawn = functools.lru_cache(USUAL_CASES["cpu"] + USUAL_PLANE_CASES)(draw)


def seeds(usual):
    first, seconds = int(os.environ.get("ROWPIPE_SEED", 0)), float(os.environ.get("ROWPIPE_SECONDS", math.inf))
    count = os.environ.get("ROWPIPE_CASES", usual if seconds == math.inf else math.inf)
    deadline = time.monotonic() + seconds
    return itertools.takewhile(
        lambda seed: seed < first + float(count) and time.monotonic() < deadline, itertools.count(first)
    )


def run_case(case, pipes, tally):
    """Yields a complaint for each backend that fails."""
    for name, pipe in pipes.items():
        try:
            result = case.check(pipe)
        except (AssertionError, RowpipeError) as failure:
            yield f"{name}: {failure}"
            continue
        fuses, excuses = case.fuses(pipe), result.excuses
        tally.update(runs=1, rows=len(case.expected.rows.data), tied_rows=excuses.tied, fused_runs=int(fuses))
        tally.update(
            ill_conditioned_rows=excuses.ill_conditioned, ill_conditioned_runs=int(excuses.ill_conditioned > 0)
        )


@pytest.mark.parametrize("planes", [False, True], ids=["rows", "planes"])
def test_drawn_jobs(device, planes, capsys):
    tally, failures = Counter(), []
    with contextlib.ExitStack() as started:
        pipes = {
            backend.name: started.enter_context(Connection(started.enter_context(backend.start()).address))
            for backend in BACKENDS
            if backend.device == device and not backend.why_missing()
        }
        for seed in seeds(USUAL_PLANE_CASES if planes else USUAL_CASES[device]):
            case = drawn(seed, fixed_lengths=device == "cuda", planes=planes)
            tally.update(cases=1, steps=len(case.operations), redrawn_steps=case.redrawn)
            if complaints := list(run_case(case, pipes, tally)):
                failures.append(seed)
                with capsys.disabled():  # at once, in case the run is cut short
                    print(f"\nCase {seed} FAILED: {case}", *complaints, sep="\n  ", flush=True)
            if len(failures) == MOST_FAILURES:
                break
        with capsys.disabled():
            counts = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in tally.items())
            print(f"\nOn {', '.join(pipes)}: {counts}, {len(failures)} failed", flush=True)

    assert not failures, "run one again with ROWPIPE_SEED and ROWPIPE_CASES=1"
    if tally["cases"] >= (USUAL_PLANE_CASES if planes else USUAL_CASES["cpu"]):  # a few cases have no rates
        assert tally["redrawn_steps"] <= tally["steps"] / STEPS_FOR_A_REDRAWING
        assert tally["tied_rows"] <= tally["rows"] / ROWS_FOR_A_TIE
        assert tally["ill_conditioned_runs"] <= tally["runs"] / RUNS_FOR_ILL_CONDITIONING
        assert tally["ill_conditioned_rows"] <= tally["rows"] / ROWS_FOR_ILL_CONDITIONING


def test_values_beside_a_doubtful_phase_may_still_be_rounded(pipe):
    chain = "window hann | irfft n=512 | phase | mul @gain | add 1.48+0.7j"
    check(pipe, chain, noise((36, 537), "?"), operands={"gain": 0.01 * noise((36, 512), "c16", seed=1)})


def test_the_usual_cases_cover_everything():
    cases = [drawn(seed, fixed_lengths=False, planes=False) for seed in range(USUAL_CASES["cpu"])]
    on_planes = [drawn(seed, fixed_lengths=False, planes=True) for seed in range(USUAL_PLANE_CASES)]
    never_drawn = {"center"}  # noise has no axis to find
    assert {name for case in cases + on_planes for name in case.operations} == set(OPERATIONS) - never_drawn
    assert len({case.array.dtype for case in cases}) == 14
    assert {each.via for case in cases for each in case.options["operands"].values()} == {"socket", "region", "kept"}
    assert any(case.options["in_place"] and "stencil" in case.operations for case in cases)
    assert any(case.options["chunk_rows"] == 1 and "stencil" in case.operations for case in cases)
    assert str(draw(7)) == str(cases[7])
