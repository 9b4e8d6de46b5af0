#!/usr/bin/env python3
"""Make LangGraph files of a given size, import each, and fail if that takes 200 MiB of memory or more.

    tests/measure/import_memory.py target/release/deepgraph --megabytes 1000

The rows are written directly, in the form that LangGraph gives them, so it needs no package.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import sqlite3
import struct
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

MOST_MIB = 200
TABLES = """
PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
CREATE TABLE checkpoints (thread_id TEXT NOT NULL, checkpoint_ns TEXT NOT NULL DEFAULT '', checkpoint_id TEXT NOT NULL,
  parent_checkpoint_id TEXT, type TEXT, checkpoint BLOB, metadata BLOB,
  PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id));
CREATE TABLE writes (thread_id TEXT NOT NULL, checkpoint_ns TEXT NOT NULL DEFAULT '', checkpoint_id TEXT NOT NULL,
  task_id TEXT NOT NULL, task_path TEXT NOT NULL DEFAULT '', idx INTEGER NOT NULL, channel TEXT NOT NULL, type TEXT,
  value BLOB, PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id, task_id, idx));
"""
WORDS = [f"word{number}" for number in range(2000)]


def pack(value: object) -> bytes:
    """MessagePack, in which bytes stand for a value that is packed already."""
    match value:
        case None:
            return b"\xc0"
        case bytes():
            return value
        case int():
            return struct.pack(">Bq", 0xD3, value)
        case str() if len(value) < 32:
            return bytes([0xA0 + len(value)]) + value.encode()
        case str():
            return struct.pack(">BI", 0xDB, len(value)) + value.encode()
        case list():
            head = bytes([0x90 + len(value)]) if len(value) < 16 else struct.pack(">BI", 0xDD, len(value))
            return head + b"".join(map(pack, value))
        case dict():
            return struct.pack(">BI", 0xDF, len(value)) + b"".join(pack(part) for pair in value.items() for part in pair)
    raise TypeError(type(value))


def extension(kind: int, value: object) -> bytes:
    packed = pack(value)
    return struct.pack(">BIb", 0xC9, len(packed), kind) + packed


def message(number: int) -> bytes:
    """About 2 KB of text."""
    kind, name = ("ai", "AIMessage") if number % 2 else ("human", "HumanMessage")
    fields = {"content": " ".join(random.choices(WORDS, k=230)), "type": kind, "id": f"message-{number}"}
    return extension(5, [f"langchain_core.messages.{kind}", name, fields, "model_validate_json"])


class Thread:
    """A graph whose one node leads back to itself."""

    def __init__(self, database: sqlite3.Connection, name: str) -> None:
        self.database, self.name, self.step = database, name, 0

    def add(self, values: dict[str, object], write: tuple[str, object], **metadata: object) -> int:
        """Saves a checkpoint and the write of the step after it, and says about how many bytes that took."""
        own, parent = (str(uuid.UUID(int=step + 1)) if step >= 0 else None for step in (self.step, self.step - 1))
        values = values | {"branch:to:talk": None}
        versions = dict.fromkeys([*values, write[0]], f"{self.step:032}.0.5")
        fields = {"v": 4, "id": own, "ts": "2026-01-02T03:04:05.678901+00:00", "channel_values": values}
        body = pack(fields | {"channel_versions": versions, "versions_seen": {"talk": versions}})
        about = json.dumps({"source": "loop", "step": self.step, "parents": {}} | metadata).encode()
        row = (self.name, own, parent, body, about)
        self.database.execute("INSERT INTO checkpoints VALUES (?, '', ?, ?, 'msgpack', ?, ?)", row)
        size = len(body) + len(about) + 200
        for index, (channel, value) in enumerate([write, ("branch:to:talk", None)]):
            packed = pack(value)
            sql = "INSERT INTO writes VALUES (?, '', ?, ?, '~__pregel_pull, talk', ?, ?, 'msgpack', ?)"
            self.database.execute(sql, (self.name, own, own, index, channel, packed))
            size += len(packed) + 230
        self.step += 1
        return size


def chat(database: sqlite3.Connection, size: int, name: str = "chat") -> None:
    """Every checkpoint has all the messages so far, as with `add_messages`."""
    thread = Thread(database, name)
    messages: list[bytes] = []
    while size > 0:
        new = message(len(messages))
        size -= thread.add({"messages": messages}, ("messages", [new]))
        messages.append(new)


def many(database: sqlite3.Connection, size: int) -> None:
    for number in range(size // 1_000_000):
        chat(database, 900_000, f"chat-{number}")


def delta(database: sqlite3.Connection, size: int) -> None:
    """Every fiftieth checkpoint has all the messages, as with deepagents."""
    thread = Thread(database, "delta")
    messages: list[bytes] = []
    while size > 0:
        since, new = len(messages) % 50, message(len(messages))
        values: dict[str, object] = {} if since else {"messages": extension(7, messages)}
        counters = {"messages": [since, since]} if since else {}
        size -= thread.add(values, ("messages", [new]), counters_since_delta_snapshot=counters)
        messages.append(new)


def steps(database: sqlite3.Connection, size: int) -> None:
    """A small state and very many checkpoints."""
    thread, note = Thread(database, "steps"), ""
    while size > 0:
        new = " ".join(random.choices(WORDS, k=100))
        size -= thread.add({"note": note}, ("note", new))
        note = new


CASES: dict[str, Callable[[sqlite3.Connection, int], None]] = {"many": many, "chat": chat, "delta": delta, "steps": steps}


def measure(program: str, case: str, megabytes: int, folder: str | None) -> bool:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        source, target = Path(scratch, "langgraph.db"), Path(scratch, "deepgraph.db")
        # In a process of its own, since the peak of a program starts at that of the process which runs it.
        if (maker := os.fork()) == 0:
            with closing(sqlite3.connect(source)) as database:
                database.executescript(TABLES)
                CASES[case](database, megabytes * 1_000_000)
                database.commit()
            os._exit(0)
        os.waitpid(maker, 0)
        command = [program, "import", "--langgraph", str(source), "--db", str(target), "--json"]
        with open(Path(scratch, "report"), "w+") as output:
            started = time.monotonic()
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=output).pid, 0)
            seconds = time.monotonic() - started
            output.seek(0)
            text = output.read()
        if status != 0:
            sys.exit(f"the import of `{case}` failed: {text}")
        report, peak = json.loads(text), usage.ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024)
        before, after = (file.stat().st_size / 1e6 for file in (source, target))
        print(
            f"{'ok   ' if peak < MOST_MIB else 'SHORT'} {case:<6}{before:>7.0f} MB became {after:>6.1f} MB in"
            f" {seconds:>6.1f} s, at a peak of {peak:>4.0f} MiB"
            f" (threads: {report['threads']}, checkpoints: {report['checkpoints']})",
            flush=True,
        )
        return bool(peak < MOST_MIB)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--case", action="append", choices=CASES, help="default: all")
    parser.add_argument("--folder", help="for the files, which take up to twice the size")
    args = parser.parse_args()
    random.seed(1)
    holds = [measure(args.program, case, args.megabytes, args.folder) for case in args.case or CASES]
    sys.exit(0 if all(holds) else 1)


if __name__ == "__main__":
    main()
