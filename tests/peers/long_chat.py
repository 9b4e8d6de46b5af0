"""graph-measure's workload `prompts` on deepagents: long_chat.py PROMPTS DB_FILE SECONDS.

It prints the seconds of each prompt, and stops early once it has taken SECONDS in all.
"""

import json
import os
import sqlite3
import sys
import time
from typing import Any

os.environ["LANGSMITH_TRACING"] = "false"

from deepagents import create_deep_agent
from deepagents.backends.utils import create_file_data
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver

WINDOW = 19_000


def lines(count: int, what: str) -> str:
    return "".join(f"Line {number:04} of the {what:<8} has nothing new to say.\n" for number in range(count))


class Scripted(BaseChatModel):
    """Reads a file for each prompt, and then answers. Any other request is for a summary."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **kwargs: Any) -> Any:
        return self

    def _generate(self, messages: list[Any], *args: Any, **kwargs: Any) -> Any:
        last = messages[-1]
        if last.type == "tool":
            if "Line 0119" not in last.text or sum(len(message.text) for message in messages) > 100_000:
                sys.exit("the file was not read, or the conversation was not summarized")
            reply = AIMessage(lines(20, "answer"))
        elif last.text.startswith("Prompt "):
            arguments = {"file_path": "/notes.txt", "limit": 200}
            reply = AIMessage("", tool_calls=[{"name": "read_file", "args": arguments, "id": last.text.split()[1]}])
        else:
            reply = AIMessage(lines(20, "summary"))
        return ChatResult(generations=[ChatGeneration(message=reply)])


def main(prompts: int, db: str, seconds: float) -> None:
    connection = sqlite3.connect(db, check_same_thread=False)
    connection.execute("PRAGMA synchronous=NORMAL")
    agent = create_deep_agent(Scripted(profile={"max_input_tokens": WINDOW}), checkpointer=SqliteSaver(connection))
    each: list[float] = []
    while len(each) < prompts and sum(each) < seconds:
        given: dict[str, Any] = {"messages": [("user", f"Prompt {len(each)}\n{lines(20, 'prompt')}")]}
        if not each:
            given["files"] = {"/notes.txt": create_file_data(lines(120, "notes"))}
        start = time.perf_counter()
        agent.invoke(given, {"configurable": {"thread_id": "t"}}, durability="sync")
        each.append(time.perf_counter() - start)
    print(json.dumps({"each": each}))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], float(sys.argv[3]))
