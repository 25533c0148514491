#!/usr/bin/env bash
# Runs the slow tier: the tests that wait for a real BOINC client's own clock, long searches, the
# compilers for other GPUs, and the checks of aarch64 and macOS.
set -euo pipefail
cd "$(dirname "$0")/.."

source tests/setup.sh
apt_install clang-15 rocm-device-libs intel-opencl-icd
tests/run.sh --tests -- --ignored slow_
tests/cross.sh aarch64 macos
