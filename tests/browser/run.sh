#!/usr/bin/env bash
# Tests the inspector in Chromium, and its main paths in Firefox, against the programs of `cargo build --workspace --bins`.
# Arguments go to `node --test`. The browsers are $CHROMIUM and $FIREFOX, or else Debian's, which are installed if need be.
# With `--services`, which tests/services.sh gives, it runs the tests that need Postgres instead.
set -euo pipefail
cd "$(dirname "$0")/../.."

missing=()
[[ -n ${CHROMIUM:-} ]] || command -v chromium >/dev/null || missing+=(chromium)
if [[ ${1:-} == --services ]]; then
  files=(tests/browser/services/*.test.js)
  shift
else
  files=(tests/browser/*.test.js)
  [[ -n ${FIREFOX:-} ]] || command -v firefox-esr >/dev/null || missing+=(firefox-esr)
  tests/browser/firefox/install.sh
fi
if ((${#missing[@]})); then
  as_root=()
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}"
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
node --test --test-concurrency=1 --test-timeout=600000 --test-reporter=spec "$@" "${files[@]}"
