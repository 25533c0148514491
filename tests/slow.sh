#!/usr/bin/env bash
# Runs the slow tier: the tests that must wait for a real BOINC client's own clock.
set -euo pipefail
exec "$(dirname "$0")/run.sh" --tests -- --ignored slow_
