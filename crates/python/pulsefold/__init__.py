"""A Fast Folding Algorithm pulsar search.

`search` runs the command line on files and returns its table. `search_batch` finds the peaks in
each row of an array, on a GPU if there is one. The other names are riptide's, with its signatures
and its numbers. docs/python.md is the manual.
"""

from ._arrays import downsample, generate_signal
from ._batch import search_batch
from ._candidate import Candidate
from ._ffa import ffa_search
from ._json import load_json, save_json
from ._metadata import Metadata
from ._native import DeviceError, __version__
from ._peaks import Peak, find_peaks
from ._periodogram import Periodogram
from ._search import search
from ._series import TimeSeries

__all__ = [
    "Candidate",
    "DeviceError",
    "Metadata",
    "Peak",
    "Periodogram",
    "TimeSeries",
    "__version__",
    "downsample",
    "ffa_search",
    "find_peaks",
    "generate_signal",
    "load_json",
    "save_json",
    "search",
    "search_batch",
]
