#!/usr/bin/env python3
"""Has an old LangGraph add threads to FILE, which is then packed as fixtures/langgraph/old.db.gz.

Run it with each of these installed, in this order. The first stores JSON, and both store checkpoints of format 1.

    langgraph==0.2.16 langgraph-checkpoint==1.0.9 langgraph-checkpoint-sqlite==1.0.2
    langgraph==0.2.60 langgraph-checkpoint==2.0.9 langgraph-checkpoint-sqlite==2.0.1
"""

import operator
import sqlite3
import sys
from contextlib import closing
from datetime import date
from importlib import import_module
from importlib.metadata import version
from typing import Annotated, Any, TypedDict

graphs: Any = import_module("langgraph.graph")
savers: Any = import_module("langgraph.checkpoint.sqlite")
constants: Any = import_module("langgraph.constants")


class Log(TypedDict, total=False):
    topic: str
    value: Any
    log: Annotated[list[str], operator.add]


def builder(*edges: tuple[str, str], **nodes: Any) -> Any:
    graph = graphs.StateGraph(Log)
    for name, node in nodes.items():
        graph.add_node(name, node)
    for edge in edges:
        graph.add_edge(*edge)
    return graph


def main() -> None:
    release, start = version("langgraph"), graphs.START
    with closing(sqlite3.connect(sys.argv[1], check_same_thread=False)) as database:
        saver = savers.SqliteSaver(database)
        value = {"day": date(2024, 1, 2), "set": {1}, "bytes": b"hi"}
        sends = builder((start, "a"), a=lambda _: {"value": value}, work=lambda _: None)
        sends.add_conditional_edges("a", lambda _: [constants.Send("work", {"topic": it}) for it in "xy"], ["work"])
        graph = sends.compile(checkpointer=saver, interrupt_before=["work"])
        graph.invoke({"topic": "topic"}, {"configurable": {"thread_id": f"{release} sends"}})
        if release == "0.2.16":
            return

        def ask(state: Log) -> Log:
            return {"log": [import_module("langgraph.types").interrupt({"question": state["topic"]})]}

        child = builder((start, "x"), ("x", "ask"), x=lambda _: {"log": ["x"]}, ask=ask).compile()
        asks = builder((start, "a"), (start, "child"), a=lambda _: {"log": ["a"]}, child=child)
        asks.compile(checkpointer=saver).invoke({"topic": "t"}, {"configurable": {"thread_id": f"{release} asks"}})


if __name__ == "__main__":
    main()
