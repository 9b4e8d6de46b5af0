"""Checks assistants, crons, webhooks, batches and expiry with the Python SDK. Usage: platform_checks.py URL

The server must have the key in CHECK_API_KEY, and sign webhooks with the secret in CHECK_WEBHOOK_SECRET. On Linux it
must also have CERTIFICATE as its SSL_CERT_FILE.
"""

import base64
import contextlib
import hmac
import json
import os
import queue
import ssl
import sys
import threading
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

from langgraph_sdk import get_sync_client
from runner import run_checks

# The client's declared types are looser than the JSON that is inspected here.
Client = Any
INPUT = {"messages": [{"role": "user", "content": "hi"}]}
CERTIFICATE = Path(__file__).parents[2] / "graph-server/tests/fixtures/localhost.pem"


def same(actual: object, expected: object) -> None:
    if actual != expected:
        raise AssertionError(f"expected {expected!r}, got {actual!r}")


@contextlib.contextmanager
def receiver() -> Iterator[tuple[str, Callable[[], Any]]]:
    """Gives a URL, and a function that waits for the next webhook and checks its signature."""
    posts: queue.Queue[tuple[Any, bytes]] = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            posts.put((self.headers, self.rfile.read(int(self.headers["content-length"]))))
            self.send_response_only(204)
            self.end_headers()

    def receive() -> Any:
        headers, body = posts.get()
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        digest = hmac.digest(os.environ["CHECK_WEBHOOK_SECRET"].encode(), signed, "sha256")
        same(headers["webhook-signature"], f"v1,{base64.b64encode(digest).decode()}")
        return json.loads(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        scheme = "http"
        # Other systems' verifiers do not read SSL_CERT_FILE.
        if sys.platform == "linux":
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(CERTIFICATE)
            scheme, server.socket = "https", tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{scheme}://127.0.0.1:{server.server_port}/", receive
        finally:
            server.shutdown()


def an_assistant_has_versions_and_runs(client: Client) -> None:
    made = client.assistants.create("slow", {"recursion_limit": 1}, name="Brief", metadata={"team": "a"})
    assistant, twice = made["assistant_id"], {"remaining": 2, "tag": "a"}
    same(client.runs.wait(None, assistant, input=twice, raise_error=False)["__error__"]["error"], "STEP_LIMIT")
    same(client.assistants.update(assistant, config={}, metadata={"tier": 2})["metadata"], {"team": "a", "tier": 2})
    same(client.runs.wait(None, assistant, input=twice)["log"], ["a2", "a1"])
    same([version["version"] for version in client.assistants.get_versions(assistant)], [2, 1])
    same(client.assistants.set_latest(assistant, 1)["config"], {"recursion_limit": 1})
    same([found["name"] for found in client.assistants.search(metadata={"team": "a"})], ["Brief"])
    client.assistants.delete(assistant)
    same(client.assistants.count(name="brief"), 0)


def a_cron_runs_in_its_thread_and_calls_a_signed_webhook(client: Client) -> None:
    thread = client.threads.create()["thread_id"]
    with receiver() as (url, receive):
        cron = client.crons.create_for_thread(thread, "echo", schedule="* * * * * *", input=INPUT, webhook=url)
        posts = [receive(), receive()]
        client.crons.update(cron["cron_id"], enabled=False)
    same({(post["thread_id"], post["status"]) for post in posts}, {(thread, "success")})
    same(len({post["metadata"]["scheduled_at"] for post in posts}), 2)
    # The second run adds its message, and does not replace the first one's.
    same(len({len(post["values"]["messages"]) for post in posts}), 2)
    client.threads.delete(thread)
    same(client.crons.count(thread_id=thread), 0)


def a_cron_has_a_time_zone_and_an_end(client: Client) -> None:
    end = datetime(2999, 1, 1, tzinfo=UTC)
    cron = client.crons.create("echo", schedule="0 9 1 1 *", input=INPUT, timezone="Asia/Tokyo", end_time=end)
    same((cron["next_run_date"][4:16], datetime.fromisoformat(cron["end_time"])), ("-01-01T00:00", end))
    changed = client.crons.update(cron["cron_id"], timezone=UTC, end_time=None)
    same((changed["next_run_date"][4:16], changed["end_time"]), ("-01-01T09:00", None))
    same(client.crons.search(assistant_id="echo", select=["cron_id"]), [{"cron_id": cron["cron_id"]}])
    client.crons.delete(cron["cron_id"])
    same(client.crons.count(), 0)


def a_batch_is_started_and_cancelled(client: Client) -> None:
    thread = client.threads.create()["thread_id"]
    later = {"thread_id": thread, "assistant_id": "echo", "input": INPUT, "after_seconds": 3600}
    waiting, free = client.runs.create_batch([later, {"thread_id": None, "assistant_id": "echo", "input": INPUT}])
    same(client.runs.join(free["thread_id"], free["run_id"])["messages"][-1]["content"], "echo: hi")
    client.runs.cancel_many(thread_id=thread, run_ids=[waiting["run_id"]])
    client.runs.join(thread, waiting["run_id"])
    same(client.runs.get(thread, waiting["run_id"])["status"], "interrupted")
    same(client.threads.prune([thread]), {"pruned_count": 1})


def a_thread_expires(client: Client) -> None:
    thread = client.threads.create(ttl=60)["thread_id"]
    same(client.threads.get(thread, include=["ttl"])["ttl"]["ttl_minutes"], 60)
    client.threads.update(thread, metadata={}, ttl=0.001)
    while client.threads.search(ids=[thread]):
        time.sleep(0.05)


CHECKS: list[Callable[[Client], None]] = [
    an_assistant_has_versions_and_runs,
    a_cron_runs_in_its_thread_and_calls_a_signed_webhook,
    a_cron_has_a_time_zone_and_an_end,
    a_batch_is_started_and_cancelled,
    a_thread_expires,
]


if __name__ == "__main__":
    sys.exit(run_checks(CHECKS, lambda: get_sync_client(url=sys.argv[1], api_key=os.environ["CHECK_API_KEY"])))
