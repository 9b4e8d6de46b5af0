"""Checks the newer protocol through `threads.stream()`. Usage: thread_stream.py URL

The server must have the key in CHECK_API_KEY, and the graphs of `--extra`.
"""

import asyncio
import os
import sys
import uuid
import warnings
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import Any

from langgraph_sdk import get_client
from runner import run_checks

# The client's declared types are looser than the JSON that is inspected here.
Client = Any
TEXT = "one two three four five six"
INPUT: dict[str, Any] = {"messages": [{"role": "user", "content": TEXT}]}


def same(actual: object, expected: object) -> None:
    if actual != expected:
        raise AssertionError(f"expected {expected!r}, got {actual!r}")


async def tokens_add_up_to_the_output(client: Client) -> None:
    async with client.threads.stream(assistant_id="tokens") as thread:
        await thread.run.start(input=INPUT)
        (reply,) = [message async for message in thread.messages]
        pieces = [piece async for piece in reply.text]
        saved = (await thread.output)["messages"][-1]
        same((len(pieces) > 2, "".join(pieces), reply.message_id), (True, saved["content"], saved["id"]))


async def a_second_turn_gets_only_its_own_messages(client: Client) -> None:
    thread_id = str(uuid.uuid4())
    for text in ("first", "second"):
        async with client.threads.stream(thread_id=thread_id, assistant_id="echo") as thread:
            await thread.run.start(input={"messages": [text]})
            same([await reply.text for reply in [message async for message in thread.messages]], [f"echo: {text}"])
            same((await thread.output)["messages"][-1]["content"], f"echo: {text}")


async def a_result_that_another_client_has_had_still_comes(client: Client) -> None:
    async with client.threads.stream(assistant_id="echo") as thread:
        # A new thread's watcher opens only once its command has returned.
        send = thread._send_command

        async def send_and_let_another_watch(method: str, params: object) -> object:
            reply = await send(method, params)
            async with client.threads.stream(thread_id=thread.thread_id, assistant_id="echo") as other:
                await other._wait_for_run_done()
            return reply

        thread._send_command = send_and_let_another_watch
        await thread.run.start(input={"messages": ["hi"]})
        same((await thread.output)["messages"][-1]["content"], "echo: hi")


async def a_failure_and_a_refusal_are_raised(client: Client) -> None:
    for given, reason in (({"messages": ["fail"]}, "asked to fail"), ({"mesages": []}, "mesages")):
        async with client.threads.stream(assistant_id="echo") as thread:
            try:
                await thread.run.start(input=given)
                await thread.output
            except RuntimeError as error:
                same(reason in str(error), True)
            else:
                raise AssertionError(f"{given} raised nothing")


async def an_agent_shows_its_calls_and_its_sub_agent_and_is_approved(client: Client) -> None:
    async with client.threads.stream(assistant_id="agent") as thread:
        await thread.run.start(input=INPUT)
        # Unlike `thread.tool_calls`, this does not end as soon as the watcher has seen the question.
        events = []
        async for event in thread.events:
            events.append(event)
            if event["method"] == "input.requested":
                break
        data = [(event["params"]["namespace"], event["params"]["data"]) for event in events]
        calls = [(len(place), it["tool_name"]) for place, it in data if it.get("event") == "tool-started"]
        same(calls, [(0, "write_todos"), (0, "task"), (1, "write_file"), (0, "write_file"), (0, "write_todos")])
        child = [(place, it["event"]) for place, it in data if it.get("graph_name") == "researcher"]
        same(child, [(["tools:call-3"], "started"), (["tools:call-3"], "completed")])
        while not thread.interrupted:
            await asyncio.sleep(0.01)
        same([action["name"] for action in thread.interrupts[0]["value"]["action_requests"]], ["publish"])
        await thread.run.respond({"decisions": [{"type": "approve"}]})
        (call,) = [call async for call in thread.tool_calls]
        same((call.name, call.input, (await call.output)["content"]), ("publish", {"title": TEXT}, f"Published: {TEXT}"))
        same((await thread.output)["messages"][-1]["content"], f"Finished. Published: {TEXT}")


async def a_sub_agent_lists_its_own_calls(client: Client) -> None:
    async with client.threads.stream(assistant_id="agent") as thread:
        await thread.run.start(input=INPUT)
        # The question would end a loop that had begun, wherever that had got to.
        while not thread.interrupted:
            await asyncio.sleep(0.01)
        helpers = []
        async for kind, item in thread.interleave_projections(["subgraphs", "updates"]):
            if kind == "subgraphs":
                helpers.append(item)
            elif helpers and helpers[0].status == "completed":
                break
        same([[call.name async for call in helper.tool_calls] for helper in helpers], [["write_file"]])


async def a_thread_is_joined(client: Client) -> None:
    thread_id = (await client.threads.create())["thread_id"]
    await client.runs.wait(thread_id, "echo", input={"messages": ["hi"]})
    parts = await client.threads.join_stream(thread_id, last_event_id="-")
    seen = [await anext(parts) for _ in range(3)]
    await parts.aclose()
    same([part.event for part in seen], ["metadata", "values", "metadata"])
    same(seen[2].data, {"run_id": seen[0].data["run_id"], "status": "run_done"})


async def a_subgraph_is_found_and_ends(client: Client) -> None:
    async with client.threads.stream(assistant_id="nested") as thread:
        await thread.run.start(input=INPUT)
        (inner,) = [graph async for graph in thread.subgraphs]
        (reply,) = [message async for message in inner.messages]
        same((inner.graph_name, inner.status, await reply.text), ("inner", "completed", f"You said: {TEXT}"))


def blocking(check: Callable[[Client], Awaitable[None]]) -> Callable[[None], None]:
    async def with_client() -> None:
        async with get_client(url=sys.argv[1], api_key=os.environ["CHECK_API_KEY"]) as client:
            await check(client)

    def run(_: None) -> None:
        asyncio.run(with_client())

    run.__name__ = check.__name__
    return run


CHECKS = [
    tokens_add_up_to_the_output,
    a_second_turn_gets_only_its_own_messages,
    a_result_that_another_client_has_had_still_comes,
    a_failure_and_a_refusal_are_raised,
    an_agent_shows_its_calls_and_its_sub_agent_and_is_approved,
    a_sub_agent_lists_its_own_calls,
    a_thread_is_joined,
    a_subgraph_is_found_and_ends,
]


if __name__ == "__main__":
    warnings.filterwarnings("ignore", r"`client\.threads\.stream\(\)` is deprecated")
    sys.exit(run_checks([blocking(check) for check in CHECKS], nullcontext))
