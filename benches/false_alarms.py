#!/usr/bin/env python3
"""How often science 2 lists a candidate in small searches of white or red noise.

    benches/false_alarms.py target/release/pulsefold [--searches 1000]

The list ends at 0.1 false alarms, so about one search in ten should. Exits with 1 if the share is
not 5 to 16%. docs/sensitivity.md gives the method.
"""

import random
import sys
import tempfile
from functools import partial
from pathlib import Path

import harness
from harness import SCIENCE_2, SMALL_PERIODS, Record, log_uniform, ratio, verdict

SERIES = "noise.tim"
FILTERBANK = "noise.fil --beam small --nchans 32"
# Each kind of search has its data, their sample time, about their length, and its options.
KINDS = {
    "Series, 16 bins": (SERIES, 0.002, 2**16, "--Pmin 0.1 --Pmax 5 --bmin 16"),
    "Series, 60 bins": (SERIES, 0.004, 2**16, SMALL_PERIODS),
    "Series, 240 bins": (SERIES, 0.001, 2**17, "--Pmin 0.5 --Pmax 10 --bmin 240"),
    "Series, default periods": (SERIES, 0.001, 2**16, ""),
    "Accelerations": (SERIES, 0.004, 2**16, f"{SMALL_PERIODS} --acc=-5000:5000"),
    "DMs": (FILTERBANK, 0.004, 2**15, f"{SMALL_PERIODS} --dm 0:200"),
    "DMs, default periods": (FILTERBANK, 0.004, 2**14, "--dm 0:40"),
}
COLOURS = ("white", "red")


def try_seed(program: Path, seed: int) -> Record:
    rng = random.Random(seed)
    kind = list(KINDS)[seed % len(KINDS)]
    colour = COLOURS[seed // len(KINDS) % len(COLOURS)]
    data, tsamp, nsamples, options = KINDS[kind]
    if rng.random() < 0.75:
        nsamples = round(nsamples * log_uniform(rng, 0.7, 1.4))
    line = f"simulate {data} --snr 0 --seed {seed}"
    line += f" --tsamp {tsamp} --nsamples {nsamples}"
    if colour == "red":
        # Steeper noise would leave the range of a filterbank's 8 bits.
        index = rng.uniform(1.5, 3.0 if data == SERIES else 2.2)
        line += f" --red-knee {log_uniform(rng, 0.5, 6):.3f} --red-index {index:.3f}"
    with tempfile.TemporaryDirectory() as folder:
        harness.run(program, line, folder)
        search = f"{data.split()[0]} {options} {SCIENCE_2}"
        rows = harness.search(program, search, folder)
    return {"kind": kind, "colour": colour, "data": line, "candidates": rows}


def listing(records: list[Record]) -> tuple[str, float]:
    """The share of the searches that list a candidate, as text and as a number."""
    count = sum(bool(record["candidates"]) for record in records)
    share = ratio(count, len(records))
    return f"{count}/{len(records)} = {share:.1%}", share


def main() -> int:
    parser = harness.parser(__doc__, "target/benches/false_alarms.jsonl")
    parser.add_argument("--searches", type=int, default=1000)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.searches)
    records, complete = harness.run_cases(args, partial(try_seed, args.program), seeds)
    print("| Search | White noise | Red noise |\n|---|---|---|")
    for kind in [*KINDS, "All"]:
        chosen = [record for record in records if kind in (record["kind"], "All")]
        cells = [listing([r for r in chosen if r["colour"] == c])[0] for c in COLOURS]
        print(f"| {kind} | {' | '.join(cells)} |")
    print()
    text, share = listing(records)
    name = "Searches that list a candidate"
    return 0 if verdict(name, text, "5 to 16%", 0.05 <= share <= 0.16) and complete else 1


if __name__ == "__main__":
    sys.exit(main())
