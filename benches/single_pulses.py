#!/usr/bin/env python3
"""The share of seeded bursts that the search for single pulses finds, and its events in noise.

    benches/single_pulses.py target/release/pulsefold

Exits with 1 if a target is missed. docs/single-pulses.md gives the method.
"""

import argparse
import math
import random
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import harness
from harness import DISPERSION, SMALL_SWEEP, Record, ratio, verdict

TSAMP, SECONDS, BURSTS = 0.001, 262.144, 25
BEAM = f"--beam small --tsamp {TSAMP} --nsamples {round(SECONDS / TSAMP)} --snr 0"
# The smear within a channel in the middle of the band, for a DM of 1.
SMEAR = 2 * DISPERSION * 6.25 / 1385**3
SNRS = [6, 7, 8, 10, 15]
LIMITS = [10, 1, 0.1]


def events(args: argparse.Namespace, beam: str, search: str) -> list[list[Record]]:
    """The events of one beam: those that are listed, and those that are set aside."""
    with tempfile.TemporaryDirectory() as folder:
        harness.run(args.program, f"simulate beam.fil {BEAM} {beam}", folder)
        line = f"search beam.fil --single-pulse-only --fold 0 {search}"
        harness.run(args.program, f"{line} {harness.ONE_CORE} --out out", folder)
        names = ["pulses.csv", "pulses_set_aside.csv"]
        return [harness.read_table(Path(folder, "out", name)) for name in names]


def is_burst(event: Record, burst: Record) -> bool:
    width = math.hypot(burst["width"], SMEAR * burst["dm"], 2 * TSAMP)
    return harness.is_burst(event, burst, width, SMALL_SWEEP)


def try_case(args: argparse.Namespace, case: tuple[str, int, int]) -> Record:
    sky, snr, seed = case
    if sky == "noise":
        rows = events(args, f"--seed {seed}", f"--false-alarms {LIMITS[0]}")
        return {"sky": sky, "alarms": [row["false_alarms"] for row in rows[0] + rows[1]]}
    rng, slot = random.Random(seed), (SECONDS - 2) / BURSTS
    widest = 0.256 if sky == "clean" else 0.03
    bursts = [
        {
            "time": (index + 0.7 * rng.random()) * slot,
            "dm": rng.uniform(50, 1000),
            "width": harness.log_uniform(rng, TSAMP, widest),
        }
        for index in range(BURSTS)
    ]
    beam = f"--seed {seed} --burst-snr {snr}" + " --rfi usual" * (sky == "dirty")
    listed = events(args, beam + harness.burst_flags(bursts), "")[0]
    found = [[row["snr"] for row in listed if is_burst(row, one)] for one in bursts]
    others = len(listed) - sum(map(len, found))
    return {"sky": sky, "snr": snr, "found": found, "others": others}


def main() -> bool:
    parser = harness.parser(__doc__, "target/single_pulses.jsonl")
    parser.add_argument("--beams", type=int, default=20, help="at S/N 10")
    args = parser.parse_args()
    seeds = range(1000 * args.first_seed, 1000 * args.first_seed + args.beams)
    cases = [("noise", 0, seed + offset) for seed in seeds for offset in (0, 500)]
    for snr in SNRS:
        some = seeds if snr == 10 else seeds[: args.beams * 2 // 5]
        cases += [(sky, snr, seed) for seed in some for sky in ("clean", "dirty")]
    records, passed = harness.run_cases(args, partial(try_case, args), cases)

    print("sky    S/N  bursts  found once  median S/N  other events a beam")
    for sky, target in [("clean", 0.97), ("dirty", 0.9)]:
        for snr in SNRS:
            own = [one for one in records if (one["sky"], one.get("snr")) == (sky, snr)]
            found = [snrs for one in own for snrs in one["found"]]
            once = [snrs[0] / snr for snrs in found if len(snrs) == 1]
            share, median = ratio(len(once), len(found)), statistics.median(once or [0])
            others = ratio(sum(one["others"] for one in own), len(own))
            print(
                f"{sky:<5}{snr:>5}{len(found):>8}{share:>12.1%}{median:>12.1%}{others:>21.2f}"
            )
            if snr == 10:
                passed &= share >= target and median >= 0.92

    noise = [one["alarms"] for one in records if one["sky"] == "noise"]
    for limit in LIMITS:
        count = sum(alarms <= limit for beam in noise for alarms in beam)
        expected = limit * len(noise)
        passed &= verdict(
            f"Events in noise down to {limit} false alarms",
            f"{count} for {expected:g}",
            "within 1.5",
            abs(count - expected) <= 0.5 * expected + 2 * math.sqrt(expected),
        )
    return passed


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
