"""Checks deepagents' async sub-agent tools against a server. Usage: async_subagents.py URL

The server must have the key in CHECK_API_KEY, and the graphs of `--extra`.
"""

import json
import os
import sys
import time
import uuid
from contextlib import nullcontext
from typing import Any

from deepagents import AsyncSubAgent, create_deep_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph_sdk import get_sync_client
from runner import run_checks

URL = sys.argv[1]


class Puppet(BaseChatModel):
    """Makes the call that the user's message spells out, and then answers with its result."""

    @property
    def _llm_type(self) -> str:
        return "puppet"

    def bind_tools(self, *_: Any, **__: Any) -> Any:
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        last = messages[-1]
        reply = AIMessage(last.text)
        if isinstance(last, HumanMessage):
            reply = AIMessage("", tool_calls=[{**json.loads(last.text), "id": uuid.uuid4().hex}])
        return ChatResult(generations=[ChatGeneration(message=reply)])


class Parent:
    def __init__(self) -> None:
        # The SDK takes a key from here, and refuses one among the headers.
        os.environ["LANGGRAPH_API_KEY"] = os.environ["CHECK_API_KEY"]
        remote = [AsyncSubAgent(name=name, description=name, graph_id=name, url=URL) for name in ("patient", "agent")]
        self.agent: Any = create_deep_agent(Puppet(), subagents=remote, checkpointer=InMemorySaver())

    def call(self, tool: str, **arguments: str) -> str:
        message = HumanMessage(json.dumps({"name": tool, "args": arguments}))
        return str(self.agent.invoke({"messages": [message]}, {"configurable": {"thread_id": "t"}})["messages"][-1].text)

    def start(self, agent: str, description: str) -> str:
        said = self.call("start_async_task", subagent_type=agent, description=description)
        require("task_id: " in said, said)
        return said.split("task_id: ")[1]

    def until(self, task: str, status: str) -> Any:
        for _ in range(600):
            report = json.loads(self.call("check_async_task", task_id=task))
            if report["status"] == status:
                return report
            require(report["status"] in ("pending", "running"), report)
            time.sleep(0.05)
        raise AssertionError(f"the task never became {status}")


def require(condition: object, seen: object) -> None:
    if not condition:
        raise AssertionError(seen)


def a_task_is_started_checked_and_followed_up(parent: Parent) -> None:
    task = parent.start("patient", "one")
    report = parent.until(task, "success")
    require(report["result"] == "heard: one", report)
    parent.call("update_async_task", task_id=task, message="two")
    report = parent.until(task, "success")
    require(report["result"] == "heard: one, two", report)


def an_update_interrupts_a_running_task(parent: Parent) -> None:
    task, client = parent.start("patient", "wait"), get_sync_client(url=URL)
    while client.threads.get_state(task)["next"] != ["listen"]:
        time.sleep(0.05)
    parent.call("update_async_task", task_id=task, message="stop")
    report = parent.until(task, "success")
    require(report["result"] == "heard: wait, stop", report)


def a_task_is_cancelled_and_listed(parent: Parent) -> None:
    slow, quick = parent.start("patient", "wait"), parent.start("patient", "one")
    parent.until(slow, "running")
    parent.until(quick, "success")
    said = parent.call("list_async_tasks", status_filter="running")
    require(slow in said and quick not in said, said)
    said = parent.call("cancel_async_task", task_id=slow)
    require(said.startswith("Cancelled"), said)
    parent.until(slow, "cancelled")
    said = parent.call("list_async_tasks")
    require(f"{slow}  agent: patient  status: cancelled" in said and "status: success" in said, said)


def a_pause_for_approval_is_seen(parent: Parent) -> None:
    task = parent.start("agent", "Graphs")
    (question,) = parent.until(task, "waiting")["interrupts"]
    require(question["value"]["action_requests"][0]["name"] == "publish", question)
    get_sync_client(url=URL).runs.wait(task, "agent", command={"resume": {"decisions": [{"type": "approve"}]}})
    report = parent.until(task, "success")
    require("Published: Graphs" in report["result"], report)


CHECKS = [
    a_task_is_started_checked_and_followed_up,
    an_update_interrupts_a_running_task,
    a_task_is_cancelled_and_listed,
    a_pause_for_approval_is_seen,
]


if __name__ == "__main__":
    sys.exit(run_checks(CHECKS, lambda: nullcontext(Parent())))
