#!/usr/bin/env python3
"""Measure the targets that compare.py leaves out, and fail if one is missed. docs/performance.md has the method."""

from __future__ import annotations

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import model


@dataclass(frozen=True)
class Figure:
    label: str
    value: float
    basis: str
    least: float = float("-inf")
    most: float = float("inf")

    def judge(self) -> bool:
        holds = self.least <= self.value <= self.most
        target = f"<= {self.most}" if self.most < float("inf") else f">= {self.least}"
        print(f"      {self.basis}")
        print(f"{'ok   ' if holds else 'SHORT'} {self.label:<52}{self.value:>10.2f}   target {target}", flush=True)
        return holds


def require(condition: bool, complaint: str) -> None:
    if not condition:
        sys.exit(complaint)


def timed(command: list[str], folder: Path) -> tuple[float, subprocess.CompletedProcess[str]]:
    start = time.perf_counter()
    done = subprocess.run(command, check=False, cwd=folder, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    require(done.returncode == 0, f"{command} failed:\n{done.stderr}")
    return seconds, done


def bench(programs: Path, scratch: Path, workload: str, n: int) -> tuple[float, int, float]:
    """The seconds, the check value and the peak MiB of a graph-bench workload."""
    _, done = timed(["time", "-f", "%M", str(programs / "graph-bench"), workload, str(n), "bench.db"], scratch)
    result = json.loads(done.stdout)
    return result["seconds"], result["check"], int(done.stderr.split()[-1]) / 1024


def crowd(programs: Path, scratch: Path) -> Figure:
    seconds, files, peak = bench(programs, scratch, "swarm", 10_000)
    require(files == 50_000, f"the agents wrote {files} files")
    return Figure("crowd: peak MiB of 10,000 agents", peak, f"swarm 10000: {seconds:.1f} s", most=1024)


def startup(programs: Path, scratch: Path) -> Figure:
    # Python times itself, which leaves out its own start and exit.
    code = "import time; t = time.perf_counter(); import deepagents, langchain_openai; print(time.perf_counter() - t)"
    theirs = min(float(timed([sys.executable, "-c", code], scratch)[1].stdout) for _ in range(5))
    runs = [model.run(programs / "deepgraph", scratch, lambda _: model.say("Done.")) for _ in range(15)]
    times = [first.seconds for [first] in runs]
    ours, median = min(times), statistics.median(times)
    basis = f"import: {theirs:.2f} s; to the first request: {ours * 1e3:.1f} ms (median {median * 1e3:.1f})"
    return Figure("startup: times faster than Python's import", theirs / ours, basis, least=100)


def parallel(programs: Path, scratch: Path) -> Figure:
    rounds = 200_000_000
    runs = [[bench(programs, scratch, name, rounds) for name in ("cpu-sequence", "cpu-parallel")] for _ in range(9)]
    require(len({check for pair in runs for _, check, _ in pair}) == 1, "the two graphs gave different results")
    in_turn, together = (min(seconds for seconds, _, _ in side) for side in zip(*runs))
    basis = f"in sequence: {in_turn:.3f} s; in parallel: {together:.3f} s"
    return Figure("parallel: times faster than in sequence", in_turn / together, basis, least=1.7)


def turn_times(program: Path, workspace: Path, turns: int) -> tuple[list[float], int]:
    """The seconds of each turn, with any summary that it needed, and the number of summaries."""
    numbers = iter(range(turns))

    def script(body: model.Json) -> model.Json:
        if "tools" not in body:
            return model.say("The notes were read again and again. " * 20)
        number = next(numbers, None)
        if number is None:
            return model.say("Done.")
        # Each call differs, or the run would be stopped for making no progress.
        return model.call(number, "read_file", file_path="/notes.txt", limit=str(1000 + number))

    times, summaries = [0.0], 0
    for request in model.run(program, workspace, script)[1:]:
        times[-1] += request.seconds
        if request.is_turn:
            require("Line 19" in request.last_message, f"a turn ended with: {request.last_message}")
            times.append(0.0)
        else:
            summaries += 1
    require(len(times) == turns + 1, f"the run took {len(times) - 1} turns")
    return times[:turns], summaries


def long_run(programs: Path, scratch: Path) -> Figure:
    (scratch / "notes.txt").write_text(
        "".join(f"Line {n} of the notes, which say nothing new at all.\n" for n in range(20))
    )
    # Small, so that each hundred turns has several summaries and so the same mix of request sizes.
    (scratch / "agent.toml").write_text("max_input_tokens = 12000\n")
    runs = [turn_times(programs / "deepgraph", scratch, 1000) for _ in range(5)]
    summaries = min(count for _, count in runs)
    require(summaries >= 20, f"only {summaries} summaries were made")
    early, late = (min(sum(times[first : first + 100]) for times, _ in runs) for first in (100, 900))
    basis = f"turns 100 to 200: {early * 1e3:.0f} ms; the last 100: {late * 1e3:.0f} ms; {summaries} summaries"
    return Figure("long-run: time of the last 100 turns / earlier ones", late / early, basis, most=1.5)


def plant(root: Path, needle: str) -> set[str]:
    """Writes 50,000 files of about 4 KB, 20 to a folder and three folders deep, and gives those with the needle."""
    chance, marked = random.Random(1), set()
    words = ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz_", k=chance.randint(2, 10))) for _ in range(2000)]
    lines = [f"    {' '.join(chance.choices(words, k=6))};\n" for _ in range(5000)]
    for number in range(50_000):
        path = root / f"crate{number // 2000}/src{number // 200 % 10}/part{number // 20 % 10}/file{number % 20}.rs"
        path.parent.mkdir(parents=True, exist_ok=True)
        text = "".join(chance.choices(lines, k=chance.randint(10, 160)))
        if number % 499 == 0:
            text += f"{needle}\n"
            marked.add(str(path.relative_to(root)))
        path.write_text(text)
    return marked


def grep(programs: Path, scratch: Path) -> Figure:
    needle = "RareIdentifier"
    marked = plant(scratch, needle)

    def script(body: model.Json) -> model.Json:
        return model.say("Done.") if body["messages"][-1]["role"] == "tool" else model.call(0, "grep", pattern=needle)

    ours, theirs = float("inf"), float("inf")
    for _ in range(9):
        # The tree has no ignore files, and ripgrep is spared looking for them.
        seconds, done = timed(["rg", "--no-config", "--no-ignore", "--hidden", "-lF", needle, "."], scratch)
        _, result = model.run(programs / "deepgraph", scratch, script)
        for found in (done.stdout, result.last_message):
            require({line.lstrip("./") for line in found.splitlines()} == marked, f"other matches:\n{found}")
        ours, theirs = min(ours, result.seconds), min(theirs, seconds)
    basis = f"ripgrep: {theirs * 1e3:.0f} ms; the tool: {ours * 1e3:.0f} ms; {len(marked)} files match"
    return Figure("grep: time / ripgrep's", ours / theirs, basis, most=2)


MEASURES: dict[str, Callable[[Path, Path], Figure]] = {
    "startup": startup,
    "parallel": parallel,
    "long-run": long_run,
    "grep": grep,
    "crowd": crowd,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder with graph-bench and deepgraph")
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    options = parser.parse_args()
    verdicts = []
    for name in options.only:
        with tempfile.TemporaryDirectory() as scratch:
            verdicts.append(MEASURES[name](options.programs.resolve(), Path(scratch)).judge())
    print(f"{sum(verdicts)} of {len(verdicts)} targets met")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
