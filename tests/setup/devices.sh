#!/bin/bash
# What the GPU tests need: PoCL and the headers for the test driver, and HTCondor's tools.
set -euo pipefail

apt_install gcc libc6-dev ocl-icd-libopencl1 opencl-c-headers pocl-opencl-icd

# Debian 12 has no HTCondor. Without it the tests that compare with it say so and skip.
condor=$PULSEFOLD_TEST_TOOLS/condor
[ -x "$condor/bin/condor_submit" ] || conda_create "$condor" htcondor || ! conda_program >/dev/null

# The quick part of the tests with other vendors' compilers.
apt_install clang-15 rocm-device-libs
! conda_program >/dev/null || tests/runtimes.sh pocl7
