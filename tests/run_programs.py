"""Runs the test programs that `cargo test --no-run --message-format json` lists on standard input.

Cargo would run them one after another, and several spend most of their time waiting for a BOINC
client or a deadline. Here a few run at once, and each one's output is printed when it ends.
"""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

AT_ONCE = 3
# These tests cut trials into chunks of a millisecond, which crawl on a busy computer.
ALONE = "supervisor"
# These take longest, so they start first.
FIRST = ["real_client", "pulsefold_engine", "candidates", "devices", "deploy"]


def run(program: dict) -> bool:
    began = time.monotonic()
    # A BOINC task drops to idle priority, so a test that ran above it would starve it. The tests of
    # that drop need a priority to drop from.
    niceness = "0" if program["target"]["name"] == "protocol" else "19"
    ran = subprocess.run(
        ["nice", "-n", niceness, program["executable"]],
        cwd=Path(program["manifest_path"]).parent,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
    heading = f"-- {program['target']['name']}: {time.monotonic() - began:.0f} s"
    sys.stdout.buffer.write(heading.encode() + ran.stdout)
    sys.stdout.flush()
    return ran.returncode == 0


def main() -> None:
    messages = [json.loads(line) for line in sys.stdin]
    if not messages or not messages[-1].get("success"):
        sys.exit("the tests did not build")
    programs = [m for m in messages if m.get("executable") and m["profile"]["test"]]
    rank = {name: place for place, name in enumerate(FIRST)}
    programs.sort(key=lambda program: rank.get(program["target"]["name"], len(FIRST)))
    alone = [program for program in programs if program["target"]["name"] == ALONE]
    others = [program for program in programs if program not in alone]
    programs, passed = alone + others, [run(program) for program in alone]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        passed += pool.map(run, others)
    failed = [p["target"]["name"] for p, ok in zip(programs, passed, strict=True) if not ok]
    sys.exit(f"FAILED: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
