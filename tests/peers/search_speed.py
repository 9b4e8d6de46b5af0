"""Search by meaning beside LangGraph's SqliteStore: search_speed.py GRAPH_BENCH [ITEMS].

Both sides store the same vectors of 768 numbers and answer the same queries. Each side's time is the median over the
queries, after one that warms the file. It fails unless every top ten is the same and we are 3 times faster.
"""

import json
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from hashlib import sha256
from pathlib import Path

from langgraph.store.base import PutOp
from langgraph.store.sqlite import SqliteStore

DIMENSIONS = 768
QUERIES = 11
TARGET = 3


def embed(texts: list[str]) -> list[tuple[int, ...]]:
    """The numbers of a text, as in graph-measure's search.rs: a chain of hashes, read as 16-bit integers."""
    vectors = []
    for text in texts:
        blocks = [sha256(text.encode()).digest()]
        while len(blocks) < DIMENSIONS // 16:
            blocks.append(sha256(blocks[-1]).digest())
        vectors.append(struct.unpack(f"<{DIMENSIONS}h", b"".join(blocks)))
    return vectors


def peer(items: int, path: Path) -> tuple[list[float], list[list[str]]]:
    index = {"dims": DIMENSIONS, "embed": embed, "text_fields": ["text"]}
    with SqliteStore.from_conn_string(str(path), index=index) as store:
        store.setup()
        for start in range(0, items, 1000):
            numbers = range(start, min(start + 1000, items))
            store.batch([PutOp(("notes",), str(number), {"text": f"note {number}"}) for number in numbers])
    seconds, found = [], []
    with SqliteStore.from_conn_string(str(path), index=index) as store:
        store.setup()
        store.search(("notes",), query="warm up", limit=10)
        for number in range(QUERIES):
            began = time.perf_counter()
            best = store.search(("notes",), query=f"query {number}", limit=10)
            seconds.append(time.perf_counter() - began)
            found.append([item.key for item in best])
    return seconds, found


def main() -> int:
    items = int(sys.argv[2]) if len(sys.argv) > 2 else 100_000
    with tempfile.TemporaryDirectory() as folder:
        seconds, found = peer(items, Path(folder, "peer.db"))
        ours = json.loads(subprocess.check_output([sys.argv[1], "search", str(items), str(Path(folder, "ours.db"))]))
    our_time, peer_time = statistics.median(ours["seconds"]), statistics.median(seconds)
    is_same, ratio = ours["found"] == found, peer_time / our_time
    print(
        f"search of {items} items: {our_time * 1e3:.1f} ms, the peer {peer_time * 1e3:.1f} ms, "
        f"{ratio:.1f} times faster (target {TARGET}); the top ten {'are the same' if is_same else 'DIFFER'}"
    )
    return 0 if is_same and ratio >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
