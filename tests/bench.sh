#!/usr/bin/env bash
# Builds this project and both peers, and runs the side-by-side benchmark. Arguments go to compare.py.
# It needs Python 3, GNU time and an otherwise idle machine.
set -euo pipefail
cd "$(dirname "$0")/.."

target=${CARGO_TARGET_DIR:-target}
[[ -d $target/peer ]] || python3 -m venv "$target/peer"
"$target/peer/bin/pip" install -q -r tests/bench/requirements.txt
cargo build --release --manifest-path tests/bench/rust-peer/Cargo.toml --target-dir "$target/rust-peer"
cargo build --release --workspace --bins

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
"$target/release/graph-bench" long-thread 100000 "$scratch/long.db"
"$target/peer/bin/python" tests/bench/compare.py --rust-peer "$target/rust-peer/release/rust-peer" "$@" \
  -- "$target/release/graph-bench"
