#!/usr/bin/env python3
"""Peak host memory and the share of each stage, for filterbanks of 1, 8 and 10 GiB.

Each file has 1024 channels of 8 bits every 64 us, and is searched with survey.yml over 500 DMs.
The one of 8 GiB has 2^23 spectra. Needs Linux, and 12 GiB free in the temporary folder.

    benches/filterbank.py target/release/pulsefold [--gib 1 8 10] [-- SEARCH OPTIONS]
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SURVEY = Path(__file__).with_name("survey.yml").resolve()
OBSERVATION = "--nchans 1024 --fch1 1500 --foff -0.390625 --tsamp 64e-6 --period 1.2345 --dm 250 --snr 20"


def family_memory(root: int) -> dict[int, int]:
    """The peak resident KiB so far of a process and of each of its children, by process id."""
    peaks = {}
    for path in Path("/proc").glob("[0-9]*/status"):
        try:
            status = dict(
                re.findall(r"^(\w+):\s+(\d+)", path.read_text(), re.MULTILINE)
            )
        except OSError:
            continue
        if str(root) in (status.get("Pid"), status.get("PPid")):
            peaks[int(status["Pid"])] = int(status.get("VmHWM", status.get("VmRSS", 0)))
    return peaks


def search(command: list[str], folder: str) -> tuple[str, float, float]:
    """Runs a search. Returns its output, and the peak MiB of the supervisor and of its workers.

    The two peaks need not fall at the same moment, so their sum is an upper bound.
    """
    log = Path(folder, "log")
    environment = {**os.environ, "PULSEFOLD_CACHE_DIR": str(Path(folder, "cache"))}
    own = children = 0
    with log.open("w") as out:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=out, stderr=out
        )
        while process.poll() is None:
            peaks = family_memory(process.pid)
            own = max(own, peaks.pop(process.pid, 0))
            children = max(children, sum(peaks.values()))
            time.sleep(0.02)
    if process.returncode != 0:
        sys.exit(log.read_text())
    return log.read_text(), own / 1024, children / 1024


def seconds(output: str, *names: str) -> float:
    """The time of the stages whose names hold one of `names`."""
    stages = re.findall(r"^\s*([\d.]+) s  (.*)$", output, re.MULTILINE)
    return sum(
        float(value) for value, stage in stages if any(name in stage for name in names)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("options", nargs="*", help="more options for the search")
    parser.add_argument(
        "--gib", type=float, nargs="+", default=[1, 8, 10], help="sizes of the files"
    )
    args = parser.parse_intermixed_args()
    program = str(args.program.resolve())
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for index, gib in enumerate(args.gib):
            start = time.monotonic()
            simulate = [
                program,
                "-q",
                "simulate",
                "obs.fil",
                "--nsamples",
                str(int(gib * 2**20)),
            ]
            subprocess.run(simulate + OBSERVATION.split(), cwd=folder, check=True)
            print(
                f"\n{gib:g} GiB, simulated in {time.monotonic() - start:.1f} s",
                flush=True,
            )
            command = [
                program,
                "search",
                "obs.fil",
                "--config",
                str(SURVEY),
                "--timings",
                "--science=1",
                *args.options,
            ]
            if index == 0:
                # Fills the kernel cache.
                search([*command, "--dm", "250"], folder)
            output, own, children = search(
                [*command, "--dm", "0:499:1", "--out", f"run{index}"], folder
            )
            print(output, end="", flush=True)
            Path(folder, "obs.fil").unlink()
            total, dedispersing = (
                seconds(output, "total"),
                seconds(output, "dedisperse"),
            )
            preparing = seconds(output, "loading")
            rows.append(
                f"{gib:4g} {total:8.2f} {preparing:8.2f} {preparing / total:4.0%} {dedispersing:9.2f} "
                f"{dedispersing / total:4.0%} {own:10.0f} {children:7.0f} {own + children:5.0f}"
            )
    print("\n GiB  total s   preparing s  dedispersing s supervisor workers   MiB")
    print("\n".join(rows))


if __name__ == "__main__":
    main()
