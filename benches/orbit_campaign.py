#!/usr/bin/env python3
"""What a template costs on a GPU, and the worked campaign of docs/orbits.md.

    benches/orbit_campaign.py target/release/pulsefold [--parts template,campaign] [--keep DIR]

The campaign takes 13 GiB of disk. Exits with 1 if a target is missed.
"""

import argparse
import re
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import harness
from harness import SCIENCE_2, SURVEY, verdict

BEAM = "--beam whole --period 0.1234 --width 0.002 --snr 14 --orbit-period 1900 --orbit-phase 0.3"
CAMPAIGN = "--dm 0:1000 --orbit-min 1200 --reference h100 --task-seconds 30"


def template(program: Path, folder: Path) -> bool:
    """Compares the time that more templates add with the stages of a plain trial."""
    said = harness.run(program, "bench --science 2 --trials 8 --backend gpu", folder).stdout
    plain = float(re.findall(r"fold, boxcars and peaks +([0-9.]+) ms", said)[0])
    harness.run(program, "simulate a.tim --nsamples 8388608 --tsamp 0.000064 --snr 0", folder)

    def search(shortest: int) -> tuple[int, float]:
        line = f"search a.tim {SCIENCE_2} --config {SURVEY} --orbit-min {shortest}"
        said = harness.run(program, f"{line} --backend gpu --timings", folder).stderr
        seconds = re.findall(r"([0-9.]+) s +searching", said)[0]
        return int(re.findall("([0-9]+) templates", said)[0]), float(seconds)

    search(20000)
    costs = []
    for _ in range(3):
        (few, short), (many, long) = search(6000), search(2400)
        costs.append(1e3 * (long - short) / (many - few))
    cost = statistics.median(costs)
    print(f"{few} and {many} templates: {cost:.3f} ms each; a plain trial {plain:.3f} ms")
    times = cost / plain
    return verdict("A template against a plain trial", f"{times:.2f}", "<= 1.3", times <= 1.3)


def campaign(program: Path, folder: Path, keep: Path | None) -> bool:
    """Splits the beam, and runs its first and last task and the one with the pulsar's DM."""
    harness.run(program, f"simulate beam.fil {BEAM}", folder)
    began = time.time()
    ran = harness.run(program, f"split beam.fil {CAMPAIGN} --out work", folder)
    print(f"{ran.stderr}{ran.stdout}split took {time.time() - began:.0f} s")
    tasks, rates, sizes = sorted((folder / "work/tasks").iterdir()), [], []

    def distance(task: Path) -> float:
        with (task / "workunit.xml").open() as file:
            dms = re.findall('<dms values="([^"]*)"', file.read(20000))[0]
        return min(abs(float(dm) - 150) for dm in dms.split())

    print("| Task | Download, MB | Seconds | Seconds a MB | Result, kB | Best S/N |")
    for task in [tasks[0], min(tasks, key=distance), tasks[-1]]:
        megabytes = sum(file.stat().st_size for file in task.iterdir()) / 1e6
        began = time.time()
        harness.run(program, "task --backend gpu", task)
        seconds, result = time.time() - began, (task / "result").read_text()
        rates.append(seconds / megabytes)
        sizes.append(len(result) / 1e3)
        peaks = [line.split() for line in result.splitlines() if line.startswith("peak")]
        best = max((int(peak[6]) / 16384 for peak in peaks), default=0)
        cells = f"{megabytes:.2f} | {seconds:.1f} | {rates[-1]:.1f} | {sizes[-1]:.1f} | {best:.1f}"
        began = time.time()
        harness.run(program, "validate result --workunit .", task)
        print(f"| {task.name[-4:]} | {cells} | validated in {time.time() - began:.1f} s")
    if keep:
        shutil.copytree(tasks[0], keep)
    passed = verdict("Least seconds a MB", f"{min(rates):.1f}", ">= 1", min(rates) >= 1)
    return verdict("Largest result, kB", f"{max(sizes):.1f}", "< 100", max(sizes) < 100) and passed


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=lambda name: Path(name).resolve())
    parser.add_argument("--parts", default="template,campaign")
    parser.add_argument("--keep", type=Path, help="gets a copy of the first task")
    args, passed = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as name:
        if "template" in args.parts:
            passed &= template(args.program, Path(name))
        if "campaign" in args.parts:
            passed &= campaign(args.program, Path(name), args.keep)
    return passed


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
