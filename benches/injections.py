#!/usr/bin/env python3
"""How often a simulated pulsar comes first with the right parameters, and how often noise does.

Each case is a seeded filterbank from `pulsefold simulate`, searched blind over period, DM and
acceleration. Exits with 1 if under 98% of the injections at S/N 15 are recovered.
"""

import argparse
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

NSAMPLES, TSAMP = 65536, 0.004
NCHANS, FCH1, FOFF = 64, 1400.0, -4.0
SEARCH = "--science 1 --Pmin 0.26 --Pmax 3 --bmin 64 --bmax 70 --dm 0:100 --acc=-500:500"
TOBS = NSAMPLES * TSAMP
SWEEP = ((FCH1 + (NCHANS - 1) * FOFF) ** -2 - FCH1**-2) / 2.41e-4
LIGHT_SPEED = 299792458.0
TARGET_SNR, TARGET_SHARE = 15.0, 0.98

Row = dict[str, float]


@dataclass(frozen=True)
class Injection:
    """A pulsar, and the seed of its noise."""

    seed: int
    snr: float
    period: float
    width: float
    dm: float
    acc: float

    @staticmethod
    def draw(seed: int, snr: float) -> "Injection":
        """Draw period and duty cycle evenly in the logarithm, DM and acceleration evenly."""
        rng = random.Random(seed)
        period = 0.28 * 10 ** rng.random()
        narrowest = max(0.02, 2 * TSAMP / period)
        ducy = narrowest * (0.15 / narrowest) ** rng.random()
        dm, acc = rng.uniform(0, 100), rng.uniform(-500, 500)
        return Injection(seed, snr, period, ducy * period, dm, acc)

    def matches(self, row: Row) -> bool:
        """Say whether no error moves the pulse by its own width, over the data or the band."""
        shifts = [
            (row["period"] - self.period) * TOBS / self.period,
            (row["dm"] - self.dm) * SWEEP,
            (row["acc"] - self.acc) * TOBS**2 / (8 * LIGHT_SPEED),
        ]
        widths = row["ducy"] / 100 * row["period"] / self.width
        return (
            all(abs(shift) <= self.width for shift in shifts) and 0.4 <= widths <= 2.5
        )


def search(program: Path, case: Injection) -> list[Row]:
    """Simulate one case and return its table of candidates."""
    simulate = (
        f"simulate case.fil --seed {case.seed} --snr {case.snr} --period {case.period} "
        f"--width {case.width} --dm {case.dm} --acc={case.acc} --nsamples {NSAMPLES} "
        f"--tsamp {TSAMP} --nchans {NCHANS} --fch1 {FCH1} --foff={FOFF}"
    )
    with tempfile.TemporaryDirectory() as folder:
        for line in (simulate, f"search case.fil {SEARCH} --backend cpu --threads 1"):
            command = [str(program), *line.split()]
            ran = subprocess.run(
                command, cwd=folder, capture_output=True, text=True, check=False
            )
            if ran.returncode != 0:
                sys.exit(f"pulsefold {line}\n{ran.stderr}")
    header, *lines = (line.split() for line in ran.stdout.splitlines())
    numbers = (
        [float(cell.rstrip("%").replace("None", "nan")) for cell in line]
        for line in lines
    )
    return [dict(zip(header, row, strict=True)) for row in numbers]


def report(snr: float, runs: list[tuple[Injection, list[Row]]]) -> float:
    """Print the line for one injected S/N, and return the share recovered."""
    found = [(case, rows[0]) for case, rows in runs if rows and case.matches(rows[0])]
    others = sum(len(rows) for _, rows in runs) - len(found)
    share = len(found) / len(runs)
    line = f"{snr:5.0f} {len(runs):6} {len(found):6} {share:7.1%} {others:7}"
    if found:
        for column in ("snr", "snr_off"):
            line += f" {statistics.median(row[column] for _, row in found):8.1f}"
        for name in ("period", "dm"):
            pulls = [
                (row[f"{name}_fit"] - getattr(case, name)) / row[f"{name}_err"]
                for case, row in found
            ]
            line += f" {math.sqrt(statistics.fmean(pull**2 for pull in pulls)):11.2f}"
    print(line, flush=True)
    if snr == TARGET_SNR:
        for case, rows in runs:
            if not (rows and case.matches(rows[0])):
                print(f"missed {case}: first was {rows[:1]}", file=sys.stderr)
    return share


def main() -> int:
    """Run the cases and print one line for each injected S/N."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the pulsefold executable")
    parser.add_argument(
        "--jobs", type=int, default=os.cpu_count(), help="cases run at a time"
    )
    parser.add_argument("--cases", type=int, default=200, help="injections at S/N 15")
    parser.add_argument(
        "--curve", type=int, default=50, help="injections at each lower S/N"
    )
    parser.add_argument("--noise", type=int, default=100, help="files of pure noise")
    args = parser.parse_args()
    program = args.program.resolve()
    levels = {
        TARGET_SNR: args.cases,
        **dict.fromkeys((10.0, 9.0, 8.0, 7.0, 6.0), args.curve),
    }

    start = time.monotonic()
    print(f"{NCHANS} channels x {TOBS:.0f} s, searched with {SEARCH}")
    print(
        "  S/N  cases  first   share  others   search  off-pulse  P err rms  DM err rms"
    )
    passed = True
    with ThreadPoolExecutor(args.jobs) as pool:

        def run(snr: float, count: int) -> list[tuple[Injection, list[Row]]]:
            cases = [
                Injection.draw(round(snr) * 100_000 + i, snr) for i in range(count)
            ]
            return list(pool.map(lambda case: (case, search(program, case)), cases))

        for snr, count in levels.items():
            if (
                count
                and report(snr, run(snr, count)) < TARGET_SHARE
                and snr == TARGET_SNR
            ):
                passed = False
        if args.noise:
            false = sum(len(rows) for _, rows in run(0.0, args.noise))
            print(f"pure noise: {false} candidates in {args.noise} files")
    print(f"{time.monotonic() - start:.0f} s with {args.jobs} jobs")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
