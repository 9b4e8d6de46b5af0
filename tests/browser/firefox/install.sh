#!/usr/bin/env bash
# Installs the version of Playwright that drives Debian's Firefox under the target folder, unless it is up to date.
set -euo pipefail
cd "$(dirname "$0")/../../.."
home=${CARGO_TARGET_DIR:-target}/npm-firefox
if [[ ! $home/node_modules/.package-lock.json -nt tests/browser/firefox/package-lock.json ]]; then
  mkdir -p "$home"
  cp tests/browser/firefox/package{,-lock}.json "$home"
  (cd "$home" && npm ci --ignore-scripts --no-audit --no-fund)
fi
