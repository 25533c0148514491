#!/bin/bash
# What the GPU tests need: PoCL and the headers for the test driver, and HTCondor's tools.
set -euo pipefail

apt_install gcc libc6-dev ocl-icd-libopencl1 opencl-c-headers pocl-opencl-icd

# Debian 12 has no HTCondor. Without it the tests that compare with it say so and skip.
condor=$PULSEFOLD_TEST_TOOLS/condor
if [ ! -x "$condor/bin/condor_submit" ]; then
    if installer=$(command -v micromamba || command -v mamba || command -v conda); then
        "$installer" create --quiet --yes --prefix "$condor" --channel conda-forge htcondor
    else
        echo "HTCondor is not installed: it comes from conda-forge, by micromamba or conda." >&2
    fi
fi

# The quick part of the tests with other vendors' compilers.
apt_install clang-15 rocm-device-libs
[ -z "$(command -v micromamba || command -v mamba || command -v conda)" ] || tests/runtimes.sh pocl7
