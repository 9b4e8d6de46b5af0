#!/usr/bin/env python3
"""Has LangGraph write the databases in fixtures/langgraph, and notes what it reads from them.

    pip install langgraph==1.3.6 deepagents==0.7.32 langgraph-checkpoint-sqlite==3.1.2 \
        langgraph-checkpoint-postgres==3.3.1 'psycopg[binary]' orjson
    tests/services.sh tests/peers/databases.py

postgres.sql.gz has the threads of conformance/import, and more.db.gz has harder ones. Each also has a store.
"""

import gzip
import importlib
import json
import operator
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, TypedDict

from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START
from langgraph.store.sqlite import SqliteStore
from langgraph.types import Send, interrupt

TESTS = Path(__file__).resolve().parent.parent
sys.dont_write_bytecode = True
sys.path.append(str(TESTS / "conformance/import"))
samples: Any = importlib.import_module("make_langgraph_dbs")
builder, on = samples.builder, samples.on
Json = dict[str, Any]
Readers = dict[str, list[Any]]


class Tally(TypedDict, total=False):
    log: Annotated[list[str], operator.add]
    seen: Annotated[dict[str, int], operator.or_]
    total: Annotated[int, operator.add]


class Delegating(samples.Scripted):
    """Writes a file, and has a sub-agent write another."""

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        task = {"description": "inner", "subagent_type": "general-purpose"}
        script: dict[str, list[tuple[str, Json]]] = {
            "outer": [("write_file", {"file_path": "/outer.txt", "content": "out"}), ("task", task)],
            "inner": [("write_file", {"file_path": "/inner.txt", "content": "in"})],
        }
        calls = [{"id": f"call_{name}", "name": name, "args": args} for name, args in script[messages[-1].text]]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


def more(saver: SqliteSaver) -> Readers:
    def work(item: Json) -> Tally:
        name = item["name"]
        return {"log": [interrupt(name) if name == "y" else name], "seen": {name: 1}, "total": 2}

    # One send has finished and one asks, while a join and a deferred node wait.
    fan = builder(Tally, (START, "a"), (START, "last"), ("a", "b"), a=None, b=None, work=work, joined=None)
    fan.add_node("last", lambda _: {"log": ["last"]}, defer=True)
    fan.add_conditional_edges("a", lambda _: [Send("work", {"name": name}) for name in "xy"])
    fan.add_edge(["a", "work"], "joined")
    graphs = {"fan": [fan.compile(saver)]}
    # Saved in the background, a join's arrivals can be those of a later moment.
    labels = {"metadata": {"user_id": "ada", "team": "red"}}
    graphs["fan"][0].invoke({"total": 1, "seen": {"s": 1}}, on("fan") | labels, durability="sync")

    leaf = builder(samples.Log, (START, "x"), ("x", "ask"), x=None, ask=samples.ask).compile()
    middle = builder(samples.Log, (START, "leaf"), leaf=leaf).compile()
    outer = builder(samples.Log, middle=middle)
    outer.add_conditional_edges(START, lambda _: [Send("middle", {"topic": topic}) for topic in "pq"])
    graphs["twins"] = [outer.compile(saver), middle, leaf]
    forged = {"user_id": "bob", "deepgraph_owner": "ada"}
    graphs["twins"][0].invoke({}, on("twins") | {"metadata": forged, "max_concurrency": 1})

    rule: Any = {"allowed_decisions": ["approve", "reject"], "when": lambda it: "in" in it.tool_call["args"].values()}
    delegating = create_deep_agent(Delegating(), interrupt_on={"write_file": rule}, checkpointer=saver)
    delegating.invoke({"messages": [("user", "outer")]}, on("delegated"))
    inner = create_deep_agent(Delegating(), middleware=[HumanInTheLoopMiddleware({"write_file": rule})])
    graphs["delegated"] = [delegating, inner]

    # More branch points than the import keeps in memory.
    agent, points = create_deep_agent(samples.Scripted(), checkpointer=saver), []
    for prompt in ["write_file", "edit_file", "one", "two", "three", "four"]:
        agent.invoke({"messages": [("user", prompt)]}, on("branches"))
        points.append(agent.get_state(on("branches")).config)
    for point in points[:-1]:
        agent.invoke({"messages": [("user", "again")]}, point)
    graphs["branches"] = [agent]

    blocks: list[Any] = [{"type": "server_tool_use", "name": "web_search"}, {"type": "text", "text": "Found."}]
    create_agent(samples.Scripted(), checkpointer=saver).invoke({"messages": [AIMessage(blocks)]}, on("blocks"))

    pickling = SqliteSaver(saver.conn, serde=JsonPlusSerializer(pickle_fallback=True))
    box = builder(samples.Box, (START, "fill"), fill=lambda _: {"value": Fraction(1, 3)}).compile(pickling)
    box.invoke({"value": None}, on("pickled"))
    return graphs


def fill_store(store: Any) -> None:
    store.setup()
    store.put(("memories", "ada"), "tea", {"stars": 5, "name": "Zürich"})
    store.put(("memories", "bob"), "tea", {"stars": 1}, ttl=100 * 365 * 24 * 60)
    store.put(("memories", "bob"), "expired", {"stars": 0}, ttl=-1)
    store.put(("files",), "/plan.md", {"content": "Be kind.", "encoding": "utf-8", "modified_at": "2026-01-02"})


def read_back(saver: Any, readers: Readers) -> Json:
    found: Json = {}
    for thread, graphs in readers.items():
        for namespace in {saved.config["configurable"]["checkpoint_ns"] for saved in list(saver.list(on(thread)))}:
            graph = graphs[namespace.count(":")]
            config = {"configurable": {"thread_id": thread, "checkpoint_ns": namespace, "__pregel_checkpointer": saver}}
            found.setdefault(thread, {})[namespace] = {
                "history": [samples.describe(state) for state in graph.get_state_history(config)][::-1],
                "latest": samples.describe(graph.get_state(config)),
            }
    return found


def save(name: str, content: bytes) -> None:
    (TESTS / "fixtures/langgraph" / f"{name}.gz").write_bytes(gzip.compress(content, mtime=0))


def main() -> None:
    expected: Json = {}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "more.db")
        with closing(sqlite3.connect(file, check_same_thread=False)) as database:
            saver = SqliteSaver(database)
            expected["more.db"] = read_back(saver, more(saver))
        with SqliteStore.from_conn_string(str(file)) as store:
            fill_store(store)
        save("more.db", file.read_bytes())

    url = os.environ["DEEPGRAPH_TEST_POSTGRES"]
    savers, stores = (importlib.import_module(f"langgraph.{part}.postgres") for part in ("checkpoint", "store"))
    with savers.PostgresSaver.from_conn_string(url) as saver, stores.PostgresStore.from_conn_string(url) as store:
        saver.setup()
        readers = samples.plain(saver) | samples.subgraph(saver) | samples.paused(saver) | samples.deep(saver)
        expected["postgres"] = read_back(saver, readers)
        fill_store(store)
    dump = [f"{os.environ['DEEPGRAPH_TEST_POSTGRES_BIN']}/pg_dump", "--no-owner", url]
    lines = subprocess.run(dump, capture_output=True, check=True).stdout.splitlines(keepends=True)
    # Older servers and clients lack these.
    newer = (b"\\restrict", b"\\unrestrict", b"SET transaction_timeout")
    save("postgres.sql", b"".join(line for line in lines if not line.startswith(newer)))
    save("expected.json", json.dumps(expected, default=samples.plain_json).encode())


if __name__ == "__main__":
    main()
