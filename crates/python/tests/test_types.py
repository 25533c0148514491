"""The stub of the compiled module is true to it."""

import subprocess
import sys


def test_the_stub_matches_the_compiled_module():
    command = [sys.executable, "-m", "mypy.stubtest", "pulsefold._native"]
    ran = subprocess.run(command, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout + ran.stderr
