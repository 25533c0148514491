#!/usr/bin/env python3
"""How pulsefold behaves on the best OpenCL device: its start, its longest launch, its waiting.

    benches/gpu_start.py target/release/pulsefold

The search is the survey beam's, on one simulated series of 2^23 samples, with acceleration trials
to keep the device busy. Times are medians, of the whole process and its children.
"""

import argparse
import os
import re
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

RANGES = [(0.2, 0.5, 240, 260), (0.5, 2.0, 480, 520), (2.0, 120.0, 960, 1040)]


@dataclass
class Run:
    wall: float
    cpu: float
    log: str

    def longest_launch_ms(self) -> float:
        return max(map(float, re.findall(r"the longest ([\d.]+) ms", self.log)))

    def waiting_share(self) -> float:
        """Processor time of the waiting threads while they waited, over the time they waited."""
        waits = re.findall(r"waited ([\d.]+) s using ([\d.]+) s", self.log)
        return sum(float(cpu) for _, cpu in waits) / sum(float(wall) for wall, _ in waits)


@dataclass
class Bench:
    program: Path
    folder: Path

    def run(self, line: str) -> Run:
        # NVIDIA's driver and PoCL have caches of their own, which a cold start must lack too.
        names = ["PULSEFOLD_CACHE_DIR", "CUDA_CACHE_PATH", "POCL_CACHE_DIR"]
        caches = {name: str(self.folder / "caches" / name) for name in names}
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        done = subprocess.run(
            [self.program, *line.split()],
            cwd=self.folder,
            env=os.environ | caches,
            capture_output=True,
            text=True,
            check=False,
        )
        wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        if done.returncode != 0:
            raise SystemExit(f"{line}:\n{done.stderr}")
        cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        return Run(wall, cpu, done.stdout + done.stderr)

    def median(self, line: str, repeats: int) -> Run:
        runs = [self.run(line) for _ in range(repeats)]
        wall = statistics.median(run.wall for run in runs)
        return Run(wall, statistics.median(run.cpu for run in runs), "".join(r.log for r in runs))


def configuration() -> str:
    ranges = "".join(
        f"  - name: r{index}\n"
        f"    ffa_search: {{period_min: {low}, period_max: {high},"
        f" bins_min: {fewest}, bins_max: {most}}}\n"
        "    find_peaks: {smin: 7.0}\n"
        for index, (low, high, fewest, most) in enumerate(RANGES)
    )
    return "dereddening: {rmed_width: 5.0, rmed_minpts: 101}\nranges:\n" + ranges


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--trials", type=int, default=200, help="of the long search")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        bench = Bench(args.program.resolve(), Path(name))
        (bench.folder / "survey.yml").write_text(configuration())
        bench.run(f"simulate beam.tim --nsamples {1 << 23} --tsamp 0.000064 --snr 0")
        search = "search beam.tim --config survey.yml --backend opencl -v"
        print(bench.run("devices").log.splitlines()[-1])

        shutil.rmtree(bench.folder / "caches", ignore_errors=True)
        cold = bench.run(search)
        warm = bench.median(search, args.repeats)
        for label, run, count in [("cold", cold, 1), ("warm", warm, args.repeats)]:
            built = run.log.count("built kernels") // count
            print(f"one trial, {label} start: {run.wall:.2f} s, {built} programs built")

        long = f"{search} --acc 1:{args.trials}:1"
        bench.run(long)
        for label, option in [("default budget", ""), ("a display's budget", "-tt 30")]:
            run = bench.median(f"{long} {option}", args.repeats)
            busy = run.wall - warm.wall
            print(
                f"{label}: {1e3 * busy / (args.trials - 1):.2f} ms a trial,"
                f" longest launch {run.longest_launch_ms():.1f} ms,"
                f" {run.waiting_share():.1%} of a core while waiting,"
                f" {(run.cpu - warm.cpu) / busy:.1%} for all the host's work"
            )


if __name__ == "__main__":
    main()
