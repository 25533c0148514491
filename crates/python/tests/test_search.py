"""`search` against the command line."""

import csv
import logging
from pathlib import Path

import pytest

from pulsefold import DeviceError, search

QUICK = {"period_min": 0.4, "Pmax": 0.5, "bins_min": 64, "bmax": 70}


@pytest.fixture(autouse=True)
def observation(scratch, command):
    shape = "--nsamples 32768 --tsamp 0.001 --nchans 16 --source-name 0329"
    command(f"simulate a.fil {shape} --period 0.4321 --dm 50 --snr 30 --burst 9 --burst-dm 50")


def test_the_table_is_the_command_lines(command, caplog):
    caplog.set_level(logging.INFO, "pulsefold")
    for name, hertz in [("one.birds", 50), ("two, too.birds", 60)]:
        Path(name).write_text(f"{hertz} 0.1\n")
    Path("both.birds").write_text("50 0.1\n60 0.1\n")
    options = {"dm": (40, 60, 10), "acc": (-90, 90, 90), "mask_channels": [(0, 1), 7], **QUICK}
    zap = [Path("one.birds"), "two, too.birds"]
    table = search(Path("a.fil"), **options, zap=zap, keep_harmonics=True, zero_dm=False, clip=None)
    assert "science 2" in caplog.text
    command(
        "search a.fil --dm 40:60:10 --acc=-90:90:90 --mask-channels 0:1,7 --Pmin 0.4 --Pmax 0.5"
        " --bmin 64 --bmax 70 --zap both.birds --keep-harmonics --out run"
    )
    rows = list(csv.DictReader(Path("run/candidates.csv").read_text().splitlines()))
    assert list(table) == list(rows[0])
    for column in ["period", "dm", "snr", "width"]:
        assert list(table[column]) == [float(row[column]) for row in rows]
    assert (table.period[0], table.source[0]) == (pytest.approx(0.4321, rel=1e-3), "0329")


def test_out_keeps_the_files_and_nothing_found_is_an_empty_table():
    Path("a.fil").rename("-a.fil")
    table = search(["-a.fil"], out="run", dm=50, smin=900, **QUICK)
    assert table.empty and "period" in table and Path("run/report.html").exists()


def test_single_pulses_have_their_own_table():
    table = search("a.fil", dm=(40, 60), single_pulse_only=True, fold=0)
    assert table.time[0] == pytest.approx(9, abs=0.1)


def test_each_failure_has_its_exception():
    Path("bad.fil").write_text("no header here")
    for kind, cause, files, options in [
        (FileNotFoundError, "none.fil", "none.fil", {}),
        (RuntimeError, "bad.fil: unknown format", "bad.fil", {}),
        (ValueError, "--no-such-flag", "a.fil", {"no_such_flag": 1}),
        (ValueError, "--dm", "a.fil", {"dm": [0, 100]}),
        (ValueError, "--dry-run", "a.fil", {"dry_run": True}),
        (ValueError, "FILE", [], {}),
        (DeviceError, "OpenCL", "a.fil", {"backend": "gpu", "dm": 50}),
    ]:
        with pytest.raises(kind, match=cause):
            search(files, **options)
