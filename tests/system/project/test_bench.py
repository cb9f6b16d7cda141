"""Keeps the benchmark and the demo working. Their times are no business of a test's."""

import json
import sys

import numpy as np
import pytest

from bench import demo, overlap, timing
from bench.__main__ import main
from bench.figure import Figure
from bench.sections import GPU_ONLY, SECTIONS
from bench.timing import Median
from bench.workload import line_job
from support import reference
from support.cases import LINE_JOB


@pytest.fixture
def run_main(monkeypatch, capsys):
    """Runs a program in this process, which has most of its imports already. Returns what it printed."""

    def run(main, *arguments):
        monkeypatch.setenv(timing.ONCE, "yes")
        monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
        monkeypatch.setattr(sys, "argv", ["bench", *map(str, arguments)])
        assert main() == 0
        return capsys.readouterr().out

    return run


@pytest.mark.large
def test_the_benchmark_runs_and_its_charts_are_drawn(run_main, tmp_path):
    path = tmp_path / "figures.json"
    printed = run_main(main, *SECTIONS, "--no-gpu", "--no-peers", "--rows", 200, "--json", path)
    figures = json.loads(path.read_text())["figures"]
    assert {figure["section"] for figure in figures} == SECTIONS.keys() - GPU_ONLY
    assert sum(figure["section"] == "cpu-chains" and figure["met"] is not None for figure in figures) == 6
    assert all(figure["name"] in printed for figure in figures)
    assert "tuned NumPy" in printed
    assert "Skipped shared, together, " in printed

    from bench import charts

    events = [{"stage": stage, "chunk": 0, "track": 2, "begin": 0, "end": 1} for stage in overlap.STAGES]
    figures.append({"section": "overlap", "device": "a device", "data": {"events": events}})
    charts.draw_all(figures, tmp_path, "svg")
    assert "rowpipe, shared memory" in (tmp_path / "sizes.svg").read_text()
    assert "stream 2" in (tmp_path / "streams.svg").read_text()


def test_the_demo_runs(run_main):
    assert "nm rms against the known heights" in run_main(demo.main, "--rows", 1000, "--device", "cpu")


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


def test_a_median_is_printed_with_the_range_of_its_middle_half():
    assert "4 ms   spread 50.0%" in str(Figure("A job", "a device", Median.of([90, 3, 4, 1, 5])))
