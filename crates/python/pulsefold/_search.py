"""`pulsefold search` as a function.

It runs the program and reads `candidates.csv`, so it has every option and column of the command
line. Only the tables below know any by name.
"""

from __future__ import annotations

import logging
import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ._files import FileName
from ._native import DeviceError
from ._program import program

if TYPE_CHECKING:
    import pandas as pd  # type: ignore[import-untyped]

# The flags that may also be given under the names that `ffa_search` and the Rust library use.
SYNONYMS = {
    "period_min": "Pmin",
    "period_max": "Pmax",
    "bins_min": "bmin",
    "bins_max": "bmax",
    "acceleration": "acc",
}
# The flags that are repeated for each item of a list. Any other takes its items with commas.
REPEATED = {"zap"}
# The flags with which the program would succeed and write no table.
NO_TABLE = {"dry_run", "help"}
# The columns of candidates.csv that are text even if they are empty or look like numbers.
TEXT_COLUMNS = ["source", "flag", "site", "known"]

EXCEPTIONS: dict[int, type[Exception]] = {2: ValueError, 4: DeviceError, 85: InterruptedError}
LEVELS = {"debug": logging.DEBUG, "note": logging.INFO, "warning": logging.WARNING}

log = logging.getLogger("pulsefold")


def word(value: object) -> str:
    if isinstance(value, tuple):
        return ":".join(map(word, value))
    if isinstance(value, list):
        return ",".join(map(word, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def flags(options: dict[str, Any]) -> Iterator[str]:
    for name, given in options.items():
        value = given.tolist() if isinstance(given, np.ndarray | np.bool_) else given
        flag = "--" + SYNONYMS.get(name, name).replace("_", "-")
        if value is None or value is False or value == []:
            continue
        if name in NO_TABLE:
            raise ValueError(f"{flag} gives no table, so only the command line has it")
        if value is True:
            yield flag
        elif name in REPEATED and isinstance(value, list | tuple):
            yield from (f"{flag}={word(item)}" for item in value)
        else:
            yield f"{flag}={word(value)}"


def follow(lines: Iterable[str]) -> str:
    """Logs the program's messages as they come. Returns its error, which is the last of them."""
    error: list[str] = []
    for line in map(str.rstrip, lines):
        label, _, message = line.partition(": ")
        if error or label == "error":
            error.append(line if error else message)
        else:
            log.log(LEVELS.get(label, logging.INFO), message if label in LEVELS else line)
    # The rest of an error in the options is advice for the command line.
    return "\n".join(error).split("\nUsage:")[0].split("\nFor more information")[0].strip()


def run(arguments: list[str]) -> None:
    with subprocess.Popen(
        [program(), *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    ) as child:
        try:
            error = follow(child.stderr or ())
        except BaseException:
            # This has it save its checkpoint. A SIGINT might be its second, which ends it at once.
            child.terminate()
            child.communicate()
            raise
    if code := child.returncode:
        otherwise = "the search was stopped" if code == 85 else f"the search ended with code {code}"
        raise EXCEPTIONS.get(code, RuntimeError)(error or otherwise)


def search(
    files: FileName | Iterable[FileName], *, out: FileName | None = None, **options: Any
) -> pd.DataFrame:
    """Searches the files of one observation, and returns the rows of `candidates.csv`, best first.
    With `single_pulse_only` they are those of `pulses.csv`.

    Args:
        out: The folder for the tables, plots and report, from which an interrupted search carries
            on. By default they go to a temporary one.
        options: The flags of `pulsefold search`, with `_` for `-`. True gives a flag that takes no
            value, a tuple is joined by colons and a list by commas, so that `dm=(0, 500)` is
            `--dm 0:500`. None and False leave a flag out.

    Raises:
        ValueError: An option is wrong.
        FileNotFoundError: One of `files` is not there.
        DeviceError: A device that was asked for cannot be used.
        RuntimeError: Anything else, such as a damaged file.
    """
    import pandas as pd

    named = [files] if isinstance(files, str | os.PathLike) else files
    paths = [os.fspath(path) for path in named]
    for path in paths:
        os.stat(path)
    with tempfile.TemporaryDirectory() if out is None else nullcontext(out) as folder:
        run(["search", *flags({"out": folder, **options}), "--", *paths])
        is_periodic = not options.get("single_pulse_only")
        return pd.read_csv(
            Path(folder, "candidates.csv" if is_periodic else "pulses.csv"),
            dtype=dict.fromkeys(TEXT_COLUMNS, str) if is_periodic else None,
            keep_default_na=False,
            na_values=[""],
        )
