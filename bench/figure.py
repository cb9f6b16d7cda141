"""One measurement, beside what it is judged by."""

from dataclasses import dataclass, field
from typing import Any

from bench.timing import Median


def amount(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def times(ratio: float) -> str:
    return f"1/{amount(1 / ratio, '').strip()}" if 0 < ratio < 0.2 else f"{ratio:.2f} x"


@dataclass(frozen=True)
class Figure:
    name: str
    device: str
    value: float
    unit: str = "ms"
    limit_name: str = ""
    limit: float | None = None  # in the same unit, as are the peers
    target: float | None = None  # the most that value / limit may be
    peers: dict[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    at_least: bool = False  # the target is the least, not the most
    data: dict[str, Any] = field(default_factory=dict)  # for charts.py

    @property
    def spread(self) -> float | None:
        return self.value.spread if isinstance(self.value, Median) else None

    @property
    def ratio(self) -> float | None:
        return self.value / self.limit if self.limit else None

    @property
    def met(self) -> bool | None:
        if self.ratio is None or self.target is None:
            return None
        return bool(self.ratio >= self.target if self.at_least else self.ratio <= self.target)  # JSON takes no np.bool_

    def _line(self, label: str, value: float, remark: str = "") -> str:
        return f"  {label:<36}{amount(value, self.unit):>10}   {remark}".rstrip()

    def __str__(self) -> str:
        spread = "" if self.spread is None else f"spread {self.spread:.1%}"
        lines = [f"{self.name}, on {self.device}", self._line("rowpipe", self.value, spread)]
        if self.limit and self.ratio is not None:
            verdict = f"ratio {times(self.ratio)}"
            if self.target is not None:
                bound = "at least " if self.at_least else ""
                verdict += f", target {bound}{times(self.target)}: {'met' if self.met else 'MISSED'}"
            lines.append(self._line(self.limit_name, self.limit, verdict))
        lines += [self._line(name, value, f"{value / self.value:.3g} x ours") for name, value in self.peers.items()]
        return "\n".join(lines + [f"  {note}" for note in self.notes])
