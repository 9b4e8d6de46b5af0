#!/usr/bin/env bash
# Drives the debug build of `conformance-server` with LangGraph's JavaScript client, with a small load run, and
# with loads that it must refuse.
set -euo pipefail
cd "$(dirname "$0")/../.."

export CONFORMANCE_SERVER=${CARGO_TARGET_DIR:-target}/debug/conformance-server
tests/npm.sh
node --test --test-reporter=spec tests/server/javascript-client.js tests/server/javascript-platform.js
# More runs than the server may at first have open files.
node tests/server/load.js --runs 300 --steps 20
node tests/server/overload.js
