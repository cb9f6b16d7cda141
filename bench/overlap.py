"""Reads the daemon's trace, to show that the stages of different chunks run at the same time."""

import json
from dataclasses import dataclass
from pathlib import Path

STAGES = ("upload", "compute", "download")
TIMELINE_COLUMNS = 90


@dataclass(frozen=True)
class Event:
    stage: str
    chunk: int  # its first row
    track: int
    begin: float  # in microseconds
    end: float


def last_job(trace: Path) -> list[Event]:
    spans = [event for event in json.loads(trace.read_text())["traceEvents"] if event["name"] in STAGES]
    job = max(spans, key=lambda span: span["ts"])["args"]["job"]
    return [
        Event(span["name"], span["args"]["first_row"], span["tid"], span["ts"], span["ts"] + span["dur"])
        for span in spans
        if span["args"]["job"] == job
    ]


def covered(event: Event, others: list[Event]) -> float:
    """The time for which at least one of the others runs beside the event."""
    time, reached = 0.0, event.begin
    for other in sorted(others, key=lambda other: other.begin):
        begin, end = max(other.begin, reached), min(other.end, event.end)
        if end > begin:
            time, reached = time + end - begin, end
    return time


def hidden_share(events: list[Event]) -> float:
    """The share of compute and download time that lies under another chunk's upload."""
    uploads = [event for event in events if event.stage == "upload"]
    rest = [event for event in events if event.stage != "upload"]
    hidden = sum(covered(event, [upload for upload in uploads if upload.chunk != event.chunk]) for event in rest)
    return hidden / sum(event.end - event.begin for event in rest)


def timeline(events: list[Event], columns: int = TIMELINE_COLUMNS) -> list[str]:
    """A line for each stage. A mark is the number of the track at work, or of the first to finish if several are."""
    start, finish = min(event.begin for event in events), max(event.end for event in events)
    scale = columns / (finish - start)
    marks = {stage: ["."] * columns for stage in STAGES}
    for event in sorted(events, key=lambda event: -event.end):
        first = min(int((event.begin - start) * scale), columns - 1)
        for column in range(first, max(first + 1, round((event.end - start) * scale))):
            marks[event.stage][column] = str(event.track % 10)
    axis = f"{'':9}0{f'{(finish - start) / 1e3:.2f} ms':>{columns - 1}}"
    return [*(f"{stage:9}{''.join(line)}" for stage, line in marks.items()), axis]
