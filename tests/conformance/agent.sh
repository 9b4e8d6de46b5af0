#!/usr/bin/env bash
# Plays the agent scenarios against the debug build of `deepgraph`. Arguments go to check.py.
set -euo pipefail
cd "$(dirname "$0")/../.."

program=${CARGO_TARGET_DIR:-target}/debug/deepgraph
[[ -x $program ]] || { echo "$program is missing; run: cargo build -p deepgraph" >&2; exit 2; }

# check.py can only select by a part of the name, so the chosen scenarios are linked into a folder.
chosen=$(mktemp -d)
trap 'rm -r "$chosen"' EXIT
for scenario in "$PWD"/tests/conformance/agent/scenarios/*.json; do
  case ${scenario##*/} in
    limits-* | pii-* | retry-*) ;; # agent.toml has no such settings.
    *) ln -s "$scenario" "$chosen" ;;
  esac
done
python3 tests/conformance/agent/check.py -j 4 "$@" "$chosen" -- "$program"
