#!/bin/bash
# Installs the Python package as users do, from its wheel and from the git URL of the last commit.
# Each goes into a new environment outside the checkout, where the tests that need no riptide run.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
# The two builds share their dependencies.
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR
unset PYTHONPATH PULSEFOLD_PROGRAM
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R crates/python/tests "$work/tests"
cd "$work"

# check NAME WHAT: installs WHAT into the environment NAME, and tries it.
check() {
    "$1/bin/pip" install --quiet "$2" pytest
    # These start workers and probes, and copy the program itself.
    "$1/bin/pulsefold" -q demo --out "$1.demo" | grep ' 1.2345' >/dev/null
    "$1/bin/pulsefold" -q selftest --backend opencl >/dev/null
    mkdir "$1.project"
    "$1/bin/pulsefold" -qq install --no-gpu --project-dir "$1.project" >/dev/null
    cmp "$1/bin/pulsefold" "$1.project"/pulsefold_*linux*
    ls "$1"/lib/*/site-packages/pulsefold/{py.typed,_native.pyi} >/dev/null
    PULSEFOLD_MANUAL=$checkout/docs/python.md "$1/bin/python" -m pytest -q tests \
        --ignore tests/test_riptide.py --ignore tests/test_types.py
    echo "wheel.sh: $2 works"
}

python3 -m venv wheel
wheel/bin/pip wheel --quiet --no-deps --wheel-dir dist "$checkout"
check wheel dist/pulsefold-*-abi3-*.whl
python3 -m venv git
check git "git+file://$checkout@$(git -C "$checkout" rev-parse HEAD)"
