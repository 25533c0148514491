"""The peaks of many time series at once."""

import json
import operator
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._arrays import Samples, contiguous
from ._ffa import Settings, levels_of, running_median
from ._peaks import Peak, best_first, make_peak
from ._program import program


@dataclass(frozen=True)
class Run:
    """How the compiled function runs a batch."""

    config: Path
    max_peaks: int
    program: Path | None
    devices: list[int] | None
    threads: int | None


def configuration(settings: Settings, find_peaks: dict[str, float]) -> str:
    """The settings in the YAML of `rffa`, of which JSON is a subset."""
    ffa = asdict(settings)
    median = {name: ffa.pop(name) for name in ("rmed_width", "rmed_minpts")}
    ranges = [{"ffa_search": ffa, "find_peaks": find_peaks}]
    return json.dumps({"dereddening": median, "ranges": ranges}, default=np.generic.item)


def search_batch(
    data: ArrayLike,
    tsamp: float,
    *,
    dms: Sequence[float] | None = None,
    period_min: float = 1.0,
    period_max: float = 30.0,
    bins_min: int = 240,
    bins_max: int = 260,
    ducy_max: float = 0.2,
    wtsp: float = 1.5,
    deredden: bool = True,
    rmed_width: float = 4.0,
    rmed_minpts: int = 101,
    smin: float = 6.0,
    segwidth: float = 5.0,
    nstd: float = 6.0,
    minseg: int = 10,
    polydeg: int = 2,
    clrad: float = 0.1,
    max_peaks: int = 5000,
    backend: Literal["auto", "cpu"] = "auto",
    device: int | Sequence[int] | None = None,
    threads: int | None = None,
) -> list[list[Peak]]:
    """For each row of `data`, the peaks that `ffa_search` and `find_peaks` give with these
    settings, best first. The backend and the threads change no number.

    A row that is constant, or holds a NaN or an infinity, gives a RuntimeWarning and no peak.

    Args:
        data: Time series as rows, with a sample every `tsamp` seconds.
        dms: The `dm` that each row's peaks carry.
        max_peaks: A row keeps this many of its strongest peaks.
        backend: "auto" computes in a worker process, on the fastest GPU or else on the CPU. "cpu"
            computes in this process.
        device: The OpenCL devices to use, as `pulsefold devices` numbers them. If they cannot be
            used, DeviceError is raised.
        threads: By default, one for each processor.
    """
    rows = np.asarray(data)
    if rows.ndim != 2 or rows.shape[1] == 0:
        raise ValueError(f"data must have a time series in each row, but its shape is {rows.shape}")
    if dms is not None and len(dms) != len(rows):
        raise ValueError(f"there are {len(dms)} dms for {len(rows)} rows")
    if backend not in ("auto", "cpu"):
        raise ValueError(f'backend is {backend!r}, but must be "auto" or "cpu"')
    devices = None if device is None else [operator.index(n) for n in np.atleast_1d(device)]
    counts = [max_peaks, threads or 0, *(devices or [])]
    if min(counts) < 0:
        raise ValueError("max_peaks, threads and device must not be negative")

    is_live = [levels_of(contiguous(row)) is not None for row in rows]
    if not all(is_live):
        message = (
            f"{is_live.count(False)} of the {len(rows)} rows are constant or not finite, and get no"
            f" peak; the first is row {is_live.index(False)}"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    peaks: list[list[Peak]] = [[] for _ in rows]
    if not any(is_live):
        return peaks

    def series() -> Iterator[Samples]:
        # Noise stands in for a dead row, so that messages give every row its own number.
        noise = contiguous(np.random.default_rng(0).standard_normal(rows.shape[1]))
        pairs = zip(rows, is_live, strict=True)
        return (contiguous(row) if live else noise for row, live in pairs)

    median = running_median(deredden, rmed_width, rmed_minpts)
    settings = Settings(period_min, period_max, bins_min, bins_max, ducy_max, wtsp, *median)
    threshold = {"segwidth": segwidth, "nstd": nstd, "minseg": minseg, "polydeg": polydeg}
    with tempfile.TemporaryDirectory(prefix="pulsefold-") as folder:
        config = Path(folder, "settings")
        config.write_text(configuration(settings, {"smin": smin, "clrad": clrad, **threshold}))
        run = Run(config, max_peaks, program() if backend == "auto" else None, devices, threads)
        try:
            found = _native.batch_peaks(series(), tsamp, settings, run)
        except ValueError as error:
            # The caller gave arguments, and knows of no file.
            raise ValueError(str(error).removeprefix(f"{config}: ")) from None
    for row, period, width, bins, iw, ip, snr in found:
        if is_live[row]:
            dm = None if dms is None else float(dms[row])
            peaks[row].append(make_peak(period, width, bins, iw, ip, snr, dm))
    return [best_first(own) for own in peaks]
