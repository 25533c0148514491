#!/usr/bin/env python3
"""The peaks that whole beams of noise give, against the number that `false_alarms` predicts.

    benches/noise_beams.py target/release/pulsefold [--beams 10] [--backend opencl]

Each beam that is in hand takes 10 GiB of the temporary folder. Exits with 1 if the peaks and the
prediction differ by more than a factor of 1.5. docs/sensitivity.md gives the method.
"""

import argparse
import math
import os
import re
import sys
import tempfile
from functools import partial
from pathlib import Path

import harness
import numpy as np
from harness import SCIENCE_2, Record, ratio, verdict


def try_seed(args: argparse.Namespace, seed: int) -> Record:
    # Only the first beam needs a long list, from which the prediction is read.
    false_alarms = args.false_alarms if seed == args.first_seed else 0.1
    with tempfile.TemporaryDirectory() as folder:
        config = re.sub(r" *snr_min:.*\n", "", harness.SURVEY.read_text())
        Path(folder, "survey.yml").write_text(config)
        line = f"simulate beam.fil --beam whole --snr 0 --seed {seed} {args.shape}"
        harness.run(args.program, line, folder)
        line = f"search beam.fil --config survey.yml --dm {args.dm} {SCIENCE_2}"
        line += f" --false-alarms {false_alarms} --backend {args.backend} --out out"
        harness.run(args.program, line, folder)
        clusters = harness.read_table(Path(folder, "out/clusters.csv"))
        return {
            "seed": seed,
            "peaks": [r["snr"] for r in clusters if r["fundamental_rank"] == r["rank"]],
            "harmonics": [
                r["snr"] for r in clusters if r["fundamental_rank"] != r["rank"]
            ],
            "candidates": harness.candidates(Path(folder, "out")),
        }


def predicted(rows: list[Record], snr: float) -> float:
    """The program's `false_alarms` at `snr`, from a smooth curve through its candidates'."""
    rows = [row for row in rows if row["false_alarms"]]
    snrs = [row["snr_search"] for row in rows]
    if len(set(snrs)) < 3 or not min(snrs) - 0.3 <= snr <= max(snrs) + 0.6:
        return math.nan
    curve = np.polyfit(snrs, np.log([row["false_alarms"] for row in rows]), 2)
    return math.exp(np.polyval(curve, snr))


def main() -> int:
    parser = harness.parser(__doc__, "target/benches/noise_beams.jsonl")
    add = parser.add_argument
    add("--beams", type=int, default=10)
    add("--at-once", type=int, default=2, help="beams in hand at a time")
    add("--backend", default="opencl")
    add("--snr", type=float, default=6.5, help="count the peaks above this")
    add("--false-alarms", type=float, default=60, help="must list down to about --snr")
    add("--dm", default="0:1000")
    add("--shape", default="", help="options for `simulate` that shrink the beam")
    args = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = str(args.jobs)
    seeds = range(args.first_seed, args.first_seed + args.beams)
    work = partial(try_seed, args)
    records, complete = harness.run_cases(args, work, seeds, args.at_once)
    rows = [row for record in records for row in record["candidates"]]

    def count(name: str, snr: float) -> int:
        return sum(peak > snr for record in records for peak in record[name])

    print("| S/N above | Peaks | Predicted | Ratio | Also taken for harmonics |")
    print("|---|---|---|---|---|")
    for snr in (args.snr + step for step in (-0.25, 0, 0.25, 0.5, 0.75)):
        seen, expected = count("peaks", snr), len(records) * predicted(rows, snr)
        cells = f"{seen} | {expected:.1f} | {ratio(seen, expected):.2f}"
        print(f"| {snr:g} | {cells} | {count('harmonics', snr)} |")
    print()
    seen, expected = count("peaks", args.snr), len(records) * predicted(rows, args.snr)
    factor = ratio(seen, expected)
    name = f"Peaks above S/N {args.snr:g} in {len(records)} beams / predicted"
    value = f"{seen}/{expected:.1f} = {factor:.2f}"
    passed = verdict(name, value, "0.67 to 1.5", 1 / 1.5 <= factor <= 1.5)
    return 0 if passed and complete else 1


if __name__ == "__main__":
    sys.exit(main())
