#!/usr/bin/env python3
"""Measure the targets that compare.py leaves out, and fail if one is missed. docs/performance.md has the method."""

from __future__ import annotations

import argparse
import json
import os
import random
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import model

# The size of the tree for `grep` and `snapshots`. The targets are for the default.
FILES = int(os.environ.get("MEASURE_FILES", "50000"))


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


def turn(programs: Path, scratch: Path, workload: str, n: int, turns: int) -> tuple[float, float]:
    """The microseconds for each of a workload's turns, and its peak MiB, on a new database."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        seconds, files, peak = bench(programs, Path(folder), workload, n)
    require(files == turns, f"the agents wrote {files} files")
    return seconds / turns * 1e6, peak


def crowd(programs: Path, scratch: Path) -> list[Figure]:
    alone = min(turn(programs, scratch, "agent", 1000, 1000)[0] for _ in range(5))
    together, peak = turn(programs, scratch, "swarm", 10_000, 50_000)
    turns = f"a turn of 10,000 agents: {together:.0f} microseconds; of one: {alone:.0f}"
    return [
        Figure("crowd: a turn's time / a lone agent's", together / alone, turns, most=0.8),
        Figure("crowd: peak MiB of 10,000 agents", peak, "each takes 5 turns", most=400),
    ]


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
    """Writes FILES files of about 4 KB, 20 to a folder and three folders deep, and gives those with the needle."""
    chance, marked = random.Random(1), set()
    words = ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz_", k=chance.randint(2, 10))) for _ in range(2000)]
    lines = [f"    {' '.join(chance.choices(words, k=6))};\n" for _ in range(5000)]
    for number in range(FILES):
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


def record_and_replay(programs: Path, folder: Path, threads: int) -> tuple[float, float]:
    """The seconds that recording so many threads of 20 turns takes, and the best of three replays of them all."""
    folder.mkdir()
    (folder / "agent.toml").write_text('backend = { type = "state" }\n')
    recording, files, _ = bench(programs, folder, "record", threads)
    require(files == 20 * threads, f"the agents wrote {files} files")
    command = ["env", "-i", f"HOME={folder}", str(programs / "deepgraph"), "replay", "--all", "--db=bench.db", "--json"]
    runs = [timed(command, folder) for _ in range(3)]
    require(all(json.loads(done.stdout)["matched"] == threads for _, done in runs), "not all threads were replayed")
    return recording, min(seconds for seconds, _ in runs)


def replay(programs: Path, scratch: Path) -> list[Figure]:
    (_, few), (recording, many) = (record_and_replay(programs, scratch / str(n), n) for n in (100, 1000))
    growth, cost = f"100 threads: {few:.2f} s; 1,000: {many:.2f} s", f"recording 1,000: {recording:.2f} s"
    return [
        Figure("replay: time of 1,000 threads / 100", many / few, growth, most=12),
        Figure("replay: time of 1,000 threads / recording them", many / recording, cost, most=1),
    ]


@dataclass(frozen=True)
class Recorded:
    """One run. Its times are seconds."""

    first_request: float
    # From the program's start until the first change is done, which waits for the first snapshot.
    first_change: float
    # Those after the first change.
    steps: list[float]
    progress_reports: int
    contents: int


def run_in_tree(program: Path, tree: Path, has_snapshots: bool, calls: list[model.Json]) -> Recorded:
    """Writes one file and then makes the calls, with a new store."""
    (tree / "notes.txt").unlink(missing_ok=True)
    replies = iter([model.call(0, "write_file", file_path="/notes.txt", content="0"), *calls, model.say("Done.")])
    with tempfile.TemporaryDirectory() as name:
        home, config = Path(name), Path(name, "agent.toml")
        config.write_text("shell = true\n" + ("" if has_snapshots else "snapshots = false\n"))
        os.sync()
        requests = model.run_at_home(program, tree, lambda _: next(replies), home, ["--json", "--config", str(config)])
        require(len(requests) == len(calls) + 2, f"the run made {len(requests)} requests")
        for request in requests[1:]:
            require("error" not in request.last_message.lower(), f"a call failed: {request.last_message}")
        stores, contents = list(home.rglob("*.snapshots")), 0
        require(len(stores) == has_snapshots, f"the run left these snapshot stores: {stores}")
        for store in stores:
            with closing(sqlite3.connect(store)) as db:
                [[files]] = db.execute("SELECT count(DISTINCT path) FROM versions WHERE kind = 1")
                [[contents]] = db.execute("SELECT count(*) FROM contents")
            require(files > FILES, f"the snapshots have only {files} files")
        first, second, *steps = (request.seconds for request in requests)
        reports = (home / "output").read_text().count('"snapshot_scanning"')
        return Recorded(first, first + second, steps, reports, contents)


def snapshots(programs: Path, scratch: Path) -> list[Figure]:
    program, tree, repository = programs / "deepgraph", scratch / "tree", scratch / "git"
    plant(tree, "")

    def git(*arguments: str) -> float:
        command = ["env", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "git", "-c", "gc.auto=0"]
        return timed([*command, f"--git-dir={repository}", f"--work-tree={tree}", *arguments], tree)[0]

    edits = [
        model.call(n + 1, "edit_file", file_path="/notes.txt", old_string=str(n), new_string=str(n + 1))
        for n in range(50)
    ]
    commands = [model.call(n + 100, "execute", command=f"echo {n} | tee -a notes.txt") for n in range(15)]
    on, off, adds, statuses = [], [], [], []
    for _ in range(3):
        on.append(run_in_tree(program, tree, True, edits + commands))
        off.append(run_in_tree(program, tree, False, edits + commands))
        shutil.rmtree(repository, ignore_errors=True)
        git("init")
        os.sync()
        adds.append(git("add", "-A"))
        git("-c", "user.name=measure", "-c", "user.email=measure@example.com", "commit", "-qm", "All")
        os.sync()
        statuses.append(statistics.median(git("status") for _ in commands))
    idle = [model.call(n + 1, "execute", command=f"echo {n}") for n in range(50)]
    few, many = (run_in_tree(program, tree, True, calls).contents for calls in (idle[:5], idle))

    def best_ms(time_of: Callable[[Recorded], float]) -> list[float]:
        return [min(map(time_of, runs)) * 1e3 for runs in (on, off)]

    def beside(times: list[float]) -> str:
        return f"{times[0]:.1f} ms with snapshots; {times[1]:.1f} ms without"

    edit = best_ms(lambda run: statistics.mean(run.steps[: len(edits)]))
    command = best_ms(lambda run: statistics.median(run.steps[len(edits) :]))
    first, request = best_ms(lambda run: run.first_change), best_ms(lambda run: run.first_request)
    add, status, reports = min(adds) * 1e3, min(statuses) * 1e3, min(run.progress_reports for run in on)
    with_status, with_add = f"{beside(command)}; git: {status:.0f} ms", f"{beside(first)}; git: {add:.0f} ms"
    return [
        Figure("snapshots: ms more for a file tool's step", edit[0] - edit[1], beside(edit), most=5),
        Figure("snapshots: a command's step / git status", command[0] / status, with_status, most=1.5),
        Figure("snapshots: the first / git add -A", first[0] / add, with_add, most=1),
        Figure("snapshots: reports of progress during the first", reports, f"in {first[0]:.0f} ms", least=1),
        Figure("snapshots: time to the first request / the first", request[0] / first[0], beside(request), most=0.05),
        Figure("snapshots: contents added by ten times the steps", many - few, f"{few} and {many} contents", most=0),
    ]


MEASURES: dict[str, Callable[[Path, Path], Figure | list[Figure]]] = {
    "startup": startup,
    "parallel": parallel,
    "long-run": long_run,
    "grep": grep,
    "replay": replay,
    "snapshots": snapshots,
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
            figures = MEASURES[name](options.programs.resolve(), Path(scratch))
            verdicts += [figure.judge() for figure in (figures if isinstance(figures, list) else [figures])]
    print(f"{sum(verdicts)} of {len(verdicts)} targets met")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
