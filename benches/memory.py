#!/usr/bin/env python3
"""Peak host memory of whole runs, beside what pulsefold forecasts and what it tells a scheduler.

    benches/memory.py target/release/pulsefold [--backends cpu opencl] [--sciences 1 2]
                                               [--jobs 4] [--only WORD] [--quick]

The peak is the resident memory of the supervisor and all its children together. The forecast is
that of `search --dry-run`, which includes sifting. The bound is a task's `rsc_memory_bound`. The
script fails if either is ever below the peak. Each run starts with empty kernel caches, because a
driver's compiler takes memory too. The tests of crates/engine/src/memory hold the forecast to these
peaks.

The last three cases have tiny series at very many accelerations. On the CPU they run under a
`ulimit -v` of their forecast. `--quick` takes a few small cases of each kind.

Needs Linux, 8 GiB of disk, and 4 GiB of memory for each job.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

SURVEY = Path(__file__).with_name("survey.yml").resolve()
BEAM = 1 << 23
MIB = 1 << 20


def series(name: str, count: int, nsamples: int) -> dict[str, str]:
    """The options that simulate `count` series of noise. The first also holds a pulsar."""
    return {
        f"{name}{i:03}.tim": f"--nsamples {nsamples} --tsamp 64e-6 --nbits 8 --dm {i}"
        f" --seed {i + 1} --snr {0 if i else 25}"
        for i in range(count)
    }


FILES = {
    **series("short", 200, BEAM // 32),
    **series("beam", 20, BEAM),
    **series("long", 20, 10 * BEAM),
    "obs.fil": f"--nsamples {BEAM} --tsamp 64e-6 --nchans 128",
    "wide.fil": "--nsamples 131072 --tsamp 0.001 --nchans 1024 --foff=-0.25",
    "dirty.fil": "--beam small --rfi usual",
    "tiny.fil": "--nsamples 64 --tsamp 0.001 --nchans 4 --snr 0",
    "bright.fil": "--nsamples 128 --tsamp 0.001 --nchans 4 --period 0.016 --dm 0 --snr 40",
}


@dataclass(frozen=True)
class Case:
    """`files` is a pattern. A task is the whole of a split; anything else is a search."""

    name: str
    files: str
    options: str
    is_task: bool = False
    backends: tuple[str, ...] = ("cpu", "opencl")
    threads: int = 4
    checkpoint_period: float = 60
    sciences: tuple[int, ...] = (1, 2)

    @property
    def is_limited(self) -> bool:
        """Whether it runs under `ulimit -v` on the CPU."""
        return self.files in ("tiny.fil", "bright.fil")


CONFIG = "--config survey.yml"
DMS = "--dm 0:39:1 --downsample 1"
WIDE = "--Pmin 0.2 --Pmax 2"
FAST = "--Pmin 0.005 --Pmax 0.05 --bmin 60 --bmax 66"
TINY = "--Pmin 0.008 --Pmax 0.009 --bmin 8 --bmax 8 --acc 0:99999:1"
BRIGHT = "--Pmin 0.015 --Pmax 0.05 --bmin 15 --bmax 16 --smin 3 --acc 0:99999:1"
CPU = ("cpu",)
CASES = [
    Case("20 long series", "long*", CONFIG, True, ("opencl",)),
    Case("2 long series", "long00[01]*", CONFIG, True),
    Case("4 long series, zapped", "long00[0-3]*", f"{CONFIG} --zap birds", True, ("opencl",)),
    Case("1 long series, zapped", "long000*", f"{CONFIG} --zap birds"),
    Case("1 series", "beam000*", CONFIG, True),
    Case("20 series", "beam*", CONFIG, True),
    Case("20 series, zapped", "beam*", f"{CONFIG} --zap birds", True),
    Case("20 series, sifted", "beam*", CONFIG, threads=16),
    Case("200 short series", "short*", "--Pmin 0.1 --Pmax 2", True),
    Case("filterbank", "obs.fil", f"{CONFIG} {DMS}", True),
    Case("filterbank, sifted", "obs.fil", f"{CONFIG} {DMS}", threads=16),
    Case("no periodogram", "beam000*", FAST),
    Case("periodogram", "beam000*", f"{FAST} --periodogram scores.npz"),
    Case("smin 4", "beam00[0-7]*", f"{WIDE} --smin 4"),
    Case("smin 3", "beam00[0-7]*", f"{WIDE} --smin 3"),
    Case("smin 1", "beam00[0-7]*", f"{WIDE} --smin 1"),
    Case("smin 1, saving", "beam00[0-7]*", f"{WIDE} --smin 1", checkpoint_period=0.2),
    Case("smin 3, many periods", "beam00[0-3]*", f"{FAST} --smin 3"),
    Case("many peaks", "short*", "--config flood.yml", True, checkpoint_period=0.2),
    Case("many peaks, more trials", "short*", "--config flood.yml --acc 0:2:1", True),
    Case("many peaks, sifted", "short0*", "--config flood.yml", backends=CPU),
    Case("many clusters", "short0[0-3]*", "--config clusters.yml", backends=CPU),
    Case("1024 channels", "wide.fil", "--dm 0:60:4 --downsample 1 --Pmin 0.5"),
    Case("dirty beam", "dirty.fil", "--dm 0:300"),
    Case("100,000 trials", "tiny.fil", f"{TINY} --dm 0", True),
    Case("bright trials", "bright.fil", f"{BRIGHT} --dm 0:4:1", backends=CPU),
    Case("ten million trials", "tiny.fil", f"{TINY} --dm 0:0.995:0.01", backends=CPU, sciences=(1,)),
]
QUICK = ["20 series", "200 short series", "many peaks", "1024 channels", "100,000 trials"]
FLOOD = """ranges:
  - name: flood
    ffa_search: {period_min: 0.02, period_max: 0.2, bins_min: 240, bins_max: 260}
    find_peaks: {smin: 3.0, nstd: 1.0}
"""
# Without a radius, nearly every peak is a cluster and a candidate of its own.
CLUSTERS = FLOOD + "clustering: {radius: 0}\n"


class Family:
    """A process and its descendants."""

    def __init__(self, root: int) -> None:
        self.high_water = {root: 0}
        self.seen = {root}

    def resident(self) -> int:
        """Bytes resident now. A process that has peaked since the last call counts its peak."""
        pids = {int(name) for name in os.listdir("/proc") if name.isdigit()}
        for pid in sorted(pids - self.seen):
            if status(pid).get("PPid") in self.high_water:
                self.high_water[pid] = 0
        self.seen = pids
        total = 0
        for pid in pids.intersection(self.high_water):
            now = status(pid)
            peak = now.get("VmHWM", 0)
            total += peak if peak > self.high_water[pid] else now.get("VmRSS", 0)
            self.high_water[pid] = peak
        return total * 1024


def status(pid: int) -> dict[str, int]:
    try:
        text = Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return {}
    return {name: int(n) for name, n in re.findall(r"^(\w+):\s+(\d+)", text, re.MULTILINE)}


def peak_of(command: list[str], folder: Path) -> int:
    """Runs a command, and returns its family's peak in bytes."""
    names = ["PULSEFOLD_CACHE_DIR", "CUDA_CACHE_PATH", "POCL_CACHE_DIR"]
    environment = os.environ | {name: str(folder / name) for name in names}
    log = folder / "log"
    with log.open("w") as out:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=out, stderr=out)
        family, peak = Family(process.pid), 0
        while process.poll() is None:
            peak = max(peak, family.resident())
            time.sleep(0.005)
    if process.returncode != 0:
        raise RuntimeError(log.read_text())
    return peak


def output(command: list[str], folder: Path) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return done.stdout


def measure(program: str, data: Path, case: Case, backend: str, science: int) -> tuple[str, bool]:
    """One line of the table, and whether the run stayed within its forecast and bound."""
    start = time.monotonic()
    job = [*map(str, sorted(data.glob(case.files))), *case.options.split()]
    job += ["--science", str(science)]
    run = ["--backend", backend, "--threads", str(case.threads)]
    run += ["--checkpoint-period", str(case.checkpoint_period)]
    label = f"{case.name:24}{'task' if case.is_task else 'search':8}{backend:8}{science:<7}"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "survey.yml").write_text(SURVEY.read_text())
        (folder / "flood.yml").write_text(FLOOD)
        (folder / "clusters.yml").write_text(CLUSTERS)
        (folder / "birds").write_text("50.0 0.1\n")
        try:
            plan = output([program, "search", *job, *run, "--dry-run"], folder)
            before = "^memory +" if backend == "cpu" else "up to "
            number, prefix = re.findall(before + r"([\d.]+) (\w)iB", plan, re.MULTILINE)[0]
            forecast = float(number) * {"M": 1, "G": 1024}[prefix]
            launch = [program]
            if backend == "cpu" and case.is_limited:
                limit = f"ulimit -v {forecast * 1024:.0f}"
                launch = ["sh", "-c", f'{limit}; exec "$0" "$@"', program]
            if case.is_task:
                output([program, "split", *job, "--tasks", "1", "--out", "split"], folder)
                script = (folder / "split/boinc/create_work.sh").read_text()
                call = re.findall(r"^submit .*", script, re.MULTILINE)[0]
                bound = f"{int(call.split()[6]) / MIB:.0f}"
                peak = peak_of([*launch, "task", *run], next(folder.glob("split/tasks/*")))
            else:
                bound = ""
                peak = peak_of([*launch, "search", *job, *run, "--out", "out"], folder)
        except RuntimeError as error:
            return f"{label}failed: {error}", False
    fits = peak / MIB <= min(forecast, float(bound or "inf"))
    line = f"{label}{peak / MIB:9.0f}{forecast:9.0f}{bound:>7}{time.monotonic() - start:9.1f}"
    return line + ("" if fits else "  TOO LOW"), fits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--backends", nargs="+", default=["cpu", "opencl"])
    parser.add_argument("--sciences", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--quick", action="store_true", help="only a few small cases")
    parser.add_argument("--jobs", type=int, default=1, help="runs side by side")
    parser.add_argument("--only", default="", help="the cases with this in their names")
    args = parser.parse_args()
    program = str(args.program.resolve())
    cases = [case for case in CASES if args.only in case.name]
    runs = [
        (case, backend, science)
        for case in cases
        if case.name in QUICK or not args.quick
        for backend in case.backends
        for science in case.sciences
        if backend in args.backends and science in args.sciences
    ]
    needed = [name for name in FILES if any(Path(name).match(case.files) for case, *_ in runs)]
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(args.jobs) as pool:
        data = Path(name)

        def simulate(file: str) -> None:
            output([program, "simulate", file, *FILES[file].split()], data)

        list(pool.map(simulate, needed))
        print(f"{'':40}science{'peak MiB':>9}{'forecast':>9}{'bound':>7}{'seconds':>9}")
        failures = 0
        for line, fits in pool.map(lambda run: measure(program, data, *run), runs):
            print(line, flush=True)
            failures += not fits
    if failures:
        sys.exit(f"{failures} of {len(runs)} runs failed or passed their forecast")


if __name__ == "__main__":
    main()
