"""Searches seeded series with pulsefold and riptide, and asserts that they agree."""

import csv
import subprocess
import sys

import numpy as np
import riptide

PROGRAM = sys.argv[1]


def run(line):
    subprocess.run([PROGRAM, *line.split()], check=True, stdout=subprocess.DEVNULL)


def compare(seed):
    random = np.random.default_rng(seed)
    samples = int(random.integers(30_000, 300_000)) | seed % 2
    tsamp = float(random.choice([64e-6, 163.84e-6, 2.5e-4, 1e-3]))
    bmin = int(random.choice([33, 64, 127, 240, 500]))
    bmax = bmin + int(random.integers(0, bmin // 10 + 2))
    # The first case is not downsampled at all.
    pmin = bmin * tsamp * (random.uniform(1.0, 4.0) if seed else 1.0)
    pmax = pmin * random.uniform(1.5, 12.0)
    period = random.uniform(pmin, min(pmax, 3 * pmin))
    rmed_width = (int(5 * pmax / tsamp) | 1) * tsamp
    wtsp = float(random.choice([1.3, 1.5, 2.0]))

    run(
        f"simulate s.inf --nsamples {samples} --tsamp {tsamp} --seed {seed + 1}"
        f" --period {period} --snr {random.uniform(15, 60)}"
    )
    # Red noise and an offset, so that conditioning has work to do.
    data = np.fromfile("s.dat", np.float32)
    walk = np.cumsum(random.normal(0, 0.002, samples))
    (data + data.std() * (walk + 30)).astype(np.float32).tofile("s.dat")
    rmed_width = min(rmed_width, (samples // 3 | 1) * tsamp)
    run(
        f"search s.inf --backend cpu --Pmin {pmin} --Pmax {pmax} --bmin {bmin}"
        f" --bmax {bmax} --wtsp {wtsp} --rmed_width {rmed_width}"
        f" --periodogram p.npz --out out{seed}"
    )
    ours = np.load("p.npz")
    _, theirs = riptide.ffa_search(
        riptide.TimeSeries.from_presto_inf("s.inf"),
        period_min=pmin,
        period_max=pmax,
        bins_min=bmin,
        bins_max=bmax,
        wtsp=wtsp,
        rmed_width=rmed_width,
        ducy_max=0.3,
    )

    np.testing.assert_array_equal(ours["widths"], theirs.widths)
    np.testing.assert_array_equal(ours["foldbins"], theirs.foldbins)
    np.testing.assert_allclose(ours["periods"], theirs.periods, rtol=1e-13)
    error = np.abs(ours["snrs"] - theirs.snrs)
    share = np.mean(error <= 0.02 + 0.015 * np.abs(theirs.snrs))
    assert share >= 0.999, share

    with open(f"out{seed}/peaks.csv") as file:
        found = list(csv.DictReader(file))
    peaks, fits = riptide.find_peaks(theirs, smin=7.0, clrad=0.2)
    # Strong: clear of smin and of the threshold, so that no rounding decides it.
    strong = [
        peak
        for peak in peaks
        if peak.snr > 1.1 * max(7.0, np.polyval(fits[peak.iw], np.log(peak.freq)))
    ]
    assert strong
    saved = riptide.Periodogram(
        *(ours[name] for name in ["widths", "periods", "foldbins", "snrs"]),
        metadata={"tobs": ours["tobs"], "dm": ours["dm"]},
    )
    assert saved.tobs == theirs.tobs
    best = riptide.find_peaks(saved, smin=7.0, clrad=0.2)[0][0]
    assert best.dm == peaks[0].dm and abs(best.snr / peaks[0].snr - 1) < 0.02
    for peak in strong:
        assert any(
            int(row["width"]) == peak.width
            and abs(float(row["freq"]) - peak.freq) * theirs.tobs < 0.2
            and abs(float(row["snr"]) - peak.snr) <= 0.02 + 0.015 * peak.snr
            for row in found
        ), peak
    print(
        f"case {seed}: {error.size} scores, {share:.4%} within bounds, median error"
        f" {np.median(error):.5f}, {len(strong)} strong peaks;"
        f" {len(found)} peaks against {len(peaks)}"
    )


for case in range(12):
    compare(case)
