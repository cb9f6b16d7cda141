"""Draws sizes.svg and streams.svg, from what `python -m bench sizes overlap --json FIGURES.json` wrote."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, NullLocator

from bench.overlap import STAGES, Event
from support.programs import ROOT

# Okabe and Ito's, which the colour-blind can tell apart.
BLUE, SKY, ORANGE, GREEN, RED, PURPLE = "#0072b2", "#56b4e9", "#e69f00", "#009e73", "#d55e00", "#cc79a7"

WAITING = "waiting for the bus"

STYLE: Any = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "legend.frameon": False,
    "svg.fonttype": "none",  # text stays text, and the file small
    "svg.hashsalt": "rowpipe",  # the same figures give the same file
}


def draw_sizes(measured: dict[str, Any]) -> Figure:
    figure = Figure((8, 5), layout="constrained")
    axes = figure.subplots()
    axes.set_prop_cycle(color=[BLUE, SKY, GREEN, ORANGE, RED, PURPLE], marker=list("oos^vD"))
    sizes = measured["data"]["bytes"]
    for way, times in measured["data"]["ms"].items():
        width, layer = (2.2, 3) if way.startswith("rowpipe") else (1.1, 2)
        axes.loglog(sizes[: len(times)], [time / 1e3 for time in times], label=way, lw=width, ms=4, zorder=layer)
    for axis, unit in ((axes.xaxis, "B"), (axes.yaxis, "s")):
        axis.set(major_formatter=EngFormatter(unit), minor_locator=NullLocator())
    axes.set(title=f"The line job, from host to host, on {measured['device']}")
    axes.set(xlabel="Input, in rows of 128 float32", ylabel="Median time of a call from Python")
    axes.grid(color="0.9")
    axes.legend()
    return figure


def with_waits(events: list[Event]) -> Iterator[Event]:
    """The trace times an upload from when it was queued, but the bus takes one at a time."""
    bus_free = 0.0
    for event in sorted(events, key=lambda event: event.end):
        if event.stage == "upload":
            begin, bus_free = max(event.begin, bus_free), event.end
            yield replace(event, stage=WAITING, end=begin)
            yield replace(event, begin=begin)
        else:
            yield event


def draw_streams(measured: dict[str, Any]) -> Figure:
    events = list(with_waits([Event(**event) for event in measured["data"]["events"]]))
    start, tracks = min(event.begin for event in events), sorted({event.track for event in events})
    colours = dict(zip((WAITING, *STAGES), ("0.9", SKY, RED, GREEN), strict=True))
    figure = Figure((8, 1.3 + 0.4 * len(tracks)), layout="constrained")
    axes = figure.subplots()
    for event in events:
        width, left = (event.end - event.begin) / 1e3, (event.begin - start) / 1e3
        axes.barh(tracks.index(event.track), width, 0.6, left, color=colours[event.stage])
    axes.set_yticks(range(len(tracks)), [f"stream {track}" for track in tracks])
    axes.set(title=f"One line job's chunks, on {measured['device']}", xlabel="ms")
    axes.invert_yaxis()
    stages = {event.stage for event in events}
    shown = [Patch(color=colour, label=stage) for stage, colour in colours.items() if stage in stages]
    figure.legend(handles=shown, loc="outside lower right", ncols=len(shown))
    return figure


CHARTS: dict[str, tuple[str, Callable[[dict[str, Any]], Figure]]] = {
    "sizes": ("sizes", draw_sizes),
    "overlap": ("streams", draw_streams),
}


def draw_all(figures: list[dict[str, Any]], folder: Path, extension: str) -> list[Path]:
    paths = []
    with matplotlib.rc_context(STYLE):
        for measured in (each for each in figures if each["section"] in CHARTS):
            stem, draw = CHARTS[measured["section"]]
            paths.append(folder / f"{stem}.{extension}")
            draw(measured).savefig(paths[-1], dpi=130, metadata={"Date": None})
    return paths


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.charts", description=__doc__)
    parser.add_argument("figures", type=Path, metavar="FIGURES.json")
    parser.add_argument("--into", type=Path, default=ROOT / "docs/images", metavar="FOLDER")
    parser.add_argument("--format", choices=("svg", "png"), default="svg")
    arguments = parser.parse_args()
    paths = draw_all(json.loads(arguments.figures.read_text())["figures"], arguments.into, arguments.format)
    if not paths:
        sys.exit(f"{arguments.figures} has no figure from the section {' or '.join(CHARTS)}")
    print(*paths, sep="\n")


if __name__ == "__main__":
    main()
