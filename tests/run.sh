#!/usr/bin/env bash
# Installs what the tests need, on Debian or Ubuntu, and runs them. Arguments go to `cargo test`.
#
# PULSEFOLD_TEST_TOOLS  where tools that are not system packages go
# PULSEFOLD_TEST_DATA   real observations; the tests that need them say so and are skipped without
set -euo pipefail
cd "$(dirname "$0")/.."

source tests/setup.sh
install_test_tools
# The tests with a real BOINC client mostly sleep.
export RUST_TEST_THREADS=${RUST_TEST_THREADS:-8}
cargo test --workspace --locked --no-fail-fast "$@"
