#!/usr/bin/env python3
"""Measure what long threads cost, and fail if a target is missed. docs/performance.md has the method."""

from __future__ import annotations

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import model
from measure import Figure, require

THREAD = "01900000-0000-7000-8000-000000000001"

# The CPU seconds of each part of a measure, by name.
Costs = dict[str, float]


def lines(count: int, what: str) -> str:
    """As in graph-measure."""
    return "".join(f"Line {number:04} of the {what:<8} has nothing new to say.\n" for number in range(count))


def prompt(number: int) -> str:
    return f"Prompt {number} " + lines(20, "prompt").replace("\n", " ")


def typed(prompts: int) -> str:
    return "".join(f"{prompt(number)}\n" for number in range(prompts))


@contextmanager
def new_folder() -> Iterator[Path]:
    """With the workspace `work` in it."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "work").mkdir()
        yield Path(scratch)


def cpu_seconds(process: subprocess.Popen[bytes]) -> float:
    """Waits for the process."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    require(process.returncode == 0, f"{process.args!r} failed")
    return usage.ru_utime + usage.ru_stime


def run(command: list[str], folder: Path, variables: dict[str, str], keys: str = "") -> tuple[float, str]:
    """The CPU seconds and the output of a command."""
    (folder / "typed").write_text(keys)
    with open(folder / "typed") as given, open(folder / "output", "w") as output:
        process = subprocess.Popen(command, cwd=folder / "work", env=variables, stdin=given, stdout=output)
        return cpu_seconds(process), (folder / "output").read_text()


@contextmanager
def scripted(folder: Path, prompts: int) -> Iterator[dict[str, str]]:
    """A model that reads a file for each prompt and then answers. Gives the program's environment."""
    (folder / "work/notes.txt").write_text(lines(120, "notes"))
    (folder / "work/agent.toml").write_text("max_input_tokens = 19000\n")
    answers: list[int] = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            size = int(self.headers["Content-Length"])
            body = json.loads(self.rfile.read(size))
            if "tools" not in body:
                message = model.say(lines(20, "summary"))
            elif body["messages"][-1]["role"] == "user":
                message = model.call(len(answers), "read_file", file_path="/notes.txt", limit="200")
            else:
                answers.append(size if "Line 0119" in str(body["messages"][-1]["content"]) else 0)
                message = model.say(lines(20, "answer"))
            reply = model.as_stream(message)
            head = f"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: {len(reply)}\r\n\r\n"
            self.wfile.write(head.encode() + reply)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "OPENAI_BASE_URL": f"http://127.0.0.1:{server.server_port}/v1",
            "OPENAI_API_KEY": "none",
            "MODEL_NAME": "scripted",
        }
        server.shutdown()
    require(len(answers) == prompts and all(answers), "not every prompt led to a read and an answer")
    require(max(answers) < 100_000, f"a request had {max(answers)} bytes")


def library(programs: Path, folder: Path, prompts: int) -> Costs:
    costs = {}
    for name, workload in (("library", "prompts"), ("library, replay", "replay-prompts")):
        costs[name], output = run([str(programs / "graph-measure"), workload, str(prompts), "bench.db"], folder, {})
        require(json.loads(output)["check"] == 4 * prompts, f"{workload} ended with other messages")
    return costs


def chat(programs: Path, folder: Path, prompts: int) -> Costs:
    program = str(programs / "deepgraph")
    with scripted(folder, prompts) as variables:
        chatting, _ = run([program, "chat", "--quiet", "--thread", THREAD], folder, variables, typed(prompts))
        replaying, _ = run([program, "replay", "--run-tools", "--thread", THREAD], folder, variables)
    return {"deepgraph chat": chatting, "deepgraph replay": replaying}


def server(programs: Path, folder: Path, prompts: int) -> Costs:
    with scripted(folder, prompts) as variables:
        command = [str(programs / "deepgraph"), "serve", "--port", "0"]
        process = subprocess.Popen(command, cwd=folder / "work", env=variables, stdout=subprocess.PIPE)
        try:
            printed = (re.search(r"http://[\d.]+:\d+", line.decode()) for line in process.stdout or [])
            address = next(found[0] for found in printed if found)

            def post(path: str, body: model.Json) -> None:
                headers = {"Content-Type": "application/json"}
                request = urllib.request.Request(address + path, json.dumps(body).encode(), headers)
                with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
                    reply.read()

            post("/threads", {"thread_id": THREAD})
            for number in range(prompts):
                given = {"messages": [{"role": "user", "content": prompt(number)}]}
                modes = ["updates", "messages-tuple"]
                post(f"/threads/{THREAD}/runs/stream", {"assistant_id": "agent", "input": given, "stream_mode": modes})
        finally:
            process.terminate()
        return {"deepgraph serve": cpu_seconds(process)}


MEASURES: dict[str, Callable[[Path, Path, int], Costs]] = {"library": library, "chat": chat, "server": server}


def best(name: str, programs: Path, prompts: int, tries: int) -> Costs:
    runs = []
    for _ in range(tries):
        with new_folder() as folder:
            runs.append(MEASURES[name](programs, folder, prompts))
    return {part: min(costs[part] for costs in runs) for part in runs[0]}


def growth(name: str, programs: Path, prompts: int, tries: int) -> Iterator[Figure]:
    short, long = (best(name, programs, count, tries) for count in (prompts // 10, prompts))
    for part, seconds in long.items():
        basis = f"{prompts // 10} prompts: {short[part]:.2f} s; {prompts}: {seconds:.2f} s"
        yield Figure(f"{part}: CPU of ten times the prompts", seconds / short[part], basis, most=12)


def edits(programs: Path) -> Iterator[Figure]:
    with new_folder() as folder:
        _, output = run([str(programs / "graph-measure"), "edits", "200", "bench.db"], folder, {})
    seconds, size = (json.loads(output)[field] for field in ("seconds", "check"))
    yield Figure("edits: MB stored for 200 edits of 200 KB", size / 1e6, f"in {seconds:.2f} s", most=2)


def json_turn(program: str, folder: Path, variables: dict[str, str]) -> tuple[int, float, float]:
    """The bytes that one `run --json` prints, and the seconds until its first event and until its result."""
    command, start = [program, "run", "--quiet", "--json", "--thread", THREAD, prompt(0)], time.perf_counter()
    with subprocess.Popen(command, cwd=folder / "work", env=variables, stdout=subprocess.PIPE) as process:
        printed = [(line, time.perf_counter()) for line in process.stdout or []]
    require(json.loads(printed[-1][0]).get("status") == "done", "`run --json` did not finish")
    # The line before it only names the thread.
    _, first_event = printed[1]
    return sum(len(line) for line, _ in printed), first_event - start, printed[-1][1] - start


def json_turns(programs: Path, prompts: int) -> list[float]:
    """The medians of 21 turns after a chat of that many prompts."""
    program = str(programs / "deepgraph")
    with new_folder() as folder, scripted(folder, prompts + 21) as variables:
        run([program, "chat", "--quiet", "--thread", THREAD], folder, variables, typed(prompts))
        turns = [json_turn(program, folder, variables) for _ in range(21)]
    return [statistics.median(values) for values in zip(*turns)]


def json_lines(programs: Path, prompts: int) -> Iterator[Figure]:
    short, long = (json_turns(programs, count) for count in (prompts // 10, prompts))
    basis = f"{prompts // 10} prompts: {short[0]:.0f} bytes; {prompts}: {long[0]:.0f}"
    yield Figure("--json: a turn's bytes after ten times the prompts", long[0] / short[0], basis, most=1.5)
    basis = f"{short[2] * 1e3:.0f} and {long[2] * 1e3:.0f} ms; to the first event: {short[1] * 1e3:.0f} and {long[1] * 1e3:.0f}"
    yield Figure("--json: a turn's time after ten times the prompts", long[2] / short[2], basis, most=1.5)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="the folder with graph-measure and deepgraph")
    names = [*MEASURES, "edits", "json"]
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--prompts", type=int, default=1000, help="the length of the long chat")
    parser.add_argument("--tries", type=int, default=2, help="a figure is the best of this many")
    options = parser.parse_args()
    programs, verdicts = options.programs.resolve(), []
    for name in options.only:
        if name in MEASURES:
            figures = growth(name, programs, options.prompts, options.tries)
        else:
            figures = edits(programs) if name == "edits" else json_lines(programs, options.prompts)
        verdicts += [figure.judge() for figure in figures]
    print(f"{sum(verdicts)} of {len(verdicts)} targets met")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
