#!/bin/bash
# Packages boinc_api, and builds and runs its example against that package outside the workspace.
set -euo pipefail
cd "$(dirname "$0")/.."
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")/outside
export CARGO_TARGET_DIR
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cargo package -q --locked --allow-dirty -p boinc_api
crate=boinc_api-$(cargo pkgid -p boinc_api | sed 's/.*[#@]//')
tar -C "$work" -xf "$CARGO_TARGET_DIR/package/$crate.crate"
cd "$work"
ls "$crate"/{README.md,LICENSE-MIT,LICENSE-APACHE} >/dev/null

cargo new -q --vcs none primes
cd primes
cp "../$crate/examples/primes.rs" src/main.rs
cp "../$crate/Cargo.lock" .
cargo add -q --path "../$crate"
echo 100000 > in
cargo run -q
[ "$(cat out)" = 9592 ]
echo "package.sh: the example runs against $crate.crate"
