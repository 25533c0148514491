# OpenCL on the CPU, its race checker, the BOINC client, and a Python with riptide and the linters.
apt_install build-essential pocl-opencl-icd ocl-icd-libopencl1 oclgrind boinc-client

venv=$PULSEFOLD_TEST_TOOLS/venv
if [ ! -x "$venv/bin/rseek" ] || [ ! -x "$venv/bin/mypy" ] || [ ! -x "$venv/bin/ruff" ]; then
    # riptide is built from source.
    apt_install python3-venv python3-dev
    python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet riptide-ffa==0.3.1 mypy ruff
fi
