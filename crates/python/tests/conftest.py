"""Every test runs in a folder of its own, with no display and no OpenCL driver."""

import subprocess

import pytest

from pulsefold._program import program


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "vendors").mkdir()
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / "vendors"))
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    monkeypatch.setenv("PULSEFOLD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("MPLBACKEND", "agg")


@pytest.fixture
def command():
    """Runs a command line of the program, and returns what it printed."""
    return lambda line: subprocess.check_output([program(), "-qq", *line.split()], text=True)
