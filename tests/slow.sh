#!/usr/bin/env bash
# Runs the slow tier: the tests that wait for a real BOINC client's own clock, and long searches.
set -euo pipefail
exec "$(dirname "$0")/run.sh" --tests -- --ignored slow_
