#!/usr/bin/env bash
# The load run, on an optimised build. Arguments go to tests/server/load.js: --runs N, --steps N.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo build --profile bench -p tests --bin conformance-server
CONFORMANCE_SERVER=${CARGO_TARGET_DIR:-target}/release/conformance-server node tests/server/load.js "$@"
