"""Medians of wall-clock time."""

import os
import statistics
import time
from collections.abc import Callable, Iterable

WARM_UP_S = 0.02  # clocks rise, pages are touched and plans are made
BUDGET_S = 0.6
FEWEST_ROUNDS, MOST_ROUNDS = 5, 51
ONCE = "ROWPIPE_BENCH_ONCE"  # in the environment, it shows that all works, and not how fast


class Median(float):
    """It remembers its spread: the range of the middle half of the times, as a fraction of itself."""

    spread: float

    @classmethod
    def of(cls, times: Iterable[float]) -> float:
        """A single time has no spread, and stays as it is."""
        first, *others = times
        if not others:
            return first
        low, middle, high = statistics.quantiles([first, *others], method="inclusive")
        median = cls(middle)
        median.spread = (high - low) / middle
        return median


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def medians_ms(*calls: Callable[[], object]) -> list[float]:
    """Times the calls in turn, so that a change in the machine's load falls on all of them alike."""
    if ONCE in os.environ:
        return [1e3 * seconds(call) for call in calls]
    for call in calls:
        call()
        warm = time.perf_counter() + WARM_UP_S
        while time.perf_counter() < warm:
            call()
    rounds: list[list[float]] = []
    deadline = time.perf_counter() + BUDGET_S
    while len(rounds) < FEWEST_ROUNDS or (len(rounds) < MOST_ROUNDS and time.perf_counter() < deadline):
        rounds.append([1e3 * seconds(call) for call in calls])
    return [Median.of(times) for times in zip(*rounds, strict=True)]
