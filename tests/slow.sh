#!/usr/bin/env bash
# Runs the slow tier: the tests that wait for a real BOINC client's own clock, long searches, other
# vendors' compilers and runtimes, PSRCHIVE and tempo2, the wheel, and the platforms that CI leaves out.
set -euo pipefail
cd "$(dirname "$0")/.."

source tests/setup.sh
apt_install intel-opencl-icd
tests/runtimes.sh intel rusticl25 rusticl22
if [ ! -x "$PULSEFOLD_TEST_TOOLS/your/bin/your_candmaker.py" ]; then
    python3 -m venv "$PULSEFOLD_TEST_TOOLS/your"
    "$PULSEFOLD_TEST_TOOLS/your/bin/pip" install --quiet your==0.6.7
fi
[ -x "$PULSEFOLD_TEST_TOOLS/psr/bin/pdmp" ] ||
    conda_create "$PULSEFOLD_TEST_TOOLS/psr" psrchive=2025.08.21 tempo2=2025.02.1
tests/run.sh --tests -- --ignored slow_
tests/wheel.sh
tests/cross.sh aarch64 linux32 windows32 arm macos android
