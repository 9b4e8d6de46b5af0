#!/usr/bin/env python3
"""Draw what a prompt costs against the length of its thread, for Deepgraph and for deepagents on LangGraph."""

from __future__ import annotations

import argparse
import json
import math
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from measure import timed

WIDTH, HEIGHT = 720, 360
LEFT, RIGHT, TOP, BOTTOM = 70, 690, 50, 305
# Each point is the mean of this many prompts, which spans several summaries.
GROUP = 20


@dataclass(frozen=True)
class Line:
    name: str
    colour: str
    # The thread's length in prompts, and the milliseconds of a prompt there.
    points: list[tuple[float, float]]


def measure(name: str, colour: str, command: list[str]) -> Line:
    with tempfile.TemporaryDirectory() as scratch:
        each = json.loads(timed(command, Path(scratch))[1].stdout)["each"]
    ends = range(GROUP, len(each) + 1, GROUP)
    if not ends:
        sys.exit(f"{name} answered fewer than {GROUP} prompts; allow more prompts or more seconds")
    return Line(name, colour, [(end, statistics.mean(each[end - GROUP : end]) * 1e3) for end in ends])


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = "#333") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def draw(lines: list[Line], prompts: int) -> str:
    powers = [math.log10(cost) for line in lines for _, cost in line.points]
    low, high = math.floor(min(powers)), math.floor(max(powers) + 0.2) + 1

    def across(length: float) -> float:
        return LEFT + (RIGHT - LEFT) * length / prompts

    def down(cost: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (math.log10(cost) - low) / (high - low)

    title = "The time of one prompt, by the length of its thread"
    parts = [f"<title>{title}</title>", '<rect width="100%" height="100%" fill="#fff"/>', text(WIDTH / 2, 26, title)]
    for cost in (10.0**power for power in range(low, high + 1)):
        parts.append(f'<path d="M{LEFT} {down(cost):.0f}H{RIGHT}" stroke="#ddd"/>')
        parts.append(text(LEFT - 8, down(cost) + 4, f"{cost:,g} ms", "end"))
    parts += [text(across(prompts * n / 5), BOTTOM + 20, f"{prompts * n // 5:,}") for n in range(6)]
    parts.append(text((LEFT + RIGHT) / 2, BOTTOM + 42, "Prompts so far"))
    for line in lines:
        points = " ".join(f"{across(length):.1f},{down(cost):.1f}" for length, cost in line.points)
        parts.append(f'<polyline points="{points}" fill="none" stroke="{line.colour}" stroke-width="2"/>')
        length, cost = line.points[-1]
        x, anchor = across(length), "end" if length > prompts / 2 else "start"
        parts.append(text(x, down(cost) - 12, f"{line.name}: {cost:,.1f} ms", anchor, line.colour))
    size = f'viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}" height="{HEIGHT}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img" font-family="sans-serif" font-size="13">'
    return "\n".join([head, *parts, "</svg>", ""])


def main() -> None:
    parser = argparse.ArgumentParser(description=f"{__doc__} This Python needs deepagents.")
    parser.add_argument("graph_measure", type=Path)
    parser.add_argument("svg", type=Path, help="the file to write")
    parser.add_argument("--prompts", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=60, help="the peer's line ends after this time")
    options = parser.parse_args()
    peer, work = Path(__file__).resolve().parent.parent / "peers/long_chat.py", [str(options.prompts), "chat.db"]
    lines = [
        measure("LangGraph with deepagents", "#b45309", [sys.executable, str(peer), *work, str(options.seconds)]),
        measure("Deepgraph", "#1d4ed8", [str(options.graph_measure.resolve()), "prompts", *work]),
    ]
    options.svg.write_text(draw(lines, options.prompts))
    for line in lines:
        (first, early), (last, late) = line.points[0], line.points[-1]
        print(f"{line.name}: {early:.2f} ms a prompt up to {first}, and {late:.2f} ms at {last}")


if __name__ == "__main__":
    main()
