"""Prints results as they arrive, as a table or as JSON lines."""

import json
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

from .model import Case


@dataclass(frozen=True)
class Row:
    """Our median beside one peer's."""

    case: str
    peer: str | None
    ours: float
    theirs: float | None
    unit: str


def mean_name(label: str) -> str:
    return f"{label} (geometric mean)"


def geometric_means(cases: Sequence[Case], rows: Sequence[Row]) -> Iterator[Row]:
    """A row for each label and each peer that was measured on every case with that label."""
    for label in dict.fromkeys(case.mean for case in cases if case.mean):
        names = {case.name for case in cases if case.mean == label}
        members = [row for row in rows if row.case in names]
        for peer in dict.fromkeys(row.peer for row in members):
            chosen = [row for row in members if row.peer == peer]
            if len(chosen) == len(names) > 1:
                ours = statistics.geometric_mean(row.ours for row in chosen)
                theirs = statistics.geometric_mean(row.theirs or 0 for row in chosen) if peer else None
                yield Row(mean_name(label), peer, ours, theirs, chosen[0].unit)


def figure(value: float | None) -> str:
    """Four digits, without an exponent for large values."""
    if value is None:
        return "-"
    return f"{value:.0f}" if value >= 1000 else f"{value:.4g}"


class Table:
    """Writes rows to standard output."""

    def __init__(self, cases: Sequence[Case], as_json: bool) -> None:
        self.as_json = as_json
        names = [case.name for case in cases] + [mean_name(case.mean) for case in cases if case.mean]
        self.case_width = max(map(len, ["case", *names]))
        self.peer_width = max(map(len, ["limit", *(peer for case in cases for peer in case.peers)]))
        if not as_json:
            self.line("case", "peer", "ours", "theirs", "unit", "theirs/ours")

    def line(self, case: str, peer: str, ours: str, theirs: str, unit: str, ratio: str) -> None:
        names = f"{case:{self.case_width}}  {peer:{self.peer_width}}"
        print(f"{names}  {ours:>9}  {theirs:>9}  {unit:10}  {ratio:>11}", flush=True)

    def add(self, row: Row) -> None:
        if self.as_json:
            print(json.dumps(asdict(row)), flush=True)
        else:
            ratio = f"{row.theirs / row.ours:.2f}" if row.theirs is not None and row.ours else "-"
            self.line(row.case, row.peer or "-", figure(row.ours), figure(row.theirs), row.unit, ratio)
