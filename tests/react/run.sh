#!/usr/bin/env bash
# Drives the debug build of `deepgraph serve` with LangGraph's two React hooks. Arguments go to the check: the numbers
# of cases, and --trace.
set -euo pipefail
cd "$(dirname "$0")/../.."

target=${CARGO_TARGET_DIR:-target}
program=$target/debug/deepgraph
[[ -x $program ]] || { echo "$program is missing; run: cargo build -p deepgraph" >&2; exit 2; }

home=$target/npm-react
mkdir -p "$home"
if [[ ! $home/node_modules/.package-lock.json -nt tests/react/package-lock.json ]]; then
  cp tests/conformance/react/package.json tests/react/package-lock.json "$home"
  (cd "$home" && npm ci --ignore-scripts --no-audit --no-fund)
fi
# Node looks for packages beside a script.
cp tests/conformance/react/check.mjs "$home"
node "$home/check.mjs" "$program" "$@"
