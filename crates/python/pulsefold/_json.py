"""riptide's JSON files, in which `__type__` marks whatever is not plain JSON."""

import json
import sys
from base64 import b64decode, b64encode
from pathlib import Path
from typing import Any

import numpy as np

from ._candidate import Candidate
from ._files import FileName
from ._metadata import Metadata, sky_position
from ._periodogram import Periodogram
from ._series import TimeSeries

# The riptide release whose format is written.
RIPTIDE_VERSION = "0.3.1"
CLASSES: dict[str, Any] = {
    kind.__name__: kind for kind in (Candidate, Metadata, Periodogram, TimeSeries)
}


def is_a(value: object, module: str, name: str) -> bool:
    """`isinstance` without importing the class. If nobody has, it has no instance."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject or value.dtype.names:
            raise TypeError(f"an array or table of type {value.dtype} cannot be saved as JSON")
        data = b64encode(value.tobytes()).decode()
        layout = {"dtype": str(value.dtype), "shape": value.shape}
        return {"__type__": "numpy.ndarray", "data": data, **layout}
    if is_a(value, "pandas", "DataFrame"):
        return {"__type__": "pandas.DataFrame", "values": value.to_numpy(), "columns": list(value)}
    if is_a(value, "astropy.coordinates", "SkyCoord"):
        degrees = {"rajd": value.icrs.ra.deg, "decjd": value.icrs.dec.deg}
        return {"__type__": "astropy.SkyCoord", **degrees, "frame": "icrs"}
    for name, kind in CLASSES.items():
        if isinstance(value, kind):
            return {**value.to_dict(), "__type__": name, "__version__": RIPTIDE_VERSION}
    raise TypeError(f"a {type(value).__name__} cannot be saved as JSON")


def decode(items: dict[str, Any]) -> Any:
    match items.get("__type__"):
        case None:
            return items
        case "numpy.ndarray":
            data = bytearray(b64decode(items["data"], validate=True))
            return np.frombuffer(data, items["dtype"]).reshape(items["shape"])
        case "pandas.DataFrame":
            import pandas as pd  # type: ignore[import-untyped]

            return pd.DataFrame(items["values"], columns=items["columns"])
        case "astropy.SkyCoord":
            return sky_position(items["rajd"], items["decjd"], items["frame"])
        case name if name in CLASSES:
            return CLASSES[name].from_dict(items)
        case name:
            raise ValueError(f"it holds an object of the unknown type {name!r}")


def save_json(fname: FileName, obj: Any, **kwargs: Any) -> None:
    """Writes a `TimeSeries`, `Periodogram` or `Candidate`, or lists and dictionaries of them, so
    that riptide can load it too. `kwargs` go to `json.dumps`."""
    text = json.dumps(obj, **{"indent": 4, **kwargs, "default": encode})
    Path(fname).write_text(text, "utf-8")


def load_json(fname: FileName) -> Any:
    """Reads a file of `save_json`, of riptide, or of a search's candidate."""
    try:
        return json.loads(Path(fname).read_bytes(), object_hook=decode)
    except KeyError as key:
        raise ValueError(f"cannot load {fname}: an object lacks the key {key}") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"cannot load {fname}: {error}") from error
