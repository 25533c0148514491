"""What the benchmarks of science 2 share: running the program, and keeping each outcome."""

import argparse
import csv
import json
import math
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

Case = TypeVar("Case")
Record = dict[str, Any]

SURVEY = Path(__file__).with_name("survey.yml").resolve()
# The options with which each science version searches the survey beam.
SCIENCES = {"1": "--science 1", "2": "--science 2 --false-alarms 0.1"}
ONE_CORE = "--backend cpu --threads 1"
SCIENCE_2 = "--science 2 --fold 0"
DISPERSION = 1 / 2.41e-4
# The length of `simulate --beam small`, and its delay across the band at DM 1, in seconds.
SMALL_DURATION = 2**16 * 0.004
SMALL_SWEEP = DISPERSION * (1188.25**-2 - 1582.0**-2)
SMALL_PERIODS = "--Pmin 0.5 --Pmax 20 --bmin 60 --bmax 65"


class ProgramError(Exception):
    """The program ended with an error."""


@dataclass(frozen=True)
class Pulsar:
    """A simulated pulsar."""

    period: float
    ducy: float
    dm: float
    snr: float

    def options(self) -> str:
        """The options with which `simulate` makes it."""
        return (
            f"--period {self.period} --ducy {self.ducy} --dm {self.dm} --snr {self.snr}"
        )

    def is_at(self, period: float, dm: float, duration: float, sweep: float) -> bool:
        """Whether a candidate is this pulsar, and not one of its harmonics.

        Its period may drift by a quarter of a turn over the data, or by three pulse widths if that
        is more. Its DM may smear the pulse by three widths.
        """
        drift = abs(1 / period - 1 / self.period) * duration
        smear = abs(dm - self.dm) * sweep / self.period
        return drift <= max(0.25, 3 * self.ducy) and smear <= 3 * self.ducy

    def place(self, rows: list[Record], duration: float, sweep: float) -> int | None:
        """The index of the first of `rows` that is this pulsar."""
        for index, row in enumerate(rows):
            if self.is_at(row["period"], row["dm"] or 0.0, duration, sweep):
                return index
        return None


def burst_flags(bursts: list[Record]) -> str:
    """The options with which `simulate` adds bursts of these times, DMs and widths."""
    flags = {"burst": "time", "burst-dm": "dm", "burst-width": "width"}
    return "".join(
        f" --{flag} " + ",".join(str(burst[name]) for burst in bursts)
        for flag, name in flags.items()
    )


def is_burst(event: Record, burst: Record, width: float, sweep: float) -> bool:
    """Whether an event's time at mid-band is right to one `width`, and its DM to two."""
    smear = (event["dm"] - burst["dm"]) * sweep
    late = event["time"] - burst["time"] + 0.43 * smear
    return bool(abs(late) <= width and abs(smear) <= 2 * width)


def log_uniform(rng: random.Random, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def run(
    program: Path, line: str, folder: str | Path, timeout: float = 300
) -> subprocess.CompletedProcess[str]:
    """Runs the program in `folder`, with the words of `line` as its arguments."""
    ran = subprocess.run(
        [str(program), *line.split()],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )
    if ran.returncode != 0:
        raise ProgramError(f"pulsefold {line}\n{ran.stderr[-2000:]}")
    return ran


def read_table(path: Path) -> list[Record]:
    """The rows of one of the program's CSV files. An empty cell is None."""

    def value(cell: str) -> float | str | None:
        try:
            return float(cell)
        except ValueError:
            return cell or None

    with path.open(newline="") as file:
        rows = csv.DictReader(file)
        return [{name: value(cell) for name, cell in row.items()} for row in rows]


def candidates(out: Path) -> list[Record]:
    """The candidates of a finished search in their order, with the columns that are kept."""
    names = ["period", "dm", "ducy", "snr", "snr_search"]
    names += ["false_alarms", "flag", "persistence"]
    rows = read_table(out / "candidates.csv")
    return [{name: row.get(name) for name in names} for row in rows]


def search(program: Path, line: str, folder: str, out: str = "out") -> list[Record]:
    """The candidates of a search on one core."""
    run(program, f"search {line} {ONE_CORE} --out {out}", folder)
    return candidates(Path(folder, out))


def parser(description: str | None, outcomes: str) -> argparse.ArgumentParser:
    """A parser with the options that every benchmark takes."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("program", type=lambda name: Path(name).resolve(), help="the executable")
    add("--jobs", type=int, default=os.cpu_count(), help="cores to use")
    add("--first-seed", type=int, default=1, help="another gives fresh data")
    add("--seconds", type=float, default=math.inf, help="start no case after this time")
    add("--outcomes", type=Path, default=outcomes, help="gets a line of JSON a case")
    add("--replay", action="store_true", help="run nothing; report on --outcomes")
    return parser


def attempt(work: Callable[[Case], Record], deadline: float, case: Case) -> Record:
    """The outcome of one case. It is empty if there was no time for it."""
    if time.time() > deadline:
        return {}
    try:
        return work(case)
    except (ProgramError, subprocess.TimeoutExpired) as error:
        return {"error": f"{case}: {error}"}


def run_cases(
    args: argparse.Namespace,
    work: Callable[[Case], Record],
    cases: Sequence[Case],
    at_once: int | None = None,
) -> tuple[list[Record], bool]:
    """Runs the cases in their order, and saves each outcome as soon as it is known.

    Returns the outcomes, and whether every case ran without an error.
    """
    began = time.time()
    if not args.replay:
        args.outcomes.parent.mkdir(parents=True, exist_ok=True)
        with (
            args.outcomes.open("w") as file,
            ProcessPoolExecutor(at_once or args.jobs) as pool,
        ):
            task = partial(attempt, work, began + args.seconds)
            for future in as_completed([pool.submit(task, case) for case in cases]):
                if record := future.result():
                    print(json.dumps(record), file=file, flush=True)
    records = [json.loads(line) for line in args.outcomes.read_text().splitlines()]
    errors = [record["error"] for record in records if "error" in record]
    for error in errors[:3]:
        print(f"error in {error}", file=sys.stderr)
    done = [record for record in records if "error" not in record]
    print(
        f"{len(done)} of {len(cases)} cases ran in {time.time() - began:.0f} s,"
        f" and {len(errors)} ended with an error. The outcomes are in {args.outcomes}.\n"
    )
    return done, len(done) >= len(cases) and not errors


def ratio(part: float, whole: float) -> float:
    """A ratio that is NaN, and so meets no target, if nothing was measured."""
    return part / whole if whole else math.nan


def verdict(name: str, value: str, target: str, passed: bool) -> bool:
    """Prints one line of a table of targets, and returns `passed`."""
    print(f"{name:<44}{value:>22}   {target:<16}{'pass' if passed else 'FAIL'}")
    return passed
