#!/usr/bin/env bash
# Installs the packages that the JavaScript checks need under the target folder, unless they are up to date.
set -euo pipefail
cd "$(dirname "$0")/.."
mkdir -p "${CARGO_TARGET_DIR:-target}/npm"
home=$(cd "${CARGO_TARGET_DIR:-target}/npm" && pwd)
if [[ ! $home/node_modules/.package-lock.json -nt tests/package-lock.json ]]; then
  cp tests/package.json tests/package-lock.json "$home"
  (cd "$home" && npm ci --ignore-scripts --no-audit --no-fund)
fi
# Node looks for packages beside a script.
# A link that is right stays, since another suite may be using it.
if [[ ! tests/node_modules -ef $home/node_modules ]]; then
  rm -rf tests/node_modules
  ln -s "$home/node_modules" tests/node_modules
fi
