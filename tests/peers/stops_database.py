#!/usr/bin/env python3
"""Has LangGraph write FILE, which is then packed as fixtures/langgraph/stops.db.gz. It needs what databases.py does.

Its threads have stopped where a careless import would lose a decision, an answer or a result.
"""

import sqlite3
import sys
from contextlib import closing
from typing import Any

from databases import builder, on, samples
from deepagents import create_deep_agent
from deepagents.backends import StateBackend
from deepagents.middleware.summarization import SummarizationMiddleware
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.func import task
from langgraph.graph import START
from langgraph.types import Command, interrupt


class Writing(samples.Scripted):
    """Writes each path that the prompt has."""

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        paths = [word for word in messages[-1].text.split() if word.startswith("/") and messages[-1].type == "human"]
        calls = [{"id": path, "name": "write_file", "args": {"file_path": path, "content": "text"}} for path in paths]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("" if calls else "ok", tool_calls=calls))])


def agents(saver: SqliteSaver) -> None:
    def say(text: str) -> Any:
        return {"messages": [("user", text)]}

    gated = create_deep_agent(Writing(), interrupt_on={"write_file": True}, checkpointer=saver)
    gated.invoke(say("/a"), on("unreviewed"), interrupt_after=["model"])
    gated.invoke(say("/a"), on("edited"))
    edit = {"type": "edit", "edited_action": {"name": "write_file", "args": {"file_path": "/edited", "content": "e"}}}
    gated.invoke(Command(resume={"decisions": [edit]}), on("edited"), interrupt_before=["tools"])

    rule: Any = {"allowed_decisions": ["approve", "reject"], "when": lambda it: it.tool_call["id"] != "/free"}
    asking: Any = HumanInTheLoopMiddleware({"write_file": rule}, interrupt_mode="per_call")
    create_deep_agent(Writing(), middleware=[asking], checkpointer=saver).invoke(say("/a /free /b"), on("per-call"))

    short: Any = SummarizationMiddleware(
        Writing(), backend=StateBackend(), trigger=("messages", 3), keep=("messages", 1)
    )
    for text in "ab":
        create_deep_agent(Writing(), middleware=[short], checkpointer=saver).invoke(say(text), on("summarized"))


def graphs(saver: SqliteSaver) -> None:
    @task
    def charge() -> str:
        return "charged"

    paying = builder(samples.Log, (START, "pay"), pay=lambda _: {"log": [charge().result(), interrupt("ship?")]})
    paying.compile(saver).invoke({}, on("task"))

    inner = builder(samples.Log, (START, "ask"), ask=samples.ask).compile()
    outer = builder(samples.Log, (START, "outer"), outer=lambda _: inner.invoke({"topic": interrupt("first?")}))
    outer.compile(saver).invoke({}, on("nested"))
    outer.compile(saver).invoke(Command(resume="one"), on("nested"))


if __name__ == "__main__":
    with closing(sqlite3.connect(sys.argv[1], check_same_thread=False)) as database:
        agents(SqliteSaver(database))
        graphs(SqliteSaver(database))
