"""Compare two builds of pulsefold by the user time of one search on one core.

    python3 benches/compare_builds.py target/release/pulsefold target/native/release/pulsefold

The builds take turns, so that a change in the machine's load falls on both. Their results must be
equal.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

REPEATS = 5
SEARCH = "search beam.tim --Pmin 0.5 --Pmax 10 --acc 0:30:10 --backend cpu --threads 1"


def user_seconds(program: Path, line: str, folder: str) -> float:
    """The user time of a run, its worker included."""
    before = os.times().children_user
    subprocess.run([program, "-q", *line.split()], cwd=folder, check=True, capture_output=True)
    return os.times().children_user - before


def main() -> None:
    programs = [Path(name).resolve() for name in sys.argv[1:3]]
    times: list[list[float]] = [[], []]
    results = set()
    with tempfile.TemporaryDirectory() as folder:
        user_seconds(programs[0], "simulate beam.tim --nsamples 8388608 --tsamp 64e-6", folder)
        for repeat in range(REPEATS):
            for index, program in enumerate(programs):
                out = f"out{repeat}{index}"
                times[index].append(user_seconds(program, f"{SEARCH} --out {out}", folder))
                results.add(Path(folder, out, "result").read_bytes())
    assert len(results) == 1, "the builds give different results"
    medians = [statistics.median(runs) for runs in times]
    for name, median, runs in zip(sys.argv[1:3], medians, times, strict=True):
        print(f"{median:6.2f} s ({min(runs):.2f} to {max(runs):.2f})  {name}")
    print(f"the second is {medians[0] / medians[1]:.2f} times as fast; the results are equal")


if __name__ == "__main__":
    main()
