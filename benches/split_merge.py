"""Time and memory of `split` and `merge` for 1,000 and for 10,000 tasks.

    python3 benches/split_merge.py target/release/pulsefold

Each task is one DM of a short filterbank with a pulsar in it, and is really run, which takes most
of the time. The figures are medians of three runs.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

REPEATS = 3
Figures = tuple[float, ...]

# A child's peak memory starts from its parent's, so a bare interpreter starts it.
METER = """
import os, sys, time
start = time.monotonic()
_, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.monotonic() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1000)
sys.exit(status != 0)
"""


def measure(program: Path, line: str, folder: Path) -> Figures:
    """Wall seconds, processor seconds and peak megabytes of one run."""
    command = [sys.executable, "-IS", "-c", METER, str(program), "-q", *line.split()]
    output = subprocess.check_output(command, cwd=folder, text=True)
    return tuple(map(float, output.splitlines()[-1].split()))


def median_of(program: Path, line: str, folder: Path) -> Figures:
    """`line` ends in the start of an output folder's name, so that each run writes a new one."""
    runs = [measure(program, f"{line}{repeat}", folder) for repeat in range(REPEATS)]
    return tuple(statistics.median(column) for column in zip(*runs, strict=True))


def campaign(program: Path, count: int, folder: Path) -> dict[str, Figures]:
    def run(line: str, where: Path) -> None:
        subprocess.run([program, "-q", *line.split()], cwd=where, check=True, capture_output=True)

    shape = "--nsamples 4096 --tsamp 0.004 --nchans 16"
    run(f"simulate obs.fil {shape} --period 1.05 --dm 50 --snr 12", folder)
    step = 100 / count
    job = f"obs.fil --dm 0:{100 - step / 2}:{step} --Pmin 1 --Pmax 1.1"
    split = median_of(program, f"split {job} --science 1 --tasks {count} --out split", folder)
    tasks = list((folder / "split0" / "tasks").iterdir())
    assert len(tasks) == count, len(tasks)
    with ThreadPoolExecutor(2 * (os.cpu_count() or 1)) as pool:
        list(pool.map(lambda task: run("task --backend cpu --threads 1", task), tasks))
    return {"split": split, "merge": median_of(program, "merge split0 --out merged", folder)}


def main() -> None:
    program = Path(sys.argv[1]).resolve()
    figures = {}
    for count in (1_000, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            figures[count] = campaign(program, count, Path(folder))
    print(f"{'':16}{'wall s':>9}{'CPU s':>9}{'peak MB':>9}")
    for command in ("split", "merge"):
        small, large = figures[1_000][command], figures[10_000][command]
        ratios = tuple(b / a for a, b in zip(small, large, strict=True))
        for label, row in (("1,000", small), ("10,000", large), ("ratio", ratios)):
            print(f"{command} {label:<10}" + "".join(f"{value:9.2f}" for value in row))


if __name__ == "__main__":
    main()
