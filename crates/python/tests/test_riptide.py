"""The same calls to riptide and to pulsefold, on seeded series."""

import inspect
import os
import struct
import warnings
from pathlib import Path

import numpy as np
import pytest
import riptide
from numpy.testing import assert_allclose, assert_array_equal

import pulsefold

BOTH = [pulsefold, riptide]


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [(p.name, p.default) for p in found if p.kind != p.KEYWORD_ONLY]


def test_signatures_and_defaults_are_riptides():
    for name in set(pulsefold.__all__) & set(riptide.__all__) - {"__version__", "Candidate"}:
        ours, theirs = (getattr(module, name) for module in BOTH)
        assert parameters(ours) == parameters(theirs), name
    for name in ["TimeSeries", "Periodogram"]:
        ours, theirs = (getattr(module, name) for module in BOTH)
        for member in (member for member in dir(theirs) if not member.startswith("_")):
            own, other = getattr(ours, member), getattr(theirs, member)
            assert not callable(other) or parameters(own) == parameters(other), member
    assert pulsefold.Peak._fields == riptide.peak_detection.Peak._fields


def case(seed):
    """A pulsar in red noise on a pedestal, and settings that find it."""
    random = np.random.default_rng(seed)
    count, tsamp = int(random.integers(30_000, 150_000)), random.uniform(2e-4, 2e-3)
    bins = int(random.integers(24, 260))
    shortest = tsamp * bins * random.uniform(1, 3)
    np.random.seed(seed)
    data = riptide.generate_signal(count, 1.7 * shortest / tsamp, ducy=0.04, amplitude=25)
    data += np.cumsum(random.normal(0, 0.002, count)) + 30
    if seed % 3 == 0:
        data[5000:7000] = 30
    settings = {
        "period_min": shortest,
        "period_max": shortest * random.uniform(2, 6),
        "fpmin": int(random.integers(1, 1000)),
        "bins_min": bins,
        "bins_max": bins + int(random.integers(1, 20)),
        "ducy_max": random.uniform(0.1, 0.5),
        "wtsp": random.uniform(1.2, 2),
        "deredden": seed % 2 == 0,
        "rmed_width": tsamp * (2 * int(random.integers(60, 3000)) + 1),
        "rmed_minpts": 2 * int(random.integers(10, 100)) + 1,
        "already_normalised": seed % 4 >= 2,
    }
    return data * random.uniform(0.8, 1.5), tsamp, settings


@pytest.mark.parametrize("seed", range(16))
def test_a_search_gives_riptides_numbers(seed):
    data, tsamp, settings = case(seed)
    (own_series, ours), (series, theirs) = (
        module.ffa_search(module.TimeSeries.from_numpy_array(data, tsamp), **settings)
        for module in BOTH
    )
    assert_allclose(own_series.data, series.data, atol=1e-4)
    assert ours.metadata == theirs.metadata
    for name in ["widths", "periods", "foldbins", "snrs", "freqs"]:
        own, other = getattr(ours, name), getattr(theirs, name)
        assert (own.dtype, own.shape) == (other.dtype, other.shape)
    assert_array_equal(ours.widths, theirs.widths)
    assert_array_equal(ours.foldbins, theirs.foldbins)
    assert_allclose(ours.periods, theirs.periods, rtol=1e-13)
    error = np.abs(ours.snrs - theirs.snrs)
    share = np.mean(error <= 0.02 + 0.015 * np.abs(theirs.snrs))
    print(f"{share:.4%} within bounds, median error {np.median(error):.5f}, most {error.max():.3f}")
    assert share >= 0.999 and np.median(error) < 0.005
    own, best = pulsefold.find_peaks(ours)[0][0], riptide.find_peaks(theirs)[0][0]
    assert abs(own.freq - best.freq) * ours.tobs < 0.1
    assert own.snr == pytest.approx(best.snr, rel=0.015)


@pytest.mark.parametrize("seed", range(8))
def test_one_periodogram_gives_the_same_peaks_and_thresholds(seed):
    data, tsamp, settings = case(seed)
    _, pgram = pulsefold.ffa_search(pulsefold.TimeSeries(data, tsamp, {"dm": 12.5}), **settings)
    random = np.random.default_rng(seed)
    rules = {
        "smin": random.uniform(4, 7),
        "segwidth": random.uniform(2, 9),
        "nstd": random.uniform(3, 7),
        "minseg": 10**6 if seed == 5 else 5,
        "polydeg": seed % 4,
        "clrad": random.uniform(0.05, 0.5),
    }
    (ours, own_fits), (theirs, fits) = (module.find_peaks(pgram, **rules) for module in BOTH)
    assert len(ours) == len(theirs) > 0
    assert_allclose(np.array(sorted(ours)), np.array(sorted(theirs)), rtol=1e-14)
    assert [peak.snr for peak in ours] == [peak.snr for peak in theirs]
    assert list(map(type, ours[0])) == list(map(type, theirs[0]))
    assert_allclose(list(own_fits.values()), list(fits.values()), rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("seed", range(12))
def test_the_steps_of_a_series_agree(seed):
    random = np.random.default_rng(seed)
    period, factor, bins = random.uniform(0.3, 1), random.uniform(1.1, 9), random.integers(8, 200)
    ducy, width = random.uniform(0.01, 0.3), [0.051, 0.303, 0.404, 2.0][seed % 4]

    def steps(module):
        np.random.seed(seed)
        series = module.TimeSeries.generate(20.0, 1e-3, period, 0.3, ducy, 40, seed % 3)
        folds = [series.fold(period, int(bins), subints) for subints in [None, 1, 8]]
        changed = [series, series.normalise(), series.deredden(width), series.downsample(factor)]
        return folds + [one.data for one in changed], [(s.tsamp, s.metadata) for s in changed]

    (ours, own_headers), (theirs, headers) = map(steps, BOTH)
    assert own_headers == headers
    for own, other in zip(ours, theirs, strict=True):
        assert_allclose(own, other, atol=2e-5, rtol=1e-5, strict=True)


def assert_reads_alike(path, **more):
    method = "from_presto_inf" if path.suffix == ".inf" else "from_sigproc"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ours, theirs = (getattr(module.TimeSeries, method)(str(path), **more) for module in BOTH)
    assert_array_equal(ours.data, theirs.data, strict=True)
    position = theirs.metadata.pop("skycoord")
    assert ours.metadata.pop("skycoord").separation(position).arcsec < 1e-3
    assert {key: ours.metadata[key] for key in theirs.metadata} == theirs.metadata


@pytest.mark.parametrize(
    "name",
    [
        "formats/fake_presto_radio_breaks.inf",
        "formats/fake_presto_xray.inf",
        "formats/fake_sigproc_float32.tim",
        "formats/fake_sigproc_int8.tim",
        "formats/fake_sigproc_uint8.tim",
        "real/GBT_J1807-0847.inf",
    ],
)
def test_other_programs_files_are_read_alike(name):
    path = Path(os.environ.get("PULSEFOLD_TEST_DATA", "."), "pulsar", name)
    if not path.exists():
        pytest.skip(f"needs pulsar/{name} under PULSEFOLD_TEST_DATA")
    assert_reads_alike(path)


def test_padding_and_extra_keywords_are_kept(command):
    for name in ["a.inf", "a.tim"]:
        command(f"simulate {name} --nsamples 4096 --dm 30")
    lines = Path("a.inf").read_text().splitlines()
    lines[11] = lines[11].replace("=  0", "=  1")
    for number, pair in enumerate(["0, 2999", "4095, 4095"], 1):
        lines.insert(11 + number, f" On/Off bin pair #{number:3}".ljust(40) + f"=  {pair}")
    Path("a.inf").write_text("\n".join(lines))
    assert_reads_alike(Path("a.inf"))

    def word(text):
        return struct.pack("<i", len(text)) + text

    extra = word(b"dish") + struct.pack("<d", 64.0) + word(b"who") + word(b"nobody")
    end = word(b"HEADER_END")
    Path("a.tim").write_bytes(Path("a.tim").read_bytes().replace(end, extra + end))
    assert_reads_alike(Path("a.tim"), extra_keys={"dish": float, "who": str})


@pytest.mark.parametrize("writer, reader", [BOTH, BOTH[::-1]])
def test_each_loads_the_others_json(command, writer, reader):
    command("simulate a.inf --nsamples 20000 --tsamp 0.001 --dm 30")
    series, pgram = writer.ffa_search(writer.TimeSeries.from_presto_inf("a.inf"), 1.0, 1.1)
    writer.save_json("a.json", {"both": [series, pgram], "count": np.int64(2)})
    loaded = reader.load_json("a.json")
    again, pgram_again = loaded["both"]
    assert (type(again), type(pgram_again)) == (reader.TimeSeries, reader.Periodogram)
    assert_array_equal(again.data, series.data, strict=True)
    assert_array_equal(pgram_again.snrs, pgram.snrs, strict=True)
    assert (again.tsamp, pgram_again.tobs, loaded["count"]) == (0.001, 20, 2)
    assert again.metadata["skycoord"].separation(series.metadata["skycoord"]).deg < 1e-12


def test_a_searchs_candidate_loads_alike(command):
    command("simulate a.inf --nsamples 32768 --tsamp 0.001 --period 1.2 --snr 30 --dm 30")
    command("search a.inf --Pmin 1 --Pmax 1.5 --out run")
    ours, theirs = (module.load_json("run/candidate_0000.json") for module in BOTH)
    assert ours.params == theirs.params and ours.peaks.equals(theirs.peaks)
    assert_array_equal(ours.profile, theirs.profile)
    assert_array_equal(ours.dm_curve, theirs.dm_curve)
    pulsefold.save_json("again.json", ours)
    assert riptide.load_json("again.json").peaks.equals(theirs.peaks)
