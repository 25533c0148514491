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
if [ $# -gt 0 ]; then
    exec cargo test --workspace --locked --no-fail-fast "$@"
fi
python=$PULSEFOLD_TEST_TOOLS/venv/bin/python
"$python" tests/import_circles.py
cargo test --workspace --locked --no-run --message-format json-render-diagnostics |
    "$python" tests/run_programs.py
cargo test --workspace --locked --doc
