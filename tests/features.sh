#!/usr/bin/env bash
# Checks that dependencies point the way that docs/design.md says, and that the crates compile without warnings with no
# feature. With --each, it also compiles each crate alone, with no feature and with each one.
set -euo pipefail
cd "$(dirname "$0")/.."

# Each crate, and the crates of ours that it may use.
declare -A uses=(
  [deepgraph-core]="deepgraph-derive"
  [graph-checkpoint]="deepgraph-core deepgraph-derive"
  [deep-models]=""
  [deep-harness]="deep-models deepgraph-core deepgraph-derive"
  [graph-server]="deepgraph-core deepgraph-derive"
)
libraries=("${!uses[@]}")
ours='deepgraph(-core|-derive)?|graph-(checkpoint|server)|deep-(models|harness)'
sql='.*sqlite.*|.*postgres.*'
http='http|hyper|reqwest|axum|tonic'

# The names of all that a crate compiles with every feature on, which match a pattern.
compiles() {
  cargo tree -p "$1" --all-features -e normal,build --prefix none -f '{p}' | tail -n +2 | cut -d' ' -f1 |
    { grep -Ex "$2" || true; } | LC_ALL=C sort -u | xargs
}
expect() {
  local found
  found=$(compiles "$1" "$2")
  [[ $found == "$3" ]] || { echo "FAILED: $1 compiles '$found', and should compile '$3'" >&2; exit 1; }
}

for crate in "${!uses[@]}"; do
  expect "$crate" "$ours" "${uses[$crate]}"
  [[ $crate == graph-checkpoint || $crate == deep-harness ]] || expect "$crate" "$sql" ""
done
# For the feature `snapshots` alone.
expect deep-harness "$sql" "libsqlite3-sys rusqlite"
expect deepgraph-core "$http" ""
expect graph-checkpoint "$http" ""

features_of() {
  cargo metadata --no-deps --format-version 1 | python3 -c '
import json, sys
package = next(p for p in json.load(sys.stdin)["packages"] if p["name"] == sys.argv[1])
print(*(name for name in package["features"] if name != "default"))' "$1"
}

# The libraries together, so that their dependencies are compiled once. `deepgraph` turns some of their features on.
cargo clippy --quiet "${libraries[@]/#/--package=}" --no-default-features -- -D warnings
cargo clippy --quiet --package=deepgraph --package=requirements --no-default-features -- -D warnings
[[ ${1:-} == --each ]] || exit 0

for crate in "${libraries[@]}" deepgraph; do
  features=$(features_of "$crate")
  for feature in "" $features; do
    echo "-- $crate [$feature]"
    # An internal feature is a part of others, so alone it has code that nothing calls.
    lints=(-D warnings)
    [[ $feature != _* ]] || lints+=(-A dead_code)
    cargo clippy --quiet -p "$crate" --no-default-features --features "$feature" -- "${lints[@]}"
  done
done
