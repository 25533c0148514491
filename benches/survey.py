"""Times whole pulsefold processes on the survey beam, side by side with riptide.

    python benches/survey.py target/release/pulsefold --parts core,cores,gpu,growth

riptide is timed for conditioning, search and peak finding alone, on samples it already holds.
pulsefold is timed from its start to its exit, reading and candidates included. Every figure is a
median. Needs Linux, riptide for the parts core and cores, and 15 GiB of disk for them all.
"""

import argparse
import filecmp
import multiprocessing
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import SCIENCES, SURVEY

SAMPLES = 1 << 23


def riptide_trial(path: Path) -> float:
    """Seconds that riptide takes over one series."""
    import riptide  # type: ignore
    import yaml  # type: ignore

    config = yaml.safe_load(SURVEY.read_text())
    series = riptide.TimeSeries.from_presto_inf(str(path))
    began = time.perf_counter()
    dereddening = config["dereddening"]
    series = series.deredden(dereddening["rmed_width"], dereddening["rmed_minpts"])
    series = series.normalise()
    for entry in config["ranges"]:
        _, periodogram = riptide.ffa_search(
            series, deredden=False, already_normalised=True, **entry["ffa_search"]
        )
        riptide.find_peaks(periodogram, **entry["find_peaks"])
    return time.perf_counter() - began


class Bench:
    def __init__(self, program: Path, folder: Path, repeats: int, science: str) -> None:
        self.program = program
        self.common = ["--config", str(SURVEY), *SCIENCES[science].split()]
        self.folder = folder
        self.repeats = repeats
        # riptide's seconds for a trial, by the number of cores.
        self.theirs: dict[int, float] = {}

    def beam(self, trials: int, samples: int = SAMPLES) -> list[Path]:
        """Series of noise, with a pulsar in the first."""
        paths = [self.folder / f"{samples}_{i}.inf" for i in range(trials)]

        def simulate(index: int) -> None:
            options = f"--nsamples {samples} --tsamp 64e-6 --seed {index + 1}"
            options += f" --dm {index} --snr {0 if index else 20}"
            command = [str(self.program), "simulate", str(paths[index])]
            subprocess.run(command + options.split(), check=True, capture_output=True)

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(simulate, [i for i in range(trials) if not paths[i].exists()]))
        return paths

    def median(self, measure: Callable[[], float]) -> float:
        return statistics.median(measure() for _ in range(self.repeats))

    def search(
        self, files: Sequence[Path], options: str, out: str = "out"
    ) -> tuple[float, float]:
        """Seconds, and MiB at the peak in the largest process."""
        command = [str(self.program), "search", *self.common]
        command += [*options.split(), "--out", str(self.folder / out), *map(str, files)]
        peaks = []

        def once() -> float:
            shutil.rmtree(self.folder / out, ignore_errors=True)
            began = time.perf_counter()
            child = subprocess.Popen([*command, "--quiet"], stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = status
            if status != 0:
                sys.exit(f"failed: {' '.join(command[:8])} ...")
            peaks.append(usage.ru_maxrss / 1024)
            return time.perf_counter() - began

        return self.median(once), max(peaks)

    def riptide(self, files: Sequence[Path]) -> float:
        """Seconds for a trial, with a process for each of `files`."""
        if (cores := len(files)) not in self.theirs:
            with multiprocessing.Pool(cores) as pool:
                seconds = self.median(
                    lambda: statistics.mean(pool.map(riptide_trial, files, 1))
                )
            self.theirs[cores] = seconds / cores
        return self.theirs[cores]

    def core(self) -> None:
        files = self.beam(4)
        everywhere = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {max(everywhere)})
        theirs = self.riptide(files[:1])
        show("one core: riptide, a trial", theirs)
        for count in (1, 4):
            ours, _ = self.search(files[:count], "--backend cpu --threads 1")
            show(f"one core: pulsefold, a trial of {count}", ours / count, theirs)
        os.sched_setaffinity(0, everywhere)

    def cores(self) -> None:
        cores = len(os.sched_getaffinity(0))
        files = self.beam(4 * cores)
        theirs = self.riptide(files[:cores])
        show(f"{cores} cores: riptide, a trial of {cores}", theirs)
        for count in (1, cores, 4 * cores):
            ours, _ = self.search(files[:count], f"--backend cpu --threads {cores}")
            show(f"{cores} cores: pulsefold, a trial of {count}", ours / count, theirs)

        # These share nothing but the processor's caches and the memory bus.
        def alone(core: int) -> float:
            own = files[4 * core : 4 * core + 4]
            return self.search(own, "--backend cpu --threads 1", f"out{core}")[0]

        with ThreadPoolExecutor(cores) as threads:
            ours = statistics.mean(threads.map(alone, range(cores))) / len(files)
        show(f"{cores} cores: pulsefold, a process on each", ours, theirs)

    def gpu(self) -> None:
        files = self.beam(256)
        self.search(files[:16], "--backend cpu", "cpu")
        self.search(files[:16], "--backend opencl", "gpu")
        results = [self.folder / out / "result" for out in ("cpu", "gpu")]
        if not filecmp.cmp(results[0], results[1], shallow=False):
            sys.exit("the GPU's result file is not the CPU's")
        print("GPU: the result file of 16 trials is the CPU's")
        times = {n: self.search(files[:n], "--backend opencl")[0] for n in (1, 64, 256)}
        for count, seconds in times.items():
            show(f"GPU: the whole process, {count} trials", seconds)
        show("GPU: one more trial", (times[256] - times[64]) / (256 - 64))

    def forecast(self, files: Sequence[Path]) -> tuple[float, str]:
        """The plan's operations, and the memory that it expects of the CPU engine."""
        command = [str(self.program), "search", "--dry-run", *self.common]
        command += map(str, files)
        text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        operations = re.findall(r"(\S+) operations", text)[0]
        return float(operations), re.findall(r"memory +(\S+ \S+)", text)[0]

    def growth(self) -> None:
        """Scales first the number of series and then their length by ten."""
        for backend in ("cpu", "opencl"):
            for trials, samples in ((20, SAMPLES), (200, SAMPLES), (20, 10 * SAMPLES)):
                files = self.beam(trials, samples)
                operations, planned = self.forecast(files)
                seconds, mib = self.search(files, f"--backend {backend}")
                start, _ = self.search(files[:1], f"--backend {backend}")
                speed = operations * (1 - 1 / trials) / (seconds - start)
                show(f"{backend}: {trials} x {samples}", seconds)
                print(
                    f"  {operations:.3g} operations, {speed:.3g} a second after the first"
                    f" trial; {mib:.0f} MiB, planned for the CPU {planned}",
                    flush=True,
                )


def show(name: str, seconds: float, baseline: float | None = None) -> None:
    ratio = f"  {baseline / seconds:6.1f} x riptide" if baseline else ""
    print(f"{name:<46}{seconds * 1e3:10.1f} ms{ratio}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--parts", default="core", help="core, cores, gpu, growth")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--science", choices=SCIENCES, default="2")
    parser.add_argument("--also", type=Path, action="append", default=[], help="another build")
    args = parser.parse_args()
    # Otherwise numpy's threads would use more cores than riptide is given.
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(args.program.resolve(), Path(folder), args.repeats, args.science)
        parts = {
            part.__name__: part
            for part in (bench.core, bench.cores, bench.gpu, bench.growth)
        }
        for name in args.parts.split(","):
            for program in [args.program, *args.also]:
                print(f"== {program.name}", flush=True)
                bench.program = program.resolve()
                parts[name]()


if __name__ == "__main__":
    main()
