#!/usr/bin/env bash
# Builds this project and both peers, measures every target in docs/performance.md, and fails if one is missed.
# Arguments go to compare.py. Commit first, since the program is built from HEAD.
# It needs Python 3, Node, GNU time, ripgrep, what services.sh needs, and an idle machine.
set -euo pipefail
cd "$(dirname "$0")/.."

for need in time rg; do
  type -P "$need" >/dev/null || { echo "$need is missing; on Debian: apt-get install time ripgrep" >&2; exit 2; }
done

target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
# Apart, so that the OpenAI client cannot add to the time or the memory of the side-by-side peer.
for environment in peer:bench importer:measure; do
  folder=$target/${environment%:*}
  [[ -d $folder ]] || python3 -m venv "$folder"
  "$folder/bin/pip" install -q -r "tests/${environment#*:}/requirements.txt"
done
# LangGraph's SqliteStore imports orjson without depending on it, and needs a Python whose SQLite loads extensions.
for python in python3 /usr/bin/python3; do
  if "$python" -c 'import sqlite3; sqlite3.Connection.enable_load_extension' 2>/dev/null; then break; fi
done
[[ -d $target/peer-store ]] || "$python" -m venv --without-pip "$target/peer-store"
"$target/peer/bin/pip" --python "$target/peer-store/bin/python" install -q -c tests/bench/requirements.txt \
  langgraph-checkpoint-sqlite orjson
cargo build --release --manifest-path tests/bench/rust-peer/Cargo.toml --target-dir "$target/rust-peer"
# One at a time, so that `graph-bench` does not get the features of the others.
cargo build --profile bench -p graph-bench
cargo build --profile bench -p tests --bin graph-measure --bin conformance-server
programs=$target/programs
mkdir -p "$programs"
cp "$target"/release/{graph-bench,graph-measure,conformance-server} "$programs"
# The release that the builds and the server's crowd are compared with. Its server is built once.
release=14a1c65
baseline=$target/baseline-$release
if [[ ! -x $baseline/target/release/conformance-server ]]; then
  mkdir -p "$baseline"
  git archive "$release" | tar -x -C "$baseline"
  cargo build --release --locked --manifest-path "$baseline/Cargo.toml" --target-dir "$baseline/target" \
    --workspace --bin conformance-server
fi

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
missed=0
# First, since the rest measure the program that it installs.
rm -f "$programs/deepgraph"
python3 -B tests/measure/builds.py "$release" "$programs" || missed=1
"$programs/graph-measure" long-thread 100000 "$scratch/long.db" || missed=1
"$programs/graph-measure" sleeping 100000 "$scratch/sleeping.db" || missed=1
"$programs/graph-measure" waking 10000 "$scratch/waking.db" || missed=1
"$target/peer/bin/python" tests/bench/compare.py --rust-peer "$target/rust-peer/release/rust-peer" "$@" \
  -- "$programs/graph-bench" || missed=1
"$target/importer/bin/python" -B tests/measure/measure.py "$programs" || missed=1
"$target/peer/bin/python" -B tests/measure/long_chat.py "$programs" || missed=1
"$target/peer/bin/python" -B tests/measure/chart.py "$programs/graph-measure" docs/long-chat.svg || missed=1
"$target/peer-store/bin/python" -B tests/peers/search_speed.py "$programs/graph-measure" || missed=1
tests/remote/run.sh node tests/server/speed.js "$programs" \
  --baseline "$baseline/target/release/conformance-server" || missed=1
# This row has no target for time, so it uses the tests' build, which has the features of a pool.
cargo test --workspace --all-features --no-run
tests/services.sh "$target/debug/graph-measure" pool-waking 10000 waking || missed=1
exit "$missed"
