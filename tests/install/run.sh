#!/usr/bin/env bash
# Builds the program and a new crate with the README's dependencies from the archives of `cargo package`, outside the
# checkout, and does a real job with each against a scripted model. With --all it does the same from a Git repository.
# The builds are debug builds, in the checkout's target folder.
set -euo pipefail
cd "$(dirname "$0")/../.."

checkout=$PWD
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
scripted_model=$target/debug/examples/scripted_model
[[ -x $scripted_model ]] || { echo "$scripted_model is missing; run: cargo build -p deepgraph --examples" >&2; exit 2; }

root=$(mktemp -d)
# The compiled crates are shared with the checkout, but its programs, which other tests may be running, stay as they are.
export CARGO_BUILD_BUILD_DIR=$target CARGO_TARGET_DIR=$root/programs
# A packaged crate does not carry the workspace's profile.
export CARGO_PROFILE_DEV_DEBUG=false CARGO_PROFILE_DEV_DEBUG_ASSERTIONS=false
name=deepgraph-install-$$
"$scripted_model" >"$root/model.env" &
model=$!
trap 'kill "$model"; rm -rf "$root" "${CARGO_HOME:-$HOME/.cargo}"/git/{db,checkouts}/"$name"-*' EXIT

fail() {
  echo "FAILED: $1" >&2
  exit 1
}

# Runs a program with the scripted model's variables and nothing else of this environment.
as_new_user() {
  local variables
  mapfile -t variables <"$root/model.env"
  env -i HOME="$root/home" "${variables[@]}" "$@"
}

# The model writes count.txt. The run must then be in the database, and replay.
try_program() {
  local program=$1 workspace
  workspace=$(mktemp -d -p "$root")
  as_new_user "$program" run --quiet --workspace "$workspace" Count
  [[ $(tail -n 1 "$workspace/count.txt") == "line 60" ]] || fail "$program did not write the file"
  [[ $(as_new_user "$program" replay --workspace "$workspace") == *"You have said: Count."* ]] ||
    fail "$program did not replay its run"
  # The tests have every feature, so only this program shows what is said without one.
  [[ $(as_new_user "$program" threads --db postgres://127.0.0.1:0/db 2>&1) == *"--features postgres"* ]] ||
    fail "$program did not name the feature that it lacks"
}

# Makes a crate of new_user.rs and the README's first sample. The argument replaces the README's `git = ".."`.
new_crate() {
  rm -rf new-user
  mkdir -p new-user/src/bin
  printf '[package]\nname = "new-user"\nedition = "2024"\n\n' >new-user/Cargo.toml
  awk '/^\[dependencies\]/ { inside = 1 } inside && /^```/ { exit } inside' "$checkout/README.md" |
    sed "s|git = \"REPOSITORY\"|$1|" >>new-user/Cargo.toml
  cp "$checkout/tests/install/new_user.rs" new-user/src/main.rs
  awk '/^```rust/ { inside = 1; next } inside && /^```/ { exit } inside' "$checkout/README.md" >new-user/src/bin/readme.rs
}

# Any crate in a user's program can turn on serde_json's `preserve_order` for all the others.
key_order_crate() {
  mkdir -p key-order/tests
  cp "$checkout/tests/it/key_order.rs" key-order/tests/
  cat >key-order/Cargo.toml <<'TOML'
[package]
name = "key-order"
edition = "2024"

[dependencies]
deep-harness = "*"
deep-models = "*"
graph-checkpoint = "*"
serde_json = { version = "1", features = ["preserve_order"] }
tokio = "1"
TOML
}

try_crate() {
  env -C "$(mktemp -d -p "$root")" "$CARGO_TARGET_DIR/debug/readme"
  [[ $(as_new_user env -C "$(mktemp -d -p "$root")" "$CARGO_TARGET_DIR/debug/new-user") == *"Did: Search the tests"* ]] ||
    fail "the new crate's sub-agent did not report"
}

echo "-- a repository with today's files"
repository=$root/$name
mkdir "$repository" "$root/home"
git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$repository"
git -C "$repository" init -q
git -C "$repository" add -A
git -C "$repository" -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm test
cd "$root"

echo "-- the archives of cargo package"
# The build below is what verifies them.
cargo package --manifest-path "$repository/Cargo.toml" --target-dir "$root/packaged" --no-verify \
  --workspace --exclude examples --exclude common --exclude requirements --exclude tests --exclude graph-bench
mkdir -p unpacked/crates
cd unpacked
cp "$checkout/Cargo.lock" .
patches=()
for archive in ../packaged/package/*.crate; do
  tar -xzf "$archive" -C crates
  crate=$(basename "$archive" .crate)
  for file in LICENSE-MIT LICENSE-APACHE README.md; do
    [[ -s crates/$crate/$file ]] || fail "$crate lacks $file"
  done
  [[ ${crate%-*} != deepgraph ]] || program=crates/$crate
  patches+=(--config "patch.crates-io.${crate%-*}.path='$PWD/crates/$crate'")
done
new_crate 'version = "*"'
key_order_crate
# One workspace, so that the libraries are compiled once for all three.
printf '[workspace]\nresolver = "3"\nmembers = ["new-user", "key-order", "%s"]\n' "$program" >Cargo.toml
packages=(--package new-user --package key-order --package deepgraph "${patches[@]}")
cargo build "${packages[@]}" --bins --test key_order
cargo test "${packages[@]}" --test key_order
try_program "$CARGO_TARGET_DIR/debug/deepgraph"
try_crate
cd ..

if [[ ${1:-} == --all ]]; then
  echo "-- cargo install --git"
  cargo install --debug --locked --git "file://$repository" --root "$root/by-git" deepgraph
  try_program "$root/by-git/bin/deepgraph"

  echo "-- a new crate that depends on the repository"
  new_crate "git = \"file://$repository\""
  cargo build --manifest-path new-user/Cargo.toml
  try_crate
fi
echo "Installing works."
