#!/usr/bin/env python3
"""What a search over orbits keeps of a pulsar, what it finds in noise, and the templates it takes.

    benches/orbits.py target/release/pulsefold [--parts phases,coverage,noise,counts]

Exits with 1 if a target is missed. docs/orbits.md gives the method.
"""

import argparse
import math
import random
import re
import statistics
import sys
import tempfile
from functools import partial

import harness
from harness import SCIENCE_2, Record, ratio, verdict

# 300 s of a pulse of 1 ms, which is the narrowest that these periods search.
PULSE = "simulate a.tim --tsamp 0.00025 --nsamples 1200000 --width 0.001"
PERIODS = f"a.tim {SCIENCE_2} --Pmin 0.098 --Pmax 0.102 --bmin 98"
SHORTEST, COMPANION = 1200.0, 1.6
SOLAR_MASS = 4.925490947e-6
# The options of each search of 131 s of noise.
NOISE = {
    "Long orbits, default periods": "--orbit-min 3000 --bmax 32",
    "Short orbits, default periods": "--orbit-min 700 --bmax 32",
    "Orbits as short as the data": "--orbit-min 130 --companion-max 0.1 --Pmin 0.25 --Pmax 1 --bmin 60",
}
LIMITS = [10, 1, 0.1]


def snr_of(rows: list[Record], period: float, column: str) -> float:
    """The S/N of the first candidate, if that is the pulsar."""
    is_found = rows and abs(rows[0]["period"] / period - 1) < 0.003
    return float(rows[0][column]) if is_found else 0.0


def try_pulsar(args: argparse.Namespace, part: str, seed: int) -> Record:
    rng = random.Random(seed)
    if part == "phases":
        period, snr, phase = 0.1, 14, seed % 16 / 16
        orbit = f"--orbit-period {SHORTEST} --companion 1.4"
        searches = {"acc": "--acc=-4000:4000"}
    else:
        period, snr, phase = rng.uniform(0.099, 0.101), 40, rng.random()
        seconds, total = SHORTEST / (1 - rng.random()), 1.4 + COMPANION
        widest = (SOLAR_MASS * total * (seconds / math.tau) ** 2) ** (1 / 3)
        radius = rng.random() * widest * COMPANION / total
        orbit, searches = f"--orbit-period {seconds} --orbit-radius {radius}", {}
    searches["orbits"] = f"--orbit-min {SHORTEST}"
    line = f"{PULSE} --period {period} --snr {snr} --seed {seed}"
    with tempfile.TemporaryDirectory() as folder:

        def search(name: str, options: str) -> Record:
            rows = harness.search(args.program, f"{PERIODS} {options}", folder)
            return {name: snr_of(rows, period, "snr_search"), f"{name}_listed": snr_of(rows, period, "snr")}

        harness.run(args.program, line, folder)
        record = {"part": part, "phase": phase} | search("rest", "")
        harness.run(args.program, f"{line} {orbit} --orbit-phase {phase}", folder)
        for name, options in searches.items():
            record |= search(name, options)
    return record


def try_case(args: argparse.Namespace, case: tuple[str, int]) -> Record:
    part, seed = case
    if part != "noise":
        return try_pulsar(args, part, seed)
    kind = list(NOISE)[seed % len(NOISE)]
    line = f"simulate a.tim --tsamp 0.002 --nsamples 65536 --snr 0 --seed {seed}"
    with tempfile.TemporaryDirectory() as folder:
        harness.run(args.program, line + " --red-knee 2" * (seed % 2), folder)
        options = f"a.tim {SCIENCE_2} {NOISE[kind]} --false-alarms {LIMITS[0]}"
        rows = harness.search(args.program, options, folder)
    return {"part": part, "kind": kind, "alarms": [row["false_alarms"] for row in rows]}


def report_phases(records: list[Record]) -> bool:
    print("phase  at rest  --acc  best template  fitted orbit")
    for one in sorted(records, key=lambda one: one["phase"]):
        print(f"{one['phase']:.3f}{one['rest']:9.1f}{one['acc']:7.1f}{one['orbits']:15.1f}{one['orbits_listed']:14.1f}")
    # Each phase has noise of its own, of about 8% of the S/N, so they are all held to the mean at rest.
    rest = statistics.mean(one["rest"] for one in records)
    lost = [one["orbits_listed"] / rest for one in records if one["acc"] < 0.8 * rest]
    least = min(lost, default=0)
    text = f"{least:.0%} in {len(lost)}"
    return verdict("Least S/N kept where --acc keeps under 80%", text, ">= 80%", least >= 0.8)


def report_coverage(records: list[Record]) -> bool:
    kept = sorted(one["orbits"] / one["rest"] for one in records)
    print(f"S/N kept: least {kept[0]:.1%}, median {statistics.median(kept):.1%}")
    share = ratio(sum(one >= 0.85 for one in kept), len(kept))
    text = f"{share:.1%} of {len(kept)}"
    return verdict("Orbits that keep 85% of their S/N", text, ">= 90%", share >= 0.9)


def report_noise(records: list[Record]) -> bool:
    passed = True
    for kind in NOISE:
        searches = [one["alarms"] for one in records if one["kind"] == kind]
        for limit in LIMITS:
            count = sum(alarms <= limit for one in searches for alarms in one)
            expected = limit * len(searches)
            is_near = abs(count - expected) <= 0.5 * expected + 2 * math.sqrt(expected)
            text = f"{count} for {expected:g}"
            passed &= verdict(f"{kind}, {limit}", text, "within 1.5", is_near)
    return passed


def report_counts(args: argparse.Namespace) -> None:
    """Prints the templates for the default periods, against length and shortest orbit."""
    minutes = [10, 20, 40, 120, 600]
    print(f"| Seconds | {' | '.join(f'{one} min' for one in minutes)} |")
    for seconds in [150, 300, 537, 1200]:
        with tempfile.TemporaryDirectory() as folder:
            line = f"simulate a.tim --tsamp 0.0004 --nsamples {seconds * 2500}"
            harness.run(args.program, line, folder)

            def count(shortest: int, folder: str = folder) -> str:
                line = f"search a.tim --orbit-min {60 * shortest} --dry-run"
                try:
                    said = harness.run(args.program, line, folder).stdout
                except harness.ProgramError:
                    return "refused"
                return f"{int(re.findall('([0-9]+) template', said)[0]):,}"

            print(f"| {seconds} | {' | '.join(map(count, minutes))} |", flush=True)


def main() -> bool:
    parser = harness.parser(__doc__, "target/benches/orbits.jsonl")
    parser.add_argument("--parts", default="phases,coverage,noise,counts")
    parser.add_argument("--orbits", type=int, default=200, help="for the coverage")
    parser.add_argument("--searches", type=int, default=120, help="of noise")
    args = parser.parse_args()
    parts, first = args.parts.split(","), 960 * args.first_seed
    counts = {"phases": 16, "coverage": args.orbits, "noise": args.searches}
    cases = [(part, first + n) for part in parts for n in range(counts.get(part, 0))]
    records, passed = harness.run_cases(args, partial(try_case, args), cases)
    reports = {"phases": report_phases, "coverage": report_coverage, "noise": report_noise}
    for part, report in reports.items():
        if part in parts:
            passed &= report([one for one in records if one["part"] == part])
    if "counts" in parts:
        report_counts(args)
    return passed


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
