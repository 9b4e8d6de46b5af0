"""Checks what the conformance suite leaves out, with the same clients. Usage: beyond.py URL

The server must have the key in CHECK_API_KEY, and the graphs of `--extra`.
"""

import asyncio
import os
import sys
import uuid
from collections.abc import Callable
from typing import Any

import httpx
from langchain_core.messages import AIMessageChunk, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command
from langgraph_sdk import get_client, get_sync_client
from runner import run_checks

# The clients' declared types are looser than the JSON that is inspected here.
Client = Any
URL = sys.argv[1]
KEY = os.environ["CHECK_API_KEY"]
TEXT = "one two three four five six"
REPLY = f"You said: {TEXT}"
INPUT: dict[str, Any] = {"messages": [{"role": "user", "content": TEXT}]}


def same(actual: object, expected: object) -> None:
    if actual != expected:
        raise AssertionError(f"expected {expected!r}, got {actual!r}")


def the_key_is_required(client: Client) -> None:
    same(httpx.get(f"{URL}/ok").status_code, 200)
    for key in (None, KEY[:-1]):
        try:
            get_sync_client(url=URL, api_key=key).threads.create()
        except httpx.HTTPStatusError as error:
            same(error.response.status_code, 401)
        else:
            raise AssertionError(f"the key {key!r} was accepted")
    same(client.threads.create()["status"], "idle")


def token_chunks_add_up_to_the_saved_message(client: Client) -> None:
    parts = list(client.runs.stream(None, "tokens", input=INPUT, stream_mode=["messages-tuple", "values"]))
    chunks, origins = zip(*(part.data for part in parts if part.event == "messages"), strict=True)
    same(len(chunks) > 2, True)
    same({origin["langgraph_node"] for origin in origins}, {"speak"})
    first, *rest = (AIMessageChunk(**chunk) for chunk in chunks)
    whole = first + rest
    same((whole.content, whole.id), (REPLY, parts[-1].data["messages"][-1]["id"]))


def partial_messages_grow_until_complete(client: Client) -> None:
    _, origin, *partial, complete = client.runs.stream(None, "tokens", input=INPUT, stream_mode="messages")
    same((origin.event, complete.event), ("messages/metadata", "messages/complete"))
    same({part.event for part in partial}, {"messages/partial"})
    texts = [part.data[0]["content"] for part in partial]
    same((len(set(texts)) > 2, all(map(REPLY.startswith, texts)), texts[-1]), (True, True, REPLY))
    same(list(origin.data), [complete.data[0]["id"]])


def subgraph_events_come_only_when_asked_for(client: Client) -> None:
    remote = RemoteGraph("nested", sync_client=client)
    same([list(update) for update in remote.stream(INPUT)], [["inner"], ["sign"]])
    seen = [([level.split(":")[0] for level in path], *update) for path, update in remote.stream(INPUT, subgraphs=True)]
    same(seen, [(["inner"], "speak"), ([], "inner"), ([], "sign")])
    for subgraphs in (False, True):
        parts = client.runs.stream(None, "nested", input=INPUT, stream_mode="messages-tuple", stream_subgraphs=subgraphs)
        messages = [part for part in parts if part.event.startswith("messages")]
        same("".join(part.data[0]["content"] for part in messages), REPLY + "Over.")
        same(messages[0].event.startswith("messages|inner:"), subgraphs)


def a_subgraph_can_be_drawn_and_read(client: Client) -> None:
    drawing = RemoteGraph("nested", sync_client=client).get_graph(xray=True)
    same("inner:speak" in drawing.nodes, True)
    same({end for edge in drawing.edges for end in (edge.source, edge.target)}, set(drawing.nodes))
    thread = client.threads.create()["thread_id"]
    client.runs.wait(thread, "nested", input=INPUT)
    (inner,) = (task for state in client.threads.get_history(thread) for task in state["tasks"] if task["checkpoint"])
    state = client.threads.get_state(thread, checkpoint=inner["checkpoint"])
    same(state["values"]["messages"][-1]["content"], REPLY)
    same(client.threads.get_state(thread, checkpoint_id=state["checkpoint"]["checkpoint_id"]), state)


def an_agent_pauses_for_approval_and_goes_on(client: Client) -> None:
    remote = RemoteGraph("agent", sync_client=client)
    config: RunnableConfig = {"configurable": {"thread_id": str(uuid.uuid4())}}
    paused = remote.invoke(INPUT, config)
    same([action["name"] for action in paused["__interrupt__"][0]["value"]["action_requests"]], ["publish"])
    same((sorted(paused["files"]), len(paused["todos"])), (["/notes.md", "/report.md"], 2))
    done = remote.invoke(Command(resume={"decisions": [{"type": "approve"}]}), config)
    same(convert_to_messages(done["messages"])[-1].text, f"Finished. Published: {TEXT}")


def the_async_client_works(_: Client) -> None:
    async def stream() -> list[str]:
        async with get_client(url=URL, api_key=KEY) as client:
            return [part.event async for part in client.runs.stream(None, "echo", input=INPUT)]

    same(asyncio.run(stream()), ["metadata", "values", "values"])


CHECKS: list[Callable[[Client], None]] = [
    the_key_is_required,
    token_chunks_add_up_to_the_saved_message,
    partial_messages_grow_until_complete,
    subgraph_events_come_only_when_asked_for,
    a_subgraph_can_be_drawn_and_read,
    an_agent_pauses_for_approval_and_goes_on,
    the_async_client_works,
]


if __name__ == "__main__":
    sys.exit(run_checks(CHECKS, lambda: get_sync_client(url=URL, api_key=KEY)))
