#!/usr/bin/env python3
"""The whole beam with 40 bursts of S/N 10, searched for single pulses: time, memory and finds.

    benches/pulse_beam.py target/release/pulsefold [--runs gpu,cpu,periods,both,dirty]

A beam takes 8 GiB, and its prepared copy as much again. Exits with 1 if a target is missed.
docs/single-pulses.md gives the method.
"""

import argparse
import math
import random
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import harness
from harness import DISPERSION, Record, verdict
from memory import peak_of

TSAMP, SECONDS, BURSTS = 64e-6, 536.0, 40
SWEEP = DISPERSION * (1182.0**-2 - 1582.0**-2)
SMEAR = 2 * DISPERSION * 0.390625 / 1382**3
ALONE = "--single-pulse-only"
PERIODS = f"--config {harness.SURVEY} --science 2 --false-alarms 0.1 --backend gpu"
# Each run's beam and options.
RUNS = {
    "gpu": ("whole", f"{ALONE} --backend gpu"),
    "cpu": ("whole", f"{ALONE} --backend cpu"),
    "periods": ("whole", PERIODS),
    "both": ("whole", f"{PERIODS} --single-pulse"),
    "dirty": ("dirty-whole", f"{ALONE} --backend gpu"),
}


def bursts() -> list[Record]:
    rng = random.Random(1)
    return [
        {
            "time": (index + 0.8 * rng.random()) * (SECONDS - 2) / BURSTS,
            "dm": rng.uniform(50, 1000),
            "width": harness.log_uniform(rng, TSAMP, 256 * TSAMP),
        }
        for index in range(BURSTS)
    ]


def finds(out: Path) -> str:
    """How many of the bursts are listed once, and how many other events there are."""
    if not (out / "pulses.csv").exists():
        return "|"
    events = harness.read_table(out / "pulses.csv")

    def count(one: Record) -> int:
        width = math.hypot(one["width"], SMEAR * one["dm"], 2 * TSAMP)
        return sum(harness.is_burst(row, one, width, SWEEP) for row in events)

    counts = [count(one) for one in bursts()]
    return f"{counts.count(1)} | {len(events) - sum(counts)}"


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=lambda name: Path(name).resolve())
    parser.add_argument("--runs", default=",".join(RUNS))
    parser.add_argument("--repeats", type=int, default=3, help="on a GPU")
    args, passed = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as name:
        folder, lines, results = Path(name), [], set()
        for run in args.runs.split(","):
            beam, options = RUNS[run]
            if not (folder / f"{beam}.fil").exists():
                line = f"simulate {beam}.fil --beam {beam} --burst-snr 10"
                harness.run(args.program, line + harness.burst_flags(bursts()), folder)
            line = f"search {beam}.fil --dm 0:1000 {options} --timings --out out"
            seconds, peak = [], 0
            # The first run on a GPU builds the kernels, and does not count.
            for _ in range(1 if run == "cpu" else 1 + args.repeats):
                shutil.rmtree(folder / "out", ignore_errors=True)
                began = time.time()
                peak = peak_of([str(args.program), *line.split()], folder)
                seconds.append((folder / "out/report.html").stat().st_mtime - began)
            print(f"== {run}: {seconds}\n{(folder / 'log').read_text()[-2000:]}", flush=True)
            median = statistics.median(seconds[-args.repeats :])
            lines.append(f"| {run} | {median:.2f} | {peak >> 20} | {finds(folder / 'out')} |")
            if run in ("gpu", "cpu"):
                results.add((folder / "out/result").read_bytes())
            if run == "gpu":
                passed &= verdict("Seconds", f"{median:.2f}", "< 10", median < 10)
                passed &= verdict("Host memory, MiB", str(peak >> 20), "< 2048", peak < 2 << 30)
    print("| Run | Seconds | MiB | Bursts found | Other events |\n|---|---|---|---|---|")
    print("\n".join(lines))
    return verdict("Different results", str(len(results)), "<= 1", len(results) <= 1) and passed


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
