#!/usr/bin/env bash
# Drives the debug build of `conformance-server` with LangGraph's Python clients: the conformance suite, then the
# checks of what it leaves out.
# With --pool, inside tests/services.sh, the server is two replicas and two workers.
set -euo pipefail
cd "$(dirname "$0")/../.."

target=${CARGO_TARGET_DIR:-target}
program=$target/debug/conformance-server
[[ -x $program ]] || { echo "$program is missing; run: cargo build -p tests --bin conformance-server" >&2; exit 2; }

python=$(tests/python.sh server)
export PYTHONDONTWRITEBYTECODE=1

launcher=()
case ${1:-} in
  '') ;;
  --pool) launcher=("$python" tests/server/pool.py) ;;
  *) echo "usage: $0 [--pool]" >&2; exit 2 ;;
esac

scratch=$(mktemp -d)
server=
stop() {
  local stopping=$server
  server=
  [[ -z $stopping ]] || { kill "$stopping"; wait "$stopping"; }
}
trap 'stop || true; rm -rf "$scratch"' EXIT

# Starts a server with these options, and sets `url`.
start() {
  mkfifo "$scratch/out"
  "${launcher[@]}" "$program" 0 "$@" >"$scratch/out" &
  server=$!
  read -r -t 60 _ _ url <"$scratch/out"
  rm "$scratch/out"
}

start
"$python" tests/conformance/server/check.py "$url"
stop

export CHECK_API_KEY=key-of-the-checks
export CHECK_WEBHOOK_SECRET=secret-of-the-checks
SSL_CERT_FILE=$PWD/graph-server/tests/fixtures/localhost.pem \
  start --extra --key "$CHECK_API_KEY" --webhooks "$CHECK_WEBHOOK_SECRET"
"$python" tests/server/beyond.py "$url"
"$python" tests/server/platform_checks.py "$url"
"$python" tests/server/async_subagents.py "$url"
"$python" tests/server/thread_stream.py "$url"
stop
