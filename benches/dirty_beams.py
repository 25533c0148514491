#!/usr/bin/env python3
"""How often science 2 finds a pulsar of S/N 20 in a small beam with interference.

    benches/dirty_beams.py target/release/pulsefold [--beams 200] [--first-seed 1]

The first few beams are also searched without their interference, by science 1 and by science 2.
Exits with 1 if a target is missed. docs/sensitivity.md gives the method.
"""

import argparse
import json
import random
import runpy
import sys
import tempfile
from dataclasses import asdict
from functools import partial
from pathlib import Path

import harness
from harness import SCIENCE_2, Pulsar, Record, log_uniform, ratio, verdict

SEARCH = f"{harness.SMALL_PERIODS} --dm 0:300"
KINDS = "drift,hum,radar,switch,bursts,tone,ticks"
MOST_CANDIDATES = 8


def draw(seed: int) -> Pulsar:
    rng = random.Random(seed)
    period, dm = log_uniform(rng, 0.55, 10), log_uniform(rng, 5, 280)
    return Pulsar(period, rng.uniform(0.025, 0.08), dm, snr=20.0)


def make_beam(args: argparse.Namespace, seed: int, kinds: str, folder: str) -> object:
    """Writes beam.fil, and returns what its maker says is in it."""
    pulsar = draw(seed)
    if args.module:
        beam = runpy.run_path(args.module)["make_beam"](
            seed=seed,
            kinds=kinds.split(",") if kinds else [],
            period=pulsar.period,
            dm=pulsar.dm,
            snr=pulsar.snr,
            duty=pulsar.ducy,
            nchans=64,
            nsamples=2**16,
            tsamp=0.004,
        )
        beam.write(Path(folder, "beam.fil"))
        return beam.truth
    line = f"simulate beam.fil --beam small --json --seed {seed} {pulsar.options()}"
    line += f" --rfi {kinds}" if kinds else ""
    return json.loads(harness.run(args.program, line, folder).stdout)


def try_seed(args: argparse.Namespace, seed: int) -> Record:
    record: Record = {"seed": seed, "pulsar": asdict(draw(seed))}
    with tempfile.TemporaryDirectory() as folder:

        def search(name: str, science: str) -> None:
            line = f"beam.fil {SEARCH} {science}"
            record[name] = harness.search(args.program, line, folder, name)

        record["truth"] = make_beam(args, seed, args.kinds, folder)
        search("dirty", SCIENCE_2)
        if seed < args.first_seed + args.clean:
            make_beam(args, seed, "", folder)
            search("clean2", SCIENCE_2)
            search("clean1", "--science 1")
    return record


def place(record: Record, name: str) -> int | None:
    """The pulsar's index among the candidates of the search called `name`."""
    pulsar = Pulsar(**record["pulsar"])
    return pulsar.place(record[name], harness.SMALL_DURATION, harness.SMALL_SWEEP)


def clean_snr(record: Record, name: str) -> float:
    """The pulsar's S/N in a clean beam, or 0 if it was missed."""
    index = place(record, name)
    return 0.0 if index is None else float(record[name][index]["snr"])


def describe(record: Record) -> str:
    pulsar, rows, index = record["pulsar"], record["dirty"], place(record, "dirty")
    text = f"  seed {record['seed']}: P {pulsar['period']:.4f} s, DM {pulsar['dm']:.0f}"
    text += f", duty {pulsar['ducy']:.1%}; {len(rows)} listed"
    if index:
        text += f"; pulsar at {index + 1} ({rows[index]['flag'] or 'no flag'})"
    if rows and index != 0:
        first = rows[0]
        text += f"; first: P {first['period']:.4f}, DM {first['dm']:.0f}"
        text += f", S/N {first['snr']:.1f} {first['flag'] or ''}"
    return text


def report(records: list[Record]) -> bool:
    records.sort(key=lambda record: record["seed"])
    groups = {
        "Missed": [r for r in records if place(r, "dirty") is None],
        "Found, but not first": [r for r in records if place(r, "dirty")],
        "Crowded": [r for r in records if len(r["dirty"]) > MOST_CANDIDATES],
    }
    for title, group in groups.items():
        if group:
            print(f"{title}:", *map(describe, group), "", sep="\n")
    places = [place(record, "dirty") for record in records]
    found, first = len(places) - places.count(None), places.count(0)
    most = max((len(record["dirty"]) for record in records), default=0)
    results = []
    for name, part, whole, least in [
        ("Pulsars found", found, len(records), 0.7),
        ("Of those, first", first, found, 0.8),
    ]:
        share = ratio(part, whole)
        value = f"{part}/{whole} = {share:.1%}"
        results.append(verdict(name, value, f">= {least:.0%}", share >= least))
    name, target = "Most candidates in a beam", f"<= {MOST_CANDIDATES}"
    results.append(verdict(name, str(most), target, most <= MOST_CANDIDATES))
    if clean := [r for r in records if "clean1" in r and clean_snr(r, "clean1")]:
        new, old = (
            sum(clean_snr(record, name) for record in clean) / len(clean)
            for name in ("clean2", "clean1")
        )
        name = f"Mean S/N in {len(clean)} clean beams, science 2 / 1"
        value = f"{new:.2f}/{old:.2f} = {new / old:.1%}"
        results.append(verdict(name, value, ">= 97%", new >= 0.97 * old))
    return all(results)


def main() -> int:
    parser = harness.parser(__doc__, "target/benches/dirty_beams.jsonl")
    add = parser.add_argument
    add("--beams", type=int, default=200, help="dirty beams")
    add("--clean", type=int, default=100, help="how many are also searched clean")
    add("--kinds", default=KINDS, help="the kinds of interference")
    add("--module", help="a Python file whose make_beam() stands in for `simulate`")
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.beams)
    records, complete = harness.run_cases(args, partial(try_seed, args), seeds)
    return 0 if report(records) and complete else 1


if __name__ == "__main__":
    sys.exit(main())
