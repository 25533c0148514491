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
from harness import ONE_CORE, Record, verdict

TSAMP, SAMPLES_IN_A_BIN, LOWEST = 1e-3, 2.3, 6.0
SNRS = (7, 10)
# For each number of bins: the rows that are folded, and the pulses' widths at half height, in bins.
SHAPES = {240: (500, (1, 1.5, 2, 3, 4, 6, 9, 13, 20, 35)), 32: (4000, (1, 2, 4))}


def best_peaks(result: Path, periods: list[float], tolerance: float) -> list[float]:
    """The S/N of each trial's best peak at its one of `periods`, or 0 if it has none."""
    best: list[float] = []
    for kind, *fields in map(str.split, result.read_text().splitlines()):
        if kind == "trial":
            best.append(0.0)
        elif kind == "peak" and abs(float(fields[4]) / periods[len(best) - 1] - 1) < tolerance:
            best[-1] = max(best[-1], int(fields[5]) / 2**14)
    return best


def try_case(args: argparse.Namespace, case: tuple[int, float, int]) -> Record:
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
        line = f"split {files} --Pmin {shortest} --Pmax {1.08 * shortest} --bmin {bins}"
        line += f" --smin {LOWEST} --science 2 --tasks 1"
        for index, program in enumerate([args.program, args.other]):
            # A task spares the time of sifting.
            harness.run(program, f"{line} --out {index}", folder)
            task = next(Path(folder, str(index), "tasks").iterdir())
            harness.run(program, f"task {ONE_CORE}", task)
            record["found"].append(best_peaks(task / "result", periods, 0.5 / rows))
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
