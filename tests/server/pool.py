"""Runs `conformance-server` as a pool: two replicas and two workers, behind one loopback address.

Usage: pool.py PROGRAM PORT [OPTION...], inside tests/services.sh. Like the program, it prints its address and
ends on SIGTERM. Requests go to the replicas in turn, even those of one client. It fails unless both replicas
answered some, both workers ran some graph, and no replica did.
"""

import asyncio
import contextlib
import itertools
import os
import re
import signal
import sys
import uuid
from asyncio import StreamReader, StreamWriter
from asyncio.subprocess import PIPE, Process


async def line(process: Process) -> str:
    assert process.stdout
    return (await process.stdout.readline()).decode().strip()


async def copy(reader: StreamReader, writer: StreamWriter) -> None:
    """Closes the writer at the end, so that each side learns when the other has left."""
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()


class Proxy:
    def __init__(self, ports: list[int]) -> None:
        self.turns = itertools.cycle(ports)
        self.requests = dict.fromkeys(ports, 0)

    async def forward(self, reader: StreamReader, writer: StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(ConnectionError, asyncio.IncompleteReadError):
            head = await reader.readuntil(b"\r\n\r\n")
            if not re.search(rb"(?i)\r\nupgrade:", head):
                # One request a connection, so that the next goes to the other replica.
                head = re.sub(rb"(?i)\r\nconnection:[^\r]*", b"", head)[:-2] + b"connection: close\r\n\r\n"
            port = next(self.turns)
            answer, request = await asyncio.open_connection("127.0.0.1", port)
            self.requests[port] += 1
            request.write(head)
            await asyncio.gather(copy(reader, request), copy(answer, writer))


async def main(program: str, port: str, *options: str) -> int:
    name = f"pool_{uuid.uuid4().hex}"
    database, temporal = os.environ["DEEPGRAPH_TEST_POSTGRES"], os.environ["DEEPGRAPH_TEST_TEMPORAL"]
    command = [program, "0", *options, "--db", f"{database}?schema={name}", "--temporal", temporal, "--queue", name]
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    processes: list[Process] = []
    try:
        # They start together on a schema that does not exist yet.
        for role in ([], [], ["--worker", "20"], ["--worker", "20"]):
            processes.append(await asyncio.create_subprocess_exec(*command, *role, stdout=PIPE))
        greetings = [await line(process) for process in processes]
        if not all(greetings):
            raise SystemExit("a process of the pool did not start")
        proxy = Proxy([int(greeting.rpartition(":")[2]) for greeting in greetings[:2]])
        server = await asyncio.start_server(proxy.forward, "127.0.0.1", int(port))
        print(f"listening on http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
        await stop.wait()
        server.close()
    finally:
        for process in processes:
            with contextlib.suppress(ProcessLookupError):
                process.terminate()
        codes = [await process.wait() for process in processes]

    if any(codes):
        raise SystemExit(f"the processes of the pool ended with {codes}")
    requests, runs = list(proxy.requests.values()), [int((await line(each)).split()[1]) for each in processes]
    print(f"replicas: {requests} requests and {runs[:2]} runs; workers: {runs[2:]} runs", file=sys.stderr)
    return 0 if all(requests) and all(runs[2:]) and not any(runs[:2]) else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])))
