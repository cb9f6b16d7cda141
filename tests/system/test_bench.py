"""Keeps the benchmark and the demo working. Their times are no business of a test's."""

import json
import subprocess
import sys

import numpy as np
import pytest

from bench import overlap
from bench.figure import Figure
from bench.workload import line_job
from support import reference
from support.cases import LINE_JOB
from support.programs import PATIENCE_S, ROOT


def run_module(*arguments):
    command = [sys.executable, "-m", *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=PATIENCE_S)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_benchmark_runs(tmp_path):
    printed = run_module("bench", "--no-gpu", "--no-peers", "--rows", 200, "--json", tmp_path / "figures.json")
    report = json.loads((tmp_path / "figures.json").read_text())
    sections = {
        "stack",
        "family",
        "first",
        "small",
        "sockets",
        "stripes",
        "scaling",
        "cpu",
        "cpu-threads",
        "cpu-rfft",
        "cpu-chains",
        "http",
        "files",
        "crowd",
        "stalled",
        "overload",
    }
    assert {figure["section"] for figure in report["figures"]} == sections
    assert sum(figure["section"] == "cpu-chains" and figure["met"] is not None for figure in report["figures"]) == 6
    assert all(figure["name"] in printed for figure in report["figures"])
    assert "tuned NumPy" in printed
    assert "Skipped shared, together, " in printed


def test_the_demo_runs():
    assert "samples rms against the known delays" in run_module("bench.demo", "--rows", 1000, "--device", "cpu")


def test_a_wrong_value_in_any_repeat_is_caught():
    workload = line_job(100).times(3)
    result = reference.run(LINE_JOB, workload.input()).astype(np.float32)
    workload.check(result)
    result[-1, 0] += 0.1
    with pytest.raises(AssertionError, match="column slope"):
        workload.check(result)


@pytest.mark.parametrize(
    ("time", "verdict"), [(2.6, "1.30 x, target 1.30 x: met"), (2.7, "1.35 x, target 1.30 x: MISSED")]
)
def test_a_figure_is_judged_by_its_ratio(time, verdict):
    assert verdict in str(Figure("A job", "a device", time, "ms", "a copy", limit=2.0, target=1.3))


def test_a_target_may_be_the_least():
    assert [Figure("A rate", "a device", rate, limit=100, target=0.9, at_least=True).met for rate in (89, 90)] == [
        False,
        True,
    ]


def test_overlap_counts_time_under_other_chunks_uploads_once():
    spans = [
        ("upload", 0, 0, 4),
        ("compute", 0, 3, 7),
        ("upload", 1, 4, 6),
        ("upload", 2, 5, 6),
        ("download", 2, 9, 10),
    ]
    events = [overlap.Event(stage, chunk, chunk, begin, end) for stage, chunk, begin, end in spans]
    assert overlap.hidden_share(events) == 2 / 5
    assert overlap.timeline(events, columns=10)[:3] == [
        "upload   000012....",
        "compute  ...0000...",
        "download .........2",
    ]
