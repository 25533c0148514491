"""Finding the `pulsefold` program that was installed with this module."""

import os
from importlib import metadata
from pathlib import Path

NAME = "pulsefold.exe" if os.name == "nt" else "pulsefold"


def program() -> Path:
    """The program's path. The PATH plays no part, since it may lead to another version."""
    if chosen := os.environ.get("PULSEFOLD_PROGRAM"):
        return Path(chosen)
    # `pip install --target` puts it here, and records another place.
    places = [Path(__file__).parent.parent / "bin" / NAME]
    for installed in metadata.distributions(name="pulsefold"):
        places += [Path(file.locate()) for file in installed.files or () if file.name == NAME]
    for place in places:
        if place.is_file():
            return place.resolve()
    raise FileNotFoundError(
        "the pulsefold program that comes with this module is missing; install the package again,"
        " or set PULSEFOLD_PROGRAM to its path"
    )
