"""Checks against riptide, run by riptide.rs in a scratch folder: CHECK PROGRAM."""

import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import riptide

CHECK, PROGRAM = sys.argv[1:]


def pulsefold(line):
    subprocess.run([PROGRAM, *line.split()], check=True)


def write_bare_tim(path, samples, tsamp):
    """A SIGPROC series with no name, position, date or DM."""

    def word(text):
        return struct.pack("<i", len(text)) + text.encode()

    header = word("HEADER_START") + word("tsamp") + struct.pack("<d", tsamp)
    header += (
        word("nbits") + struct.pack("<i", 32) + word("nchans") + struct.pack("<i", 1)
    )
    Path(path).write_bytes(
        header + word("HEADER_END") + samples.astype("<f4").tobytes()
    )


def load_json():
    search = "search --backend cpu --Pmin 0.26 --Pmax 2 --bmin 64 --bmax 70"
    pulsefold(
        "simulate a.inf --nsamples 16384 --tsamp 0.004 --period 0.7 --snr 30 --dm 12.5"
    )
    pulsefold(f"{search} a.inf --out full")
    series = riptide.TimeSeries.from_presto_inf("a.inf")
    found = riptide.load_json("full/candidate_0000.json")
    row = pd.read_csv("full/candidates.csv").iloc[0]
    assert isinstance(found, riptide.Candidate)
    for key in (
        "period",
        "freq",
        "dm",
        "width",
        "ducy",
        "snr",
        "snr_off",
        "period_fit",
    ):
        assert abs(found.params[key] - row[key]) < 1e-8, key
    assert found.tsmeta["skycoord"].separation(series.metadata["skycoord"]).arcsec < 0.1
    assert found.dm_curve == ([12.5], [found.params["snr"]])
    rows, bins = found.subints.shape
    theirs = (
        series.deredden(4.0)
        .normalise()
        .fold(found.params["period_fit"], bins, subints=rows)
    )
    assert theirs.shape == found.subints.shape
    assert np.corrcoef(theirs.sum(axis=0), found.profile)[0, 1] > 0.99
    assert abs(theirs.sum(axis=0).max() / found.profile.max() - 1) < 0.05
    found.savefig("theirs.png")

    write_bare_tim("bare.tim", series.data, series.tsamp)
    pulsefold(f"{search} bare.tim --out bare")
    bare = riptide.load_json("bare/candidate_0000.json")
    assert bare.params["dm"] is None and bare.tsmeta["skycoord"] is None
    assert (
        bare.peaks.dm.isna().all()
        and pd.read_csv("bare/candidates.csv").dm.isna().all()
    )
    assert np.array_equal(bare.subints, found.subints)


def example():
    """Three pulsars, one in each of the example's ranges, in series at four DMs."""
    config = Path(riptide.__file__).parent / "pipeline/config/example.yaml"
    periods, dms = np.array([0.3371, 1.4142, 5.123]), np.array([10.0, 30.0, 20.0])
    files = []
    for dm in (0, 10, 20, 30):
        widening = np.hypot(1, (dm - dms) / 10)
        lists = (periods, 0.02 * widening, np.array([30, 20, 16]) / np.sqrt(widening))
        period, ducy, snr = (",".join(map(str, values)) for values in lists)
        pulsefold(
            f"simulate dm{dm}.inf --nsamples 262144 --tsamp 0.0005 --seed {dm} --dm {dm} "
            f"--period {period} --ducy {ducy} --snr {snr}"
        )
        files.append(f"dm{dm}.inf")
    Path("rffa").mkdir()
    rffa = Path(sys.executable).with_name("rffa")
    subprocess.run([rffa, "-c", config, "-o", "rffa", *files], check=True)
    subprocess.run(
        [
            PROGRAM,
            "search",
            "--config",
            config,
            "--out",
            "ours",
            "--backend",
            "cpu",
            *files,
        ],
        check=True,
    )

    theirs, ours = (
        pd.read_csv("rffa/candidates.csv"),
        pd.read_csv("ours/candidates.csv"),
    )
    clusters = pd.read_csv("ours/clusters.csv")
    print(theirs, ours, sep="\n")
    radius = 0.2 / (262144 * 0.0005)
    assert np.allclose(ours.period, periods, rtol=1e-3) and np.array_equal(ours.dm, dms)
    assert np.allclose(theirs.period[:1], periods[:1], rtol=1e-3)
    for fundamental in theirs.itertuples():
        # Each is one of our candidates, or a harmonic of one that rffa failed to flag.
        same = clusters[(clusters.freq - fundamental.freq).abs() < radius].iloc[0]
        assert abs(same.snr / fundamental.snr - 1) < 0.02, fundamental
        assert same.fundamental_rank in set(ours.cluster_rank), fundamental
        if np.isclose(fundamental.period, periods, rtol=1e-3).any():
            assert same["rank"] in set(ours.cluster_rank), fundamental


{"load_json": load_json, "example": example}[CHECK]()
