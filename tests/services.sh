#!/usr/bin/env bash
# Starts Postgres and Temporal's development server on loopback, runs the tests that need them, and stops both.
# With arguments it runs that command instead. These are set:
#
#   DEEPGRAPH_TEST_POSTGRES          a superuser's URL, with a password and no query
#   DEEPGRAPH_TEST_POSTGRES_CA       the certificate that signed the server's, which is for 127.0.0.1
#   DEEPGRAPH_TEST_POSTGRES_RESTART  a program that crashes the server and starts it again
#   DEEPGRAPH_TEST_POSTGRES_BIN      the folder of initdb and pg_ctl; set it to choose a version
#   DEEPGRAPH_TEST_PGVECTOR          the URL of a second server, which has pgvector; for a command only if it says `pgvector`
#   DEEPGRAPH_TEST_PGVECTOR_BIN      the folder of that server's initdb; set it, or micromamba installs one
#   DEEPGRAPH_TEST_TEMPORAL          HOST:PORT, with the namespace `default`
#   DEEPGRAPH_TEST_TEMPORAL_BIN      the program `temporal`
set -euo pipefail
cd "$(dirname "$0")/.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")

fail() {
  echo "$0: $*" >&2
  exit 2
}

apt_install() {
  command -v apt-get >/dev/null || fail "$1 is missing; install it"
  local as_root=()
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$1"
}

newest_postgres() {
  local initdb
  initdb=$(command -v initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb' | sort -V | tail -1) &&
    dirname "$(realpath "$initdb")"
}

install_services() {
  command -v openssl >/dev/null || apt_install openssl
  command -v python3 >/dev/null || apt_install python3
  [[ -n ${DEEPGRAPH_TEST_POSTGRES_BIN:-} ]] || newest_postgres >/dev/null || apt_install postgresql
  bin=${DEEPGRAPH_TEST_POSTGRES_BIN:-$(newest_postgres)}
  [[ -x $bin/initdb ]] || fail "there is no initdb in $bin"

  temporal=$(command -v temporal || echo "$target/temporal/bin/temporal")
  if [[ ! -x $temporal ]]; then
    command -v micromamba >/dev/null ||
      fail "Temporal's CLI is missing. Put \`temporal\` on PATH, or micromamba, which then installs it:" \
        "https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
    micromamba create -q -y -p "$target/temporal" -c conda-forge temporalio-cli
  fi
}

# Below the range that outgoing connections use, so that none takes it while its server restarts.
free_port() {
  python3 - <<'PYTHON'
import contextlib, random, socket
for port in random.sample(range(20000, 32000), 100):
    with socket.socket() as probe, contextlib.suppress(OSError):
        probe.bind(("127.0.0.1", port))
        print(port)
        break
else:
    raise SystemExit("no port is free")
PYTHON
}

# Shows a command's output only if it fails.
quietly() {
  "$@" >"$scratch/output" 2>&1 || { cat "$scratch/output" >&2; return 1; }
}

start_postgres() {
  local home=$scratch/postgres port password key=(-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes)
  port=$(free_port)
  password=$(openssl rand -hex 16)
  mkdir -m 700 "$home"
  echo "$password" >"$home/password"
  quietly openssl req -x509 "${key[@]}" -days 2 -subj '/CN=Test CA' -keyout "$home/ca.key" -out "$scratch/ca.crt"
  quietly openssl req -x509 "${key[@]}" -days 2 -subj /CN=127.0.0.1 -keyout "$home/server.key" -out "$home/server.crt" \
    -CA "$scratch/ca.crt" -CAkey "$home/ca.key" \
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE

  # Postgres refuses to run as root.
  as_owner=(env -C "$home")
  if ((EUID == 0)); then
    chmod 711 "$scratch"
    chown -R postgres "$home"
    as_owner+=(runuser -u postgres --)
  fi
  quietly "${as_owner[@]}" "$bin/initdb" -D data -U postgres --pwfile password -A scram-sha-256 -E UTF8 --locale C --no-sync
  cat >>"$home/data/postgresql.conf" <<CONF
listen_addresses = '127.0.0.1'
port = $port
unix_socket_directories = ''
max_connections = 400
ssl = on
ssl_cert_file = '../server.crt'
ssl_key_file = '../server.key'
CONF
  # The tests crash the server and never the machine. A command may be a benchmark, which needs real commits.
  [[ $# != 0 ]] || echo 'fsync = off' >>"$home/data/postgresql.conf"
  pg_ctl=("${as_owner[@]}" "$bin/pg_ctl" -D "$home/data" -l "$home/log" --silent --timeout 120)
  "${pg_ctl[@]}" start || fail "Postgres did not start: $(cat "$home/log")"
  printf '#!/usr/bin/env bash\nexec %s restart -m immediate\n' "${pg_ctl[*]@Q}" >"$scratch/restart"
  chmod +x "$scratch/restart"

  export DEEPGRAPH_TEST_POSTGRES=postgres://postgres:$password@127.0.0.1:$port/postgres
  export DEEPGRAPH_TEST_POSTGRES_CA=$scratch/ca.crt DEEPGRAPH_TEST_POSTGRES_RESTART=$scratch/restart
  export DEEPGRAPH_TEST_POSTGRES_BIN=$bin
}

# The first server stays without the extension, as most are. This one is installed where the user `postgres` can run it.
start_pgvector() {
  local home=$scratch/postgres port bin=${DEEPGRAPH_TEST_PGVECTOR_BIN:-$scratch/pgvector/bin}
  if [[ ! -x $bin/initdb ]]; then
    command -v micromamba >/dev/null || fail "pgvector is missing; set DEEPGRAPH_TEST_PGVECTOR_BIN, or put micromamba on PATH"
    quietly micromamba create -q -y -p "$scratch/pgvector" -c conda-forge postgresql pgvector
    bin=$scratch/pgvector/bin
  fi
  port=$(free_port)
  quietly "${as_owner[@]}" "$bin/initdb" -D vectors -U postgres --pwfile password -A scram-sha-256 -E UTF8 --locale C --no-sync
  printf "listen_addresses = '127.0.0.1'\nport = %s\nunix_socket_directories = ''\nfsync = off\n" "$port" \
    >>"$home/vectors/postgresql.conf"
  pgvector_ctl=("${as_owner[@]}" "$bin/pg_ctl" -D "$home/vectors" -l "$home/vectors.log" --silent --timeout 120)
  "${pgvector_ctl[@]}" start || fail "Postgres with pgvector did not start: $(cat "$home/vectors.log")"
  DEEPGRAPH_TEST_PGVECTOR=postgres://postgres:$(<"$home/password")@127.0.0.1:$port/postgres
  export DEEPGRAPH_TEST_PGVECTOR
}

start_temporal() {
  local port
  port=$(free_port)
  export DEEPGRAPH_TEST_TEMPORAL=127.0.0.1:$port DEEPGRAPH_TEST_TEMPORAL_BIN=$temporal
  HOME=$scratch TEMPORAL_VERSION_CHECK_DISABLED=1 \
    "$temporal" server start-dev --headless --ip 127.0.0.1 --port "$port" >"$scratch/temporal.log" 2>&1 &
  temporal_pid=$!
  for _ in $(seq 600); do
    kill -0 "$temporal_pid" 2>/dev/null || break
    # It prints its address once it serves.
    if grep -q "Server: .*:$port" "$scratch/temporal.log"; then return; fi
    sleep 0.2
  done
  fail "Temporal did not start: $(cat "$scratch/temporal.log")"
}

stop() {
  set +e
  [[ -z $temporal_pid ]] || { kill -KILL "$temporal_pid" && wait "$temporal_pid"; } 2>/dev/null
  ((${#pg_ctl[@]} == 0)) || "${pg_ctl[@]}" stop -m immediate
  ((${#pgvector_ctl[@]} == 0)) || "${pgvector_ctl[@]}" stop -m immediate
  rm -rf "$scratch"
}

all_tests() {
  tests/ignored.sh graph-checkpoint postgres:: pgvector::
  tests/ignored.sh deep-cli services::
  # One at a time, since one of them restarts Postgres.
  tests/ignored.sh tests services:: --test-threads 1
  python3 tests/conformance/engine/check.py tests/conformance/engine/cases.jsonl -- \
    "$target/debug/graph-conformance" --db "$DEEPGRAPH_TEST_POSTGRES?schema=cases"
  tests/browser/run.sh --services
  # The pools above have no key, so this one has.
  DEEPGRAPH_DB_KEY=$(openssl rand -hex 32) tests/server/run.sh --pool
}

# Nothing here may reach the user's own servers.
unset "${!PG@}" "${!TEMPORAL_@}" "${!DEEPGRAPH_DB@}"
install_services
scratch=$(mktemp -d)
pg_ctl=()
pgvector_ctl=()
temporal_pid=
trap stop EXIT
if (($# == 0)) && [[ -z ${DEEPGRAPH_BUILT:-} ]]; then
  export DEEPGRAPH_BUILT=$scratch/built
  tests/ignored.sh --build >"$DEEPGRAPH_BUILT"
fi
start_postgres "$@"
if (($# == 0)) || [[ $* == *pgvector* ]]; then start_pgvector; fi
start_temporal
"${@:-all_tests}"
