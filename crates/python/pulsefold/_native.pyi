import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._batch import Run
from ._ffa import Settings

__all__ = [
    "DeviceError",
    "__version__",
    "batch_peaks",
    "deredden",
    "periodogram",
    "read_series",
    "sigproc_keywords",
]
__version__: str

class DeviceError(RuntimeError): ...

def deredden(
    samples: NDArray[np.float32], tsamp: float, rmed_width: float, rmed_minpts: int
) -> NDArray[np.float32]: ...
def periodogram(
    samples: NDArray[np.float32],
    tsamp: float,
    levels: tuple[float, float],
    settings: Settings,
    threads: int,
) -> tuple[NDArray[np.uint32], NDArray[np.float64], NDArray[np.uint32], NDArray[np.float32]]: ...
def batch_peaks(
    rows: Iterable[NDArray[np.float32]], tsamp: float, settings: Settings, run: Run
) -> list[tuple[int, float, int, int, int, int, float]]: ...
def read_series(path: str | os.PathLike[str], is_presto: bool) -> dict[str, Any]: ...
def sigproc_keywords(bytes: bytes) -> tuple[dict[str, Any], int]: ...
