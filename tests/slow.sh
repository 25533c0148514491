#!/usr/bin/env bash
# Runs the slow tier: the tests that wait for a real BOINC client's own clock, long searches, and the
# checks of aarch64 and macOS.
set -euo pipefail
cd "$(dirname "$0")/.."

tests/run.sh --tests -- --ignored slow_
tests/cross.sh aarch64 macos
