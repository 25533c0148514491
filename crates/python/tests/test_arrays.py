"""Searching arrays one at a time."""

import multiprocessing
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pulsefold import Periodogram, TimeSeries, ffa_search, find_peaks, load_json

NOISE = np.random.default_rng(1).standard_normal(20_000, np.float32)


def snrs_of(data, **settings):
    return ffa_search(TimeSeries(data, 1e-3), 1.0, 1.2, **settings)[1].snrs


@pytest.mark.filterwarnings("ignore:.*non-interactive")
def test_the_calls_of_riptides_quickstart_find_the_pulsar(command):
    from matplotlib import pyplot

    made = TimeSeries.generate(length=600.0, tsamp=256e-6, period=3.14159, amplitude=20.0)
    assert (made.nsamp, made.tobs) == (2_343_750, 600)
    for name in ["a.tim", "a.inf"]:
        command(f"simulate {name} --tsamp 0.001 --period 0.84535 --dm 400 --snr 20")
    series = TimeSeries.from_presto_inf("a.inf")
    assert_array_equal(TimeSeries.from_sigproc("a.tim").data, series.data)
    searched, pgram = ffa_search(series, period_min=0.5, period_max=3.0, rmed_width=4.0)
    assert list(pgram.widths) == [1, 2, 3, 4, 6, 9, 13, 19, 28, 42]
    pgram.display()
    assert_array_equal(pyplot.gca().lines[0].get_ydata(), pgram.snrs.max(axis=1))
    pgram.plot(iwidth=2)
    assert_array_equal(pyplot.gca().lines[1].get_ydata(), pgram.snrs[:, 2])
    best = find_peaks(pgram)[0][0]
    assert (best.period, best.dm) == (pytest.approx(0.84535, rel=1e-4), 400)
    subints = searched.fold(best.period, 512, subints=64)
    assert subints.shape == (64, 512) and subints.sum(axis=0).max() > 5


def test_the_command_line_saves_the_same_periodogram(command):
    command("simulate a.inf --nsamples 50000 --tsamp 0.001 --period 1.2 --snr 20 --dm 7")
    command("search a.inf --Pmin 1 --Pmax 2 --periodogram a.npz")
    saved = Periodogram.from_npz("a.npz")
    _, pgram = ffa_search(TimeSeries.from_presto_inf("a.inf"), 1, 2, ducy_max=0.3)
    for name in ["widths", "periods", "foldbins", "snrs"]:
        assert_array_equal(getattr(saved, name), getattr(pgram, name), strict=True)
    assert find_peaks(saved)[0] == find_peaks(pgram)[0] != []


def test_threads_and_chunks_change_no_number():
    # One thread takes this in several chunks, and eight take it in one.
    series = TimeSeries(np.tile(NOISE, 10), 1e-3)
    one, many = (ffa_search(series, 2, 3, 8, 2000, 2200, threads=n)[1].snrs for n in [1, 8])
    assert_array_equal(one, many)


def test_the_layout_and_the_scale_of_the_samples_do_not_matter():
    usual, before = snrs_of(NOISE), NOISE.copy()
    column = np.stack([NOISE, NOISE], axis=1)[:, 1]
    unaligned = np.frombuffer(b"x" + NOISE.tobytes(), np.float32, offset=1)
    for same in [column, unaligned, NOISE.astype(">f8"), list(NOISE), NOISE * 2**70]:
        assert_array_equal(snrs_of(same), usual)
    assert_allclose(snrs_of(NOISE * 1e-20 + 1e-19), usual, atol=1e-3)
    assert_array_equal(NOISE, before)


def test_inplace_changes_the_series_as_the_copy_is_changed():
    for step, arguments in [("normalise", []), ("deredden", [0.5]), ("downsample", [2.7])]:
        series = TimeSeries(3 * NOISE, 1e-3)
        new = getattr(series, step)(*arguments)
        assert getattr(series, step)(*arguments, inplace=True) is None
        assert_array_equal(series.data, new.data)
        assert (series.tsamp, series.metadata) == (new.tsamp, new.metadata)


@pytest.mark.parametrize("seed", range(20))
def test_dereddening_removes_a_level_from_any_length(seed):
    random = np.random.default_rng(seed)
    data = NOISE[: int(2 ** random.uniform(1, 12))]
    width, minpts = 2 ** random.uniform(1, 14), int(2 ** random.uniform(0, 9))
    plain, raised = (TimeSeries(data + up, 1).deredden(width, minpts).data for up in [0, 100])
    assert_allclose(raised, plain, atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_pool_can_search_after_its_parent():
    usual = snrs_of(NOISE, threads=2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        _, pgram = pool.apply_async(ffa_search, (TimeSeries(NOISE, 1e-3), 1.0, 1.2)).get(120)
    assert_array_equal(pgram.snrs, usual)


@pytest.mark.parametrize("value", [None, np.nan, np.inf])
def test_a_dead_series_warns_and_has_no_peak(value):
    data = np.ones_like(NOISE) if value is None else np.append(NOISE, value)
    with pytest.warns(RuntimeWarning, match="constant or not finite"):
        _, pgram = ffa_search(TimeSeries(data, 1e-3), 0.3, 1.2)
    assert np.isnan(pgram.snrs).all() and find_peaks(pgram)[0] == []


@pytest.mark.parametrize(
    "name, value",
    [
        ("period_min", 0.01),
        ("period_min", np.nan),
        ("period_max", 0.5),
        ("bins_min", -3),
        ("bins_max", 10),
        ("ducy_max", 2),
        ("wtsp", 1),
        ("rmed_width", 1e-4),
        ("rmed_minpts", 0),
        ("threads", 0),
    ],
)
def test_a_wrong_setting_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        ffa_search(TimeSeries(NOISE, 1e-3), **{name: value})


def test_other_wrong_input_names_its_cause(command):
    command("simulate a.fil --nsamples 4096")
    command("simulate cut.inf --nsamples 4096")
    Path("cut.dat").write_bytes(bytes(400))
    Path("a.json").write_text('{"__type__": "TimeSeries"}')
    series = TimeSeries(NOISE, 1e-3)
    for cause, call in [
        ("shape", lambda: TimeSeries(np.zeros((2, 2)), 1)),
        ("shape", lambda: TimeSeries([], 1)),
        ("tsamp", lambda: TimeSeries(NOISE, 0)),
        ("too short", lambda: ffa_search(TimeSeries(NOISE[:1500], 1e-3))),
        ("period", lambda: series.fold(30, 8)),
        ("bins", lambda: series.fold(0.1, 200)),
        ("subints", lambda: series.fold(1, 8, 21)),
        ("factor", lambda: series.downsample(1)),
        ("width", lambda: series.deredden(0)),
        ("ducy", lambda: TimeSeries.generate(1, 1e-3, 0.1, ducy=0)),
        ("segwidth", lambda: find_peaks(ffa_search(series)[1], segwidth=0)),
        ("a.fil: .* filterbank", lambda: TimeSeries.from_sigproc("a.fil")),
        ("cut.inf: .* disagree", lambda: TimeSeries.from_presto_inf("cut.inf")),
        ("a.json: .* 'data'", lambda: load_json("a.json")),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
    with pytest.raises(FileNotFoundError, match="none.tim"):
        TimeSeries.from_sigproc("none.tim")
    with pytest.raises(TypeError, match="TimeSeries"):
        ffa_search(NOISE)


def test_importing_loads_no_heavy_package():
    code = "import pulsefold, sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"astropy", "matplotlib", "pandas"} & set(loaded)
