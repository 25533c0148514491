#!/usr/bin/env python3
"""The clean and the dirty whole beam, searched with survey.yml by science 2 and by science 1.

    benches/whole_beam.py target/release/pulsefold [--runs clean2,dirty2,clean1,dirty1]

Science 1 takes minutes over the dirty beam, so it runs only if --runs names it. The two beams take
16 GiB. Exits with 1 if a target is missed. docs/sensitivity.md gives the method.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import harness
from harness import SCIENCES, Pulsar, Record, ratio, verdict

PULSAR = Pulsar(period=1.2345, ducy=0.02, dm=150.0, snr=30.0)
DURATION = 2**23 * 64e-6
SWEEP = harness.DISPERSION * (1182.0**-2 - 1582.0**-2)
BEAMS = {"clean": "whole", "dirty": "dirty-whole"}
FAST = "--Pmin 0.002 --Pmax 0.2 --bmin 30 --bmax 34"


def make_beam(args: argparse.Namespace, sky: str) -> Path:
    """The file of a beam, which is simulated unless --keep holds it already."""
    path: Path = args.keep / f"{sky}_{args.first_seed}.fil"
    if not path.exists():
        began = time.monotonic()
        line = f"simulate {path.name} --beam {BEAMS[sky]} --seed {args.first_seed}"
        harness.run(args.program, f"{line} {args.shape}", args.keep)
        print(f"simulated {path.name} in {time.monotonic() - began:.1f} s", flush=True)
    return path


def try_run(args: argparse.Namespace, case: tuple[str, bool]) -> Record:
    name, warm_up = case
    beam = make_beam(args, name[:-1])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "beam.fil").symlink_to(beam)
        Path(folder, "survey.yml").symlink_to(harness.SURVEY)
        periods = FAST if args.fast else "--config survey.yml"
        line = f"search beam.fil {periods} {SCIENCES[name[-1]]} --timings"
        line += f" --backend {args.backend} --out out --dm "
        if warm_up:
            harness.run(args.program, line + "150", folder, args.limit)
            shutil.rmtree(Path(folder, "out"))
        began = time.time()
        try:
            ran = harness.run(args.program, line + args.dm, folder, args.limit)
        except subprocess.TimeoutExpired:
            return {"error": f"{name}: not finished after {args.limit:g} s"}
        to_exit = time.time() - began
        seconds = Path(folder, "out/report.html").stat().st_mtime - began
        rows = harness.candidates(Path(folder, "out"))
    table = "\n".join(ran.stdout.splitlines()[:12])
    print(f"== {name}: {seconds:.2f} s to the report, {to_exit:.2f} s to the exit")
    print(f"{table}\n{ran.stderr[-4000:]}", flush=True)
    log = ran.stdout + ran.stderr
    return {"run": name, "seconds": seconds, "candidates": rows, "log": log}


def summarise(records: list[Record]) -> Record:
    """The outcome of the repeats of one run, which differ only in their time."""
    rows = records[0]["candidates"]
    index = PULSAR.place(rows, DURATION, SWEEP)
    return {
        "rank": "lost" if index is None else index + 1,
        "snr": 0.0 if index is None else rows[index]["snr"],
        "others": sum(not r["flag"] for i, r in enumerate(rows) if i != index),
        "flagged": sum(bool(row["flag"]) for row in rows),
        "seconds": statistics.median(record["seconds"] for record in records),
    }


def report(records: list[Record]) -> bool:
    names = dict.fromkeys(record["run"] for record in records)
    runs = {n: summarise([r for r in records if r["run"] == n]) for n in names}
    print("| Beam | Science | Rank | S/N | Others, unflagged | Flagged | Seconds |")
    print("|---|---|---|---|---|---|---|")
    for name, run in runs.items():
        cells = "{rank} | {snr:.1f} | {others} | {flagged} | {seconds:.2f}"
        print(f"| {name[:-1]} | {name[-1]} | {cells.format(**run)} |")
    print()
    targets = []
    if old := runs.get("dirty1"):
        rank = old["rank"]
        targets.append(("Science 1, dirty: rank", str(rank), "lost", rank == "lost"))
    if dirty := runs.get("dirty2"):
        rank, others = dirty["rank"], dirty["others"]
        targets.append(("Science 2, dirty: rank", str(rank), "1", rank == 1))
        targets.append(("Other unflagged candidates", str(others), "<= 3", others <= 3))
        if clean := runs.get("clean2"):
            kept, cost = (ratio(dirty[key], clean[key]) for key in ("snr", "seconds"))
            targets.append(("S/N, dirty / clean", f"{kept:.1%}", ">= 80%", kept >= 0.8))
            targets.append(("Time, dirty / clean", f"{cost:.2f}", "<= 1.2", cost <= 1.2))
    results = [verdict(*target) for target in targets]
    return all(results)


def main() -> int:
    parser = harness.parser(__doc__, "target/benches/whole_beam.jsonl")
    add = parser.add_argument
    add("--runs", default="clean2,dirty2", help="each is a beam and a science")
    add("--repeats", type=int, default=1, help="the time is their median")
    add("--cold", action="store_true", help="do not fill the kernel cache first")
    add("--limit", type=float, default=600, help="seconds that one search may take")
    add("--keep", type=Path, help="a folder in which the beams stay for another run")
    add("--backend", default="opencl")
    add("--fast", action="store_true", help="search 2 to 200 ms, and not survey.yml")
    add("--dm", default="0:1000")
    add("--shape", default="", help="options for `simulate` that shrink the beam")
    args = parser.parse_args()
    names = args.runs.split(",")
    if any(name[:-1] not in BEAMS or name[-1] not in SCIENCES for name in names):
        parser.error("--runs takes clean1, dirty1, clean2 and dirty2")
    os.environ["RAYON_NUM_THREADS"] = str(args.jobs)
    # The first run of each science searches one DM beforehand, which builds the GPU's kernels.
    firsts = {name[-1]: index for index, name in reversed(list(enumerate(names)))}
    cases = [
        (name, index in firsts.values() and not args.cold)
        for index, name in enumerate(names * args.repeats)
    ]
    with tempfile.TemporaryDirectory() as folder:
        args.keep = (args.keep or Path(folder)).resolve()
        args.keep.mkdir(parents=True, exist_ok=True)
        records, complete = harness.run_cases(args, partial(try_run, args), cases, 1)
    return 0 if report(records) and complete else 1


if __name__ == "__main__":
    sys.exit(main())
