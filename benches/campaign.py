"""Time of `campaign status` and of one pass of the daemon, with 1,000 and with 10,000 beams.

    python3 benches/campaign.py target/release/pulsefold

The server is the tests' stand-in, whose database is SQLite, and the state is invented. A third of
the beams wait, a third are done, and a third are running, with half of their 20 tasks done. The
queue is full, so a pass splits and merges nothing. The figures are medians of five runs.
"""

import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MAKE_PROJECT = Path(__file__).resolve().parents[1] / "tests/deploy/stand_in/make_project.sh"
TASKS = 20
REPEATS = 5
UNSENT, IN_PROGRESS = 2, 4


def split_name(beam: int) -> str:
    return f"pf{beam:06}-beam_{beam:010x}"


def events(count: int) -> Iterator[dict[str, Any]]:
    size, now = {"tasks": TASKS, "bytes": 1_430_000_000}, int(time.time())
    yield {"version": 1}
    yield {"options": ["--dm=0:1000"]}
    for beam in range(1, count + 1):
        yield {"added": {"files": [f"/survey/beam{beam}.fil"], "size": size}}
    for beam in range(1, 2 * count // 3 + 1):
        batch = {"name": split_name(beam), "id": beam, "after": 0}
        yield {"split": {"beam": beam, "time": now - 9999, "size": size, "batch": batch}}
        if beam <= count // 3:
            yield {"table_bytes": 999 * beam}
            yield {"merged": {"beam": beam, "time": now, "candidates": 3}}
            yield {"freed": {"beam": beam}}


def invent(root: Path, count: int) -> None:
    """Writes the journal, the work units with their replicas, and the running beams' results."""
    lines = (json.dumps(event) + "\n" for event in events(count))
    (root / "pulsefold/campaign/journal").write_text("".join(lines))
    last = 2 * count // 3
    with sqlite3.connect(root / "database") as database:
        for beam in range(1, last + 1):
            results = root / "pulsefold" / split_name(beam) / "results"
            is_running = beam > count // 3
            if is_running:
                results.mkdir(parents=True)
            for task in range(TASKS):
                name, is_open = f"{split_name(beam)}_{task:04}", is_running and task % 2 == 0
                row = database.execute(
                    "INSERT INTO workunit (name, appid, batch, assimilate_state) VALUES (?, 1, ?, ?)",
                    [name, beam, 0 if is_open else 2],
                )
                replica = [row.lastrowid, UNSENT if beam > last - 100 else IN_PROGRESS]
                database.executemany("INSERT INTO result VALUES (NULL, ?, ?)", [replica] * 2)
                if is_running and not is_open:
                    (results / f"{name}.result").touch()


def measure(program: Path, count: int, root: Path) -> list[float]:
    folders = [str(root / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    environment = os.environ | {"PATH": os.pathsep.join(folders)}

    def seconds(*words: str) -> float:
        began = time.monotonic()
        command = [str(program), "-qq", "campaign", *words]
        subprocess.run(command, cwd=root, env=environment, check=True, stdout=subprocess.DEVNULL)
        return time.monotonic() - began

    subprocess.run([MAKE_PROJECT], cwd=root, check=True)
    seconds("setup")
    invent(root, count)
    commands = [["status"], ["run", "--once"]]
    return [statistics.median(seconds(*words) for _ in range(REPEATS)) for words in commands]


def main() -> None:
    program = Path(sys.argv[1]).resolve()
    figures = []
    for count in (1_000, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            figures.append(measure(program, count, Path(folder)))
    print(f"{'':8}{'1,000':>9}{'10,000':>9}{'ratio':>9}")
    for name, small, large in zip(("status", "pass"), *figures, strict=True):
        print(f"{name:8}{small:8.3f}s{large:8.3f}s{large / small:9.1f}")


if __name__ == "__main__":
    main()
