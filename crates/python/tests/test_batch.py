"""Searching the rows of an array together."""

import logging
import subprocess
from pathlib import Path

import numpy as np
import pytest

from pulsefold import (
    DeviceError,
    TimeSeries,
    ffa_search,
    find_peaks,
    generate_signal,
    search_batch,
)

SETTINGS = {"period_min": 0.2, "period_max": 0.6, "bins_min": 60, "bins_max": 66, "ducy_max": 0.25}


def pulsars(seed, count=5):
    np.random.seed(seed)
    return np.array([generate_signal(30_001, 250 + 50 * n, amplitude=6 * n) for n in range(count)])


@pytest.mark.parametrize("seed", range(4))
def test_a_batch_gives_the_peaks_of_a_loop(seed):
    data, dms = pulsars(seed), [5.0, 1.0, 1.0, 0.0, 9.5]
    settings = {**SETTINGS, "deredden": seed % 2 == 0, "rmed_width": 2.0, "wtsp": 1.3 + seed / 9}
    rules = {"smin": np.float32(5.5), "nstd": 4.0 + seed, "polydeg": seed, "clrad": 0.15}
    pgrams = (ffa_search(TimeSeries(r, 1e-3, {"dm": dm}), **settings) for r, dm in zip(data, dms))
    looped = [find_peaks(pgram, **rules)[0] for _, pgram in pgrams]
    assert all(looped[2:])
    backend = "cpu" if seed < 2 else "auto"
    data = np.asfortranarray(data)
    assert search_batch(data, 1e-3, dms=dms, **settings, **rules, backend=backend) == looped


def test_opencl_gives_the_same_peaks_and_stays_out_of_this_process(monkeypatch, caplog):
    if not list(Path("/etc/OpenCL/vendors").glob("*.icd")):
        pytest.skip("needs an OpenCL driver")
    monkeypatch.delenv("OCL_ICD_VENDORS")
    caplog.set_level(logging.DEBUG, "pulsefold")
    for deredden in [True, False]:
        search = {"data": pulsars(1), "tsamp": 1e-3, "deredden": deredden, **SETTINGS}
        assert search_batch(**search, device=0) == search_batch(**search, backend="cpu")
    assert "searching on device 0" in caplog.text
    assert "libOpenCL" not in Path("/proc/self/maps").read_text()


def test_a_driver_that_crashes_spares_the_interpreter():
    source = f"""
        #include <stdio.h>
        __attribute__((constructor)) void crash(void) {{
            fopen("{Path("loaded").resolve()}", "w");
            __builtin_trap();
        }}
    """
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-o", "bad.so", "-"], input=source.encode(), check=True
    )
    Path("vendors/bad.icd").write_text(f"{Path('bad.so').resolve()}\n")
    search = {"data": pulsars(1), "tsamp": 1e-3, **SETTINGS}
    with pytest.raises(DeviceError):
        search_batch(**search, device=0)
    assert Path("loaded").exists()
    assert search_batch(**search) == search_batch(**search, backend="cpu")


def test_dead_rows_warn_and_leave_the_others_alone():
    data = pulsars(2)
    usual = search_batch(data, 1e-3, **SETTINGS, backend="cpu")
    data[2], data[3, 77] = 0, np.nan
    with pytest.warns(RuntimeWarning, match="2 of the 5 rows .* row 2"):
        found = search_batch(data, 1e-3, **SETTINGS, backend="cpu")
    assert found == [*usual[:2], [], [], usual[4]] and usual[3]
    assert search_batch(data[:0], 1e-3) == []


def test_max_peaks_keeps_the_strongest():
    every, few = (search_batch(pulsars(3), 1e-3, **SETTINGS, max_peaks=n) for n in [999, 2])
    assert few == [peaks[:2] for peaks in every] != every


@pytest.mark.parametrize(
    "cause, wrong",
    [
        ("shape", {"data": np.ones(9)}),
        ("tsamp", {"tsamp": -1}),
        ("2 dms for 1 rows", {"dms": [1, 2]}),
        ("backend", {"backend": "tpu"}),
        ("takes no device", {"backend": "cpu", "device": 0}),
        ("^period_min", {"period_min": 50}),
        ("^smin", {"smin": -1}),
        ("smin", {"smin": np.nan}),
        ("threads", {"threads": 0}),
        ("threads", {"threads": -1}),
    ],
)
def test_wrong_input_names_its_cause(cause, wrong):
    with pytest.raises(ValueError, match=cause):
        search_batch(**{"data": pulsars(0, 1), "tsamp": 1e-3, **wrong})
