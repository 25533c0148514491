"""The build backend: maturin, with the `pulsefold` program added to the wheel's scripts.

maturin packs either a module or a program. A console script cannot stand in for the program, which
starts itself as a worker and copies itself into BOINC projects and kits.
"""

import json
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import maturin  # type: ignore[import-not-found, import-untyped, unused-ignore]

# `data` in pyproject.toml names this folder.
DATA = Path("crates/python/wheel")

get_requires_for_build_wheel = maturin.get_requires_for_build_wheel
get_requires_for_build_editable = maturin.get_requires_for_build_editable
get_requires_for_build_sdist = maturin.get_requires_for_build_sdist


def build_program() -> Path:
    """Builds the program for this computer, and returns its path."""
    if shutil.which("cargo") is None:
        raise SystemExit("building pulsefold needs Rust, but cargo is not on the PATH")
    # Naming both packages gives their dependencies the features that the module needs, so that
    # they are compiled only once.
    line = "cargo build --release --locked -p pulsefold -p pulsefold_python --bin pulsefold"
    printed = subprocess.check_output([*line.split(), "--message-format=json-render-diagnostics"])
    paths = (json.loads(message).get("executable") for message in printed.splitlines())
    return Path(next(path for path in paths if path))


@contextmanager
def scripts(*programs: Path) -> Iterator[None]:
    """Holds `programs` where maturin finds a wheel's scripts."""
    (DATA / "scripts").mkdir(parents=True, exist_ok=True)
    try:
        for program in programs:
            shutil.copy(program, DATA / "scripts")
        yield
    finally:
        shutil.rmtree(DATA)


def build_wheel(*args: Any, **kwargs: Any) -> Any:
    with scripts(build_program()):
        return maturin.build_wheel(*args, **kwargs)


def build_editable(*args: Any, **kwargs: Any) -> Any:
    with scripts(build_program()):
        return maturin.build_editable(*args, **kwargs)


def build_sdist(*args: Any, **kwargs: Any) -> Any:
    with scripts():
        return maturin.build_sdist(*args, **kwargs)


def prepare_metadata_for_build_wheel(*args: Any, **kwargs: Any) -> Any:
    with scripts():
        return maturin.prepare_metadata_for_build_wheel(*args, **kwargs)


prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel
