"""Draws a trace that Cerium wrote as a picture for the manual: `timeline.py TRACE.json FROM_MS TO_MS > OUT.svg`."""

import json
import sys
from html import escape
from pathlib import Path

WIDTH, MARGIN, ROW = 960, 200, 16
COLOURS = ("#4c78a8", "#f58518", "#54a24b", "#e45756", "#b279a2", "#72b7b2", "#9d755d", "#eeca3b")


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def main() -> None:
    events = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))["traceEvents"]
    start, end = (1000 * float(word) for word in sys.argv[2:4])
    lanes = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    runs = [e for e in events if e["ph"] == "X" and e["ts"] < end and e["ts"] + e["dur"] > start]
    rows = {lane: row for row, lane in enumerate(sorted({run["tid"] for run in runs}))}
    names = list(dict.fromkeys(run["name"].removesuffix(" (chunks)") for run in runs))
    colours = {name: COLOURS[index % len(COLOURS)] for index, name in enumerate(names)}

    def x(time: float) -> float:
        return MARGIN + (min(max(time, start), end) - start) / (end - start) * (WIDTH - MARGIN - 30)

    bottom = ROW * (len(rows) + 1)
    parts = [text(MARGIN - 6, ROW * row + 19, lanes[lane], "end") for lane, row in rows.items()]
    for run in runs:
        left, colour = x(run["ts"]), colours[run["name"].removesuffix(" (chunks)")]
        size = f'width="{max(x(run["ts"] + run["dur"]) - left - 0.3, 0.5):.1f}" height="{ROW - 3}"'
        parts.append(f'<rect x="{left:.1f}" y="{ROW * rows[run["tid"]] + 8}" {size} fill="{colour}"/>')
    for tick in (start + (end - start) * step / 4 for step in range(5)):
        parts.append(text(x(tick), bottom + 6, f"{(tick - start) / 1000:.3g} ms", "middle"))
    for index, (name, colour) in enumerate(colours.items()):
        left = MARGIN + 115 * index
        parts.append(f'<rect x="{left}" y="{bottom + 17}" width="11" height="11" fill="{colour}"/>')
        parts.append(text(left + 15, bottom + 27, name))
    size = f'width="{WIDTH}" height="{bottom + 36}"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">')
    print(f'<rect {size} fill="white"/>', *parts, "</svg>", sep="\n")


if __name__ == "__main__":
    main()
