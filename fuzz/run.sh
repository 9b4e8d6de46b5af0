#!/usr/bin/env bash
# Runs each fuzz target, or those named, for FUZZ_SECONDS (180). It needs `cargo install cargo-fuzz`.
# Stable Rust has no sanitizers, and the code has no `unsafe` for them to check.
set -euo pipefail
cd "$(dirname "$0")"

cp ../Cargo.lock .
(($#)) || set -- stream stored import front_matter
for target; do
  cargo fuzz run --dev --sanitizer none "$target" -- \
    -max_total_time="${FUZZ_SECONDS:-180}" -timeout=20 -max_len=8192 -print_final_stats=1
done
