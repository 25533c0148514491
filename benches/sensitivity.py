#!/usr/bin/env python3
"""The share of pulsars that science 2 and riptide recover, at the same rate of false alarms.

    benches/sensitivity.py target/release/pulsefold

Prints the tables of docs/sensitivity.md, which gives the method: the share against S/N, period and
duty cycle, in white noise, red noise and the dirty sky. Needs riptide 0.3.1.
"""

import math
import random
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import harness
import riptide_search
from harness import SCIENCE_2, Pulsar, Record, log_uniform, ratio, verdict
from threadpoolctl import threadpool_limits  # type: ignore


@dataclass(frozen=True)
class Sky:
    """A kind of data, and the settings with which riptide is tried on it."""

    file: str
    options: str
    medians: tuple[float, ...]
    nstds: tuple[float, ...]


SKIES = {
    "White": Sky("sky.tim", "", (10, 40), (6,)),
    "Red": Sky("sky.tim", "--red-knee 2 --red-index 2", (0.25, 0.5, 1, 2), (6, 9)),
    "Dirty": Sky("sky.fil", "--rfi drift,hum,radar,switch,bursts,tone", (0.5, 1), (6, 9)),
}
DMS = range(0, 101, 20)
SNRS = (6, 8, 10, 14, 20, 30)
PERIODS = (0.55, 1.3, 3, 7, 16)
DUCIES = (0.02, 0.04, 0.08, 0.16)


def try_case(program: Path, case: tuple[str, int, float]) -> Record:
    """Searches one file with both programs. An S/N of 0 means that it has no pulsar."""
    name, seed, snr = case
    sky, rng = SKIES[name], random.Random(seed)
    is_filterbank = sky.file.endswith(".fil")
    period = log_uniform(rng, PERIODS[0], PERIODS[-1])
    ducy = log_uniform(rng, DUCIES[0], DUCIES[-1])
    pulsar = Pulsar(period, ducy, rng.uniform(20, 100) if is_filterbank else 0.0, snr)
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        line = f"simulate {sky.file} --beam small --seed {seed} {sky.options}"
        harness.run(program, f"{line} {pulsar.options()}", folder)
        line = f"{sky.file} {harness.SMALL_PERIODS} {SCIENCE_2}"
        line += f" --dm {DMS[0]}:{DMS[-1]}:{DMS.step}" if is_filterbank else ""
        rows = harness.search(program, line, folder)
        path = Path(folder, sky.file)
        peaks = riptide_search.search(path, DMS, sky.medians, sky.nstds)

    def counts(period: float, dm: float) -> bool:
        """Whether a peak is the pulsar or, where there is none, a false alarm."""
        small = (harness.SMALL_DURATION, harness.SMALL_SWEEP)
        return not snr or pulsar.is_at(period, dm, *small)

    unflagged = [row for row in rows if not row["flag"]]
    return {
        "sky": name,
        "seed": seed,
        **asdict(pulsar),
        "pulsefold": any(counts(row["period"], row["dm"] or 0.0) for row in unflagged),
        "riptide": {
            setting: max((peak[0] for peak in found if counts(*peak[1:])), default=0.0)
            for setting, found in peaks.items()
        },
        "candidates": rows,
    }


@dataclass(frozen=True)
class Comparison:
    """The outcomes in one sky, with riptide's best setting and its threshold."""

    empty: list[Record]
    injected: list[Record]
    setting: str
    threshold: float

    @staticmethod
    def calibrate(records: list[Record]) -> "Comparison":
        """Gives riptide as many false alarms as pulsefold had, in the setting that finds most."""
        empty = [record for record in records if not record["snr"]]
        injected = [record for record in records if record["snr"]]
        alarms = sum(record["pulsefold"] for record in empty)

        def with_setting(setting: str) -> Comparison:
            highest = sorted((r["riptide"][setting] for r in empty), reverse=True)
            threshold = max([*highest, 0.0][alarms], riptide_search.SMIN)
            return Comparison(empty, injected, setting, threshold)

        tried = map(with_setting, records[0]["riptide"])
        return max(tried, key=lambda comparison: comparison.hits(injected)[1])

    def hits(self, records: list[Record]) -> tuple[int, int]:
        """How many of `records` count for pulsefold, and how many for riptide."""
        ours = sum(record["pulsefold"] for record in records)
        return ours, sum(r["riptide"][self.setting] > self.threshold for r in records)

    def cells(self, records: list[Record]) -> str:
        if not records:
            return "- | -"
        return " | ".join(f"{hits / len(records):.0%}" for hits in self.hits(records))


def within(key: str, low: float, high: float, record: Record) -> bool:
    return bool(low <= record[key] < high)


def table(
    skies: dict[str, Comparison], title: str, rows: dict[str, Callable[[Record], bool]]
) -> None:
    heads = " | ".join(f"{name}: pulsefold | riptide" for name in skies)
    print(f"| {title} | {heads} |\n|{'---|' * (1 + 2 * len(skies))}")
    for label, belongs in rows.items():
        cells = [sky.cells(list(filter(belongs, sky.injected))) for sky in skies.values()]
        print(f"| {label} | {' | '.join(cells)} |")
    print()


def report(records: list[Record]) -> bool:
    skies = {
        name: Comparison.calibrate(own)
        for name in SKIES
        if (own := [record for record in records if record["sky"] == name])
    }
    print(
        "| Sky | Files with a pulsar | Without | False alarms: pulsefold | riptide"
        " | riptide's setting | Its threshold |\n|---|---|---|---|---|---|---|"
    )
    for name, sky in skies.items():
        cells = f"{len(sky.injected)} | {len(sky.empty)} | {sky.cells(sky.empty)}"
        print(f"| {name} | {cells} | {sky.setting} | {sky.threshold:.2f} |")
    print()
    table(skies, "S/N", {str(s): partial(within, "snr", s, s + 0.5) for s in SNRS})
    for title, key, edges, scale in [
        ("Period, s", "period", PERIODS, 1),
        ("Duty cycle, %", "ducy", DUCIES, 100),
    ]:
        rows: dict[str, Callable[[Record], bool]] = {
            f"{low * scale:g} to {high * scale:g}": partial(within, key, low, high)
            for low, high in pairwise(edges)
        }
        table(skies, title, rows)
    results = []
    for name, sky in skies.items():
        share = ratio(sky.hits(sky.empty)[0], len(sky.empty))
        # The promise is 0.1 false alarms, and the count is allowed three standard errors.
        most = 0.1 + 3 * math.sqrt(ratio(0.09, len(sky.empty)))
        title = f"{name}: pulsefold's false alarms"
        results.append(verdict(title, f"{share:.1%}", f"<= {most:.0%}", share <= most))
    return all(results)


def main() -> int:
    parser = harness.parser(__doc__, "target/benches/sensitivity.jsonl")
    add = parser.add_argument
    add("--rounds", type=int, default=100, help="pulsars at each S/N in each sky")
    add("--empty", type=int, default=3, help="files without a pulsar in each round")
    add("--skies", nargs="+", choices=list(SKIES), default=list(SKIES))
    args = parser.parse_args()
    # Each round has every kind of case, so a run that --seconds cuts short stays balanced.
    snrs = [*SNRS, *[0] * args.empty] * args.rounds
    cases = [
        (name, seed, float(snr))
        for seed, snr in enumerate(snrs, args.first_seed)
        for name in args.skies
    ]
    records, complete = harness.run_cases(args, partial(try_case, args.program), cases)
    return 0 if report(records) and complete else 1


if __name__ == "__main__":
    sys.exit(main())
