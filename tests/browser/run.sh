#!/usr/bin/env bash
# Tests the inspector in Chromium, against the programs of `cargo build --workspace --bins`.
# Arguments go to `node --test`. The browser is $CHROMIUM, or else Debian's, which is installed if need be.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [[ -z ${CHROMIUM:-} ]] && ! command -v chromium >/dev/null; then
  as_root=()
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq chromium
fi
tests/npm.sh
for file in dagre.esm.js dagre.esm.js.LEGAL.txt; do
  cmp "graph-server/inspector/vendor/$file" "tests/node_modules/@dagrejs/dagre/dist/$file"
done
for file in lib/marked.esm.js:marked.esm.js LICENSE:marked.LICENSE.txt; do
  cmp "graph-server/inspector/vendor/${file#*:}" "tests/node_modules/marked/${file%:*}"
done
for file in diff/array.js diff/base.js util/yield.js; do
  cmp "graph-server/inspector/vendor/jsdiff/$file" "tests/node_modules/diff/libesm/$file"
done
node --test --test-concurrency=1 --test-timeout=600000 --test-reporter=spec "$@" tests/browser/*.test.js
