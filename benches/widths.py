#!/usr/bin/env python3
"""The S/N that two builds give to the same faint pulsars, for pulse widths from one bin up.

    benches/widths.py target/release/pulsefold OTHER_BUILD [--series 200]

Exits with 1 if the first build loses 1% at any width. docs/sensitivity.md gives the method.
"""

import argparse
import random
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import harness
from harness import ONE_CORE, SCIENCE_2, Record, verdict

TSAMP, SAMPLES_IN_A_BIN, LOWEST = 1e-3, 2.3, 6.0
SNRS = (7, 10)
# For each number of bins: the rows that are folded, and the pulses' widths at half height, in bins.
SHAPES = {240: (500, (1, 1.5, 2, 3, 4, 6, 9, 13, 20, 35)), 32: (4000, (1, 2, 4))}


def try_case(args: argparse.Namespace, case: tuple[int, float, int]) -> Record:
    """The best peak of each build at each pulsar's period, or 0 if it has none."""
    bins, width, snr = case
    rng, rows = random.Random(str((args.first_seed, case))), SHAPES[bins][0]
    shortest = bins * SAMPLES_IN_A_BIN * TSAMP
    nsamples = round(rows * shortest / TSAMP)
    periods = [shortest * rng.uniform(1.01, 1.07) for _ in range(args.series)]
    record: Record = {"bins": bins, "width": width, "snr": snr, "found": []}
    with tempfile.TemporaryDirectory() as folder:
        for dm, period in enumerate(periods):
            line = f"simulate {dm}.inf --dm {dm} --seed {rng.getrandbits(40)} --snr {snr}"
            line += f" --period {period} --width {width * shortest / bins}"
            line += f" --tsamp {TSAMP} --nsamples {nsamples}"
            harness.run(args.program, line, folder)
        files = " ".join(f"{dm}.inf" for dm in range(args.series))
        line = f"search {files} --Pmin {shortest} --Pmax {1.08 * shortest} --bmin {bins}"
        line += f" --smin {LOWEST} {SCIENCE_2} {ONE_CORE}"
        for index, program in enumerate([args.program, args.other]):
            harness.run(program, f"{line} --out {index}", folder)
            best = [0.0] * args.series
            for peak in harness.read_table(Path(folder, str(index), "peaks.csv")):
                dm = round(peak["dm"])
                if abs(peak["period"] / periods[dm] - 1) * rows < 0.5:
                    best[dm] = max(best[dm], peak["snr"])
            record["found"].append(best)
    return record


def change(record: Record) -> float:
    """The mean change in S/N. A pulsar that is missed counts as lying at the threshold."""
    ours, theirs = ([max(snr, LOWEST) for snr in best] for best in record["found"])
    return statistics.fmean(ours) / statistics.fmean(theirs) - 1


def main() -> int:
    parser = harness.parser(__doc__, "target/benches/widths.jsonl")
    parser.add_argument("other", type=lambda name: Path(name).resolve())
    parser.add_argument("--series", type=int, default=200, help="pulsars in each case")
    args = parser.parse_args()
    widths = [(bins, width) for bins in SHAPES for width in SHAPES[bins][1]]
    cases = [(bins, width, snr) for bins, width in widths for snr in SNRS]
    records, complete = harness.run_cases(args, partial(try_case, args), cases)
    print("| Bins | Width | Injected S/N | Change in S/N | Found | By the other build |")
    print("|---|---|---|---|---|---|")
    for record in sorted(records, key=lambda r: (-r["bins"], r["width"], r["snr"])):
        counts = " | ".join(str(sum(map(bool, best))) for best in record["found"])
        case = "{bins} | {width} | {snr}".format(**record)
        print(f"| {case} | {change(record):+.2%} | {counts} |")
    worst = min(map(change, records), default=-1.0)
    passed = verdict("The worst change in S/N", f"{worst:+.2%}", "> -1%", worst > -0.01)
    return 0 if passed and complete else 1


if __name__ == "__main__":
    sys.exit(main())
