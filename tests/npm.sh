#!/usr/bin/env bash
# Installs the packages that the JavaScript checks need, unless they are up to date.
set -euo pipefail
cd "$(dirname "$0")"
[[ node_modules/.package-lock.json -nt package-lock.json ]] || npm ci --ignore-scripts --no-audit --no-fund
