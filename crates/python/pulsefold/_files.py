"""Time series from PRESTO's and SIGPROC's files, with their headers under riptide's keys."""

import os
import re
import struct
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from . import _native
from ._arrays import Samples
from ._metadata import sky_position

FileName = str | os.PathLike[str]
Header = dict[str, Any]

# No SIGPROC header that the compiled reader accepts is longer.
LONGEST_HEADER = 2 << 20


def truth(word: str) -> bool:
    return bool(int(word))


# For the start of a label in an .inf, its key and its type. The compiled reader gives the rest.
INF_KEYS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "data file name": ("basename", str),
    "telescope": ("telescope", str),
    "instrument": ("instrument", str),
    "j2000 right": ("raj", str),
    "j2000 dec": ("decj", str),
    "data observed": ("observer", str),
    "barycent": ("barycentered", truth),
    "number of bins": ("nsamp", int),
    "any breaks": ("breaks", truth),
    "type of obs": ("em_band", str),
    "beam diameter": ("fov_arcsec", float),
    "field-of-view": ("fov_arcsec", float),
    "central freq": ("fbot", float),
    "total bandwidth": ("bandwidth", float),
    "number of channels": ("nchan", int),
    "channel bandwidth": ("cbw", float),
    "central energy": ("central_energy_kev", float),
    "energy bandpass": ("energy_bandpass_kev", float),
    "data analyzed": ("analyst", str),
}
# A label may hold `=` inside brackets.
INF_LINE = re.compile(r"((?:[^=(]|\([^)]*\))*)=(.*)")


def read(fname: FileName, is_presto: bool) -> tuple[Samples, Header]:
    """The samples, and the keys that both formats have."""
    path = Path(fname).resolve(strict=True)
    header = _native.read_series(fname, is_presto)
    for warning in header.pop("warnings"):
        warnings.warn(f"{fname}: {warning}", stacklevel=4)
    position = header.pop("position")
    header.update(fname=str(path), skycoord=position and sky_position(*position))
    return header.pop("samples"), header


def read_presto(fname: FileName) -> tuple[Samples, Header]:
    samples, header = read(fname, is_presto=True)
    path = Path(fname)
    if path.suffix.lower() == ".dat":
        path = path.with_suffix(".INF" if path.with_suffix(".INF").exists() else ".inf")
    text = path.read_text("utf-8-sig", "replace").split("Any additional notes")[0]
    pairs = header["onoff_pairs"] = []
    for line in filter(None, map(INF_LINE.match, text.splitlines())):
        label, value = line[1].strip().lower(), line[2].strip()
        try:
            if label.startswith("on/off"):
                pairs.append(tuple(map(int, value.split(","))))
            for start, (key, kind) in INF_KEYS.items():
                if label.startswith(start):
                    header[key] = kind(value)
        except ValueError:
            message = f"{path}: the metadata lack this line, which is unreadable: {line[0]}"
            warnings.warn(message, stacklevel=3)
    if header.get("em_band") in ("X-ray", "Gamma"):
        message = f"{path} counts photons, but every S/N assumes Gaussian noise"
        warnings.warn(message, stacklevel=3)
    return samples, header


def read_sigproc(fname: FileName, extra_keys: Mapping[str, type]) -> tuple[Samples, Header]:
    with warnings.catch_warnings():
        for key in extra_keys:
            warnings.filterwarnings("ignore", f'.*unknown header keyword "{re.escape(key)}"')
        samples, header = read(fname, is_presto=False)
    with open(fname, "rb") as file:
        start = file.read(LONGEST_HEADER)
    keywords, length = _native.sigproc_keywords(start)
    return samples, {**keywords, **extra_keywords(start[:length], extra_keys), **header}


def extra_keywords(header: bytes, types: Mapping[str, type]) -> Header:
    """The values of those keywords in a SIGPROC `header` whose `types` the caller has given."""
    order = "<" if header[0] else ">"
    codes = {int: "i", float: "d", bool: "?", str: "i"}
    found = {}
    for key, kind in types.items():
        if kind not in codes:
            raise ValueError(f"the extra key {key!r} must be an int, float, bool or str")
        _, there, rest = header.partition(struct.pack(order + "i", len(key)) + key.encode())
        if there:
            (value,) = struct.unpack_from(order + codes[kind], rest)
            found[key] = rest[4 : 4 + value].decode(errors="replace") if kind is str else value
    return found
